/* A strip is a run of tiles along the width, which share most of their samples. Its pixels are
 * staged in L1, one vector of channels at a time, as a box with the padding filled in. */
#include "kernels/conv/winograd/image.h"

/* The part of a box that lies in the image. */
typedef struct {
    range inside[AXES]; /* Slices, rows and columns of the box. */
    int64_t offset;     /* Of its first pixel in the image, in the group's first channel. */
    int64_t slice;      /* In the image. */
    pixel_block block;  /* One slice. */
} strip_window;

typedef struct {
    const image_side *side;
    int64_t item, group;
    int64_t start[AXES], step[AXES]; /* Positions in the image of samples, in its first phase. */
    /* Its tiles are `along` neighbours in each of `images` dense images. */
    int64_t along, images;
    /* If only the width is transformed, a strip may also hold several whole rows of tiles. */
    int64_t tile_rows;
    /* Each of `samples` along the width has `interleaved` columns: its images, or its phases. */
    int64_t samples, interleaved;
    int64_t row, slice, box; /* Strides in a box, and from one to the next. */
    strip_window window;     /* Of its first run of adjacent pixels, which is usually all of it. */
} strip;

static inline int64_t strip_tiles(const strip *of) {
    return of->along * of->images * of->tile_rows;
}

static inline int64_t strip_samples(const strip *of, int axis) {
    return axis == AXIS_W ? of->samples
                          : of->side->span[axis] * (axis == AXIS_H ? of->tile_rows : 1);
}

/* The vectors of channels that are moved together, from the first of `left`. Where channels are
 * adjacent that is a whole cache line, which would be gone from L1 before its next part was due. */
static inline range strip_vectors(const strip *part, range left) {
    const image_side *side = part->side;
    bool whole_line = side->strides.channel == 1 && !side->folded &&
                      range_size(left) >= LINE_VECTORS &&
                      left.begin * LANES + LINE_VALUES <= side->channels;
    return (range){left.begin, left.begin + (whole_line ? LINE_VECTORS : 1)};
}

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

/* The longest strip that these tiles begin with. */
static strip strip_at(const winograd_plan *plan, const image_side *side, int64_t group,
                      int64_t first_layer, range tiles) {
    strip part = {.side = side, .item = tiles.begin, .group = group};
    split_phase(side->phases, first_layer, part.start);
    if (plan->axis[AXIS_W].segments > 1)
        part.start[AXIS_W] = first_layer * plan->axis[AXIS_W].taps * plan->axis[AXIS_W].dilation;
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

static void store_folded_row(const real *from, const pixel_block *block, real *image, int64_t at,
                             real bias, const vec_epilogue *after) {
    if (!after->addend && !after->clamps) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < block->count; i++)
            image[at + i * block->pixel] = from[i * LANES] + bias;
        return;
    }
    for (int64_t i = 0; i < block->count; i++)
        epilogue_put(after, image, at + i * block->pixel, from[i * LANES] + bias);
}

static void store_folded(const strip *part, int64_t vector, const vec *box, real *image,
                         const epilogue *after) {
    const vec_epilogue finish = vec_epilogue_of(after);
    const real *biases = finish.bias;
    int64_t channels = part->side->channels;
    for (int lane = 0; lane < folded_lanes(part, vector); lane++) {
        strip_window window = lane_window(part, vector * LANES + lane);
        real bias =
            biases ? biases[part->group * channels + (vector * LANES + lane) % channels] : 0;
        for (int64_t d = window.inside[AXIS_D].begin; d < window.inside[AXIS_D].end; d++) {
            const vec *from = box + box_offset(part, &window, d);
            for (int64_t row = 0; row < window.block.rows; row++, from += part->row) {
                int64_t at = slice_offset(&window, d) + row * window.block.row;
                store_folded_row((const real *)from + lane, &window.block, image, at, bias,
                                 &finish);
            }
        }
    }
}

/* This and store_strip move strip_vectors, each with a box of its own. */
static void load_strip(const strip *part, range vectors, const real *image, vec *box) {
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

static void run_chain(const epilogue *after, const pixel_block *block, real *image, int64_t offset,
                      int64_t channel) {
    for (int64_t row = 0; row < block->rows; row++, offset += block->row)
        epilogue_run_chain(after, image + offset,
                           (pixel_rows){offset, channel, block->count, block->pixel, block->lanes});
}

static pixel_finish finish_of(const strip *part, range vectors, const epilogue *after) {
    pixel_finish finish = {.after = vec_epilogue_of(after)};
    int64_t channels = part->side->channels;
    for (int64_t i = 0; after->bias && i < range_size(vectors); i++) {
        int64_t first = (vectors.begin + i) * LANES;
        finish.bias[i] = vec_load_first((const real *)after->bias + part->group * channels + first,
                                        min_i64(LANES, channels - first));
    }
    return finish;
}

static void store_strip(const strip *part, range vectors, const vec *box, real *image,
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
            finish.after.addend = after->addend ? (const real *)after->addend + offset : NULL;
            winograd_store_pixels(&window.block, box + box_offset(part, &window, d), image + offset,
                                  &finish);
            if (after->chain)
                run_chain(after, &window.block, image, offset,
                          part->group * part->side->channels + vectors.begin * LANES);
        }
    }
}

/* Depth and height are transformed in place, over the whole box, so that the columns which tiles
 * share are done once. Each sees points along the axes before it, and samples along those after. */
static void transform_depth(const winograd_plan *plan, transform_kind kind, const strip *part,
                            vec *box) {
    line_grid grid = {.start = box, .step = part->slice, .inner = 1, .outer = part->row};
    line_set lines = {grid, grid, part->samples * part->interleaved, part->side->span[AXIS_H]};
    if (plan->axis[AXIS_D].points > 1)
        winograd_transform(kind, plan->axis[AXIS_D].points, part->side->span[AXIS_D], &lines);
}

static void transform_height(const winograd_plan *plan, transform_kind kind, const strip *part,
                             vec *box) {
    line_grid grid = {.start = box, .step = part->row, .inner = 1, .outer = part->slice};
    line_set lines = {grid, grid, part->samples * part->interleaved, plan->axis[AXIS_D].points};
    if (plan->axis[AXIS_H].points > 1)
        winograd_transform(kind, plan->axis[AXIS_H].points, part->side->span[AXIS_H], &lines);
}

/* A run of `count` lines, with the steps between them in the box and in the planes. */
typedef struct {
    int64_t count, terms, points;
} line_run;

/* The width is transformed between the box and the planes, tile by tile. Tiles lie along the width
 * and across its dense images or phases, and each call takes the longer of the two. */
static void transform_width(const winograd_plan *plan, transform_kind kind, const strip *part,
                            vec *box, planes values, int64_t layer_columns) {
    const tile_axis *width = &plan->axis[AXIS_W];
    line_run along = {part->along, width->outputs * part->interleaved, part->images};
    line_run across = {part->interleaved, 1, part->images > 1 ? 1 : layer_columns * values.column};
    line_run inner = along.count >= across.count ? along : across;
    line_run calls = along.count >= across.count ? across : along;
    line_set lines = {
        .terms = {.step = part->interleaved, .inner = inner.terms, .outer = part->row},
        .points = {.step = values.point,
                   .inner = inner.points,
                   .outer = part->tile_rows > 1 ? width->tiles : width->points * values.point},
        .inner = inner.count,
        .outer = point_rows(plan) * part->tile_rows};
    for (int64_t call = 0; call < calls.count; call++) {
        lines.terms.start = box + call * calls.terms;
        lines.points.start = values.start + call * calls.points;
        winograd_transform(kind, width->points, part->side->span[AXIS_W], &lines);
    }
}

static planes strip_planes(const image_block *block, int64_t vector, int64_t tile) {
    return planes_at(block->values, 0, vector - block->vectors.begin, tile - block->tiles.begin);
}

static void transform_strip(const winograd_plan *plan, const strip *part, const real *image,
                            const image_block *block, int64_t tile) {
    transform_kind kind = part->side == &plan->source ? TRANSFORM_SAMPLES : TRANSFORM_EVALUATE;
    for (range left = block->vectors; range_size(left);) {
        range vectors = strip_vectors(part, left);
        load_strip(part, vectors, image, block->box);
        for (vec *box = block->box; left.begin < vectors.end; left.begin++, box += part->box) {
            transform_depth(plan, kind, part, box);
            transform_height(plan, kind, part, box);
            transform_width(plan, kind, part, box, strip_planes(block, left.begin, tile),
                            block->layer_columns);
        }
    }
}

void winograd_transform_image(const winograd_plan *plan, const image_side *side, const real *image,
                              const image_block *block) {
    for (range tiles = block->tiles; range_size(tiles);) {
        strip part = strip_at(plan, side, block->group, block->first_layer, tiles);
        transform_strip(plan, &part, image, block, tiles.begin);
        tiles.begin += strip_tiles(&part);
    }
}

void winograd_transform_source(const winograd_plan *plan, const real *image, int64_t group,
                               range tiles, planes values, vec *box) {
    const image_side *source = &plan->source;
    for (int64_t layer = 0; layer < source->layers; layer += strip_layers(source)) {
        image_block part = {.tiles = tiles,
                            .group = group,
                            .first_layer = layer,
                            .vectors = {0, source->layer_vectors},
                            .values = planes_at(values, 0, layer * source->layer_vectors, 0),
                            .layer_columns = source->layer_vectors,
                            .box = box};
        winograd_transform_image(plan, source, image, &part);
    }
}

static void collect_strip(const winograd_plan *plan, const strip *part, const result_image *image,
                          const image_block *block, int64_t tile) {
    for (range left = block->vectors; range_size(left);) {
        range vectors = strip_vectors(part, left);
        for (vec *box = block->box; left.begin < vectors.end; left.begin++, box += part->box) {
            transform_width(plan, TRANSFORM_COLLECT, part, box,
                            strip_planes(block, left.begin, tile), block->layer_columns);
            transform_height(plan, TRANSFORM_COLLECT, part, box);
            transform_depth(plan, TRANSFORM_COLLECT, part, box);
        }
        store_strip(part, vectors, block->box, image->values, image->epilogue);
    }
}

void winograd_collect_image(const winograd_plan *plan, const result_image *image,
                            const image_block *block) {
    for (range tiles = block->tiles; range_size(tiles);) {
        strip part = strip_at(plan, &plan->result, block->group, block->first_layer, tiles);
        collect_strip(plan, &part, image, block, tiles.begin);
        tiles.begin += strip_tiles(&part);
    }
}
