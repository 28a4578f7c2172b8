/* Sums, elementwise functions and padding, one element at a time. */
#ifndef CONVD_DEVICE_ELEMENTS_TENSOR_H
#define CONVD_DEVICE_ELEMENTS_TENSOR_H

#include "device/elements/access.h"
#include "kernels/elementwise/scalar.h"

ON_DEVICE double load_source(const element_task *task, int source, const int64_t *at) {
    const tensor_view *view = &task->source[source];
    return load_at(task, view, offset_in(view, at, task->grid.rank));
}

ON_DEVICE double scaled_sum_at(const element_task *task, const int64_t *at) {
    double sum = 0;
    for (int source = 0; source < ELEMENT_SOURCES && task->source[source].values; source++) {
        double term = task->sum.scale[source] * load_source(task, source, at);
        sum = source == 0 ? term : sum + term; /* A copy keeps the sign of zero. */
    }
    if (!task->sum.clamps)
        return sum;
    sum = sum <= task->sum.low ? task->sum.low : sum;
    return sum > task->sum.high ? task->sum.high : sum;
}

ON_DEVICE double function_at(const element_task *task, const int64_t *at) {
    double arguments[MAX_ARITY] = {0};
    for (int source = 0; source < MAX_ARITY && task->source[source].values; source++)
        arguments[source] = load_source(task, source, at);
    return elementwise_value(&task->call, arguments);
}

/* Neighbouring shares take neighbouring values. */
ON_DEVICE double channel_share_at(const element_task *task, const int64_t *at) {
    int64_t channels = task->grid.dim[0], shares = task->grid.dim[1];
    int64_t inner = task->channel_sum.inner, count = task->channel_sum.outer * inner;
    double sum = 0;
    for (int64_t i = at[1]; i < count; i += shares)
        sum += load_at(task, &task->source[0], (i / inner * channels + at[0]) * inner + i % inner);
    return sum;
}

/* The position that padding at `position` repeats, both counted from the input's start; or -1. */
ON_DEVICE int64_t padding_source(pad_mode mode, int64_t position, int64_t size) {
    if (position >= 0 && position < size)
        return position;
    bool before = position < 0;
    switch (mode) {
    case PAD_REFLECT:
        return before ? -position : 2 * (size - 1) - position;
    case PAD_SYMMETRIC:
        return before ? -1 - position : 2 * size - 1 - position;
    case PAD_CIRCULAR:
        return before ? position + size : position - size;
    case PAD_REPLICATE:
        return before ? 0 : size - 1;
    default:
        return -1;
    }
}

ON_DEVICE double padded_at(const element_task *task, const int64_t *at) {
    int64_t offset = 0;
    for (int axis = 0; axis < task->grid.rank; axis++) {
        const pad_axis *along = &task->padding.axis[axis];
        int64_t from = padding_source(task->padding.mode, at[axis] - along->before, along->size);
        if (from < 0)
            return task->padding.value;
        offset += from * task->source[0].strides.of[axis];
    }
    return load_at(task, &task->source[0], offset);
}

/* The padded positions on one side that repeat an input's. */
ON_DEVICE range copies_on_side(pad_mode mode, const pad_axis *axis, pad_side side, int64_t input) {
    int64_t size = axis->size, last = size - 1, padded = axis->before + size + axis->after;
    bool before = side == SIDE_BEFORE;
    int64_t position = input, count = 1;
    if (side != SIDE_INSIDE && mode == PAD_REPLICATE) {
        position = before ? -axis->before : size;
        count = input == (before ? 0 : last) ? (before ? axis->before : axis->after) : 0;
    } else if (side != SIDE_INSIDE && mode == PAD_CIRCULAR) {
        position = before ? input - size : input + size;
    } else if (side != SIDE_INSIDE) {
        int64_t repeats_edge = mode == PAD_SYMMETRIC;
        position = before ? -input - repeats_edge : 2 * last - input + repeats_edge;
        count = mode != PAD_CONSTANT && position != input;
    }
    return within(axis->before + position, axis->before + position + count, padded);
}

ON_DEVICE double folded_at(const element_task *task, const int64_t *at) {
    int rank = task->grid.rank;
    range sides[MAX_RANK], copies[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        const pad_axis *along = &task->padding.axis[axis];
        sides[axis] = up_to(along->before > 0 || along->after > 0 ? SIDES : 1);
    }
    double sum = 0;
    int64_t side[MAX_RANK], copy[MAX_RANK];
    for (bool more = first_point(sides, rank, side); more; more = next_point(sides, rank, side)) {
        for (int axis = 0; axis < rank; axis++)
            copies[axis] = copies_on_side(task->padding.mode, &task->padding.axis[axis],
                                          (pad_side)side[axis], at[axis]);
        for (bool any = first_point(copies, rank, copy); any; any = next_point(copies, rank, copy))
            sum += load_source(task, 0, copy);
    }
    return sum;
}

#endif
