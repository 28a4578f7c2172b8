/* What the elementwise ops and their gradient rule share. */
#ifndef CONVD_OPS_FAMILY_ELEMENTWISE_H
#define CONVD_OPS_FAMILY_ELEMENTWISE_H

#include "ops/op.h"

/* Of two inputs, and of three. The rule sets the step's `call`. */
extern const op_family derivative_families[2];

void elementwise_gradient(backprop *self);

/* The shape in which an input broadcasts. It has more axes of size 1 than its own if the step has a
 * `channel_axis`, along which input 1 then lies. */
shape elementwise_input_shape(const step *self, int slot);

/* Whether all its tensors have one float type. */
bool elementwise_is_uniform(const step *self);

#endif
