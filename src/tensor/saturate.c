#include "tensor/saturate.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "tensor/convert.h"

enum { BLOCK = 512 };

value_range dtype_range(dtype type) {
    static const value_range ranges[DTYPE_COUNT] = {[DTYPE_F16] = {-65504, 65504},
                                                    [DTYPE_BF16] = {-0x1.FEp127, 0x1.FEp127},
                                                    [DTYPE_F32] = {-FLT_MAX, FLT_MAX},
                                                    [DTYPE_F64] = {-DBL_MAX, DBL_MAX},
                                                    [DTYPE_BOOL] = {0, 1},
                                                    [DTYPE_U8] = {0, UINT8_MAX},
                                                    [DTYPE_I8] = {INT8_MIN, INT8_MAX},
                                                    [DTYPE_U16] = {0, UINT16_MAX},
                                                    [DTYPE_I16] = {INT16_MIN, INT16_MAX},
                                                    [DTYPE_U32] = {0, UINT32_MAX},
                                                    [DTYPE_I32] = {INT32_MIN, INT32_MAX},
                                                    [DTYPE_U64] = {0, 0x1p64},
                                                    [DTYPE_I64] = {-0x1p63, 0x1p63}};
    return ranges[type];
}

/* The usual case, in a form that vectorises with any instruction set. Adding 1.5 * 2^23 rounds a
 * float, and leaves it as an integer in the low bits. A NaN fails both comparisons. */
static size_t narrow_floats(void *target, size_t size, const float *restrict source, size_t count,
                            const saturation *map) {
    const float magic = 0x1.8p23F, scale = (float)map->scale;
    const float low = (float)map->limits.low + magic, high = (float)map->limits.high + magic;
    uint32_t bits[BLOCK], clipped = 0;
    for (size_t i = 0; i < count; i++) {
        float level = source[i] * scale + magic, held = level > low ? level : low;
        held = held < high ? held : high;
        clipped += held != level;
        memcpy(&bits[i], &held, sizeof held);
        bits[i] &= 0 - (uint32_t)(source[i] == source[i]); // NOLINT(misc-redundant-expression)
    }
    if (size == 1)
        for (size_t i = 0; i < count; i++)
            ((uint8_t *)target)[i] = (uint8_t)bits[i];
    else
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)target)[i] = (uint16_t)bits[i];
    return clipped;
}

/* The greatest 64-bit integers are no doubles, so their limits stand for them. */
static uint64_t integer_bits_of(double whole, dtype type) {
    if (type == DTYPE_U64)
        return whole < 0x1p64 ? (uint64_t)whole : UINT64_MAX;
    return (uint64_t)(whole < 0x1p63 ? (int64_t)whole : INT64_MAX);
}

static size_t store_integers(char *target, dtype type, const double *levels, size_t count,
                             value_range limits) {
    size_t clipped = 0;
    for (size_t i = 0; i < count; i++) {
        double level = rint(levels[i]), held = level > limits.low ? level : limits.low;
        held = isnan(level) ? 0 : held < limits.high ? held : limits.high;
        clipped += held != level;
        uint64_t bits = integer_bits_of(held, type);
        switch (dtype_size(type)) {
        case 1:
            ((uint8_t *)target)[i] = (uint8_t)bits;
            break;
        case 2:
            ((uint16_t *)target)[i] = (uint16_t)bits;
            break;
        case 4:
            ((uint32_t *)target)[i] = (uint32_t)bits;
            break;
        default:
            ((uint64_t *)target)[i] = bits;
        }
    }
    return clipped;
}

static size_t store_floats(void *target, dtype type, double *levels, size_t count,
                           value_range limits) {
    size_t clipped = 0;
    for (size_t i = 0; i < count; i++) {
        if (isfinite(levels[i]) && (levels[i] < limits.low || levels[i] > limits.high)) {
            levels[i] = levels[i] < limits.low ? limits.low : limits.high;
            clipped++;
        }
    }
    convert_values(target, type, levels, DTYPE_F64, count);
    return clipped;
}

static size_t saturate_block(void *target, dtype target_type, const void *source, dtype source_type,
                             size_t count, const saturation *map) {
    bool scales_exactly = map->origin == 0 && frexp(map->scale, &(int){0}) == 0.5 &&
                          map->scale >= 1 && map->scale <= 0x1p16;
    if (source_type == DTYPE_F32 && scales_exactly && !dtype_is_float(target_type) &&
        dtype_size(target_type) <= 2)
        return narrow_floats(target, dtype_size(target_type), source, count, map);
    double levels[BLOCK];
    convert_values(levels, DTYPE_F64, source, source_type, count);
    for (size_t i = 0; i < count; i++)
        levels[i] = (levels[i] - map->origin) * map->scale;
    return dtype_is_float(target_type)
               ? store_floats(target, target_type, levels, count, map->limits)
               : store_integers(target, target_type, levels, count, map->limits);
}

size_t saturate_values(void *target, dtype target_type, const void *source, dtype source_type,
                       size_t count, const saturation *map) {
    bool widens =
        target_type == DTYPE_F64 || (target_type == DTYPE_F32 && !dtype_is_float(source_type));
    if ((target_type == source_type || widens) && map->origin == 0 && map->scale == 1 &&
        map->limits.high == dtype_range(target_type).high) {
        convert_values(target, target_type, source, source_type, count);
        return 0;
    }
    size_t clipped = 0;
    for (size_t done = 0; done < count; done += BLOCK)
        clipped += saturate_block((char *)target + done * dtype_size(target_type), target_type,
                                  (const char *)source + done * dtype_size(source_type),
                                  source_type, min_size(BLOCK, count - done), map);
    return clipped;
}
