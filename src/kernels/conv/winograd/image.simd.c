#include "kernels/conv/winograd/image.h"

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
        winograd_load_strip(part, vectors, image, block->box);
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
        strip part = winograd_strip_at(plan, side, block->group, block->first_layer, tiles);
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
        winograd_store_strip(part, vectors, block->box, image->values, image->epilogue);
    }
}

void winograd_collect_image(const winograd_plan *plan, const result_image *image,
                            const image_block *block) {
    for (range tiles = block->tiles; range_size(tiles);) {
        strip part =
            winograd_strip_at(plan, &plan->result, block->group, block->first_layer, tiles);
        collect_strip(plan, &part, image, block, tiles.begin);
        tiles.begin += strip_tiles(&part);
    }
}
