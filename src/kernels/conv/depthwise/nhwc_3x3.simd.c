/* The kernel for 3x3 filters at stride 1 or 2 in channels-last images. These wait on memory, so a
 * small tile goes through the channels of its pixels before it moves along its band of rows, which
 * takes each row in order. It shares the general kernel's pieces of channels and their weights. */
#include "kernels/conv/depthwise/driver.h"

enum { TAPS = 3, ROWS = 4, COLUMNS = VEC_REGISTERS / 16 };

/* Offsets may lead into the padding. */
typedef struct {
    const real *source;
    int64_t result;
    uint32_t source_rows, source_columns; /* A bit for each that is inside. */
    int64_t rows, columns;                /* Of results. */
    const char *prefetch;                 /* The next line to ask for, of the next band; or NULL. */
} tile_place;

SPECIALIZED void add_source(vec sums[ROWS][COLUMNS], const vec weights[TAPS * TAPS], vec values,
                            int row, int column, int stride) {
    UNROLL
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        const int y = i / COLUMNS, x = i % COLUMNS;
        const int down = row - y * stride, across = column - x * stride;
        if (down >= 0 && down < TAPS && across >= 0 && across < TAPS)
            sums[y][x] = fma_in_place(weights[down * TAPS + across], values, sums[y][x]);
    }
}

SPECIALIZED void sum_tile(vec sums[ROWS][COLUMNS], const depthwise_plan *plan, const real *table,
                          const real *source, const tile_place *place, int stride, bool inside) {
    const int64_t *step = plan->form.source.axis, tap_step = plan->strides.weight.axis[AXIS_W];
    vec weights[TAPS * TAPS];
    UNROLL
    for (int tap = 0; tap < TAPS * TAPS; tap++, table = advance(table, tap_step))
        weights[tap] = vec_pinned(vec_load(table));
    UNROLL
    for (int i = 0; i < ROWS * COLUMNS; i++)
        sums[i / COLUMNS][i % COLUMNS] = vec_pinned(vec_zero());
    UNROLL
    for (int column = 0; column < (COLUMNS - 1) * stride + TAPS;
         column++, source = advance(source, step[AXIS_W])) {
        if (!inside && !(place->source_columns >> column & 1))
            continue;
        const real *from = source;
        UNROLL
        for (int row = 0; row < (ROWS - 1) * stride + TAPS;
             row++, from = advance(from, step[AXIS_H]))
            if (inside || __builtin_expect(place->source_rows >> row & 1, true))
                add_source(sums, weights, vec_load(from), row, column, stride);
    }
}

/* A tile that is `inside` is whole, meets no padding and has no addend. */
SPECIALIZED void filter_pixels(const depthwise_tile *tile, const real *table, tile_place *place,
                               int stride, bool inside) {
    const depthwise_plan *plan = tile->plan;
    const range channels = tile->box.results.channels;
    const int64_t down = plan->form.result.axis[AXIS_H], across = plan->form.result.axis[AXIS_W];
    const vec_epilogue steps = tile->epilogue;
    real *image = tile->results;
    for (int64_t next = channels.begin; next < channels.end;
         next += LANES, table += TAPS * TAPS * LANES) {
        const int64_t channel = min_i64(next, channels.end - LANES);
        if (place->prefetch) {
            UNROLL
            for (int i = 0; i < ROWS * COLUMNS * stride * stride; i += LINE_VECTORS) {
                __builtin_prefetch(place->prefetch, 0, 2);
                place->prefetch = bytes_after(place->prefetch, CACHE_LINE);
            }
        }
        vec sums[ROWS][COLUMNS];
        sum_tile(sums, plan, table, advance(place->source, channel), place, stride, inside);
        const vec bias = epilogue_biases(&steps, channel, LANES);
        UNROLL
        for (int i = 0; i < ROWS * COLUMNS; i++) {
            const int y = i / COLUMNS, x = i % COLUMNS;
            const int64_t at = place->result + channel + y * down + x * across;
            if (inside)
                vec_store(image + at, epilogue_clamp(&steps, sums[y][x] + bias));
            else if (y < place->rows && x < place->columns)
                epilogue_store(&steps, image, at, sums[y][x] + bias, LANES);
        }
    }
}

/* A bit for each of `count` positions from `first` on that is inside an axis of this size. */
static uint32_t bits_inside(int64_t first, int64_t count, int64_t size) {
    const int64_t end = clamp_i64(size - first, 0, count);
    return (1U << end) - (1U << clamp_i64(-first, 0, end));
}

SPECIALIZED void filter_band(const depthwise_tile *tile, const real *table, int64_t y, int stride) {
    const stencil *form = &tile->plan->form;
    const stencil_axis *down = &tile->box.axis[AXIS_H], *across = &tile->box.axis[AXIS_W];
    const int64_t rows = (ROWS - 1) * stride + TAPS, columns = (COLUMNS - 1) * stride + TAPS;
    const int64_t top = y * stride - down->pad, in_cache = L1_BYTES / 2 / sizeof(real) / ROWS;
    const real *source = advance(tile->sources, tile->source + top * form->source.axis[AXIS_H]);
    tile_place place = {.source_rows = bits_inside(top, rows, down->sources),
                        .rows = min_i64(down->results - y, ROWS)};
    if (tile->plan->prefetches && tile->plan->pieces == 1)
        place.prefetch = (const char *)advance(source, rows * form->source.axis[AXIS_H]);
    const bool plain =
        place.source_rows == (1U << rows) - 1 && place.rows == ROWS && !tile->epilogue.addend;
    image_box done = tile->box.results;
    const int64_t first = done.axis[AXIS_W].begin;
    done.axis[AXIS_H] =
        (range){done.axis[AXIS_H].begin + y, done.axis[AXIS_H].begin + y + place.rows};
    for (int64_t x = 0; x < across->results; x += COLUMNS) {
        const int64_t left = x * stride - across->pad;
        place.source = advance(source, left * form->source.axis[AXIS_W]);
        place.result = tile->result + image_offset(&form->result, 0, 0, 0, y, x);
        place.source_columns = bits_inside(left, columns, across->sources);
        place.columns = min_i64(across->results - x, COLUMNS);
        if (plain && place.source_columns == (1U << columns) - 1 && place.columns == COLUMNS)
            filter_pixels(tile, table, &place, stride, true);
        else
            filter_pixels(tile, table, &place, stride, false);
        done.axis[AXIS_W].end = first + x + place.columns;
        if (x + COLUMNS >= across->results ||
            range_size(done.axis[AXIS_W]) * range_size(done.channels) >= in_cache) {
            depthwise_finish(tile, &done);
            done.axis[AXIS_W].begin = done.axis[AXIS_W].end;
        }
    }
}

static void compute(depthwise_tile *tile) {
    const real *table = depthwise_nhwc_table(tile) + tile->plan->strides.weight.first;
    for (int64_t y = 0; y < tile->box.axis[AXIS_H].results; y += ROWS) {
        if (tile->plan->form.axis[AXIS_W].stride == 1)
            filter_band(tile, table, y, 1);
        else
            filter_band(tile, table, y, 2);
    }
}

static bool make_plan(conv_plan *plan) {
    /* The rows that one band leaves to the next should still be in L2. */
    enum { MAX_ROW_VALUES = L2_BYTES / 4 / sizeof(real), CROWDED_BYTES = 1024 };
    depthwise_plan *own = PLAN_STATE(depthwise_plan, plan);
    const stencil *form = &own->form;
    const stencil_axis *down = &form->axis[AXIS_H], *across = &form->axis[AXIS_W];
    if (conv_taps(&plan->problem) != TAPS * TAPS || !SIMD_NAME(depthwise_nhwc).plan(plan) ||
        !(is_3x3(own, 1) || is_3x3(own, 2)) || own->copies_source || own->copies_result)
        return false;
    /* With several pieces, blocks keep more in L1, unless their pixels crowd into few sets. */
    if (own->pieces > 1 && form->source.axis[AXIS_W] * (int64_t)sizeof(real) % CROWDED_BYTES != 0)
        return false;
    own->compute = compute;
    own->lists = (list_sizes){0};
    own->box[AXIS_H] = min_i64(down->results, ROWS);
    own->box[AXIS_W] =
        equal_units(across->results, MAX_ROW_VALUES / own->box_channels / across->stride, COLUMNS);
    const double units = (double)ceil_div(form->groups, LANES);
    const double vectors = (double)form->batch * (double)round_up(down->results, ROWS) *
                           (double)across->results * units;
    plan->work = (work_count){0};
    plan->work.amount[WORK_DEPTHWISE_PRODUCT] = vectors * TAPS * TAPS;
    plan->work.amount[WORK_DEPTHWISE_RESULT] = vectors;
    plan->work.amount[WORK_TRANSPOSE] = plan->problem.hints & HINT_PACKED ? 0 : units * TAPS * TAPS;
    return depthwise_finish_plan(plan, L3_BYTES);
}

const conv_kernel SIMD_NAME(depthwise_nhwc_3x3) = {
    "depthwise_nhwc_3x3", ALGORITHM_DIRECT,           VEC_BYTES, make_plan,
    .run = depthwise_run, .pack = depthwise_nhwc_pack};
