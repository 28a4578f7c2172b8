/* A kernel sliding over an image: its params, and the padding and output size that they give. */
#ifndef CONVD_OPS_FAMILY_WINDOW_H
#define CONVD_OPS_FAMILY_WINDOW_H

#include "ops/family/image.h"

extern const param_def kernel_size_param, stride_param, padding_param, dilation_param;
extern const param_def transposed_padding_param, output_padding_param;
extern const param_def pool_stride_param, ceil_mode_param;

typedef struct {
    int axes;
    window_axis axis[AXES];
    int64_t pad_after[AXES];
    int padding_word; /* 0 for padding in numbers. */
} window;

/* Fills the last `axes` of `values`, if the param was given. */
bool read_per_axis(const step *self, const param_def *def, int axes, int64_t values[AXES],
                   error *err);

/* Reads stride, dilation and padding. With a NULL `kernel`, it reads kernel_size too. */
bool window_read(const step *self, int axes, const int64_t *kernel, window *out, error *err);

/* Completes the window for a given input; `over` names that in a refusal. */
bool window_slide(step *self, window *made, const image *input, const named_shape *over,
                  error *err);

/* The same for a transposed convolution, whose input is the window's output. */
bool window_spread(step *self, window *made, const image *input, error *err);

/* Refuses padding in numbers that is as wide as the window, which pooling can't have. */
bool window_check_pool_padding(const window *made, error *err);

double window_tap_count(const window *of);

#endif
