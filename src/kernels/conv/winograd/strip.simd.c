#include "kernels/conv/winograd/strip.h"

static range samples_inside(int64_t start, int64_t step, int64_t count, range valid) {
    if (step > 1)
        return steps_inside(start - valid.begin, step, count, range_size(valid));
    int64_t begin = clamp_i64(valid.begin - start, 0, count);
    return (range){begin, clamp_i64(valid.end - start, begin, count)};
}

/* A strip is one run of adjacent pixels, unless it leaves out some of the dense images. */
static int64_t run_count(const strip *part) {
    return part->interleaved == part->step[AXIS_W] ? 1 : part->samples;
}

static int64_t run_length(const strip *part) {
    return run_count(part) == 1 ? part->samples * part->interleaved : part->interleaved;
}

static strip_window window_over(const strip *part, const int64_t start[AXES], int64_t step_w,
                                int64_t columns) {
    const image_side *side = part->side;
    const image_strides *strides = &side->strides;
    strip_window window = {.offset = part->item * strides->batch +
                                     part->group * side->channels * strides->channel};
    int64_t stride[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        int64_t step = axis == AXIS_W ? step_w : part->step[axis];
        int64_t count = axis == AXIS_W ? columns : strip_samples(part, axis);
        range inside = samples_inside(start[axis], step, count, side->valid[axis]);
        if (!range_size(inside))
            return (strip_window){0};
        window.inside[axis] = inside;
        window.offset += (start[axis] + inside.begin * step) * strides->axis[axis];
        /* A huge dilation, which leaves one sample inside, could overflow. */
        stride[axis] = (range_size(inside) > 1 ? step : 1) * strides->axis[axis];
    }
    window.slice = stride[AXIS_D];
    window.block = (pixel_block){.rows = range_size(window.inside[AXIS_H]),
                                 .count = range_size(window.inside[AXIS_W]),
                                 .row = stride[AXIS_H],
                                 .pixel = stride[AXIS_W],
                                 .lane = strides->channel,
                                 .staged_row = part->row,
                                 .staged_pixel = 1,
                                 .staged_vector = part->box};
    return window;
}

static strip_window run_window(const strip *part, int64_t run) {
    int64_t start[AXES] = {part->start[AXIS_D], part->start[AXIS_H],
                           part->start[AXIS_W] + run * part->step[AXIS_W]};
    return window_over(part, start, 1, run_length(part));
}

/* As many tiles from number `first` along the width as fit the box, and at most `most`. */
static void set_length(const winograd_plan *plan, strip *part, int64_t first, int64_t most) {
    const tile_axis *width = &plan->axis[AXIS_W];
    int64_t left = min_i64(most, width->tiles - first), span = part->side->span[AXIS_W];
    int64_t columns = most_columns(plan) / strip_layers(part->side);
    part->images =
        min_i64(min_i64(left, columns / span), width->dilation - first % width->dilation);
    part->along = 1;
    if (part->images == width->dilation)
        part->along =
            min_i64(left / part->images, (columns / part->images - span) / width->outputs + 1);
    part->samples = (part->along - 1) * width->outputs + span;
    part->interleaved = part->images * strip_layers(part->side);
    part->row = (part->samples * part->interleaved) | 1; /* Odd, to spread rows over the cache. */
}

/* As many rows of tiles from number `first` as fit the box, with at most `most` tiles. */
static void set_height(const winograd_plan *plan, strip *part, int64_t first, int64_t most) {
    int64_t row_tiles = plan->axis[AXIS_W].tiles;
    part->tile_rows = 1;
    if (point_rows(plan) == 1 && strip_tiles(part) == row_tiles)
        part->tile_rows = min_i64(min_i64(most / row_tiles, plan->axis[AXIS_H].tiles - first),
                                  box_vectors(plan) / part->row);
    part->slice = part->row * part->tile_rows * plan->axis[AXIS_H].points;
    part->box = part->slice * plan->axis[AXIS_D].points;
}

strip winograd_strip_at(const winograd_plan *plan, const image_side *side, int64_t group,
                        int64_t first_layer, range tiles) {
    strip part = {.side = side, .item = tiles.begin, .group = group};
    split_phase(side->phases, first_layer, part.start);
    for (int axis = AXES - 1; axis >= 0; axis--) {
        const tile_axis *tiling = &plan->axis[axis];
        int64_t index = part.item % tiling->tiles;
        part.item /= tiling->tiles;
        part.step[axis] = tiling->dilation * side->phases[axis];
        part.start[axis] += side->origin[axis] + index % tiling->dilation +
                            index / tiling->dilation * tiling->outputs * part.step[axis];
        if (axis == AXIS_W)
            set_length(plan, &part, index, range_size(tiles));
        if (axis == AXIS_H)
            set_height(plan, &part, index, range_size(tiles));
    }
    part.window = run_window(&part, 0);
    return part;
}

static strip_window vector_window(const strip *part, range vectors, int64_t run) {
    strip_window window = run ? run_window(part, run) : part->window;
    window.offset += vectors.begin * LANES * part->side->strides.channel;
    window.block.lanes =
        min_i64(range_size(vectors) * LANES, part->side->channels - vectors.begin * LANES);
    return window;
}

static int64_t box_offset(const strip *part, const strip_window *window, int64_t slice) {
    return slice * part->slice + window->inside[AXIS_H].begin * part->row +
           window->inside[AXIS_W].begin;
}

static int64_t slice_offset(const strip_window *window, int64_t slice) {
    return window->offset + (slice - window->inside[AXIS_D].begin) * window->slice;
}

static bool holds(range of, int64_t index) {
    return of.begin <= index && index < of.end;
}

/* Runs down the rows, since a few columns are the usual case and memset would be called for each.
 */
static void clear_columns(const strip *part, range columns, vec *slice) {
    for (int64_t column = columns.begin; column < columns.end; column++)
        for (int64_t row = 0; row < strip_samples(part, AXIS_H); row++)
            slice[row * part->row + column] = vec_zero();
}

static void clear_padding(const strip *part, const strip_window *window, vec *box) {
    int64_t columns = run_length(part);
    for (int64_t slice = 0; slice < part->side->span[AXIS_D]; slice++, box += part->slice) {
        for (int64_t row = 0; row < strip_samples(part, AXIS_H); row++)
            if (!holds(window->inside[AXIS_D], slice) || !holds(window->inside[AXIS_H], row))
                memset(box + row * part->row, 0, (size_t)columns * sizeof(vec));
        if (holds(window->inside[AXIS_D], slice)) {
            clear_columns(part, (range){0, window->inside[AXIS_W].begin}, box);
            clear_columns(part, (range){window->inside[AXIS_W].end, columns}, box);
        }
    }
}

/* In a folded layer each lane has a phase of its own, so values move one at a time. */
static strip_window lane_window(const strip *part, int64_t folded_channel) {
    const image_side *side = part->side;
    int64_t start[AXES];
    split_phase(side->phases, folded_channel / side->channels, start);
    for (int axis = 0; axis < AXES; axis++)
        start[axis] += part->start[axis];
    strip_window window = window_over(part, start, part->step[AXIS_W], part->samples);
    window.offset += folded_channel % side->channels * side->strides.channel;
    return window;
}

static int64_t folded_lanes(const strip *part, int64_t vector) {
    return min_i64(LANES, part->side->layer_channels - vector * LANES);
}

static void load_folded(const strip *part, int64_t vector, const real *image, vec *box) {
    memset(box, 0, (size_t)(part->side->span[AXIS_D] * part->slice) * sizeof(vec));
    for (int lane = 0; lane < folded_lanes(part, vector); lane++) {
        strip_window window = lane_window(part, vector * LANES + lane);
        pixel_block block = window.block;
        for (int64_t d = window.inside[AXIS_D].begin; d < window.inside[AXIS_D].end; d++) {
            for (int64_t row = 0; row < block.rows; row++) {
                const real *from = image + slice_offset(&window, d) + row * block.row;
                real *to = (real *)(box + box_offset(part, &window, d) + row * part->row) + lane;
#pragma GCC unroll 4
                for (int64_t i = 0; i < block.count; i++)
                    to[i * LANES] = from[i * block.pixel];
            }
        }
    }
}

static void store_folded_row(const real *from, const pixel_block *block, real *to,
                             const real *addend, real bias, bool relu) {
    if (!addend && !relu) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < block->count; i++)
            to[i * block->pixel] = from[i * LANES] + bias;
        return;
    }
    for (int64_t i = 0; i < block->count; i++) {
        real value = from[i * LANES] + bias + (addend ? addend[i * block->pixel] : 0);
        to[i * block->pixel] = relu && value < 0 ? 0 : value;
    }
}

static void store_folded(const strip *part, int64_t vector, const vec *box, real *image,
                         const epilogue *after) {
    const real *addend = after->addend, *biases = after->bias;
    int64_t channels = part->side->channels;
    for (int lane = 0; lane < folded_lanes(part, vector); lane++) {
        strip_window window = lane_window(part, vector * LANES + lane);
        real bias =
            biases ? biases[part->group * channels + (vector * LANES + lane) % channels] : 0;
        for (int64_t d = window.inside[AXIS_D].begin; d < window.inside[AXIS_D].end; d++) {
            const vec *from = box + box_offset(part, &window, d);
            for (int64_t row = 0; row < window.block.rows; row++, from += part->row) {
                int64_t at = slice_offset(&window, d) + row * window.block.row;
                store_folded_row((const real *)from + lane, &window.block, image + at,
                                 addend ? addend + at : NULL, bias, after->clamps);
            }
        }
    }
}

void winograd_load_strip(const strip *part, range vectors, const real *image, vec *box) {
    if (part->side->folded) {
        load_folded(part, vectors.begin, image, box);
        return;
    }
    for (int64_t run = 0; run < run_count(part); run++, box += part->interleaved) {
        strip_window window = vector_window(part, vectors, run);
        for (int64_t i = 0; i < range_size(vectors); i++)
            clear_padding(part, &window, box + i * part->box);
        for (int64_t d = window.inside[AXIS_D].begin; d < window.inside[AXIS_D].end; d++)
            winograd_load_pixels(&window.block, image + slice_offset(&window, d),
                                 box + box_offset(part, &window, d));
    }
}

static pixel_finish finish_of(const strip *part, range vectors, const epilogue *after) {
    pixel_finish finish = {.relu = after->clamps};
    int64_t channels = part->side->channels;
    for (int64_t i = 0; after->bias && i < range_size(vectors); i++) {
        int64_t first = (vectors.begin + i) * LANES;
        finish.bias[i] = vec_load_first((const real *)after->bias + part->group * channels + first,
                                        min_i64(LANES, channels - first));
    }
    return finish;
}

void winograd_store_strip(const strip *part, range vectors, const vec *box, real *image,
                          const epilogue *after) {
    if (part->side->folded) {
        store_folded(part, vectors.begin, box, image, after);
        return;
    }
    pixel_finish finish = finish_of(part, vectors, after);
    for (int64_t run = 0; run < run_count(part); run++, box += part->interleaved) {
        strip_window window = vector_window(part, vectors, run);
        for (int64_t d = window.inside[AXIS_D].begin; d < window.inside[AXIS_D].end; d++) {
            int64_t offset = slice_offset(&window, d);
            finish.addend = after->addend ? (const real *)after->addend + offset : NULL;
            winograd_store_pixels(&window.block, box + box_offset(part, &window, d), image + offset,
                                  &finish);
        }
    }
}
