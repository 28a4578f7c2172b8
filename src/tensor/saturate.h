/* Conversion that rounds to the nearest value and clips to a range, as samples need. */
#ifndef CONVD_TENSOR_SATURATE_H
#define CONVD_TENSOR_SATURATE_H

#include "tensor/dtype.h"

typedef struct {
    double low, high;
} value_range;

/* A value x becomes (x - origin) * scale, held within `limits`. */
typedef struct {
    double origin, scale;
    value_range limits;
} saturation;

/* The finite values of a type. */
value_range dtype_range(dtype type);

/* The sample that is white, or opaque. */
static inline double dtype_white(dtype type) {
    return dtype_is_float(type) ? 1 : dtype_range(type).high;
}

static inline saturation saturation_to(dtype type) {
    return (saturation){0, 1, dtype_range(type)};
}

/* Both arrays are aligned. Ties round to even. A float type keeps NaN and the infinities, and in
 * any other a NaN is 0. Gives the number of values that were clipped. */
size_t saturate_values(void *target, dtype target_type, const void *source, dtype source_type,
                       size_t count, const saturation *map);

#endif
