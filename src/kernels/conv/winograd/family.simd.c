#include "kernels/kernel_set.h"
#include "kernels/simd/vec.h"

conv_family SIMD_NAME(winograd_family) = {NULL};
