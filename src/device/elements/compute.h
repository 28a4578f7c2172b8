/* What one thread does with an element_task. */
#ifndef CONVD_DEVICE_ELEMENTS_COMPUTE_H
#define CONVD_DEVICE_ELEMENTS_COMPUTE_H

#include "device/elements/lines.h"
#include "device/elements/pooling.h"
#include "device/elements/repair.h"
#include "device/elements/tensor.h"

ON_DEVICE double element_value(const element_task *task, const int64_t *at) {
    switch (task->op) {
    case ELEMENT_FUNCTION:
        return function_at(task, at);
    case ELEMENT_CHANNEL_SUM:
        return channel_share_at(task, at);
    case ELEMENT_LINE_SUM:
        return line_sum(task, offset_in(&task->source[0], at, 2)) / task->line.divisor;
    case ELEMENT_PAD:
        return padded_at(task, at);
    case ELEMENT_FOLD:
        return folded_at(task, at);
    case ELEMENT_MAX_GRAD:
        return max_grad_at(task, at);
    case ELEMENT_MAX_GATHER:
        return gathered_at(task, at);
    case ELEMENT_AVERAGE:
        return average_at(task, at);
    case ELEMENT_AVERAGE_GRAD:
        return average_grad_at(task, at);
    default:
        return scaled_sum_at(task, at);
    }
}

/* `number` is unsigned and 32 bits wide because a GPU divides those fastest. */
ON_DEVICE void element_compute(const element_task *task, uint32_t number) {
    int64_t at[MAX_RANK] = {0};
    for (int axis = task->grid.rank - 1; axis >= 0; axis--) {
        at[axis] = number % (uint32_t)task->grid.dim[axis];
        number /= (uint32_t)task->grid.dim[axis];
    }
    switch (task->op) {
    case ELEMENT_SOFTMAX:
        write_softmax(task, offset_in(&task->source[0], at, 2));
        break;
    case ELEMENT_LAYER_NORM:
        write_layer_norm(task, offset_in(&task->source[0], at, 2));
        break;
    case ELEMENT_MAX:
        write_maximum(task, at);
        break;
    case ELEMENT_MAX_SCATTER:
        scatter_channel(task, at);
        break;
    case ELEMENT_STRAY_INDEX:
        note_stray_index(task, at[0]);
        break;
    case ELEMENT_REPAIR_OUTPUT:
    case ELEMENT_REPAIR_INPUT:
    case ELEMENT_REPAIR_WEIGHT:
        repair_element(task, at);
        break;
    default:
        store_element(task, at, element_value(task, at));
    }
}

#endif
