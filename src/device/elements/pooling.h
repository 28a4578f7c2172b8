/* Pooling and its gradients, one element at a time. */
#ifndef CONVD_DEVICE_ELEMENTS_POOLING_H
#define CONVD_DEVICE_ELEMENTS_POOLING_H

#include "device/elements/access.h"

/* One output's window: tap t meets input `start + t * dilation`. */
typedef struct {
    int64_t start[AXES];
    range taps[AXES]; /* Padding is left out. */
    double divisor;
} element_window;

ON_DEVICE element_window window_of(const element_pooling *pooling, const int64_t *output) {
    element_window window;
    window.divisor = 1;
    for (int axis = 0; axis < AXES; axis++) {
        const window_axis *along = &pooling->axis[axis];
        int64_t start = output[axis] * along->stride - along->pad, kernel = along->kernel;
        if (pooling->adaptive) {
            start = output[axis] * along->in / along->out;
            kernel = divide_up((output[axis] + 1) * along->in, along->out) - start;
        }
        range counted = window.taps[axis] = steps_within(start, along->dilation, kernel, along->in);
        if (pooling->count_include_pad)
            counted = steps_within(start + along->pad, along->dilation, kernel,
                                   along->pad + along->in + pooling->pad_after[axis]);
        window.start[axis] = start;
        window.divisor *= counted.end > counted.begin ? (double)(counted.end - counted.begin) : 1;
    }
    if (pooling->divisor_override)
        window.divisor = (double)pooling->divisor_override;
    return window;
}

/* No fewer than the outputs whose windows hold an input. */
ON_DEVICE void outputs_over(const element_pooling *pooling, const int64_t *input, range *outputs) {
    for (int axis = 0; axis < AXES; axis++) {
        const window_axis *along = &pooling->axis[axis];
        int64_t reach = (along->kernel - 1) * along->dilation, at = input[axis];
        outputs[axis] =
            pooling->adaptive
                ? within(at * along->out / along->in, divide_up((at + 1) * along->out, along->in),
                         along->out)
                : steps_within(reach - along->pad - at, along->stride, along->out, reach + 1);
    }
}

ON_DEVICE int64_t index_of_input(const element_pooling *pooling, const int64_t *input) {
    return (input[AXIS_D] * pooling->axis[AXIS_H].in + input[AXIS_H]) * pooling->axis[AXIS_W].in +
           input[AXIS_W];
}

ON_DEVICE void input_of_index(const element_pooling *pooling, int64_t index, int64_t *input) {
    for (int axis = AXES - 1; axis >= 0; axis--) {
        input[axis] = index % pooling->axis[axis].in;
        index /= pooling->axis[axis].in;
    }
}

ON_DEVICE void input_of_tap(const element_pooling *pooling, const element_window *window,
                            const int64_t *tap, int64_t *input) {
    for (int axis = 0; axis < AXES; axis++)
        input[axis] = window->start[axis] + tap[axis] * pooling->axis[axis].dilation;
}

ON_DEVICE int64_t *index_cell(const element_task *task, const int64_t *output) {
    return (int64_t *)task->indices.values + offset_in(&task->indices, output, IMAGE_RANK);
}

/* A tie keeps the earlier value, and a NaN always wins. */
ON_DEVICE void write_maximum(const element_task *task, const int64_t *at) {
    element_window window = window_of(&task->pooling, at + IMAGE_SPACE);
    int64_t input[IMAGE_RANK] = {at[IMAGE_ITEM], at[IMAGE_CHANNEL]}, tap[AXES], index = -1;
    double best = -INFINITY;
    for (bool more = first_point(window.taps, AXES, tap); more;
         more = next_point(window.taps, AXES, tap)) {
        input_of_tap(&task->pooling, &window, tap, input + IMAGE_SPACE);
        double value = load_image(task, &task->source[0], input);
        if (index < 0 || value > best || isnan(value)) {
            best = value;
            index = index_of_input(&task->pooling, input + IMAGE_SPACE);
        }
    }
    if (task->target.values)
        store_element(task, at, best);
    if (task->indices.values)
        *index_cell(task, at) = index;
}

ON_DEVICE double max_grad_at(const element_task *task, const int64_t *at) {
    range outputs[AXES];
    outputs_over(&task->pooling, at + IMAGE_SPACE, outputs);
    int64_t output[IMAGE_RANK] = {at[IMAGE_ITEM], at[IMAGE_CHANNEL]}, *place = output + IMAGE_SPACE;
    int64_t own = index_of_input(&task->pooling, at + IMAGE_SPACE);
    double sum = 0;
    for (bool more = first_point(outputs, AXES, place); more;
         more = next_point(outputs, AXES, place))
        if (*index_cell(task, output) == own)
            sum += load_image(task, &task->source[0], output);
    return sum;
}

/* One thread has the whole channel, since atomic sums would come in no fixed order. */
ON_DEVICE void scatter_channel(const element_task *task, const int64_t *at) {
    range outputs[AXES];
    for (int axis = 0; axis < AXES; axis++)
        outputs[axis] = up_to(task->pooling.axis[axis].out);
    int64_t output[IMAGE_RANK] = {at[IMAGE_ITEM], at[IMAGE_CHANNEL]}, *place = output + IMAGE_SPACE;
    int64_t input[IMAGE_RANK] = {at[IMAGE_ITEM], at[IMAGE_CHANNEL]};
    for (bool more = first_point(outputs, AXES, place); more;
         more = next_point(outputs, AXES, place)) {
        int64_t index = *index_cell(task, output);
        if (index < 0)
            continue;
        input_of_index(&task->pooling, index, input + IMAGE_SPACE);
        int64_t offset = offset_in(&task->target, input, IMAGE_RANK);
        store_at(task, offset,
                 load_at(task, &task->target, offset) + load_image(task, &task->source[0], output));
    }
}

ON_DEVICE double gathered_at(const element_task *task, const int64_t *at) {
    int64_t input[IMAGE_RANK] = {at[IMAGE_ITEM], at[IMAGE_CHANNEL]}, index = *index_cell(task, at);
    if (index < 0)
        return 0;
    input_of_index(&task->pooling, index, input + IMAGE_SPACE);
    return load_image(task, &task->source[0], input);
}

ON_DEVICE void note_stray_index(const element_task *task, int64_t place) {
    const window_axis *axis = task->pooling.axis;
    int64_t index = ((const int64_t *)task->indices.values)[place];
    if (index < -1 || index >= axis[AXIS_D].in * axis[AXIS_H].in * axis[AXIS_W].in)
        *(int64_t *)task->target.values = place + 1;
}

ON_DEVICE double average_at(const element_task *task, const int64_t *at) {
    element_window window = window_of(&task->pooling, at + IMAGE_SPACE);
    int64_t input[IMAGE_RANK] = {at[IMAGE_ITEM], at[IMAGE_CHANNEL]}, tap[AXES];
    double sum = 0;
    for (bool more = first_point(window.taps, AXES, tap); more;
         more = next_point(window.taps, AXES, tap)) {
        input_of_tap(&task->pooling, &window, tap, input + IMAGE_SPACE);
        sum += load_image(task, &task->source[0], input);
    }
    return sum / window.divisor;
}

ON_DEVICE double average_grad_at(const element_task *task, const int64_t *at) {
    range outputs[AXES];
    outputs_over(&task->pooling, at + IMAGE_SPACE, outputs);
    int64_t output[IMAGE_RANK] = {at[IMAGE_ITEM], at[IMAGE_CHANNEL]}, *place = output + IMAGE_SPACE;
    double sum = 0;
    for (bool more = first_point(outputs, AXES, place); more;
         more = next_point(outputs, AXES, place)) {
        element_window window = window_of(&task->pooling, place);
        bool held = true;
        for (int axis = 0; axis < AXES; axis++)
            held = held && (at[IMAGE_SPACE + axis] - window.start[axis]) %
                                   task->pooling.axis[axis].dilation ==
                               0;
        if (held)
            sum += load_image(task, &task->source[0], output) / window.divisor;
    }
    return sum;
}

#endif
