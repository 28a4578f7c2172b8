#ifndef CONVD_KERNELS_CONV_FLATTENED_H
#define CONVD_KERNELS_CONV_FLATTENED_H

#include "kernels/conv/conv.h"

extern const conv_kernel conv_flattened_kernel;

#endif
