/* float16 and bfloat16, held as their bits. Narrowing rounds to nearest, ties to even. */
#ifndef CONVD_TENSOR_HALF_H
#define CONVD_TENSOR_HALF_H

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Written with masks, not branches, so that loops over these functions vectorise. */
static inline uint32_t choose_bits(int condition, uint32_t if_true, uint32_t if_false) {
    uint32_t mask = 0U - (uint32_t)condition;
    return (if_true & mask) | (if_false & ~mask);
}

static inline float float_from_bf16(uint16_t bits) {
    return float_from_bits((uint32_t)bits << 16);
}

static inline uint16_t bf16_from_float(float value) {
    uint32_t bits = float_bits(value);
    uint32_t rounded = bits + 0x7FFF + (bits >> 16 & 1);
    int is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
    return (uint16_t)(choose_bits(is_nan, bits | 0x400000, rounded) >> 16);
}

enum { F16_TO_F32_BIAS = (127 - 15) << 23 };

static inline float float_from_f16(uint16_t bits) {
    uint32_t magnitude = bits & 0x7FFFU;
    uint32_t normal = (magnitude << 13) + F16_TO_F32_BIAS;
    uint32_t subnormal = float_bits((float)(int32_t)magnitude * 0x1p-24F);
    uint32_t result = choose_bits(magnitude < 0x400, subnormal, normal);
    result |= choose_bits(magnitude >= 0x7C00, 0x7F800000, 0);
    return float_from_bits(result | (bits & 0x8000U) << 16);
}

static inline uint16_t f16_from_float(float value) {
    uint32_t bits = float_bits(value), magnitude = bits & 0x7FFFFFFF;
    uint32_t normal = (magnitude - F16_TO_F32_BIAS + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    /* Beside 0.5, a float's last place is float16's smallest step, so the sum does the rounding. */
    uint32_t subnormal = float_bits(float_from_bits(magnitude) + 0.5F) - float_bits(0.5F);
    uint32_t result = choose_bits(magnitude < float_bits(0x1p-14F), subnormal, normal);
    result = choose_bits(magnitude >= float_bits(65536.0F), 0x7C00, result);
    result |= choose_bits(magnitude > 0x7F800000, 0x200, 0);
    return (uint16_t)(result | (bits >> 16 & 0x8000));
}

/* Narrows to the neighbour with an odd last bit when inexact. A second rounding, to either 16-bit
 * type, then gives what rounding once would have. */
static inline float float_round_to_odd(double value) {
    float nearest = (float)value;
    if ((double)nearest == value || isnan(value))
        return nearest;
    uint32_t toward_zero = float_bits(nearest) - (fabs((double)nearest) > fabs(value));
    return float_from_bits(toward_zero | 1);
}

#endif
