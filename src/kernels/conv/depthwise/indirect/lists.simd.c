#include "kernels/conv/depthwise/indirect/lists.h"

static size_t zero_bytes(const indirect_plan *plan) {
    return (size_t)(plan->reading == SOURCE_IN_PLACE ? plan->tile_channels + LANES : LINE_VALUES) *
           sizeof(real);
}

place_lists lists_take(arena *from, const indirect_plan *plan) {
    const stencil_axis *axis = plan->stencil.axis;
    const block_shape *block = &plan->block;
    const int64_t *size = plan->places.size;
    const size_t rows = (size_t)(size[AXIS_D] * size[AXIS_H]),
                 blocks = (size_t)blocks_in_row(block, size[AXIS_W]);
    const size_t columns = (size_t)row_pointers(plan);
    place_lists lists = {0};
    lists.phases = arena_take(from, (size_t)axis[AXIS_W].spread * sizeof *lists.phases);
    lists.taps = arena_take(from, (size_t)axis[AXIS_W].taps * sizeof *lists.taps);
    lists.zeros = arena_take(from, zero_bytes(plan));
    lists.blocks = arena_take(from, blocks * sizeof *lists.blocks);
    lists.columns = arena_take(from, columns * sizeof *lists.columns);
    lists.pixels = arena_take(from, (size_t)source_rows(plan) * columns * sizeof *lists.pixels);
    lists.meetings = arena_take(from, (size_t)row_meetings(plan) * sizeof *lists.meetings);
    lists.rows = arena_take(from, rows * sizeof *lists.rows);
    return lists;
}

/* Adds the taps of a phase's runs of this length, from `*terms` on. Returns how many runs. */
static int32_t list_runs(int32_t *taps, int32_t *terms, const indirect_plan *plan, int64_t phase,
                         int64_t wanted) {
    const stencil_axis *axis = &plan->stencil.axis[AXIS_W];
    const block_shape *block = &plan->block;
    int32_t runs = 0;
    for (int64_t first = 0; first < block->period; first++) {
        if (spread_source(axis, phase, first) % axis->spread != 0)
            continue;
        int64_t tap = first, left = ceil_div(axis->taps - first, block->period);
        for (int64_t pieces = block->pieces; left > 0; pieces--) {
            int64_t length = ceil_div(left, pieces);
            for (int64_t i = 0; i < length && length == wanted; i++)
                taps[(*terms)++] = (int32_t)(tap + i * block->period);
            runs += length == wanted;
            tap += length * block->period;
            left -= length;
        }
    }
    return runs;
}

void lists_open(place_lists *lists, const indirect_plan *plan) {
    int32_t terms = 0;
    for (int64_t phase = 0; phase < plan->stencil.axis[AXIS_W].spread; phase++) {
        phase_runs *runs = &lists->phases[phase];
        runs->first_term = terms;
        runs->long_runs = list_runs(lists->taps, &terms, plan, phase, plan->block.length);
        runs->short_runs = list_runs(lists->taps, &terms, plan, phase, plan->block.length - 1);
    }
    memset(lists->zeros, 0, zero_bytes(plan));
}

range source_range(const stencil_axis *axis, range results) {
    int64_t first = ceil_div(spread_source(axis, results.begin, 0), axis->spread);
    int64_t last = floor_div(spread_source(axis, results.end - 1, axis->taps - 1), axis->spread);
    first = clamp_i64(first, 0, axis->sources - 1);
    return (range){first, clamp_i64(last, first, axis->sources - 1) + 1};
}

static void list_block(place_lists *lists, const indirect_plan *plan, const listed_images *images,
                       int64_t first) {
    const stencil_axis *axis = &plan->stencil.axis[AXIS_W];
    const block_shape *shape = &plan->block;
    const range results = lists->results[AXIS_W], sources = lists->sources[AXIS_W];
    listed_block *block = &lists->blocks[lists->block_count++];
    block->count = (int32_t)min_i64(ceil_div(results.end - first, shape->gap), shape->width);
    block->pixels = (int32_t)lists->column_count;
    block->runs = lists->phases[first % axis->spread];
    for (int64_t i = 0; i < shape->width; i++)
        block->results[i] = (first - results.begin + (i < block->count ? i * shape->gap : 0)) *
                            images->result_strides.axis[AXIS_W];
    const int64_t spacing = shape->gap * axis->step / axis->spread;
    const int32_t *tap = lists->taps + block->runs.first_term;
    for (int32_t run = 0; run < block->runs.long_runs + block->runs.short_runs; run++) {
        const int64_t length = shape->length - (run >= block->runs.long_runs);
        int64_t source = spread_source(axis, first, *tap) / axis->spread;
        for (int64_t i = 0; i < shape->width + length - 1; i++, source += spacing)
            lists->columns[lists->column_count++] =
                source >= sources.begin && source < sources.end
                    ? (source - sources.begin) * images->source_strides.axis[AXIS_W]
                    : -1;
        tap += length;
    }
}

static void list_blocks(place_lists *lists, const indirect_plan *plan,
                        const listed_images *images) {
    const range results = lists->results[AXIS_W];
    const int64_t gap = plan->block.gap;
    lists->block_count = lists->column_count = 0;
    for (int64_t start = results.begin; start < results.end; start += plan->block.width * gap)
        for (int64_t first = start; first < min_i64(start + gap, results.end); first++)
            list_block(lists, plan, images, first);
}

static void list_pixels(const place_lists *lists, const listed_images *images) {
    const int64_t *columns = lists->columns, count = lists->column_count;
    const real **pixels = lists->pixels, *zeros = lists->zeros;
    for (int64_t z = 0; z < range_size(lists->sources[AXIS_D]); z++) {
        for (int64_t y = 0; y < range_size(lists->sources[AXIS_H]); y++, pixels += count) {
            const real *row = images->source + image_offset(&images->source_strides, 0, 0, z, y, 0);
            for (int64_t i = 0; i < count; i++)
                pixels[i] = columns[i] < 0 ? zeros : row + columns[i];
        }
    }
}

/* The listed source that a tap of a result reads on this axis; negative if there is none. */
static inline int64_t listed_source(const place_lists *lists, const stencil *form, int index,
                                    int64_t result, int64_t tap) {
    const stencil_axis *axis = &form->axis[index];
    int64_t source = spread_source(axis, result, tap);
    if (axis->spread > 1)
        source = source % axis->spread == 0 ? source / axis->spread : -1;
    return source < lists->sources[index].end ? source - lists->sources[index].begin : -1;
}

static row_meeting *list_meetings(row_meeting *next, const place_lists *lists, const stencil *form,
                                  int64_t z, int64_t y) {
    const stencil_axis *axis = form->axis;
    for (int64_t i = 0; i < axis[AXIS_D].taps; i++) {
        const int64_t slice = listed_source(lists, form, AXIS_D, z, i);
        for (int64_t j = 0; j < axis[AXIS_H].taps && slice >= 0; j++) {
            const int64_t row = listed_source(lists, form, AXIS_H, y, j);
            if (row >= 0)
                *next++ = (row_meeting){
                    lists->pixels +
                        (slice * range_size(lists->sources[AXIS_H]) + row) * lists->column_count,
                    (i * axis[AXIS_H].taps + j) * axis[AXIS_W].taps * VEC_BYTES};
        }
    }
    return next;
}

static void list_rows(place_lists *lists, const stencil *form, const listed_images *images) {
    const range slices = lists->results[AXIS_D], rows = lists->results[AXIS_H];
    row_meeting *next = lists->meetings;
    lists->row_count = 0;
    for (int64_t z = slices.begin; z < slices.end; z++) {
        for (int64_t y = rows.begin; y < rows.end; y++) {
            listed_row *row = &lists->rows[lists->row_count++];
            row->result =
                image_offset(&images->result_strides, 0, 0, z - slices.begin, y - rows.begin, 0);
            row->meetings = next;
            row->end = next = list_meetings(next, lists, form, z, y);
        }
    }
    lists->run_count = 0;
    for (const listed_block *block = lists->blocks; block < lists->blocks + lists->block_count;
         block++)
        lists->run_count +=
            (next - lists->meetings) * (block->runs.long_runs + block->runs.short_runs);
}

void lists_move(place_lists *lists, const indirect_plan *plan, const range results[AXES],
                const listed_images *images) {
    bool moved[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        moved[axis] = memcmp(&lists->results[axis], &results[axis], sizeof(range)) != 0;
        lists->results[axis] = results[axis];
        lists->sources[axis] = source_range(&plan->stencil.axis[axis], results[axis]);
    }
    const bool any = moved[AXIS_D] || moved[AXIS_H] || moved[AXIS_W];
    if (moved[AXIS_W])
        list_blocks(lists, plan, images);
    if (any)
        list_rows(lists, &plan->stencil, images);
    if (any || plan->reading == SOURCE_IN_PLACE)
        list_pixels(lists, images);
}
