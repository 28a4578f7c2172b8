/* A panel is a narrow matrix in scratch, row after row. These move panels to and from tensors. */
#ifndef CONVD_KERNELS_CONV_DIRECT_PANEL_H
#define CONVD_KERNELS_CONV_DIRECT_PANEL_H

#include "kernels/conv/conv.h"
#include "kernels/simd/prefetch.h"
#include "kernels/simd/vec.h"

#define panel_gather SIMD_NAME(direct_panel_gather)
#define panel_gather_matrix SIMD_NAME(direct_panel_gather_matrix)
#define panel_scatter SIMD_NAME(direct_panel_scatter)

/* Steps of a register tile between prefetches: about 24 cycles, as fast as memory can follow. */
enum { STEPS_PER_FETCH = 64 / VEC_REGISTERS };

/* For a loop that is short but not always of a known length, which UNROLL would copy 32 times. */
#define UNROLL_FEW _Pragma("GCC unroll 4")

/* For any count; lanes past it are zero. */
SPECIALIZED vec load_some(const real *from, int64_t count) {
    return count >= LANES ? vec_load(from) : count > 0 ? vec_load_first(from, count) : vec_zero();
}

/* The widest panel: two vectors with 16 registers, and four with 32. */
enum { FULL_PANEL = VEC_REGISTERS / 8 * LANES };

/* Where a panel's values lie in a tensor. */
typedef struct {
    const int64_t *row_offsets;
    int64_t rows, columns, column_stride;
    int64_t width; /* Of the panel: a multiple of LANES, and at least `columns`. */
} panel_map;

/* Where results go, and what happens to them on the way. */
typedef struct {
    real *values;
    const real *bias, *addend; /* Each may be NULL. */
    bool relu;
} destination;

static inline destination destination_of(void *values, const struct epilogue *after) {
    return (destination){values, after->bias, after->addend, after->clamps};
}

/* Moves on by `offset` elements, which is `columns` channels further. */
static inline destination destination_at(const destination *from, int64_t offset, int64_t columns) {
    return (destination){.values = from->values + offset,
                         .bias = from->bias ? from->bias + columns : NULL,
                         .addend = from->addend ? from->addend + offset : NULL,
                         .relu = from->relu};
}

/* These two finish a sum that already has its bias. */
SPECIALIZED void destination_put(const destination *to, int64_t offset, real value) {
    if (to->addend)
        value += to->addend[offset];
    to->values[offset] = to->relu && value < 0 ? 0 : value;
}

SPECIALIZED void destination_store(const destination *to, int64_t offset, vec value,
                                   int64_t count) {
    if (to->addend)
        value += count == LANES ? vec_load(to->addend + offset)
                                : vec_load_first(to->addend + offset, count);
    if (to->relu)
        value = vec_relu(value);
    if (count == LANES)
        vec_store(to->values + offset, value);
    else
        vec_store_first(to->values + offset, value, count);
}

/* Columns past the tensor's are zero. */
void panel_gather(const panel_map *map, const real *tensor, real *panel);

/* The same for rows that are evenly spaced. */
typedef struct {
    int64_t rows, row_stride, columns, column_stride, width;
} matrix_map;

void panel_gather_matrix(const matrix_map *map, const real *tensor, real *panel);

void panel_scatter(const panel_map *map, const real *panel, const destination *to);

#endif
