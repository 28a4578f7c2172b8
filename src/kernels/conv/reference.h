#ifndef CONVD_KERNELS_CONV_REFERENCE_H
#define CONVD_KERNELS_CONV_REFERENCE_H

#include "kernels/conv/conv.h"

extern const conv_kernel conv_reference_kernel;

#endif
