/* Reductions and norms along one axis. A thread takes a whole line. */
#ifndef CONVD_DEVICE_ELEMENTS_LINES_H
#define CONVD_DEVICE_ELEMENTS_LINES_H

#include "device/elements/access.h"

ON_DEVICE double line_value(const element_task *task, int64_t start, int64_t index) {
    return load_at(task, &task->source[0], start + index * task->line.step);
}

ON_DEVICE double line_sum(const element_task *task, int64_t start) {
    double sum = 0;
    for (int64_t i = 0; i < task->line.count; i++)
        sum += line_value(task, start, i);
    return sum;
}

ON_DEVICE void write_softmax(const element_task *task, int64_t start) {
    double largest = -INFINITY, sum = 0;
    for (int64_t i = 0; i < task->line.count; i++)
        largest = fmax(largest, line_value(task, start, i));
    for (int64_t i = 0; i < task->line.count; i++)
        sum += exp(line_value(task, start, i) - largest);
    for (int64_t i = 0; i < task->line.count; i++) {
        const double below = line_value(task, start, i) - largest;
        store_at(task, start + i * task->line.step,
                 task->line.logarithm ? below - log(sum) : exp(below) / sum);
    }
}

ON_DEVICE void write_layer_norm(const element_task *task, int64_t start) {
    const tensor_view *weight = &task->source[1], *bias = &task->source[2];
    const double count = (double)task->line.count, mean = line_sum(task, start) / count;
    double squares = 0;
    for (int64_t i = 0; i < task->line.count; i++) {
        const double deviation = line_value(task, start, i) - mean;
        squares += deviation * deviation;
    }
    const double scale = 1 / sqrt(squares / count + task->line.eps);
    for (int64_t i = 0; i < task->line.count; i++) {
        const double normal = (line_value(task, start, i) - mean) * scale;
        store_at(task, start + i * task->line.step,
                 normal * (weight->values ? load_at(task, weight, i) : 1) +
                     (bias->values ? load_at(task, bias, i) : 0));
    }
}

#endif
