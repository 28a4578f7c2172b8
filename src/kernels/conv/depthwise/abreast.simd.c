/* The stencil for 3x3 depthwise filters with channels last. They wait on memory, so a few rows of
 * results advance abreast, through all the channels of each pixel: every row is taken in order. */
#include "kernels/conv/depthwise/abreast.h"

#include <math.h>

#include "kernels/conv/depthwise/stencil.h"
#include "kernels/simd/prefetch.h"

/* The register tile is one vector of channels in this many rows. With fewer it would wait on its
 * loads; with more, the pixels that it returns to would leave L1. */
enum { TAPS = 3, ROWS = 4, UNIT_VECTORS = TAPS * TAPS + 1 };
/* The rows that one band leaves to the next should still be in L2. */
enum { MAX_ROW_VALUES = (96 << 10) / sizeof(real) };
/* Measured with AVX2 and AVX-512 on Zen 4, beside the costs of the other stencils. */
#define CYCLES_RESULT 7.0
#define CYCLES_PIXEL 20.0

typedef struct {
    stencil form;
    int64_t bands;      /* Of ROWS rows, in one item. */
    int64_t tile_bands; /* These count on through the batch. */
    const vec *tables;  /* For each unit, its weights as [column][row], and its bias. */
    const real *source;
    real *result;
    epilogue epilogue;
} abreast_job;

/* The last unit overlaps the one before. */
static int64_t unit_start(const stencil *form, int64_t unit) {
    return min_i64(unit * LANES, form->groups - LANES);
}

static void fill_table(const stencil *form, const real *weight, const real *bias, int64_t unit,
                       vec *table) {
    const int64_t first = unit_start(form, unit);
    for (int64_t lane = 0; lane < LANES; lane++) {
        const plane_filter filter = plane_filter_of(form, weight, first + lane);
        UNROLL
        for (int tap = 0; tap < TAPS * TAPS; tap++)
            ((real *)&table[tap])[lane] = plane_weight(filter, tap % TAPS, tap / TAPS);
    }
    table[TAPS * TAPS] = bias ? vec_load(bias + first) : vec_zero();
}

/* One pixel of each row in a band. Offsets may lead into the padding. */
typedef struct {
    int64_t source, result;
    range columns;      /* Of the filter, that meet the source. */
    unsigned live_rows; /* A bit for each row of the source that isn't padding. */
    int64_t rows;       /* Of results. */
    const void *ahead;  /* What is prefetched next. */
} band_pixel;

SPECIALIZED void add_column(vec sums[ROWS], const vec *table, const real *source, int64_t at,
                            int64_t pitch, unsigned live_rows, int step) {
    vec weights[TAPS];
    UNROLL
    for (int tap = 0; tap < TAPS; tap++)
        weights[tap] = vec_pinned(table[tap]);
    UNROLL
    for (int row = 0; row < (ROWS - 1) * step + TAPS; row++, at += pitch) {
        if (__builtin_expect(!(live_rows >> row & 1), false))
            continue;
        const vec values = vec_load(source + at);
        UNROLL
        for (int sum = 0; sum < ROWS; sum++)
            if (row >= sum * step && row < sum * step + TAPS)
                sums[sum] = fma_in_place(weights[row - sum * step], values, sums[sum]);
    }
}

/* Asks for as much of the next band's source as one unit uses up. Asking for results too is slower.
 */
SPECIALIZED void look_ahead(band_pixel *pixel, int step) {
    UNROLL
    for (int i = 0; i < ROWS * step * step; i += LINE_VECTORS) {
        __builtin_prefetch(pixel->ahead, 0, 2);
        pixel->ahead = bytes_after(pixel->ahead, CACHE_LINE);
    }
}

/* An `inside` pixel has all of its rows and no addend, and needs no branches for them. */
SPECIALIZED void filter_pixel(const abreast_job *job, band_pixel *pixel, bool inside, int step) {
    const int64_t last = job->form.groups - LANES, across = job->form.source.axis[AXIS_W];
    const int64_t down = job->form.source.axis[AXIS_H], pitch = job->form.result.axis[AXIS_H];
    const real *source = job->source, *addend = job->epilogue.addend;
    real *results = job->result;
    const vec least = vec_splat(job->epilogue.clamps ? 0 : -INFINITY), *table = job->tables;
    for (int64_t next = 0; next < last + LANES; next += LANES, table += UNIT_VECTORS) {
        const int64_t channel = min_i64(next, last);
        vec sums[ROWS];
        UNROLL
        for (int row = 0; row < ROWS; row++)
            sums[row] = table[TAPS * TAPS];
        look_ahead(pixel, step);
        for (int64_t column = pixel->columns.begin; column < pixel->columns.end; column++)
            add_column(sums, table + column * TAPS, source,
                       pixel->source + column * across + channel, down,
                       inside ? ~0U : pixel->live_rows, step);
        int64_t at = pixel->result + channel;
        UNROLL
        for (int row = 0; row < ROWS; row++, at += pitch) {
            if (!inside && row >= pixel->rows)
                break;
            if (!inside && addend)
                sums[row] += vec_load(addend + at);
            vec_store(results + at, vec_max(least, sums[row]));
        }
    }
}

SPECIALIZED void filter_band(const abreast_job *job, int64_t band, int step) {
    const stencil *form = &job->form;
    const stencil_axis *down = &form->axis[AXIS_H], *across = &form->axis[AXIS_W];
    const int64_t item = band / job->bands, first = band % job->bands * ROWS;
    const int64_t top = first * step - down->pad, reach = (ROWS - 1) * step + TAPS;
    const range live = steps_inside(top, 1, reach, down->sources);
    band_pixel pixel = {.source = image_offset(&form->source, item, 0, 0, top, -across->pad),
                        .result = image_offset(&form->result, item, 0, 0, first, 0),
                        .live_rows = (1U << live.end) - (1U << live.begin),
                        .rows = min_i64(down->results - first, ROWS)};
    const int64_t next_row = min_i64(top + reach, down->sources);
    pixel.ahead = bytes_after(job->source, image_offset(&form->source, item, 0, 0, next_row, 0) *
                                               (int64_t)sizeof(real));
    const bool inside = range_size(live) == reach && pixel.rows == ROWS && !job->epilogue.addend;
    for (int64_t x = 0; x < across->results; x++) {
        pixel.columns = steps_inside(x * step - across->pad, 1, TAPS, across->sources);
        if (inside)
            filter_pixel(job, &pixel, true, step);
        else
            filter_pixel(job, &pixel, false, step);
        pixel.source += step * form->source.axis[AXIS_W];
        pixel.result += form->result.axis[AXIS_W];
    }
}

static void run_tile(const void *context, int64_t tile, int seat) {
    (void)seat;
    const abreast_job *job = context;
    const range bands = range_piece(tile, job->tile_bands, job->form.batch * job->bands);
    for (int64_t band = bands.begin; band < bands.end; band++) {
        if (job->form.axis[AXIS_W].step == 1)
            filter_band(job, band, 1);
        else
            filter_band(job, band, 2);
    }
}

/* Offsets lead into the padding, so a huge one would overflow them. */
static bool is_usual(const stencil_axis *axis, int64_t step) {
    return axis->taps == TAPS && axis->step == step && axis->spread == 1 && axis->dilation == 1 &&
           axis->pad <= TAPS && axis->pad >= -axis->sources;
}

static double band_cycles(const stencil *form) {
    return (double)form->axis[AXIS_W].results *
           ((double)form->units * ROWS * CYCLES_RESULT + CYCLES_PIXEL);
}

static bool supports(const conv_problem *problem) {
    const stencil form = stencil_of(problem, LANES_ARE_CHANNELS);
    const stencil_axis *depth = &form.axis[AXIS_D], *across = &form.axis[AXIS_W];
    const int64_t step = across->step, width = max_i64(across->sources, across->results);
    return problem->pass != PASS_WEIGHT_GRAD && form.reads == 1 && form.writes == 1 &&
           form.groups >= LANES && form.source.channel == 1 && form.result.channel == 1 &&
           depth->taps == 1 && depth->results == 1 && depth->pad == 0 && step <= 2 &&
           is_usual(&form.axis[AXIS_H], step) && is_usual(across, step) &&
           count_mul(width, form.groups) <= MAX_ROW_VALUES;
}

static int64_t item_bands(const stencil *form) {
    return ceil_div(form->axis[AXIS_H].results, ROWS);
}

static double all_band_cycles(const stencil *form) {
    return (double)form->batch * (double)item_bands(form) * band_cycles(form);
}

static double cost(const conv_problem *problem) {
    const stencil form = stencil_of(problem, LANES_ARE_CHANNELS);
    return stencil_cycles(&form, all_band_cycles(&form)) +
           (double)form.units * TAPS * TAPS * GATHER_CYCLES;
}

static scratch_size scratch(const conv_problem *problem) {
    const stencil form = stencil_of(problem, LANES_ARE_CHANNELS);
    return (scratch_size){.shared = size_mul((size_t)form.units, UNIT_VECTORS * sizeof(vec))};
}

static void run(const conv_problem *problem, const conv_operands *operands,
                const workspace *space) {
    const bool forward = problem->pass == PASS_FORWARD;
    vec *tables = (vec *)space->shared;
    abreast_job job = {.form = stencil_of(problem, LANES_ARE_CHANNELS),
                       .tables = tables,
                       .source = forward ? operands->input : operands->output,
                       .result = forward ? operands->output : operands->input,
                       .epilogue = operands->epilogue};
    const stencil *form = &job.form;
    job.bands = item_bands(form);
    const int64_t bands = form->batch * job.bands;
    job.tile_bands = equal_piece(
        bands, (int64_t)(stencil_tile_cycles(form, all_band_cycles(form)) / band_cycles(form)));
    for (int64_t unit = 0; unit < form->units; unit++)
        fill_table(form, operands->weight, job.epilogue.bias, unit, tables + unit * UNIT_VECTORS);
    parallel_for(space->team, ceil_div(bands, job.tile_bands), run_tile, &job);
}

const conv_kernel abreast_kernel = {.name = "depthwise_abreast",
                                    .algorithm = ALGORITHM_DIRECT,
                                    .supports = supports,
                                    .cost = cost,
                                    .scratch = scratch,
                                    .run_problem = run};
