/* From any convolution to one that a library takes. */
#ifndef CONVD_DEVICE_LIBRARY_CONV_H
#define CONVD_DEVICE_LIBRARY_CONV_H

#include "device/driver.h"

/* A library pads both sides alike, by less than a window, and derives the output's size. For any
 * other axis, this moves the padding out of `axis` and into a copy of the input, which it
 * describes. The copy is cut to what the windows cover. */
pad_axis split_padding(window_axis *axis);

/* For a problem whose padding has been split. False if a number doesn't fit in an int. */
bool library_conv_describe(const conv_problem *problem, library_conv *out);

#endif
