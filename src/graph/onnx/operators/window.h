/* The attributes that convolutions and pools share. */
#ifndef CONVD_GRAPH_ONNX_OPERATORS_WINDOW_H
#define CONVD_GRAPH_ONNX_OPERATORS_WINDOW_H

#include "graph/onnx/lowering.h"

#define WINDOW_ATTRIBUTES \
    "strides:I dilations:I pads:I auto_pad:s=NOTSET|VALID|SAME_UPPER|SAME_LOWER "

typedef struct {
    int axes;
    int64_t kernel[AXES], stride[AXES], dilation[AXES];
    int64_t padding[2 * AXES]; /* A before and an after for each axis. */
    const char *auto_pad;      /* NULL where `padding` counts. */
} onnx_window;

/* `kernel` has the sizes that the node's inputs imply; or is NULL, for those of `kernel_shape`. */
bool onnx_read_window(lowering *self, int axes, const int64_t *kernel, onnx_window *out);

#define WINDOW_PARAMS(window)                                                    \
    INTEGERS("stride", (window).stride, (window).axes),                          \
        INTEGERS("dilation", (window).dilation, (window).axes), {                \
        .name = "padding", .word = (window).auto_pad, .items = (window).padding, \
        .count = 2 * (window).axes                                               \
    }

#endif
