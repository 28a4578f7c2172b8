/* One box, listed as the spans that staging copies and the blocks that the register tile computes.
 * The lists serve every channel and batch item, so the loops over those test no edges. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_STAGED_BOX_H
#define CONVD_KERNELS_CONV_DEPTHWISE_STAGED_BOX_H

#include "kernels/conv/depthwise/staged/plan.h"

/* A row of `count` values. Where lanes are channels it is one pixel instead, and `count` tells how
 * many spans from this one on are neighbours in the tensor, up to LANES. */
typedef struct {
    int64_t tensor;
    int32_t staged, count;
} box_span;

/* Cache lines are listed, and asked for, this many at a time. */
enum { LINE_GROUP = 4 };

/* The box in one of the two images. */
typedef struct {
    box_span *spans;
    int64_t count;
    bool padded; /* The spans leave gaps in the staged copy. */
    real *staged;
    /* Byte offsets that between them touch the cache lines of a unit's spans. */
    int64_t *lines;
    int64_t line_count, line_room, lines_per_block;
} box_side;

typedef struct {
    int64_t result; /* In the tensor if the box is `in_place`, else in the staged result. */
    int32_t source;
    int32_t entry; /* Of the table, for its first lane. */
} box_block;

typedef struct {
    int64_t index; /* Negative before the first box_move. */
    range results[AXES];
    box_side source, result;
    box_block *blocks;
    int64_t block_count;
    int64_t *phase_ends; /* In `blocks`. */
    bool in_place;       /* Blocks address the tensor of results, which then needs no staging. */
    int64_t result_row;  /* From one row of a block to the next. */
    int64_t source_row;
} staged_box;

#define box_take SIMD_NAME(box_take)
staged_box box_take(arena *from, const staged_plan *plan);

/* Lists this box and zeroes its padding, unless it is the one already listed. */
#define box_move SIMD_NAME(box_move)
void box_move(staged_box *box, const staged_plan *plan, int64_t index, bool allow_in_place);

/* The results that a box covers. */
#define box_results SIMD_NAME(box_results)
void box_results(const staged_plan *plan, int64_t index, range results[AXES]);

#endif
