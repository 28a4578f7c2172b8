/* The weight gradient is the source correlated with the results. Of a pair of boxes, the real part
 * of that is the sum of the two. A tile sums some pairs as spectra, transforms back, and adds the
 * taps to its copy of the gradient. */
#include "kernels/conv/fft/overlap_save.h"
#include "kernels/conv/gradient_copies.h"
#include "kernels/conv/guard/guard.h"

typedef struct {
    const fft_plan *plan;
    const workspace *space;
    fft_tables tables;
    gradient_copies copies;
    const real *source, *result;
} gradient_job;

typedef struct {
    real *sums;    /* [write][read] */
    real *results; /* [write] */
    real *source;
} gradient_slot;

typedef struct {
    int64_t group;
    range writes, reads;
} tile_channels;

static int64_t read_tiles(const fft_plan *plan) {
    return ceil_div(plan->reads, plan->tile_reads);
}

static int64_t write_tiles(const fft_plan *plan) {
    return ceil_div(plan->writes, plan->tile_writes);
}

static gradient_job job_take(arena *from, const fft_plan *plan) {
    gradient_job job = {.plan = plan, .tables = fft_tables_take(from, plan->size)};
    job.copies = gradient_copies_take(from, &plan->problem, plan->pair_tiles,
                                      group_tiles(plan, plan->groups) * write_tiles(plan) *
                                          read_tiles(plan));
    return job;
}

static gradient_slot slot_take(arena *from, const fft_plan *plan) {
    gradient_slot worker_slot;
    worker_slot.sums = fft_signals_take(from, plan->size,
                                        plan->tile_groups * plan->tile_writes * plan->tile_reads);
    worker_slot.results = fft_signals_take(from, plan->size, plan->tile_groups * plan->tile_writes);
    worker_slot.source = fft_signals_take(from, plan->size, plan->tile_groups);
    return worker_slot;
}

scratch_size fft_weight_grad_scratch(const fft_plan *plan) {
    arena shared = {0}, worker_slot = {0};
    job_take(&shared, plan);
    slot_take(&worker_slot, plan);
    return guard_weight_grad_scratch(&plan->problem, (scratch_size){shared.used, worker_slot.used});
}

static fft_signal sum_of(const fft_plan *plan, const gradient_slot *worker_slot, int64_t write,
                         int64_t read) {
    return fft_signal_at(worker_slot->sums, plan->size, write * plan->tile_reads + read);
}

static void pair_spectrum(const gradient_job *job, fft_signal to, const lattice *image,
                          const real *channel, int64_t pair) {
    fft_gather_pair(job->plan, to, image, channel, pair);
    fft_forward(&job->tables, to);
}

static void correlate_pair(const gradient_job *job, const gradient_slot *worker_slot,
                           const tile_channels *channels, int64_t pair, bool add) {
    const fft_plan *plan = job->plan;
    int64_t first_write = channels->group * plan->writes + channels->writes.begin;
    int64_t first_read = channels->group * plan->reads + channels->reads.begin;
    fft_signal source = fft_signal_at(worker_slot->source, plan->size, 0);
    for (int64_t write = 0; write < range_size(channels->writes); write++)
        pair_spectrum(job, fft_signal_at(worker_slot->results, plan->size, write), &plan->result,
                      job->result + (first_write + write) * plan->result.channel, pair);
    for (int64_t read = 0; read < range_size(channels->reads); read++) {
        pair_spectrum(job, source, &plan->source,
                      job->source + (first_read + read) * plan->source.channel, pair);
        for (int64_t write = 0; write < range_size(channels->writes); write++)
            fft_correlate(plan->size, sum_of(plan, worker_slot, write, read), source,
                          fft_signal_at(worker_slot->results, plan->size, write), add);
    }
}

static void add_taps(const gradient_job *job, double *totals, fft_signal sum) {
    const fft_plan *plan = job->plan;
    fft_inverse(&job->tables, sum);
    box_overlap taps = fft_overlap(plan, &plan->filter, &(grid_place){0}, plan->box);
    const int64_t width = range_size(taps.elements[AXIS_W]);
    const double scale = 1 / (double)plan->size;
    for (int64_t row = 0; row < overlap_rows(&taps); row++) {
        const real *values = sum.re + overlap_row(&taps, row).box;
        for (int64_t i = 0; i < width; i++)
            totals[row * width + i] += values[i * taps.box_step[AXIS_W]] * scale;
    }
}

/* For LANES groups of one channel. */
static void correlate_groups(const gradient_job *job, const gradient_slot *worker_slot,
                             const gradient_share *share, int64_t group, range pairs) {
    const fft_plan *plan = job->plan;
    const int64_t size = plan->size;
    for (int64_t pair = pairs.begin; pair < pairs.end; pair++) {
        fft_gather_pairs(plan, worker_slot->source, &plan->source, job->source + group, pair);
        fft_gather_pairs(plan, worker_slot->results, &plan->result, job->result + group, pair);
        for (int64_t lane = 0; lane < LANES; lane++) {
            const fft_signal source = fft_signal_at(worker_slot->source, size, lane),
                             result = fft_signal_at(worker_slot->results, size, lane),
                             sum = pairs.end - pairs.begin > 1
                                       ? fft_signal_at(worker_slot->sums, size, lane)
                                       : source;
            fft_forward(&job->tables, source);
            fft_forward(&job->tables, result);
            fft_correlate(size, sum, source, result, pair > pairs.begin);
            if (pair == pairs.end - 1)
                add_taps(job, gradient_totals(share, group + lane, 0, 1), sum);
        }
    }
}

static void gradient_tile(const void *context, const gradient_share *share, int slot_number) {
    const gradient_job *job = context;
    const fft_plan *plan = job->plan;
    gradient_slot worker_slot =
        slot_take(&(arena){.base = workspace_slot(job->space, slot_number)}, plan);
    int64_t write_tile = share->channels / read_tiles(plan);
    range groups = groups_of_tile(plan, plan->groups, write_tile / write_tiles(plan));
    range pairs = range_piece(share->places, plan->tile_pairs, plan->pairs);
    if (range_size(groups) > 1) {
        correlate_groups(job, &worker_slot, share, groups.begin, pairs);
        return;
    }
    tile_channels channels = {
        .group = groups.begin,
        .writes = range_piece(write_tile % write_tiles(plan), plan->tile_writes, plan->writes),
        .reads = range_piece(share->channels % read_tiles(plan), plan->tile_reads, plan->reads)};
    for (int64_t pair = pairs.begin; pair < pairs.end; pair++)
        correlate_pair(job, &worker_slot, &channels, pair, pair > pairs.begin);

    for (int64_t write = 0; write < range_size(channels.writes); write++) {
        int64_t channel = channels.group * plan->writes + channels.writes.begin + write;
        for (int64_t read = 0; read < range_size(channels.reads); read++)
            add_taps(job, gradient_totals(share, channel, channels.reads.begin + read, 1),
                     sum_of(plan, &worker_slot, write, read));
    }
}

static void run_unguarded(const conv_plan *plan, const conv_operands *operands,
                          const workspace *space) {
    gradient_job job = job_take(&(arena){.base = space->shared}, PLAN_STATE(const fft_plan, plan));
    job.space = space;
    job.source = operands->input;
    job.result = operands->output;
    fft_tables_fill(&job.tables);
    gradient_copies_run(&job.copies, space->team, gradient_tile, &job, operands->weight);
}

void fft_weight_grad_run(const conv_plan *plan, const conv_operands *operands,
                         const workspace *space) {
    const fft_plan *own = PLAN_STATE(const fft_plan, plan);
    const transform_noise noise = {.share = fft_noise(own, 1), .spread = 16 * (double)own->size};
    guard_weight_grad(&plan->problem, operands, &(gradient_transform){run_unguarded, plan, noise},
                      space);
}
