/* One place, listed as its strips and lines. The lists serve every unit. Their offsets add
 * up to one within a unit's plane. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_SWEEP_PLACE_H
#define CONVD_KERNELS_CONV_DEPTHWISE_SWEEP_PLACE_H

#include "kernels/conv/depthwise/sweep/plan.h"

typedef struct {
    vec_int live[MAX_TAPS]; /* For each column, the lanes that meet the source. */
    int64_t source[MAX_TAPS];
    int64_t result;
    int64_t first_column; /* Of the table. */
    range reach;          /* Of all that its loads touch. */
} sweep_strip;

/* The results along a strip that share their sources: those of a band, but for a dilation. Sources
 * count from the first that isn't padding. */
typedef struct {
    int64_t source, result;
    int64_t sources, results;
    int64_t origin;                     /* The source at the first tap of the first result. */
    int64_t first_source, first_result; /* At which a sweep starts. */
} sweep_line;

typedef struct {
    image_box box;
    int64_t lanes; /* Pixels in a strip. */
    int64_t strip_count, line_count;
    sweep_strip strips[MAX_STRIPS];
    sweep_line lines[MAX_LINES];
} sweep_place;

/* Lists what differs from the box that `place` held. A new one must hold an empty box. */
#define sweep_place_move SIMD_NAME(sweep_place_move)
void sweep_place_move(sweep_place *place, const sweep_plan *plan, const image_box *box);

#endif
