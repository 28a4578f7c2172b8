/* A complex FFT of a power-of-two size, in place. The spectrum is left in a scrambled order that
 * only fft_inverse understands, which is all that a convolution needs. */
#ifndef CONVD_KERNELS_CONV_FFT_TRANSFORM_H
#define CONVD_KERNELS_CONV_FFT_TRANSFORM_H

#include "base/arena.h"
#include "kernels/simd/vec.h"

enum { MIN_FFT_SIZE = LANES * LANES };

typedef struct {
    real *re, *im;
} fft_signal;

typedef struct {
    real re, im;
} complex_real;

typedef struct {
    vec re, im;
} complex_vec;

typedef struct {
    int64_t size;
    complex_real *roots;     /* For the levels that pair whole vectors. */
    complex_vec *lane_roots; /* For the levels within a vector. */
} fft_tables;

/* The values that one signal takes up. The gaps keep its halves, and its neighbours, out of each
 * other's cache sets. */
static inline int64_t fft_signal_values(int64_t size) {
    return 2 * (size + 5 * CACHE_LINE / (int64_t)sizeof(real));
}

static inline real *fft_signals_take(arena *from, int64_t size, int64_t count) {
    return arena_take(from,
                      size_mul((size_t)fft_signal_values(size) * sizeof(real), (size_t)count));
}

static inline fft_signal fft_signal_at(real *signals, int64_t size, int64_t index) {
    real *re = signals + index * fft_signal_values(size);
    return (fft_signal){re, re + fft_signal_values(size) / 2};
}

#define fft_tables_take SIMD_NAME(fft_tables_take)
fft_tables fft_tables_take(arena *from, int64_t size);
#define fft_tables_fill SIMD_NAME(fft_tables_fill)
void fft_tables_fill(const fft_tables *tables);

#define fft_forward SIMD_NAME(fft_forward)
void fft_forward(const fft_tables *tables, fft_signal signal);

/* Leaves the signal multiplied by its size. */
#define fft_inverse SIMD_NAME(fft_inverse)
void fft_inverse(const fft_tables *tables, fft_signal signal);

/* Sets `sum` to the spectrum of `a` correlated with `b`, or adds that to it. `sum` may be `a`. */
#define fft_correlate SIMD_NAME(fft_correlate)
void fft_correlate(int64_t size, fft_signal sum, fft_signal a, fft_signal b, bool add);

#endif
