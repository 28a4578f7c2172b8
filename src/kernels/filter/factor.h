/* Splits a filter of rank 1 into a filter for each axis. */
#ifndef CONVD_KERNELS_FILTER_FACTOR_H
#define CONVD_KERNELS_FILTER_FACTOR_H

#include "kernels/geometry.h"
#include "tensor/dtype.h"

/* `weights` is row-major, and an axis of size 1 gets no factor. False unless the product of the
 * factors gives every weight to within a few roundings of `type`, and exactly if all are whole.
 * Those of whole weights are then whole too, but for a power of two, so that sums stay exact.
 * No pass but the last can overflow. */
bool filter_factor(const double *weights, const int64_t size[AXES], dtype type,
                   double *const factors[AXES]);

#endif
