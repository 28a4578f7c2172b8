#include "tensor/exact.h"

enum { LARGEST_F16 = 65504 };

int float_precision(dtype type) {
    return type == DTYPE_F64 ? 53 : type == DTYPE_F32 ? 24 : type == DTYPE_F16 ? 11 : 8;
}

bool float_holds_integer(dtype type, uint64_t magnitude) {
    if (type == DTYPE_F16 && magnitude > LARGEST_F16)
        return false;
    return magnitude == 0 || magnitude >> __builtin_ctzll(magnitude) >> float_precision(type) == 0;
}

bool float_holds_dtype(dtype type, dtype integer_type) {
    return 8 * (int)dtype_size(integer_type) <= float_precision(type);
}

static inline uint64_t magnitude_of(int64_t value) {
    return value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
}

/* For the types of two bytes or more: every float type holds the others. */
static inline uint64_t magnitude_at(const void *integers, dtype type, size_t i) {
    switch (type) {
    case DTYPE_U16:
        return ((const uint16_t *)integers)[i];
    case DTYPE_I16:
        return magnitude_of(((const int16_t *)integers)[i]);
    case DTYPE_U32:
        return ((const uint32_t *)integers)[i];
    case DTYPE_I32:
        return magnitude_of(((const int32_t *)integers)[i]);
    case DTYPE_I64:
        return magnitude_of(((const int64_t *)integers)[i]);
    default:
        return ((const uint64_t *)integers)[i];
    }
}

/* The bits that are set in any magnitude. The usual types get loops of their own, which vectorise.
 */
static uint64_t magnitude_bits(const void *integers, dtype type, size_t count) {
    uint64_t bits = 0;
    if (type == DTYPE_I32)
        for (size_t i = 0; i < count; i++)
            bits |= magnitude_at(integers, DTYPE_I32, i);
    else if (type == DTYPE_I64)
        for (size_t i = 0; i < count; i++)
            bits |= magnitude_at(integers, DTYPE_I64, i);
    else
        for (size_t i = 0; i < count; i++)
            bits |= magnitude_at(integers, type, i);
    return bits;
}

size_t first_inexact(dtype type, const void *integers, dtype integer_type, size_t count) {
    if (float_holds_dtype(type, integer_type))
        return count;
    if (magnitude_bits(integers, integer_type, count) >> float_precision(type) == 0)
        return count;
    size_t index = 0;
    while (index < count && float_holds_integer(type, magnitude_at(integers, integer_type, index)))
        index++;
    return index;
}
