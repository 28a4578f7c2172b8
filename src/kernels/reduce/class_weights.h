/* What each class of each item counts for in a cross-entropy: its share of the item's target, after
 * smoothing, times its own weight. */
#ifndef CONVD_KERNELS_REDUCE_CLASS_WEIGHTS_H
#define CONVD_KERNELS_REDUCE_CLASS_WEIGHTS_H

#include "kernels/reduce/lines.h"

typedef struct {
    dtype dtype, target_dtype;
    line_shape lines;       /* Each is an item's classes. */
    bool are_probabilities; /* Or else the target has a class for each item. */
    int64_t ignore_index;
    double smoothing;
    const void *target, *weight; /* The weight may be NULL. */
} class_targets;

/* Finds what all the items count for in a mean. Gives the first item whose target is not a class
 * and is not ignored; or -1. */
int64_t class_targets_weigh(team *crew, const class_targets *classes, double *total);

/* A factor, times `values` unless that is NULL: one for each item, or one for all. */
typedef struct {
    double factor;
    const void *values;
    bool by_item;
} item_scales;

/* For targets that have been weighed. */
void class_weights_fill(team *crew, const class_targets *classes, const item_scales *scales,
                        void *weights);

#endif
