#include "kernels/conv/direct/grid.h"

int64_t even_piece(int64_t total, int64_t limit, int64_t unit) {
    if (total <= limit)
        return total;
    if (limit < unit)
        unit = 1;
    int64_t pieces = ceil_div(total, max_i64(limit / unit * unit, 1));
    return round_up(ceil_div(total, pieces), unit);
}

range even_share(int64_t index, int64_t pieces, int64_t total) {
    int64_t size = total / pieces, longer = total % pieces;
    return (range){index * size + min_i64(index, longer),
                   (index + 1) * size + min_i64(index + 1, longer)};
}

grid grid_cut(const int64_t size[DIMS], int64_t limit, int64_t unit) {
    grid cuts;
    for (int dim = DIMS - 1; dim >= 0; dim--) {
        cuts.size[dim] = size[dim];
        cuts.step[dim] = even_piece(size[dim], limit, dim == DIM_W ? unit : 1);
        limit = cuts.step[dim] < size[dim] ? 1 : max_i64(limit / size[dim], 1);
    }
    return cuts;
}

int64_t grid_count(const grid *cuts) {
    int64_t count = 1;
    for (int dim = 0; dim < DIMS; dim++)
        count *= ceil_div(cuts->size[dim], cuts->step[dim]);
    return count;
}

box grid_box(const grid *cuts, int64_t index) {
    box found;
    for (int dim = DIMS - 1; dim >= 0; dim--) {
        int64_t count = ceil_div(cuts->size[dim], cuts->step[dim]);
        found.begin[dim] = index % count * cuts->step[dim];
        found.size[dim] = min_i64(cuts->step[dim], cuts->size[dim] - found.begin[dim]);
        index /= count;
    }
    return found;
}

void grid_offsets(const int64_t size[DIMS], const int64_t strides[DIMS], int64_t *offsets) {
    int64_t filled = size[DIM_W], step = strides[DIM_W];
    for (int64_t i = 0; i < filled; i++)
        offsets[i] = i * step;
    for (int dim = DIM_H; dim >= 0; dim--) {
        for (int64_t index = 1; index < size[dim]; index++) {
            int64_t shift = index * strides[dim];
            for (int64_t i = 0; i < filled; i++)
                offsets[index * filled + i] = offsets[i] + shift;
        }
        filled *= size[dim];
    }
}
