/* What the reductions share with the other ops that remove axes. */
#ifndef CONVD_OPS_FAMILY_REDUCTION_H
#define CONVD_OPS_FAMILY_REDUCTION_H

#include "ops/gradient.h"

extern const param_def keepdim_param;

/* Without the axes that have a bit in `axes`, or if it `keeps` them, with size 1 there. */
shape shape_reduced(const shape *of, unsigned axes, bool keeps);

/* The factor is not rounded to a 16-bit dtype, which might not hold it. */
graph_value *grad_scaled(backprop *self, graph_value *value, double factor);

#endif
