/* A library may spread a NaN or an infinity to results that don't depend on it, through a product
 * with zeros of its own, and it may skip the padding, whose zeros are to be
 * multiplied. Summing again each result that isn't finite, or whose filter isn't, undoes both. */
#ifndef CONVD_DEVICE_ELEMENTS_REPAIR_H
#define CONVD_DEVICE_ELEMENTS_REPAIR_H

#include "device/elements/access.h"

/* The three elements that one product of a convolution ties together. */
typedef struct {
    int64_t input[IMAGE_RANK], weight[IMAGE_RANK], output[IMAGE_RANK];
} product_term;

/* A term is named by a batch item or a channel, and then by a tap or an output on each axis. */
enum { TERM_AXES = 1 + AXES };

ON_DEVICE void place_channels(const element_task *task, const int64_t *at, int64_t summed,
                              product_term *term) {
    const element_convolution *conv = &task->convolution;
    int64_t item = at[IMAGE_ITEM], in = summed, out = at[IMAGE_CHANNEL];
    if (task->op == ELEMENT_REPAIR_INPUT) {
        in = at[IMAGE_CHANNEL] % conv->in_channels;
        out = at[IMAGE_CHANNEL] / conv->in_channels * conv->out_channels + summed;
    } else if (task->op == ELEMENT_REPAIR_WEIGHT) {
        item = summed, out = at[IMAGE_ITEM], in = at[IMAGE_CHANNEL];
    }
    term->input[IMAGE_ITEM] = term->output[IMAGE_ITEM] = item;
    term->input[IMAGE_CHANNEL] = out / conv->out_channels * conv->in_channels + in;
    term->output[IMAGE_CHANNEL] = term->weight[IMAGE_ITEM] = out;
    term->weight[IMAGE_CHANNEL] = in;
}

/* False if the term meets padding, or falls between two strides. */
ON_DEVICE bool place_axis(const element_task *task, int axis, int64_t own, int64_t summed,
                          product_term *term) {
    const window_axis *along = &task->convolution.axis[axis];
    bool of_weight = task->op == ELEMENT_REPAIR_WEIGHT;
    int64_t tap = of_weight ? own : summed, output = of_weight ? summed : own;
    if (task->op == ELEMENT_REPAIR_INPUT)
        output = (own + along->pad - tap * along->dilation) / along->stride;
    int64_t input = output * along->stride + tap * along->dilation - along->pad;
    term->input[IMAGE_SPACE + axis] = input;
    term->weight[IMAGE_SPACE + axis] = tap;
    term->output[IMAGE_SPACE + axis] = output;
    return task->op == ELEMENT_REPAIR_INPUT ? input == own && output >= 0 && output < along->out
                                            : input >= 0 && input < along->in;
}

ON_DEVICE double term_at(const element_task *task, const int64_t *at, const int64_t *summed) {
    product_term term;
    place_channels(task, at, summed[0], &term);
    bool inside = true;
    for (int axis = 0; axis < AXES; axis++)
        inside &= place_axis(task, axis, at[IMAGE_SPACE + axis], summed[1 + axis], &term);
    /* An input gradient is the forward pass's transpose, in which no padding is multiplied. */
    if (!inside && task->op == ELEMENT_REPAIR_INPUT)
        return 0;
    const int64_t *first = task->op == ELEMENT_REPAIR_INPUT ? term.weight : term.input;
    const int64_t *second = task->op == ELEMENT_REPAIR_OUTPUT ? term.weight : term.output;
    return (inside ? load_image(task, &task->source[0], first) : 0) *
           load_image(task, &task->source[1], second);
}

ON_DEVICE void repair_element(const element_task *task, const int64_t *at) {
    const tensor_view *filter_sums = &task->source[2];
    if (isfinite(load_image(task, &task->target, at)) &&
        (!filter_sums->values || isfinite(load_image(task, filter_sums, at))))
        return;
    const element_convolution *conv = &task->convolution;
    bool of_weight = task->op == ELEMENT_REPAIR_WEIGHT;
    int64_t channels = task->op == ELEMENT_REPAIR_OUTPUT ? conv->in_channels : conv->out_channels;
    range terms[TERM_AXES];
    terms[0] = up_to(of_weight ? conv->batch : channels);
    for (int axis = 0; axis < AXES; axis++)
        terms[1 + axis] = up_to(of_weight ? conv->axis[axis].out : conv->axis[axis].kernel);
    double sum = 0;
    int64_t summed[TERM_AXES];
    for (bool more = first_point(terms, TERM_AXES, summed); more && !isnan(sum);
         more = next_point(terms, TERM_AXES, summed))
        sum += term_at(task, at, summed);
    store_element(task, at, sum);
}

#endif
