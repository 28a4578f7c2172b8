/* Weights in a kernel's own form, kept with the bundle version that they came from, in whatever
 * part of the store's budget bundles leave free. */
#ifndef CONVD_STORE_PACKED_H
#define CONVD_STORE_PACKED_H

#include "kernels/conv/conv.h"
#include "store/store.h"

typedef struct packed_weights packed_weights;

/* Where a problem's weights came from. */
typedef struct {
    bundle *bundle; /* NULL for weights that are not stored. */
    const wire_tensor *tensor;
    dtype job_dtype; /* What the values were rounded to. */
    int64_t offset;  /* Of the problem's `weight` within the tensor, in elements. */
} weight_origin;

/* Finds the packed form of `weight`, or makes it, in the kernel's scratch, on a team that has been
 * entered. NULL when there is none to be had, and the kernel then does without. */
packed_weights *packed_acquire(const weight_origin *origin, const conv_plan *plan,
                               const void *weight, const workspace *space);

/* Both take NULL. Release it as soon as the kernel returns, and before the bundle. */
const void *packed_data(const packed_weights *held);
void packed_release(packed_weights *held);

#endif
