/* Windows along one axis, in constant time each, by the method of van Herk, Gil and Werman.
 *
 * A window that starts a block is scanned from its end, which gives every suffix of it. Each later
 * window that starts within that block is one of those suffixes, and a prefix of what follows the
 * block. So a value is met at most twice, ties keep their order, and a sum never subtracts. */
#ifndef CONVD_KERNELS_POOL_VAN_HERK_H
#define CONVD_KERNELS_POOL_VAN_HERK_H

#include "kernels/pool/reduce.h"

/* How one window follows from those before it. Positions count from the axis's first. */
typedef struct {
    int32_t written;
    int32_t first, count; /* What it adds to the prefix, or all of it if it starts a block. */
    int32_t suffix;       /* Counts from 1, and is 0 if it starts a block. */
} scan_step;

typedef double vec_double __attribute__((vector_size(LANES * sizeof(double)), aligned(VEC_BYTES)));

typedef struct {
    range read, written;
    scan_step *steps;
    vec *suffixes;   /* A cell or a vec_double for each tap. */
    int64_t spacing; /* Of a window's positions. */
    bool wide;       /* Its sums are too long for float32. */
} scan_axis;

/* A cell is a vector of values, and then one of indices if the reduction has them. */
SPECIALIZED int64_t cell_vectors(reduction how) {
    return has_index(how) ? 2 : 1;
}

SPECIALIZED reduced cell_load(const vec *cells, int64_t at, reduction how) {
    cells += at * cell_vectors(how);
    return (reduced){cells[0], (vec_int)cells[has_index(how)]};
}

SPECIALIZED void cell_store(vec *cells, int64_t at, reduced cell, reduction how) {
    cells += at * cell_vectors(how);
    cells[has_index(how)] = (vec)cell.index;
    cells[0] = cell.value;
}

SPECIALIZED void scan_as(scan_axis along, const vec *from, vec *to, int64_t stride, reduction how,
                         bool wide) {
    const int64_t spacing = along.spacing * stride;
    vec_double *const wide_suffixes = (vec_double *)along.suffixes, wide_prefix = {0};
    reduced prefix = reduce_start(how, 0);
    for (int64_t n = 0; n < range_size(along.written); n++) {
        const scan_step step = along.steps[n];
        reduced result = reduce_start(how, 0);
        vec_double sum = {0};
        if (step.suffix == 0) {
            prefix = result;
            wide_prefix = sum;
            for (int64_t i = step.count - 1; i >= 0; i--) {
                const reduced cell = cell_load(from, step.first * stride + i * spacing, how);
                if (wide)
                    wide_suffixes[i] = sum += __builtin_convertvector(cell.value, vec_double);
                else
                    cell_store(along.suffixes, i, result = reduce(cell, result, how), how);
            }
        } else {
            for (int64_t i = 0; i < step.count; i++) {
                const reduced cell = cell_load(from, step.first * stride + i * spacing, how);
                prefix = reduce(prefix, cell, how);
                wide_prefix += __builtin_convertvector(cell.value, vec_double);
            }
            if (wide)
                sum = wide_suffixes[step.suffix - 1] + wide_prefix;
            else
                result = reduce(cell_load(along.suffixes, step.suffix - 1, how), prefix, how);
        }
        if (wide)
            result.value = __builtin_convertvector(sum, vec);
        cell_store(to, step.written * stride, result, how);
    }
}

/* One line of cells, whose neighbours are `stride` cells apart. */
SPECIALIZED void scan_line(const scan_axis *along, const vec *from, vec *to, int64_t stride,
                           reduction how) {
    if (!is_maximum(how) && sizeof(real) < sizeof(double) && along->wide)
        scan_as(*along, from, to, stride, how, true);
    else
        scan_as(*along, from, to, stride, how, false);
}

/* Dilated windows overlap only those of every few positions, so each such class goes in turn. */
static inline void list_steps(const scan_axis *along, const pooling_problem *problem, int axis) {
    const window_axis *windows = &problem->axis[axis];
    const int64_t size = range_size(along->written);
    const int64_t classes =
        pooling_is_backward(problem)
            ? windows->dilation
            : windows->dilation / greatest_common_divisor(windows->stride, windows->dilation);
    scan_step *step = along->steps;
    for (int64_t first = 0; first < min_i64(classes, size); first++) {
        progression block = {0};
        int64_t taken = 0; /* From the block's first, with the prefix. */
        for (int64_t at = first; at < size; at += classes, step++) {
            const progression window = pooling_window(problem, axis, along->written.begin + at);
            const int64_t skipped = (window.first - block.first) / window.step;
            *step = (scan_step){.written = (int32_t)at};
            if (window.count == 0 || block.count == 0 || skipped >= block.count) {
                block = window;
                taken = 0;
                step->count = (int32_t)window.count;
            } else {
                step->suffix = (int32_t)skipped + 1;
                step->count = (int32_t)(skipped + window.count - taken);
            }
            if (step->count > 0)
                step->first = (int32_t)(progression_at(block, taken) - along->read.begin);
            taken += step->count;
        }
    }
}

#endif
