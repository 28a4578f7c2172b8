/* A convolution's weight: its shape in any order, and its fit with the input. */
#ifndef CONVD_OPS_FAMILY_FILTER_H
#define CONVD_OPS_FAMILY_FILTER_H

#include "ops/family/image.h"

extern const param_def weight_layout_param, transposed_weight_layout_param, groups_param;

/* A weight's axes, after the three spatial ones, named as the kernels do. For a transposed
 * convolution, the op's `i` is FILTER_OUT and its `o` is FILTER_IN. */
enum { FILTER_OUT = AXES, FILTER_IN, FILTER_AXES };

/* An axis that the tensor lacks has size 1. */
typedef struct {
    bool transposed;
    bool bare;              /* One filter for every channel. */
    int64_t groups;         /* As given. */
    int order[FILTER_AXES]; /* In memory. */
    int64_t size[FILTER_AXES];
} filter;

bool filter_read(const step *self, const named_shape *given, bool transposed, filter *out,
                 error *err);

/* The channels of the op's own output, for a filter that is not bare. */
int64_t filter_output_channels(const filter *of);

/* Refuses an input that the filter can't be applied to, and names the likely cause. */
bool filter_check_input(const step *self, const filter *of, const named_shape *weight,
                        const image *input, const named_shape *named_input, error *err);

/* Appends the order in which the weight would fit these input channels, if there is a likely one.
 */
bool hint_weight_order(const step *self, const filter *of, const named_shape *weight,
                       int64_t channels, error *err);

/* Where tap 0 is, in elements, and the strides from there. */
int64_t filter_whole_strides(const filter *of, bool flip, filter_strides *out);

#endif
