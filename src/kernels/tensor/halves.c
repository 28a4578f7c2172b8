#include "kernels/tensor/halves.h"

#include "kernels/kernels.h"
#include "tensor/half.h"

#if defined(__x86_64__)
#include <immintrin.h>

enum { LANES = 8 };

/* Processors with AVX2 have F16C too. */
static bool has_wide_conversions(void) {
    return kernels_isa() >= ISA_AVX2 && cpu_supports(ISA_AVX2);
}

__attribute__((target("avx2,f16c"))) static void widen_f16c(float *target, const uint16_t *source,
                                                            int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        _mm256_storeu_ps(target + i, _mm256_cvtph_ps(_mm_loadu_si128((const void *)(source + i))));
    for (; i < count; i++)
        target[i] = _cvtsh_ss(source[i]);
}

__attribute__((target("avx2,f16c"))) static void narrow_f16c(uint16_t *target, const float *source,
                                                             int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        _mm_storeu_si128((void *)(target + i),
                         _mm256_cvtps_ph(_mm256_loadu_ps(source + i), _MM_FROUND_TO_NEAREST_INT));
    for (; i < count; i++)
        target[i] = _cvtss_sh(source[i], _MM_FROUND_TO_NEAREST_INT);
}

__attribute__((target("avx2"))) static void
narrow_bf16_avx2(uint16_t *restrict target, const float *restrict source, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        target[i] = bf16_from_float(source[i]);
}
#endif

void halves_widen(float *restrict target, const uint16_t *restrict source, dtype type,
                  int64_t count) {
#if defined(__x86_64__)
    if (type == DTYPE_F16 && has_wide_conversions()) {
        widen_f16c(target, source, count);
        return;
    }
#endif
    if (type == DTYPE_F16)
        for (int64_t i = 0; i < count; i++)
            target[i] = float_from_f16(source[i]);
    else
        for (int64_t i = 0; i < count; i++)
            target[i] = float_from_bf16(source[i]);
}

void halves_narrow(uint16_t *restrict target, dtype type, const float *restrict source,
                   int64_t count) {
#if defined(__x86_64__)
    if (has_wide_conversions()) {
        (type == DTYPE_F16 ? narrow_f16c : narrow_bf16_avx2)(target, source, count);
        return;
    }
#endif
    if (type == DTYPE_F16)
        for (int64_t i = 0; i < count; i++)
            target[i] = f16_from_float(source[i]);
    else
        for (int64_t i = 0; i < count; i++)
            target[i] = bf16_from_float(source[i]);
}
