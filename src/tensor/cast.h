/* Conversion that never refuses, as NumPy's astype. */
#ifndef CONVD_TENSOR_CAST_H
#define CONVD_TENSOR_CAST_H

#include "tensor/dtype.h"

/* Between any two types. A float that is too large becomes infinite. To an integer, a float is
 * truncated and saturates at int64's range, NaN is 0, and the result wraps. To bool, all but 0 is
 * true. The source may be unaligned. */
void cast_values(void *target, dtype target_type, const void *source, dtype source_type,
                 size_t count);

#endif
