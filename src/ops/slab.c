#include "ops/slab.h"

#define USUAL_SLAB_BYTES (16 * MIB)
#define LARGEST_SLAB_BYTES (64 * MIB)

slab_cut slab_cut_make(const shape *grid, size_t element_size, bool costly_items) {
    int64_t budget = (int64_t)(USUAL_SLAB_BYTES / element_size);
    if (costly_items && grid->rank > 0 && grid->dim[0] > 0)
        budget = clamp_i64(shape_count(grid) / grid->dim[0], budget,
                           (int64_t)(LARGEST_SLAB_BYTES / element_size));
    return slab_cut_within(grid, budget);
}

slab_cut slab_cut_within(const shape *grid, int64_t budget) {
    slab_cut cut = {.grid = grid->rank ? *grid : (shape){.rank = 1, .dim = {1}}};
    int64_t total = shape_count(grid);
    if (total == 0)
        return cut;

    int64_t inner = total / cut.grid.dim[0];
    while (inner > budget && cut.axis < cut.grid.rank - 1)
        inner /= cut.grid.dim[++cut.axis];

    int64_t size = cut.grid.dim[cut.axis];
    cut.piece = ceil_div(size, ceil_div(size, budget / inner));
    cut.count = total / inner / size * ceil_div(size, cut.piece);
    cut.largest = cut.piece * inner;
    return cut;
}

slab slab_at(const slab_cut *cut, int64_t index) {
    slab found = {.box = box_whole(&cut->grid), .count = cut->largest};
    if (cut->count == 1)
        return found;

    int64_t size = cut->grid.dim[cut->axis], pieces = ceil_div(size, cut->piece);
    int64_t inner = cut->largest / cut->piece, outer = index / pieces;
    range piece = range_piece(index % pieces, cut->piece, size);
    found.box.axis[cut->axis] = piece;
    found.offset = (outer * size + piece.begin) * inner;
    found.count = range_size(piece) * inner;
    for (int axis = cut->axis - 1; axis >= 0; axis--) {
        int64_t at = outer % cut->grid.dim[axis];
        found.box.axis[axis] = (range){at, at + 1};
        outer /= cut->grid.dim[axis];
    }
    return found;
}
