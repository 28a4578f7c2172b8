#include "tensor/cast.h"

#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "tensor/convert.h"

enum { BLOCK = 256 };

static uint64_t truncated(double value, dtype target_type) {
    if (target_type == DTYPE_BOOL)
        return value != 0;
    if (value >= 0x1p63)
        return target_type != DTYPE_U64 ? INT64_MAX : value < 0x1p64 ? (uint64_t)value : UINT64_MAX;
    return isnan(value) ? 0 : (uint64_t)(int64_t)(value < -0x1p63 ? -0x1p63 : value);
}

/* False if a value is NaN or beyond int32, which no vector instruction converts as is wanted. */
static bool truncate_small_floats(int32_t *restrict whole, const char *source, size_t count) {
    float values[BLOCK];
    memcpy(values, source, count * sizeof *values);
    int all_fit = -1;
    for (size_t i = 0; i < count; i++)
        all_fit &= -(fabsf(values[i]) < 0x1p31F);
    if (!all_fit)
        return false;
    for (size_t i = 0; i < count; i++)
        whole[i] = (int32_t)values[i];
    return true;
}

static void widen(uint64_t *bits, dtype target_type, const void *source, dtype type, size_t count) {
    double values[BLOCK];
    if (type == DTYPE_I64 || type == DTYPE_U64) {
        memcpy(bits, source, count * sizeof *bits);
        return;
    }
    int32_t whole[BLOCK];
    if (type == DTYPE_F32 && truncate_small_floats(whole, source, count)) {
        for (size_t i = 0; i < count; i++)
            bits[i] = (uint64_t)(int64_t)whole[i];
        return;
    }
    convert_values(values, DTYPE_F64, source, type, count);
    for (size_t i = 0; i < count; i++)
        bits[i] = truncated(values[i], target_type);
}

static void wrap(void *target, dtype type, const uint64_t *bits, size_t count) {
    if (type == DTYPE_BOOL)
        for (size_t i = 0; i < count; i++)
            ((uint8_t *)target)[i] = bits[i] != 0;
    else if (dtype_size(type) == sizeof(uint8_t))
        for (size_t i = 0; i < count; i++)
            ((uint8_t *)target)[i] = (uint8_t)bits[i];
    else if (dtype_size(type) == sizeof(uint16_t))
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)target)[i] = (uint16_t)bits[i];
    else if (dtype_size(type) == sizeof(uint32_t))
        for (size_t i = 0; i < count; i++)
            ((uint32_t *)target)[i] = (uint32_t)bits[i];
    else
        memcpy(target, bits, count * sizeof *bits);
}

/* Every comparison ends with this, so it has a loop of its own, which vectorises. */
static void floats_to_bool(uint8_t *restrict target, const char *source, size_t count) {
    for (size_t i = 0; i < count; i++) {
        float value;
        memcpy(&value, source + i * sizeof value, sizeof value);
        target[i] = value != 0;
    }
}

void cast_values(void *target, dtype target_type, const void *source, dtype source_type,
                 size_t count) {
    if (dtype_is_float(target_type) || target_type == source_type) {
        convert_values(target, target_type, source, source_type, count);
        return;
    }
    if (target_type == DTYPE_BOOL && source_type == DTYPE_F32) {
        floats_to_bool(target, source, count);
        return;
    }
    for (size_t done = 0; done < count; done += BLOCK) {
        const size_t length = min_size(BLOCK, count - done);
        uint64_t bits[BLOCK];
        widen(bits, target_type, (const char *)source + done * dtype_size(source_type), source_type,
              length);
        wrap((char *)target + done * dtype_size(target_type), target_type, bits, length);
    }
}
