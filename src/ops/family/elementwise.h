/* What the elementwise ops and their gradient rule share. */
#ifndef CONVD_OPS_FAMILY_ELEMENTWISE_H
#define CONVD_OPS_FAMILY_ELEMENTWISE_H

#include "ops/op.h"

/* Of two inputs, and of three. The rule sets the step's `call`. */
extern const op_family derivative_families[2];

void elementwise_gradient(backprop *self);

#endif
