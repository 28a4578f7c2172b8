/* pow, without the call for the exponents that networks use. */
#ifndef CONVD_KERNELS_TENSOR_POWER_H
#define CONVD_KERNELS_TENSOR_POWER_H

#include <math.h>

static inline double power_of(double base, double exponent) {
    return exponent == 2                   ? base * base
           : exponent == 1                 ? base
           : exponent == 0.5 && base > 0   ? sqrt(base)
           : exponent == -0.5 && base > 0  ? 1 / sqrt(base)
           : exponent == -0.75 && base > 0 ? 1 / (sqrt(base) * sqrt(sqrt(base)))
                                           : pow(base, exponent);
}

#endif
