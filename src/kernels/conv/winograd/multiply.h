/* The matrix products in the transformed domain, one for each point of a tile. */
#ifndef CONVD_KERNELS_CONV_WINOGRAD_MULTIPLY_H
#define CONVD_KERNELS_CONV_WINOGRAD_MULTIPLY_H

#include "kernels/gemm/tile.h"
#include "kernels/geometry.h"

/* The register tile is some rows by a panel of result channels, and takes three quarters of the
 * registers. The panel is narrow, one or two cache lines, so that a panel's sums at all points stay
 * in L2 and there are many panels to share out. A row of the weight gradient needs an address
 * register, which limits those to eight. */
enum {
    PANEL_VECTORS = VEC_REGISTERS == 32 && VEC_BYTES == 16 ? 4 : 2,
    TILE_ROWS = TILE_SUMS / PANEL_VECTORS,
    CHANNEL_ROWS = TILE_ROWS < 8 ? TILE_ROWS : 8,
    MAX_CHUNK_CHANNELS = 128
};

/* A matrix for each point, as columns of vectors. A column has one vector of channels for each
 * tile or, in a filter, for each source channel. Strides are in vectors. */
typedef struct {
    vec *start;
    int64_t point, column;
} planes;

static inline planes planes_at(planes of, int64_t point, int64_t column, int64_t row) {
    of.start += point * of.point + column * of.column + row;
    return of;
}

static inline void clear_planes(planes of, range points, int64_t columns, int64_t rows) {
    for (int64_t point = points.begin; point < points.end; point++)
        for (int64_t column = 0; column < columns; column++)
            memset(planes_at(of, point, column, 0).start, 0, (size_t)rows * sizeof(vec));
}

typedef struct {
    planes source, filter, result;
    planes upcoming; /* Prefetched in step with the reading of `source`. */
    int64_t points, tiles, source_channels;
    int result_vectors; /* At most PANEL_VECTORS. */
    bool accumulate;    /* Adds to what `result` holds. */
} plane_product;

/* result = source x filter. */
#define winograd_multiply SIMD_NAME(winograd_multiply)
void winograd_multiply(plane_product product);

/* filter = transposed source x result. */
#define winograd_multiply_tiles SIMD_NAME(winograd_multiply_tiles)
void winograd_multiply_tiles(plane_product product);

#endif
