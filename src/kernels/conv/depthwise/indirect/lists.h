/* One place, listed for the register tile. The lists serve every unit. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_INDIRECT_LISTS_H
#define CONVD_KERNELS_CONV_DEPTHWISE_INDIRECT_LISTS_H

#include "kernels/conv/depthwise/indirect/plan.h"

/* The runs of one row of the filter that a phase of the results takes, the longer ones first. */
typedef struct {
    int32_t first_term, long_runs, short_runs;
} phase_runs;

typedef struct {
    int64_t results[PLAIN_BLOCK]; /* In a row. Those past `count` repeat the first. */
    int32_t count;
    int32_t pixels; /* Where its runs' pointers start among a source row's. */
    phase_runs runs;
} listed_block;

/* A row of the filter, and the source row that it meets. */
typedef struct {
    const real *const *pixels;
    int64_t table; /* In bytes, where its terms start. */
} row_meeting;

typedef struct {
    int64_t result;
    const row_meeting *meetings, *end;
} listed_row;

typedef struct {
    /* For the whole job. A table holds each row of the filter in the order of its runs. */
    phase_runs *phases;
    int32_t *taps; /* Of each term of such a row. */
    real *zeros;

    range results[AXES], sources[AXES];
    listed_block *blocks;
    int64_t block_count;
    int64_t *columns; /* Where each pointer points in its source row; negative for padding. */
    int64_t column_count;
    const real **pixels; /* [source row][column] */
    row_meeting *meetings;
    listed_row *rows;
    int64_t row_count;
    int64_t run_count; /* That one unit takes in all the blocks and rows. */
} place_lists;

/* What the lists point into. Offsets are from the first position of each image's box. */
typedef struct {
    const real *source;
    image_strides source_strides, result_strides;
} listed_images;

#define lists_take SIMD_NAME(lists_take)
place_lists lists_take(arena *from, const indirect_plan *plan);

/* Lists what holds for the whole job. */
#define lists_open SIMD_NAME(lists_open)
void lists_open(place_lists *lists, const indirect_plan *plan);

/* Where a tap of a result lies among sources that are `spread` apart. */
static inline int64_t spread_source(const stencil_axis *axis, int64_t result, int64_t tap) {
    return result * axis->step + tap * axis->dilation - axis->pad;
}

/* The sources that a range of results reads; never an empty range. */
#define source_range SIMD_NAME(source_range)
range source_range(const stencil_axis *axis, range results);

#define lists_move SIMD_NAME(lists_move)
void lists_move(place_lists *lists, const indirect_plan *plan, const range results[AXES],
                const listed_images *images);

#endif
