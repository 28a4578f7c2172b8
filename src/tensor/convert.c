#include "tensor/convert.h"

#include "base/arith.h"
#include "tensor/half.h"

/* Values pass through a block this long, which is aligned and stays in L1. */
enum { BLOCK = 512 };

typedef union {
    uint8_t u8[BLOCK];
    int8_t i8[BLOCK];
    uint16_t u16[BLOCK];
    int16_t i16[BLOCK];
    uint32_t u32[BLOCK];
    int32_t i32[BLOCK];
    uint64_t u64[BLOCK];
    int64_t i64[BLOCK];
    float f32[BLOCK];
    double f64[BLOCK];
} block;

static inline double block_value(const block *values, dtype type, size_t i) {
    switch (type) {
    case DTYPE_F16:
        return float_from_f16(values->u16[i]);
    case DTYPE_BF16:
        return float_from_bf16(values->u16[i]);
    case DTYPE_F32:
        return values->f32[i];
    case DTYPE_BOOL:
        return values->u8[i] != 0;
    case DTYPE_U8:
        return values->u8[i];
    case DTYPE_I8:
        return values->i8[i];
    case DTYPE_U16:
        return values->u16[i];
    case DTYPE_I16:
        return values->i16[i];
    case DTYPE_U32:
        return values->u32[i];
    case DTYPE_I32:
        return values->i32[i];
    case DTYPE_U64:
        return (double)values->u64[i];
    case DTYPE_I64:
        return (double)values->i64[i];
    default:
        return values->f64[i];
    }
}

double value_at(const void *values, dtype type, size_t index) {
    block one;
    memcpy(&one, (const char *)values + index * dtype_size(type), dtype_size(type));
    return block_value(&one, type, 0);
}

/* Drops the bits of a 64-bit integer that a double would round, keeping a trace of them, so that
 * the rounding to a narrower float is the only one. */
static double sticky_double(uint64_t magnitude) {
    if (magnitude >> 53 && magnitude & 0x7FF)
        magnitude = (magnitude & ~(uint64_t)0x7FF) | 0x800;
    return (double)magnitude;
}

static double value_to_narrow(const block *values, dtype type, size_t i) {
    if (type == DTYPE_I64 && values->i64[i] < 0)
        return -sticky_double(0 - values->u64[i]);
    if (type == DTYPE_I64 || type == DTYPE_U64)
        return sticky_double(values->u64[i]);
    return block_value(values, type, i);
}

/* The types that real jobs bring in bulk get loops of their own, which vectorise. */
static void block_to_f32(float *restrict out, const block *in, dtype type, size_t count) {
    if (type == DTYPE_F32)
        memcpy(out, in->f32, count * sizeof *out);
    else if (type == DTYPE_F16)
        for (size_t i = 0; i < count; i++)
            out[i] = float_from_f16(in->u16[i]);
    else if (type == DTYPE_BF16)
        for (size_t i = 0; i < count; i++)
            out[i] = float_from_bf16(in->u16[i]);
    else if (type == DTYPE_U8)
        for (size_t i = 0; i < count; i++)
            out[i] = in->u8[i];
    else if (type == DTYPE_U16)
        for (size_t i = 0; i < count; i++)
            out[i] = in->u16[i];
    else if (type == DTYPE_BOOL)
        for (size_t i = 0; i < count; i++)
            out[i] = in->u8[i] ? 1.0F : 0.0F;
    else if (type == DTYPE_I16)
        for (size_t i = 0; i < count; i++)
            out[i] = in->i16[i];
    else if (type == DTYPE_F64)
        for (size_t i = 0; i < count; i++)
            out[i] = (float)in->f64[i];
    else
        for (size_t i = 0; i < count; i++)
            out[i] = (float)value_to_narrow(in, type, i);
}

static void block_to_16_bits(uint16_t *restrict out, dtype target_type, const block *in, dtype type,
                             size_t count) {
    float wide[BLOCK];
    if (type == DTYPE_F32 || dtype_size(type) <= 2)
        block_to_f32(wide, in, type, count);
    else
        for (size_t i = 0; i < count; i++)
            wide[i] = float_round_to_odd(value_to_narrow(in, type, i));
    if (target_type == DTYPE_F16)
        for (size_t i = 0; i < count; i++)
            out[i] = f16_from_float(wide[i]);
    else
        for (size_t i = 0; i < count; i++)
            out[i] = bf16_from_float(wide[i]);
}

static size_t block_to_i64(int64_t *out, const block *in, dtype type, size_t count) {
    size_t first_bad = count;
    for (size_t i = count; i-- > 0;) {
        double value = block_value(in, type, i);
        bool fits = type == DTYPE_U64 ? in->i64[i] >= 0
                                      : value >= -0x1p63 && value < 0x1p63 && value == floor(value);
        if (fits) {
            out[i] = type == DTYPE_U64 ? in->i64[i] : (int64_t)value;
        } else {
            out[i] = 0;
            first_bad = i;
        }
    }
    return first_bad;
}

static bool has_infinity(const void *values, dtype type, size_t count) {
    int found = 0;
    if (type == DTYPE_F32) {
        for (size_t i = 0; i < count; i++)
            found |= fabsf(((const float *)values)[i]) == INFINITY;
    } else {
        int infinity = type == DTYPE_F16 ? 0x7C00 : 0x7F80;
        for (size_t i = 0; i < count; i++)
            found |= (((const uint16_t *)values)[i] & 0x7FFF) == infinity;
    }
    return found;
}

static size_t first_overflow(const void *out, dtype target_type, const block *in, dtype type,
                             size_t count) {
    if (has_infinity(out, target_type, count))
        for (size_t i = 0; i < count; i++)
            if (isinf(value_at(out, target_type, i)) && isfinite(block_value(in, type, i)))
                return i;
    return count;
}

static size_t convert_block(void *out, dtype target_type, const block *in, dtype type,
                            size_t count) {
    if (target_type == DTYPE_I64)
        return block_to_i64(out, in, type, count);
    if (target_type == DTYPE_F64) {
        for (size_t i = 0; i < count; i++)
            ((double *)out)[i] = block_value(in, type, i);
        return count;
    }
    if (target_type == DTYPE_F32)
        block_to_f32(out, in, type, count);
    else
        block_to_16_bits(out, target_type, in, type, count);
    return first_overflow(out, target_type, in, type, count);
}

size_t convert_values(void *target, dtype target_type, const void *source, dtype source_type,
                      size_t count) {
    size_t source_size = dtype_size(source_type), target_size = dtype_size(target_type);
    if (source_type == target_type && count > 0) {
        memcpy(target, source, count * source_size);
        return count;
    }
    size_t first_bad = count;
    for (size_t done = 0; done < count; done += BLOCK) {
        size_t length = min_size(BLOCK, count - done);
        block in;
        memcpy(&in, (const char *)source + done * source_size, length * source_size);
        void *out = (char *)target + done * target_size;
        size_t bad = convert_block(out, target_type, &in, source_type, length);
        if (bad < length)
            first_bad = min_size(first_bad, done + bad);
    }
    return first_bad;
}
