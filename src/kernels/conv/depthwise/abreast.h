#ifndef CONVD_KERNELS_CONV_DEPTHWISE_ABREAST_H
#define CONVD_KERNELS_CONV_DEPTHWISE_ABREAST_H

#include "kernels/conv/conv.h"
#include "kernels/simd/vec.h"

#define abreast_kernel SIMD_NAME(abreast_kernel)
extern const conv_kernel abreast_kernel;

#endif
