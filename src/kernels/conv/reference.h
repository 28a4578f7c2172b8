#ifndef CONVD_KERNELS_CONV_REFERENCE_H
#define CONVD_KERNELS_CONV_REFERENCE_H

#include "kernels/conv/conv.h"

extern const conv_kernel conv_reference_kernel;

/* Writes one value of the result, from inside a tile. */
void conv_reference_value(const conv_problem *problem, const conv_operands *operands,
                          const image_point *point, team *crew);

/* A kernel that costs more spends nearly all of it on zeros, as when a filter is far wider than the
 * output whose gradient it spreads. The reference, which skips them, is then much faster. */
double conv_wasteful_cycles(const conv_problem *problem);

#endif
