/* The register tile whose vectors run along the pixels: a panel's columns by a strip of pixels. */
#ifndef CONVD_KERNELS_CONV_DIRECT_STRIP_TILE_H
#define CONVD_KERNELS_CONV_DIRECT_STRIP_TILE_H

#include "kernels/conv/direct/lookahead.h"
#include "kernels/conv/direct/plan.h"

#define strip_tile_run SIMD_NAME(direct_strip_tile_run)

/* Panels are 1 to NARROW_WIDTH columns wide, or FULL_WIDTH. */
enum { NARROW_WIDTH = 4, FULL_WIDTH = VEC_REGISTERS > 16 ? 8 : 6 };

/* A strip has as many vectors as leave room for the operands, up to the eight that hide the latency
 * of a multiply-add. */
enum { MAX_STRIP_SUMS = VEC_REGISTERS * 3 / 4, MAX_STRIP_VECTORS = 8 };

SPECIALIZED int strip_vectors(int width) {
    return width == 1 ? MAX_STRIP_VECTORS : (int)min_i64(MAX_STRIP_SUMS / width, 6);
}

/* The columns that are computed for a panel that has only so many. */
static inline int64_t strip_tile_columns(int64_t width, int64_t columns) {
    return width == FULL_WIDTH && columns <= NARROW_WIDTH ? NARROW_WIDTH : width;
}

/* One chunk of one panel. */
typedef struct {
    const real *values;
    const int64_t *byte_offsets; /* Of each term's values. */
    bool packed;                 /* Those offsets are PACKED_STRIP values apart. */
    int64_t terms, columns;
    /* Where the columns run out, the last stands for the rest. */
    const real *weights_end[FULL_WIDTH];
    real bias[FULL_WIDTH];
    real zero; /* For the relu. As a constant, it would hold a register all through the sums. */
    lookahead *ahead;

    int64_t strips_end;
    /* The step from one strip's values to the next, and where the last strip's values and results
     * are. Earlier sums never overlap. */
    int64_t strip_pitch, last_values, last_start;
    const real *earlier; /* The sums so far, which count only to resume. */
    bool resume;
    destination to;                  /* Its own bias isn't read. */
    int64_t earlier_pitch, to_pitch; /* Between columns. */
    int64_t later; /* From `to`, where the next panel's results go; 0 if they are cached. */
} strip_job;

SPECIALIZED const real *strip_term(const real *values, int64_t byte_offset) {
    return (const real *)((const char *)values + byte_offset);
}

/* Writes strip_tile_columns rows of whole strips. */
void strip_tile_run(const strip_job *job, int64_t width);

#endif
