/* The stencil for square depthwise filters of 3, 5 or 7 taps that keep the width of a small
 * channels-first plane.
 *
 * The plane is read as one ribbon of values, with no regard to where its rows end, so vectors are
 * full at any width and memory is taken in order. Each column of the filter is summed over its rows
 * in place, and then slid along the ribbon to its results. Masks remove what is really padding.
 * It is compiled only where FULLY_TUNED holds. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_RIBBON_KERNEL_H
#define CONVD_KERNELS_CONV_DEPTHWISE_RIBBON_KERNEL_H

#include "kernels/conv/conv.h"
#include "kernels/simd/vec.h"

#define ribbon_kernel SIMD_NAME(ribbon_kernel)
extern const conv_kernel ribbon_kernel;

#endif
