/* The gradient is cut into bands, each of which is summed while it is in the cache. A band goes
 * through the outputs whose windows overlap it, in order, and takes those that point into it. No
 * two bands take the same output, so if they take as many as there are, the result is right. */
#include "kernels/pool/bands.h"

#include <math.h>
#include <stdatomic.h>

#include "kernels/pool/kernel.h"
#include "kernels/pool/scatter.h"

enum {
    /* A band aims at L1, and grows so that few windows cross its ends. */
    SMALL_BAND = (16 << 10) / sizeof(real),
    LARGEST_BUFFER = (128 << 10) / sizeof(real), /* Two of these fit L2. */
    LARGEST_BAND = (2 << 20) / sizeof(real),
    OVERLAPS_IN_BAND = 64,
    /* If there would be too few bands, they get shorter, and then split channels that are last. */
    FEWEST_OVERLAPS = 4,
    FEWEST_BANDS = 2,
    MIN_CHANNELS = 64,
    /* Those are also split to keep in L2 the slices that overlapping windows return to. */
    KEPT_VALUES = (256 << 10) / sizeof(real),
    MIN_KEPT_CHANNELS = 32,
    PIXELS_AHEAD = 8,
    /* Times that an output may be visited, by an estimate that is up to twice too high. */
    MAX_VISITS = 8,
    TILE_VALUES = 1 << 14,
    STREAMED_TILE_VALUES = 1 << 17, /* A tile's last band is streamed with nothing beside it. */
    OUTPUTS_AHEAD = 128             /* The processor prefetches too little beside the errand. */
};

typedef struct {
    const pooling_problem *problem;
    const pooling_operands *operands;
    const workspace *space;
    image_tiling bands;
    int64_t bands_in_tile;
    bool streams;
    int64_t buffer_pixels;
    atomic_int_fast64_t *taken;
} band_job;

typedef struct {
    image_box box, outputs;
    int64_t first, end;   /* The indices that aren't yet finished. */
    int64_t cleared;      /* How many pixels from the first can take a sum. */
    real *tensor, *sums;  /* At the first. They are the same, unless the sums are streamed. */
    real *buffer, *spare; /* Then they lie in one buffer, while the errand empties the other. */
    errand meanwhile;
} band;

static int64_t least_length(const pooling_problem *problem, int axis, int64_t overlaps) {
    const window_axis *along = &problem->axis[axis];
    int64_t overlap = (along->kernel - 1) * along->dilation + 1 - along->stride;
    int64_t length = problem->adaptive ? 4 * pooling_window_length(problem, axis)
                                       : max_i64(overlaps * overlap, along->stride);
    return min_i64(length, along->in);
}

static int64_t least_pixels(const pooling_problem *problem, int64_t overlaps) {
    int axis = AXIS_D;
    while (axis < AXIS_W && least_length(problem, axis, overlaps) == 1)
        axis++;
    int64_t pixels = least_length(problem, axis, overlaps);
    while (++axis < AXES)
        pixels *= problem->axis[axis].in;
    return pixels;
}

static int64_t plane_pixels(const pooling_problem *problem) {
    return pooling_index(problem, problem->axis[AXIS_D].in, 0, 0);
}

static int64_t gradient_values(const pooling_problem *problem) {
    return problem->batch * problem->channels * plane_pixels(problem);
}

static int64_t most_values(const pooling_problem *problem) {
    return min_i64(gradient_values(problem) / FEWEST_BANDS, LARGEST_BAND);
}

/* The values of each pixel that a band takes. */
static int64_t band_depth(const pooling_problem *problem) {
    int64_t most =
        max_i64(most_values(problem) / least_pixels(problem, FEWEST_OVERLAPS), MIN_CHANNELS);
    const int64_t slices = pooling_window_length(problem, AXIS_D);
    if (!problem->adaptive && slices > problem->axis[AXIS_D].stride)
        most = min_i64(
            most, max_i64(KEPT_VALUES / pooling_index(problem, slices, 0, 0), MIN_KEPT_CHANNELS));
    return pooling_channels_last(problem)
               ? equal_units(problem->channels, most + LINE_VALUES - 1, LINE_VALUES)
               : 1;
}

static int64_t band_pixels(const pooling_problem *problem, int64_t depth) {
    const int64_t wanted =
        clamp_i64(most_values(problem) / depth, least_pixels(problem, FEWEST_OVERLAPS),
                  least_pixels(problem, OVERLAPS_IN_BAND));
    return max_i64(pooling_channels_last(problem) ? SMALL_BAND / depth : LARGEST_BUFFER / 2,
                   clamp_i64(LARGEST_BAND / depth, 1, wanted));
}

static image_tiling bands_of(const pooling_problem *problem) {
    const image_box whole = pooling_written_box(problem), plane = box_of_first_channel(&whole);
    const bool channels_last = pooling_channels_last(problem);
    const int64_t depth = band_depth(problem), pixels = band_pixels(problem, depth);
    image_tiling bands = tiling_of(&plane, false, pixels, pixels);
    for (int axis = 0; axis < AXES; axis++) {
        const window_axis *along = &problem->axis[axis];
        if (!problem->adaptive && bands.size[axis] > along->stride)
            bands.size[axis] = min_i64(round_up(bands.size[axis], along->stride), along->in);
    }
    bands.whole = whole;
    bands.items = 1;
    bands.channels = depth;
    if (!channels_last && tiling_count_in_space(&bands) == 1)
        bands.channels = equal_piece(problem->channels, SMALL_BAND / tiling_pixels(&bands));
    return bands;
}

static int64_t band_values(const image_tiling *bands) {
    return tiling_pixels(bands) * bands->channels;
}

/* Whether a band is one piece of the tensor, rather than one for each pixel. */
static bool is_gapless(const pooling_problem *problem, int64_t channels) {
    return !pooling_channels_last(problem) || problem->input.axis[AXIS_W] == channels;
}

/* A streamed band is held whole or, if its windows share few rows, one row of windows at a time. */
static int64_t buffer_pixels(const pooling_problem *problem, const image_tiling *bands) {
    const window_axis *deep = &problem->axis[AXIS_D], *down = &problem->axis[AXIS_H];
    const int64_t rows = max_i64((down->kernel - 1) * down->dilation + 1, down->stride);
    bool slides = pooling_channels_last(problem) && !problem->adaptive && deep->in == 1 &&
                  deep->out == 1 && rows <= 2 * down->stride;
    return slides ? min_i64(rows, bands->size[AXIS_H]) * bands->size[AXIS_W] : tiling_pixels(bands);
}

/* With room to start anywhere in a cache line. */
static int64_t buffer_values(const pooling_problem *problem, const image_tiling *bands) {
    return round_up(buffer_pixels(problem, bands) * bands->channels, LINE_VALUES) + LINE_VALUES;
}

static bool streams(const pooling_problem *problem, const image_tiling *bands) {
    return worth_streaming_gradient(gradient_values(problem)) &&
           is_gapless(problem, bands->channels) &&
           buffer_pixels(problem, bands) * bands->channels <= LARGEST_BUFFER;
}

/* The processor can't follow a walk through only some channels of each pixel. */
static void prefetch_channels(const real *first, int64_t count, int64_t step) {
    for (int64_t i = 0; i < count; i += LINE_VALUES)
        __builtin_prefetch(bytes_after(first + i, PIXELS_AHEAD * step * (int64_t)sizeof(real)), 0,
                           2);
}

/* From one output on, without its counts. */
static scatter_run run_from(const band_job *job, const band *into, int64_t output) {
    return (scatter_run){.indices = job->operands->indices + output,
                         .gradients = (const real *)job->operands->output + output,
                         .sums = into->sums,
                         .first = into->first,
                         .pixels = into->cleared,
                         .pixel_step = job->problem->input.axis[AXIS_W],
                         .outputs_ahead = OUTPUTS_AHEAD};
}

/* Sees that the band's first `pixels` are clear, and spreads the errand over the next outputs. */
static void clear_up_to(const band_job *job, band *next, int64_t pixels, int64_t outputs) {
    const int64_t channels = range_size(next->box.channels),
                  step = job->problem->input.axis[AXIS_W];
    const int64_t values = (pixels - next->cleared) * channels;
    if (values <= 0)
        return;
    real *start = next->sums + next->cleared * step;
    if (!is_gapless(job->problem, channels)) {
        for (int64_t pixel = 0; pixel < pixels - next->cleared; pixel++) {
            prefetch_channels(start + pixel * step, channels, step);
            memset(start + pixel * step, 0, (size_t)channels * sizeof(real));
        }
    } else if (!job->streams) { /* Else the errand has left the buffer clear. */
        memset(start, 0, (size_t)values * sizeof(real));
        next->meanwhile = errand_to_prefetch(start + values, values);
    }
    errand_spread(&next->meanwhile, values, ceil_div(outputs, INDICES_AT_ONCE));
    next->cleared = pixels;
}

/* Each line of the sums is then one of the tensor, so that clearing it doesn't stall the next. */
static real *sums_in_buffer(const band *of) {
    return of->buffer + (uintptr_t)of->tensor % CACHE_LINE / sizeof(real);
}

/* Hands the first `pixels` to the errand, and moves the rest to the other buffer. */
static void stream_out(band *from, int64_t pixels) {
    const int64_t channels = range_size(from->box.channels), values = pixels * channels;
    real *const finished = from->sums, *const left_behind = from->buffer;
    errand_finish(&from->meanwhile);
    from->meanwhile = errand_to_stream(from->tensor, finished, values);
    from->first += pixels;
    from->cleared = max_i64(from->cleared - pixels, 0);
    from->tensor += values;
    from->buffer = from->spare;
    from->spare = left_behind;
    from->sums = sums_in_buffer(from);
    const size_t unfinished = (size_t)(from->cleared * channels) * sizeof(real);
    memcpy(from->sums, finished + values, unfinished);
    memset(finished + values, 0, unfinished);
}

/* Makes room for what the windows of a row of outputs can reach. */
static void reach_row(const band_job *job, band *into, const image_point *row, int64_t outputs) {
    const pooling_problem *problem = job->problem;
    int64_t last[AXIS_W];
    for (int axis = 0; axis < AXIS_W; axis++) {
        progression inputs = pooling_window_at(problem, axis, row->at[axis]).inputs;
        last[axis] = progression_at(inputs, max_i64(inputs.count - 1, 0));
    }
    if (job->streams && job->buffer_pixels < tiling_pixels(&job->bands)) {
        int64_t top = window_position(&problem->axis[AXIS_H], row->at[AXIS_H], 0);
        int64_t passed = pooling_index(problem, 0, max_i64(top, 0), 0) - into->first;
        if (passed > 0)
            stream_out(into, passed);
    }
    int64_t end = min_i64(pooling_index(problem, last[AXIS_D], last[AXIS_H] + 1, 0), into->end);
    clear_up_to(job, into, end - into->first, outputs);
}

/* A tall band would leave the cache, so its rows are cleared as the windows reach them. */
static int64_t take_pixels(const band_job *job, band *into) {
    const image_strides *strides = &job->problem->output;
    const int64_t channels = range_size(into->box.channels),
                  width = range_size(into->outputs.axis[AXIS_W]);
    const image_box rows = box_of_first_channel(&into->outputs);
    image_point row = box_first(&rows);
    int64_t taken = 0;
    do {
        reach_row(job, into, &row, width * channels);
        scatter_run run = run_from(job, into, image_point_offset(strides, &row));
        run.count = channels;
        run.repeats = width;
        run.output_step = strides->axis[AXIS_W];
        if (channels < run.output_step)
            run.outputs_ahead = PIXELS_AHEAD * run.output_step;
        taken += (run.pixel_step > 1 ? scatter_pixels : scatter_planes)(&run, &into->meanwhile);
    } while (box_next(&rows, &row, BY_ROW));
    return taken;
}

static int64_t take_planes(const band_job *job, band *into) {
    const image_strides *strides = &job->problem->output;
    const image_point first = box_first(&into->outputs);
    const int64_t start = image_point_offset(strides, &first),
                  planes = range_size(into->box.channels);
    int64_t runs[AXES], taken = 0;
    box_runs(into->outputs.axis, strides, runs);
    clear_up_to(job, into, box_pixels(&into->box), box_pixels(&into->outputs) * planes);
    for (int64_t z = 0; z < runs[AXIS_D]; z++) {
        for (int64_t y = 0; y < runs[AXIS_H]; y++) {
            scatter_run run = run_from(job, into, start + image_offset(strides, 0, 0, z, y, 0));
            run.count = runs[AXIS_W];
            run.repeats = planes;
            run.output_step = strides->channel;
            run.sums_step = into->cleared;
            taken += scatter_planes(&run, &into->meanwhile);
        }
    }
    return taken;
}

static void place_band(const band_job *job, band *next, int64_t index) {
    const range *inputs = next->box.axis;
    next->outputs = next->box = tiling_box(&job->bands, index);
    for (int axis = 0; axis < AXES; axis++)
        next->outputs.axis[axis] = pooling_read_range(job->problem, axis, inputs[axis]);
    next->first = pooling_index(job->problem, inputs[AXIS_D].begin, inputs[AXIS_H].begin,
                                inputs[AXIS_W].begin);
    next->end = next->first + box_pixels(&next->box);
    next->cleared = 0;
    const image_point first = box_first(&next->box);
    next->tensor = (real *)job->operands->input + image_point_offset(&job->problem->input, &first);
    next->sums = job->streams ? sums_in_buffer(next) : next->tensor;
}

static int64_t sum_band(const band_job *job, band *next) {
    int64_t taken = 0;
    if (box_pixels(&next->outputs) > 0)
        taken =
            pooling_channels_last(job->problem) ? take_pixels(job, next) : take_planes(job, next);
    while (job->streams && next->first < next->end)
        stream_out(next, min_i64(next->end - next->first, job->buffer_pixels));
    clear_up_to(job, next, next->end - next->first, 0);
    return taken;
}

static void band_tile(const void *context, int64_t tile, int seat) {
    const band_job *job = context;
    const range bands = range_piece(tile, job->bands_in_tile, tiling_count(&job->bands));
    band next = {0};
    if (job->streams) {
        const int64_t values = buffer_values(job->problem, &job->bands);
        next.buffer =
            memset(workspace_seat(job->space, seat), 0, 2 * (size_t)values * sizeof(real));
        next.spare = next.buffer + values;
    }
    int64_t taken = 0;
    for (int64_t index = bands.begin; index < bands.end; index++) {
        place_band(job, &next, index);
        taken += sum_band(job, &next);
    }
    if (job->streams) {
        errand_finish(&next.meanwhile);
        stream_finish();
    }
    atomic_fetch_add_explicit(job->taken, taken, memory_order_relaxed);
}

static bool run(const pooling_problem *problem, const pooling_operands *operands,
                const workspace *space) {
    const window_axis *axis = problem->axis;
    atomic_int_fast64_t taken = 0;
    band_job job = {.problem = problem,
                    .operands = operands,
                    .space = space,
                    .bands = bands_of(problem),
                    .taken = &taken};
    job.streams = streams(problem, &job.bands);
    job.buffer_pixels = buffer_pixels(problem, &job.bands);
    job.bands_in_tile =
        ceil_div(job.streams ? STREAMED_TILE_VALUES : TILE_VALUES, band_values(&job.bands));
    team_run(space->team, ceil_div(tiling_count(&job.bands), job.bands_in_tile), band_tile, &job);
    return taken == problem->batch * problem->channels * axis[AXIS_D].out * axis[AXIS_H].out *
                        axis[AXIS_W].out;
}

static bool supports(const pooling_problem *problem) {
    if (problem->pass != POOLING_MAX_GRAD || problem->reference ||
        pooling_terms(problem) > POOLING_MAX_TERMS)
        return false;
    for (int axis = 0; axis < AXES; axis++)
        if (range_size(problem->part[axis]) < problem->axis[axis].in)
            return false;
    const image_tiling bands = bands_of(problem);
    double visits = (double)tiling_count_in_space(&bands), outputs = 1;
    for (int axis = 0; axis < AXES; axis++) {
        visits *= (double)pooling_read_length(problem, axis, bands.size[axis]);
        outputs *= (double)problem->axis[axis].out;
    }
    /* Adaptive pooling can have far more outputs than inputs, which would make a band slow. */
    return visits <= MAX_VISITS * fmin(outputs, (double)plane_pixels(problem));
}

static size_t scratch(const pooling_problem *problem) {
    return worth_streaming_gradient(gradient_values(problem))
               ? 2 * (LARGEST_BUFFER + LINE_VALUES) * sizeof(real)
               : 0;
}

const pooling_band_kernel SIMD_NAME(pooling_bands) = {
    .supports = supports, .scratch = scratch, .run = run};
