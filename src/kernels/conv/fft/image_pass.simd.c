/* The forward pass and the input gradient. The filters are transformed a slice at a time, which
 * bounds their spectra, and each slice is applied to all the boxes. */
#include <math.h>

#include "kernels/conv/fft/guard.h"
#include "kernels/simd/epilogue.h"
#include "kernels/simd/shuffle.h"

/* A slice takes further groups while their spectra fit this. */
enum { SLICE_BYTES = 2 << 20 };

typedef struct {
    const fft_plan *plan;
    const workspace *space;
    fft_tables tables;
    real *filters; /* The slice's spectra: [group][write][read]. */
    int64_t slice_groups;
    range groups, writes; /* Of the slice. */
    const real *source, *weight;
    real *result;
    vec_epilogue after;
    conv_damage *damage;
    fft_guard *guard;
} image_job;

static image_job job_take(arena *from, const fft_plan *plan) {
    int64_t spectra = plan->tile_writes * plan->reads;
    int64_t bytes = spectra * fft_signal_values(plan->size) * (int64_t)sizeof(real);
    int64_t groups = max_i64(SLICE_BYTES / bytes / plan->tile_groups, 1) * plan->tile_groups;
    image_job job = {.plan = plan, .slice_groups = min_i64(groups, plan->groups)};
    job.tables = fft_tables_take(from, plan->size);
    job.filters = fft_signals_take(from, plan->size, job.slice_groups * spectra);
    return job;
}

/* The sums, those of a later chain, and the source's spectrum unless it can become the only sum. */
static int64_t slot_signals(const fft_plan *plan) {
    return plan->tile_writes * (plan->reads > READS_IN_CHAIN ? 2 : 1) + (plan->reads > 1);
}

typedef struct {
    real *signals;
    fft_guard_slot guard;
} image_slot;

static image_slot slot_take(arena *from, const fft_plan *plan) {
    image_slot worker_slot;
    worker_slot.signals =
        fft_signals_take(from, plan->size, slot_signals(plan) * plan->tile_groups);
    worker_slot.guard = fft_guard_slot_take(from, plan);
    return worker_slot;
}

scratch_size fft_image_scratch(const fft_plan *plan) {
    arena shared = {0}, worker_slot = {0};
    job_take(&shared, plan);
    slot_take(&worker_slot, plan);
    shared.used = max_size(shared.used, filter_summary_bytes(&plan->problem));
    return (scratch_size){size_add(conv_damage_bytes(&plan->problem), shared.used),
                          worker_slot.used};
}

static void filter_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const image_job *job = context;
    const fft_plan *plan = job->plan;
    int64_t channel = tile / plan->reads, writes = range_size(job->writes);
    int64_t offset = fft_filter_offset(plan, job->groups.begin + channel / writes,
                                       job->writes.begin + channel % writes, tile % plan->reads);
    fft_signal spectrum = fft_signal_at(job->filters, plan->size, tile);
    box_overlap taps = fft_overlap(plan, &plan->filter, &(grid_place){0}, plan->box);
    fft_gather(plan, spectrum.re, job->weight + offset, &taps);
    fft_guard_watch_filter(job->guard, spectrum.re);
    const real scale = 1 / (real)plan->size; /* Undoes the inverse transform's. */
    for (int64_t i = 0; i < plan->size; i++) {
        spectrum.re[i] *= scale;
        spectrum.im[i] = 0;
    }
    fft_forward(&job->tables, spectrum);
}

/* The last vector steps back over the one before, to be whole. */
static void emit_vectors(real *result, const real *box, row_start at, int64_t width, real bias,
                         vec_epilogue after) {
    for (int64_t next = 0; next < width; next += LANES) {
        const int64_t i = min_i64(next, width - LANES);
        epilogue_store(&after, result, at.tensor + i, vec_load(box + at.box + i) + bias, LANES);
    }
}

static void emit_values(real *result, const real *box, const box_overlap *overlap, row_start at,
                        real bias, vec_epilogue after) {
    const int64_t width = range_size(overlap->elements[AXIS_W]);
    const int64_t box_step = overlap->box_step[AXIS_W], step = overlap->tensor_step[AXIS_W];
    int64_t done = 0;
    for (; box_step == 1 && !after.addend && done + LANES <= width; done += LANES) {
        const vec values = epilogue_clamp(&after, vec_load(box + at.box + done) + bias);
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            result[at.tensor + (done + lane) * step] = values[lane];
    }
    for (; done < width; done++)
        epilogue_put(&after, result, at.tensor + done * step, box[at.box + done * box_step] + bias);
}

static void emit_pair(const image_job *job, fft_signal signal, const box_overlap results[2],
                      int64_t channel) {
    const real bias = job->after.bias ? job->after.bias[channel] : 0;
    for (int half = 0; half < 2; half++) {
        box_overlap overlap = results[half];
        const int64_t width = range_size(overlap.elements[AXIS_W]);
        const real *box = half ? signal.im : signal.re;
        overlap.tensor += channel * job->plan->result.channel;
        for (int64_t row = 0; row < overlap_rows(&overlap); row++) {
            if (overlap.box_step[AXIS_W] == 1 && overlap.tensor_step[AXIS_W] == 1 && width >= LANES)
                emit_vectors(job->result, box, overlap_row(&overlap, row), width, bias, job->after);
            else
                emit_values(job->result, box, &overlap, overlap_row(&overlap, row), bias,
                            job->after);
        }
    }
}

/* A pair of places as a tile works on it. */
typedef struct {
    const image_job *job;
    real *signals;
    fft_guard_slot *guard;
    int64_t index, item;
    box_overlap results[2];
} pair_task;

static fft_convolution convolution_of(const pair_task *task, int64_t group, int64_t write) {
    const image_job *job = task->job;
    const fft_plan *plan = job->plan;
    const int64_t filter = (group - job->groups.begin) * range_size(job->writes) + write;
    return (fft_convolution){
        .pair = task->index,
        .source = job->source + group * plan->reads * plan->source.channel,
        .weight = job->weight + fft_filter_offset(plan, group, job->writes.begin + write, 0),
        .spectra = fft_signal_at(job->filters, plan->size, filter * plan->reads).re};
}

/* The first chain of source channels goes to the sums, and any other to the signals after them.
 * False if the guard finds, by the last channel, that the sums would be of no use. */
static bool sum_chain(const pair_task *task, int64_t group, int64_t chain, fft_levels *levels) {
    const image_job *job = task->job;
    const fft_plan *plan = job->plan;
    const int64_t size = plan->size, writes = range_size(job->writes);
    const range reads = range_piece(chain, READS_IN_CHAIN, plan->reads);
    fft_signal source = fft_signal_at(task->signals, size, slot_signals(plan) - 1);
    for (int64_t read = reads.begin; read < reads.end; read++) {
        const real *channel = job->source + (group * plan->reads + read) * plan->source.channel;
        fft_gather_pair(plan, source, &plan->source, channel, task->index);
        if (!fft_guard_admit(job->guard, task->guard, source, read, levels))
            return false;
        fft_forward(&job->tables, source);
        for (int64_t write = 0; write < writes; write++) {
            int64_t filter = ((group - job->groups.begin) * writes + write) * plan->reads + read;
            fft_correlate(size,
                          fft_signal_at(task->signals, size, chain > 0 ? writes + write : write),
                          source, fft_signal_at(job->filters, size, filter), read > reads.begin);
        }
    }
    return true;
}

static void add_signal(int64_t size, fft_signal to, fft_signal from) {
    for (int64_t i = 0; i < size; i++) {
        to.re[i] += from.re[i];
        to.im[i] += from.im[i];
    }
}

static bool sum_spectra(const pair_task *task, int64_t group, fft_levels *levels) {
    const fft_plan *plan = task->job->plan;
    const int64_t size = plan->size, writes = range_size(task->job->writes);
    for (int64_t chain = 0; chain * READS_IN_CHAIN < plan->reads; chain++) {
        if (!sum_chain(task, group, chain, levels))
            return false;
        for (int64_t write = 0; write < writes && chain > 0; write++)
            add_signal(size, fft_signal_at(task->signals, size, write),
                       fft_signal_at(task->signals, size, writes + write));
    }
    return true;
}

/* Turns a sum of spectra into results. `levels` is NULL if there is no sum. False if they are left
 * to the direct kernels. */
static bool invert(const pair_task *task, const fft_convolution *one, const fft_levels *levels,
                   fft_signal sum) {
    const image_job *job = task->job;
    if (levels)
        fft_inverse(&job->tables, sum);
    if ((levels && fft_guard_accept(job->guard, task->guard, one, levels, sum)) ||
        fft_guard_recompute(job->guard, task->guard, one, sum))
        return true;
    for (int half = 0; half < 2; half++)
        if (overlap_rows(&task->results[half]) > 0)
            conv_damage_mark(job->damage, task->item,
                             task->results[half].elements[job->damage->axis]);
    return false;
}

static void convolve_pair(const pair_task *task, int64_t group) {
    const image_job *job = task->job;
    fft_levels levels;
    const bool summed = sum_spectra(task, group, &levels);
    for (int64_t write = 0; write < range_size(job->writes); write++) {
        const fft_signal sum = fft_signal_at(task->signals, job->plan->size, write);
        const fft_convolution one = convolution_of(task, group, write);
        if (!invert(task, &one, summed ? &levels : NULL, sum))
            return;
        emit_pair(job, sum, task->results, group * job->plan->writes + job->writes.begin + write);
    }
}

/* The first pixels of a square: LANES positions of as many signals, `pitch` apart. */
static void emit_square(const image_job *job, const real *box, int64_t pitch, int64_t at,
                        int64_t step, int64_t pixels, vec bias) {
    const vec_epilogue after = job->after;
    real *result = job->result;
    vec square[LANES];
    UNROLL
    for (int lane = 0; lane < LANES; lane++)
        square[lane] = vec_load(box + lane * pitch);
    vec_transpose(square);
    UNROLL
    for (int pixel = 0; pixel < LANES; pixel++, at += step) {
        if (pixel < pixels)
            epilogue_store(&after, result, at, square[pixel] + bias, LANES);
    }
}

/* One place of LANES adjacent channels. A last square reads into the gap after its signals. */
static void emit_channels(const image_job *job, const real *boxes, const box_overlap *overlap,
                          int64_t channel) {
    const int64_t width = range_size(overlap->elements[AXIS_W]),
                  step = overlap->tensor_step[AXIS_W];
    const vec bias = epilogue_biases(&job->after, channel, LANES);
    for (int64_t row = 0; row < overlap_rows(overlap); row++) {
        const row_start start = overlap_row(overlap, row);
        for (int64_t x = 0; x < width; x += LANES)
            emit_square(job, boxes + start.box + x, fft_signal_values(job->plan->size),
                        start.tensor + x * step + channel, step, width - x, bias);
    }
}

/* For LANES groups of one channel. */
static void convolve_pairs(const pair_task *task, int64_t group) {
    const image_job *job = task->job;
    const fft_plan *plan = job->plan;
    fft_gather_pairs(plan, task->signals, &plan->source, job->source + group, task->index);
    for (int64_t lane = 0; lane < LANES; lane++) {
        const fft_signal signal = fft_signal_at(task->signals, plan->size, lane);
        const fft_convolution one = convolution_of(task, group + lane, 0);
        fft_levels levels;
        const bool admitted = fft_guard_admit(job->guard, task->guard, signal, 0, &levels);
        if (admitted) {
            fft_forward(&job->tables, signal);
            fft_correlate(plan->size, signal, signal, fft_signal_at(one.spectra, plan->size, 0),
                          false);
        }
        if (!invert(task, &one, admitted ? &levels : NULL, signal))
            return;
    }
    const fft_signal first = fft_signal_at(task->signals, plan->size, 0);
    emit_channels(job, first.re, &task->results[0], group);
    emit_channels(job, first.im, &task->results[1], group);
}

/* False if it is all to be repaired anyway. Which tile found that first then makes no difference.
 */
static bool begin_pair(pair_task *task, int64_t index) {
    const fft_plan *plan = task->job->plan;
    const conv_damage *damage = task->job->damage;
    task->index = index;
    task->item = fft_place(plan, places_of_pair(plan, index).begin).item;
    bool needed = false;
    for (int half = 0; half < 2; half++) {
        task->results[half] = fft_half_overlap(plan, &plan->result, index, half);
        needed |= overlap_rows(&task->results[half]) > 0 &&
                  !conv_damage_covers(damage, (range){task->item, task->item + 1},
                                      task->results[half].elements[damage->axis]);
    }
    if (needed)
        fft_guard_begin_pair(plan, task->guard, task->results);
    return needed;
}

/* Neighbouring tiles share their filter or, channels last, the cache lines of their boxes. */
static void image_tile(const void *context, int64_t tile, int worker_slot) {
    const image_job *job = context;
    const fft_plan *plan = job->plan;
    const bool channels_last = plan->result.channel == 1;
    const int64_t across = group_tiles(plan, range_size(job->groups));
    const range groups = groups_of_tile(plan, range_size(job->groups),
                                        channels_last ? tile % across : tile / plan->pair_tiles);
    range pairs = range_piece(channels_last ? tile / across : tile % plan->pair_tiles,
                              plan->tile_pairs, plan->pairs);
    image_slot memory = slot_take(&(arena){.base = workspace_slot(job->space, worker_slot)}, plan);
    pair_task task = {.job = job, .signals = memory.signals, .guard = &memory.guard};
    for (int64_t pair = pairs.begin; pair < pairs.end; pair++)
        if (begin_pair(&task, pair))
            (range_size(groups) > 1 ? convolve_pairs
                                    : convolve_pair)(&task, job->groups.begin + groups.begin);
}

static void run_slices(image_job *job) {
    const fft_plan *plan = job->plan;
    team *crew = job->space->team;
    fft_tables_fill(&job->tables);
    int64_t write_slices = ceil_div(plan->writes, plan->tile_writes);
    int64_t slices = ceil_div(plan->groups, job->slice_groups) * write_slices;
    for (int64_t slice = 0; slice < slices && !team_stopped(crew); slice++) {
        job->groups = range_piece(slice / write_slices, job->slice_groups, plan->groups);
        job->writes = range_piece(slice % write_slices, plan->tile_writes, plan->writes);
        int64_t groups = range_size(job->groups);
        parallel_for(crew, groups * range_size(job->writes) * plan->reads, filter_tile, job);
        parallel_for(crew, group_tiles(plan, groups) * plan->pair_tiles, image_tile, job);
    }
}

void fft_image_run(const fft_plan *plan, const conv_operands *operands, const workspace *space) {
    const conv_problem *problem = &plan->problem;
    const bool flipped = problem->pass == PASS_INPUT_GRAD;
    workspace rest = *space;
    conv_damage damage = conv_damage_take(problem, &rest);
    const filter_summary filter =
        filter_summary_of(problem, operands->weight, (tile_loop){0}, &rest);
    image_job job = job_take(&(arena){.base = rest.shared}, plan);
    fft_guard guard;
    damage.everywhere = !fft_guard_init(&guard, plan, &job.tables, &filter);
    job.space = &rest;
    job.source = flipped ? operands->output : operands->input;
    job.result = flipped ? operands->input : operands->output;
    job.weight = operands->weight;
    job.after = vec_epilogue_of(&operands->epilogue);
    job.damage = &damage;
    job.guard = &guard;
    if (!damage.everywhere)
        run_slices(&job);
    conv_repair(problem, operands, &damage, &rest);
}
