/* A transform smears one NaN or infinity over its whole tile, and a product with padding spreads it
 * too. A kernel that does either marks the tiles that came out non-finite, and the bands of the
 * result that hold them are then computed again directly. */
#ifndef CONVD_KERNELS_CONV_REPAIR_H
#define CONVD_KERNELS_CONV_REPAIR_H

#include <stdatomic.h>

#include "kernels/conv/conv.h"

/* Starts zeroed. Any tile may mark it. */
typedef struct {
    atomic_uint bands;
} conv_damage;

/* Marks a box of the written image, in all channels. It may reach past the image's edges. */
void conv_damage_mark(conv_damage *damage, const conv_problem *problem, range items,
                      const range box[AXES]);

/* Marks the whole result, which is all that PASS_WEIGHT_GRAD can do. */
void conv_damage_mark_all(conv_damage *damage);

/* A kernel's scratch is at least this, which conv_repair then takes over. */
scratch_size conv_repair_scratch(const conv_problem *problem);

/* Call it last in `run`. It applies the epilogue to what it writes. */
void conv_repair(const conv_problem *problem, const conv_operands *operands,
                 const conv_damage *damage, const workspace *space);

#endif
