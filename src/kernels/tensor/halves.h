/* Rows of float16 or bfloat16 to and from float32, as fast as the chosen instruction set allows. */
#ifndef CONVD_KERNELS_TENSOR_HALVES_H
#define CONVD_KERNELS_TENSOR_HALVES_H

#include <stdint.h>

#include "tensor/dtype.h"

void halves_widen(float *restrict target, const uint16_t *restrict source, dtype type,
                  int64_t count);

/* Rounds to nearest, ties to even. */
void halves_narrow(uint16_t *restrict target, dtype type, const float *restrict source,
                   int64_t count);

#endif
