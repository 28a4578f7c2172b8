/* The kernels that we write ourselves, where the libraries' rules differ from ours. Each computes
 * one element of a grid on its own, summing in a fixed order in float64, so a GPU can give each a
 * thread. The headers of this folder are both C and CUDA C++. */
#ifndef CONVD_DEVICE_ELEMENTS_TASK_H
#define CONVD_DEVICE_ELEMENTS_TASK_H

#include "kernels/elementwise/function.h"
#include "kernels/tensor/pad_axis.h"
#include "kernels/tensor/strides.h"

/* An image's grid is [batch, channels, D, H, W], and a filter's [out, in, D, H, W], whatever their
 * order in memory. */
enum { IMAGE_ITEM, IMAGE_CHANNEL, IMAGE_SPACE, IMAGE_RANK = IMAGE_SPACE + AXES };

/* The grid is that of `target`, unless noted. */
typedef enum {
    ELEMENT_SUM,         /* The scaled sources, up to the first that is absent. */
    ELEMENT_FUNCTION,    /* One of the elementwise table's, on the sources. */
    ELEMENT_CHANNEL_SUM, /* [channels, shares]: a share of each channel of a dense source. */
    ELEMENT_PAD,
    ELEMENT_FOLD, /* The gradient of padding. */

    /* [outer, inner]: a line of a dense source for each. The last two write whole lines. */
    ELEMENT_LINE_SUM,
    ELEMENT_SOFTMAX,
    ELEMENT_LAYER_NORM, /* The weight and the bias, if given, are the other two sources. */

    ELEMENT_MAX,         /* Writes `target`, `indices` or both. */
    ELEMENT_MAX_GRAD,    /* For indices that lie in their own windows. */
    ELEMENT_MAX_SCATTER, /* [batch, channels]: the same for any indices, into zeros. */
    ELEMENT_MAX_GATHER,
    ELEMENT_STRAY_INDEX, /* [indices]: leaves in `target` the place, from 1, of one out of range. */
    ELEMENT_AVERAGE,
    ELEMENT_AVERAGE_GRAD,

    /* Where `target` is not finite, these sum a convolution again by its definition. The sources
     * are the other two of input, weight and output, in that order. A third, if given, has a
     * sum of each result's filter: where that isn't finite, the result is summed again too. */
    ELEMENT_REPAIR_OUTPUT,
    ELEMENT_REPAIR_INPUT,
    ELEMENT_REPAIR_WEIGHT
} element_op;

enum { ELEMENT_SOURCES = MAX_ARITY };

typedef struct {
    double scale[ELEMENT_SOURCES];
    bool clamps;
    double low, high;
} element_sum;

typedef struct {
    int64_t outer, inner;
} element_channel_sum;

typedef struct {
    int64_t count, step;
    double divisor, eps;
    bool logarithm;
} element_line;

typedef struct {
    pad_mode mode;
    double value;
    pad_axis axis[MAX_RANK];
} element_padding;

typedef struct {
    window_axis axis[AXES];
    int64_t pad_after[AXES], divisor_override;
    bool adaptive, count_include_pad;
} element_pooling;

typedef struct {
    window_axis axis[AXES];
    int64_t batch, in_channels, out_channels; /* Channels are of one group. */
} element_convolution;

/* The grid has from 1 to INT32_MAX elements. */
typedef struct {
    element_op op;
    bool is_float64;
    shape grid;
    tensor_view target, source[ELEMENT_SOURCES], indices;
    union {
        element_sum sum;
        elementwise_call call;
        element_channel_sum channel_sum;
        element_line line;
        element_padding padding;
        element_pooling pooling;
        element_convolution convolution;
    };
} element_task;

#endif
