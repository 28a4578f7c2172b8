/* Conversion between dtypes. Sources may be unaligned; targets are aligned and don't overlap them.
 */
#ifndef CONVD_TENSOR_CONVERT_H
#define CONVD_TENSOR_CONVERT_H

#include "tensor/dtype.h"

/* Converts to a float type, rounding once; to DTYPE_I64; or to the same type, which copies.
 *
 * Returns the index of the first value that the target can't hold, or `count` if it holds all. That
 * is a finite number that became an infinity, or for DTYPE_I64 anything but an integer in range,
 * which became 0. The other values are converted all the same. */
size_t convert_values(void *target, dtype target_type, const void *source, dtype source_type,
                      size_t count);

/* One value of any type, for messages and plain loops. */
double value_at(const void *values, dtype type, size_t index);

#endif
