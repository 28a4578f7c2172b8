/* The bands of an image that a transform can't be trusted with, which are then summed directly. A
 * band lies in one batch item and follows from the shapes, so no item's bytes depend on another's
 * values. */
#ifndef CONVD_KERNELS_CONV_REPAIR_H
#define CONVD_KERNELS_CONV_REPAIR_H

#include <stdatomic.h>

#include "kernels/conv/part.h"

typedef struct {
    int64_t items, size[AXES]; /* Of the image that the pass writes. */
    int axis;                  /* The first that is longer than 1, which the bands cut. */
    int64_t band_length, bands;
    atomic_bool *marked; /* [item][band] */
    bool everywhere;     /* For a reason that lies in the filter. */
} conv_damage;

/* What the direct kernels need for any pass's repair, with what a kernel keeps meanwhile. */
scratch_size conv_repair_scratch(const conv_problem *problem);

/* The bytes that a kernel keeps at the start of the shared scratch until the repair is done. */
size_t conv_damage_bytes(const conv_problem *problem);

/* For one input channel of a weight gradient. */
conv_part conv_channel_part(const conv_problem *problem, int64_t channel);

void conv_run_direct(const conv_problem *problem, const conv_operands *operands,
                     const workspace *space);

/* With nothing marked. It takes the start of the shared scratch, and moves `space` past that. */
conv_damage conv_damage_take(const conv_problem *problem, workspace *space);

void conv_band_box(const conv_damage *damage, int64_t band, range box[AXES]);

/* Any tile may call these. Positions are along `axis`, and may reach past the image's edges. */
void conv_damage_mark_band(conv_damage *damage, int64_t item, int64_t band);
void conv_damage_mark(conv_damage *damage, int64_t item, range positions);

/* Whether all is marked from a position of the first item to one of the last. */
bool conv_damage_covers(const conv_damage *damage, range items, range positions);

/* It applies the epilogue to what it writes. */
void conv_repair(const conv_problem *problem, const conv_operands *operands,
                 const conv_damage *damage, const workspace *space);

#endif
