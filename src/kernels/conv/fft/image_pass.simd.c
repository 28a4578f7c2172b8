/* The forward pass and the input gradient. The filters are transformed a slice at a time, which
 * bounds their spectra, and each slice is applied to all the boxes. */
#include <math.h>

#include "kernels/conv/fft/overlap_save.h"
#include "kernels/conv/repair.h"
#include "kernels/simd/shuffle.h"

/* A slice takes further groups while their spectra fit this. */
enum { SLICE_BYTES = 2 << 20 };
/* Further channels are summed apart, since a long chain of equal terms drifts in float32. */
enum { READS_IN_CHAIN = 512 };

typedef struct {
    const fft_plan *plan;
    const conv_problem *problem;
    const workspace *space;
    fft_tables tables;
    real *filters; /* The slice's spectra: [group][write][read]. */
    int64_t slice_groups;
    range groups, writes; /* Of the slice. */
    const real *source, *weight;
    real *result;
    conv_epilogue epilogue;
    conv_damage *damage;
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
static int64_t seat_signals(const fft_plan *plan) {
    return plan->tile_writes * (plan->reads > READS_IN_CHAIN ? 2 : 1) + (plan->reads > 1);
}

scratch_size fft_image_scratch(const fft_plan *plan) {
    arena shared = {0}, seat = {0};
    job_take(&shared, plan);
    fft_signals_take(&seat, plan->size, seat_signals(plan) * plan->tile_groups);
    return (scratch_size){.shared = shared.used, .per_seat = seat.used};
}

static void filter_tile(const void *context, int64_t tile, int seat) {
    (void)seat;
    const image_job *job = context;
    const fft_plan *plan = job->plan;
    int64_t channel = tile / plan->reads, writes = range_size(job->writes);
    int64_t offset = fft_filter_offset(plan, job->groups.begin + channel / writes,
                                       job->writes.begin + channel % writes, tile % plan->reads);
    fft_signal spectrum = fft_signal_at(job->filters, plan->size, tile);
    box_overlap taps = fft_overlap(plan, &plan->filter, &(grid_place){0}, plan->box);
    fft_gather(plan, spectrum.re, job->weight + offset, &taps);
    memset(spectrum.im, 0, (size_t)plan->size * sizeof(real));
    fft_forward(&job->tables, spectrum);
}

/* What turns an inverse transform into results. */
typedef struct {
    real scale, bias;
    const real *addend;
    bool relu;
} finish;

SPECIALIZED void emit_vector(real *result, const real *box, row_start at, int64_t i, finish how) {
    vec values = vec_load(box + at.box + i) * how.scale + how.bias;
    if (how.addend)
        values += vec_load(how.addend + at.tensor + i);
    vec_store(result + at.tensor + i, how.relu ? vec_relu(values) : values);
}

/* The last vector steps back over the one before, to be whole. */
SPECIALIZED void emit_vectors(real *result, const real *box, row_start start, int64_t width,
                              finish how) {
    for (int64_t i = 0; i < width - LANES; i += LANES)
        emit_vector(result, box, start, i, how);
    emit_vector(result, box, start, width - LANES, how);
}

/* Channels last. Returns how many it wrote, which is all the whole vectors. */
static int64_t emit_scattered(real *result, int64_t step, const real *box, int64_t width,
                              finish how) {
    int64_t done = 0;
    for (; done + LANES <= width; done += LANES, result += LANES * step) {
        vec values = vec_load(box + done) * how.scale + how.bias;
        if (how.relu)
            values = vec_relu(values);
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            result[lane * step] = values[lane];
    }
    return done;
}

static void emit_row(real *result, const real *box, const box_overlap *overlap, row_start start,
                     finish how) {
    const int64_t width = range_size(overlap->elements[AXIS_W]);
    const int64_t box_step = overlap->box_step[AXIS_W], tensor_step = overlap->tensor_step[AXIS_W];
    if (box_step == 1 && tensor_step == 1 && width >= LANES) {
        if (how.addend || how.relu)
            emit_vectors(result, box, start, width, how);
        else
            emit_vectors(result, box, start, width, (finish){.scale = how.scale, .bias = how.bias});
        return;
    }
    int64_t done = 0;
    if (box_step == 1 && !how.addend)
        done = emit_scattered(result + start.tensor, tensor_step, box + start.box, width, how);
    for (int64_t i = done; i < width; i++) {
        int64_t at = start.tensor + i * tensor_step;
        real value = box[start.box + i * box_step] * how.scale + how.bias;
        if (how.addend)
            value += how.addend[at];
        result[at] = how.relu && value < 0 ? 0 : value;
    }
}

static void emit_place(const image_job *job, const real *box, int64_t index, int64_t channel,
                       bool finite) {
    const fft_plan *plan = job->plan;
    grid_place place = fft_place(plan, index);
    box_overlap overlap = fft_overlap(plan, &plan->result, &place, plan->useful);
    if (!finite) {
        range item = {place.item, place.item + 1};
        conv_damage_mark(job->damage, job->problem, item, overlap.elements);
        return;
    }
    const real *bias = job->epilogue.bias;
    finish how = {.scale = 1 / (real)plan->size,
                  .bias = bias ? bias[channel] : 0,
                  .addend = job->epilogue.addend,
                  .relu = job->epilogue.relu};
    overlap.tensor += channel * plan->result.channel;
    for (int64_t row = 0; row < overlap_rows(&overlap); row++)
        emit_row(job->result, box, &overlap, overlap_row(&overlap, row), how);
}

/* The first chain of source channels goes to the sums, and any other to the signals after them. */
static void sum_chain(const image_job *job, real *signals, int64_t group, int64_t pair,
                      int64_t chain) {
    const fft_plan *plan = job->plan;
    const int64_t size = plan->size, writes = range_size(job->writes);
    const range reads = range_piece(chain, READS_IN_CHAIN, plan->reads);
    fft_signal source = fft_signal_at(signals, size, seat_signals(plan) - 1);
    for (int64_t read = reads.begin; read < reads.end; read++) {
        const real *channel = job->source + (group * plan->reads + read) * plan->source.channel;
        fft_pair_spectrum(plan, &job->tables, source, &plan->source, channel, pair);
        for (int64_t write = 0; write < writes; write++) {
            int64_t filter = ((group - job->groups.begin) * writes + write) * plan->reads + read;
            fft_correlate(size, fft_signal_at(signals, size, chain > 0 ? writes + write : write),
                          source, fft_signal_at(job->filters, size, filter), read > reads.begin);
        }
    }
}

static void add_signal(int64_t size, fft_signal to, fft_signal from) {
    for (int64_t i = 0; i < size; i++) {
        to.re[i] += from.re[i];
        to.im[i] += from.im[i];
    }
}

static void convolve_pair(const image_job *job, real *signals, int64_t group, int64_t pair) {
    const fft_plan *plan = job->plan;
    const int64_t size = plan->size, writes = range_size(job->writes);
    sum_chain(job, signals, group, pair, 0);
    for (int64_t chain = 1; chain * READS_IN_CHAIN < plan->reads; chain++) {
        sum_chain(job, signals, group, pair, chain);
        for (int64_t write = 0; write < writes; write++)
            add_signal(size, fft_signal_at(signals, size, write),
                       fft_signal_at(signals, size, writes + write));
    }
    for (int64_t write = 0; write < writes; write++) {
        fft_signal sum = fft_signal_at(signals, size, write);
        bool finite = fft_inverse(&job->tables, sum);
        int64_t channel = group * plan->writes + job->writes.begin + write;
        emit_place(job, sum.re, 2 * pair, channel, finite);
        if (2 * pair + 1 < plan->places)
            emit_place(job, sum.im, 2 * pair + 1, channel, finite);
    }
}

/* The first pixels of a square: LANES positions of as many signals, `pitch` apart. */
static void emit_square(const image_job *job, const real *box, int64_t pitch, int64_t at,
                        int64_t step, int64_t pixels, vec bias) {
    const real *addend = job->epilogue.addend;
    const real scale = 1 / (real)job->plan->size;
    const vec least = vec_splat(job->epilogue.relu ? 0 : -INFINITY);
    real *result = job->result;
    vec square[LANES];
    UNROLL
    for (int lane = 0; lane < LANES; lane++)
        square[lane] = vec_load(box + lane * pitch);
    vec_transpose(square);
    UNROLL
    for (int pixel = 0; pixel < LANES; pixel++, at += step) {
        if (pixel >= pixels)
            continue;
        vec values = square[pixel] * scale + bias;
        if (addend)
            values += vec_load(addend + at);
        vec_store(result + at, vec_max(least, values));
    }
}

/* One place of LANES adjacent channels. A last square reads into the gap after its signals. */
static void emit_channels(const image_job *job, const real *boxes, int64_t index, int64_t channel) {
    const fft_plan *plan = job->plan;
    const grid_place place = fft_place(plan, index);
    const box_overlap overlap = fft_overlap(plan, &plan->result, &place, plan->useful);
    const int64_t width = range_size(overlap.elements[AXIS_W]), step = overlap.tensor_step[AXIS_W];
    const real *biases = job->epilogue.bias;
    const vec bias = biases ? vec_load(biases + channel) : vec_zero();
    for (int64_t row = 0; row < overlap_rows(&overlap); row++) {
        const row_start start = overlap_row(&overlap, row);
        for (int64_t x = 0; x < width; x += LANES)
            emit_square(job, boxes + start.box + x, fft_signal_values(plan->size),
                        start.tensor + x * step + channel, step, width - x, bias);
    }
}

/* For LANES groups of one channel. */
static void convolve_pairs(const image_job *job, real *signals, int64_t group, int64_t pair) {
    const fft_plan *plan = job->plan;
    const int64_t size = plan->size;
    bool finite[LANES], all_finite = true;
    fft_gather_pairs(plan, signals, &plan->source, job->source + group, pair);
    for (int64_t lane = 0; lane < LANES; lane++) {
        const fft_signal signal = fft_signal_at(signals, size, lane);
        fft_forward(&job->tables, signal);
        fft_correlate(size, signal, signal,
                      fft_signal_at(job->filters, size, group - job->groups.begin + lane), false);
        finite[lane] = fft_inverse(&job->tables, signal);
        all_finite &= finite[lane];
    }
    const fft_signal first = fft_signal_at(signals, size, 0);
    for (int64_t place = 2 * pair; place < min_i64(2 * pair + 2, plan->places); place++) {
        const real *boxes = place % 2 ? first.im : first.re;
        if (all_finite)
            emit_channels(job, boxes, place, group);
        else
            for (int64_t lane = 0; lane < LANES; lane++)
                emit_place(job, boxes + lane * fft_signal_values(size), place, group + lane,
                           finite[lane]);
    }
}

/* Neighbouring tiles share their filter or, channels last, the cache lines of their boxes. */
static void image_tile(const void *context, int64_t tile, int seat) {
    const image_job *job = context;
    const fft_plan *plan = job->plan;
    const bool channels_last = plan->result.channel == 1;
    const int64_t across = group_tiles(plan, range_size(job->groups));
    const range groups = groups_of_tile(plan, range_size(job->groups),
                                        channels_last ? tile % across : tile / plan->pair_tiles);
    range pairs = range_piece(channels_last ? tile / across : tile % plan->pair_tiles,
                              plan->tile_pairs, plan->pairs);
    for (int64_t pair = pairs.begin; pair < pairs.end; pair++)
        (range_size(groups) > 1 ? convolve_pairs : convolve_pair)(
            job, workspace_seat(job->space, seat), job->groups.begin + groups.begin, pair);
}

void fft_image_run(const fft_plan *plan, const conv_problem *problem, const conv_operands *operands,
                   const workspace *space) {
    bool flipped = plan->pass == PASS_INPUT_GRAD;
    conv_damage damage = {0};
    image_job job = job_take(&(arena){.base = space->shared}, plan);
    job.problem = problem;
    job.space = space;
    job.source = flipped ? operands->output : operands->input;
    job.result = flipped ? operands->input : operands->output;
    job.weight = operands->weight;
    job.epilogue = operands->epilogue;
    job.damage = &damage;
    fft_tables_fill(&job.tables);

    int64_t write_slices = ceil_div(plan->writes, plan->tile_writes);
    int64_t slices = ceil_div(plan->groups, job.slice_groups) * write_slices;
    for (int64_t slice = 0; slice < slices && !team_stopped(space->team); slice++) {
        job.groups = range_piece(slice / write_slices, job.slice_groups, plan->groups);
        job.writes = range_piece(slice % write_slices, plan->tile_writes, plan->writes);
        int64_t groups = range_size(job.groups);
        team_run(space->team, groups * range_size(job.writes) * plan->reads, filter_tile, &job);
        team_run(space->team, group_tiles(plan, groups) * plan->pair_tiles, image_tile, &job);
    }
    conv_repair(problem, operands, &damage, space);
}
