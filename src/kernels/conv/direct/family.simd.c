#include "kernels/conv/direct/direct.h"
#include "kernels/kernel_set.h"

conv_family SIMD_NAME(direct_family) = {&SIMD_NAME(direct_by_channels),
                                        &SIMD_NAME(direct_by_pixels),
                                        &SIMD_NAME(direct_weight_grad), NULL};
