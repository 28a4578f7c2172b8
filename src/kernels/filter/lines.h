/* A separable filter or a mean, or its adjoint, one line at a time in float64. It is the reference
 * for the first, and gives the gradients that padding makes differ from a filter. */
#ifndef CONVD_KERNELS_FILTER_LINES_H
#define CONVD_KERNELS_FILTER_LINES_H

#include "kernels/filter/filter.h"

/* The problem has a mode. */
scratch_size filter_lines_scratch(const filter_problem *problem);

/* Writes the whole result. The adjoint reads the operands' `input` with the problem's output
 * strides, and writes their `output` with its input strides. */
void filter_lines(const filter_problem *problem, const filter_operands *operands, bool adjoint,
                  const workspace *space);

#endif
