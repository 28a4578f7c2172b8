#ifndef CONVD_KERNELS_CONV_REGIONS_H
#define CONVD_KERNELS_CONV_REGIONS_H

#include "kernels/conv/conv.h"

extern const conv_kernel conv_regions_kernel;

#endif
