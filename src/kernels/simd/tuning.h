/* FULLY_TUNED is false for the portable and float64 variants, whose last tenth of speed isn't worth
 * the time that further copies of a kernel take to compile. */
#ifndef CONVD_KERNELS_SIMD_TUNING_H
#define CONVD_KERNELS_SIMD_TUNING_H

#include <stdbool.h>

#if defined(SIMD_GENERIC) || defined(SIMD_F64)
#define FULLY_TUNED false
#else
#define FULLY_TUNED true
#endif

#endif
