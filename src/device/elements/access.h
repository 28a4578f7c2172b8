/* What every element kernel uses. A GPU can't call the host's helpers. */
#ifndef CONVD_DEVICE_ELEMENTS_ACCESS_H
#define CONVD_DEVICE_ELEMENTS_ACCESS_H

#include <math.h>

#include "device/elements/task.h"

#ifdef __CUDACC__
#define ON_DEVICE static inline __device__
#else
#define ON_DEVICE static inline
#endif

ON_DEVICE int64_t offset_in(const tensor_view *view, const int64_t *at, int axes) {
    int64_t offset = 0;
    for (int axis = 0; axis < axes; axis++)
        offset += at[axis] * view->strides.of[axis];
    return offset;
}

ON_DEVICE double load_at(const element_task *task, const tensor_view *view, int64_t offset) {
    return task->is_float64 ? ((const double *)view->values)[offset]
                            : ((const float *)view->values)[offset];
}

ON_DEVICE void store_at(const element_task *task, int64_t offset, double value) {
    if (task->is_float64)
        ((double *)task->target.values)[offset] = value;
    else
        ((float *)task->target.values)[offset] = (float)value;
}

ON_DEVICE double load_image(const element_task *task, const tensor_view *view, const int64_t *at) {
    return load_at(task, view, offset_in(view, at, IMAGE_RANK));
}

ON_DEVICE void store_element(const element_task *task, const int64_t *at, double value) {
    store_at(task, offset_in(&task->target, at, task->grid.rank), value);
}

/* The part of [begin, end) that lies in [0, size). */
ON_DEVICE range within(int64_t begin, int64_t end, int64_t size) {
    range part;
    part.begin = begin < 0 ? 0 : begin;
    part.end = end > size ? size : end;
    part.end = part.end < part.begin ? part.begin : part.end;
    return part;
}

ON_DEVICE range up_to(int64_t end) {
    return within(0, end, end);
}

/* Takes any dividend and a positive divisor. */
ON_DEVICE int64_t divide_up(int64_t a, int64_t b) {
    return b == 1 ? a : a / b + (a % b > 0);
}

/* The steps i below `count` at which `start + i * step` is in [0, size). */
ON_DEVICE range steps_within(int64_t start, int64_t step, int64_t count, int64_t size) {
    return within(divide_up(-start, step), divide_up(size - start, step), count);
}

/* These two walk a box in row-major order. Each is false when there is no point left. */
ON_DEVICE bool first_point(const range *bounds, int axes, int64_t *at) {
    bool any = true;
    for (int axis = 0; axis < axes; axis++) {
        at[axis] = bounds[axis].begin;
        any = any && bounds[axis].begin < bounds[axis].end;
    }
    return any;
}

ON_DEVICE bool next_point(const range *bounds, int axes, int64_t *at) {
    for (int axis = axes - 1; axis >= 0; axis--) {
        if (++at[axis] < bounds[axis].end)
            return true;
        at[axis] = bounds[axis].begin;
    }
    return false;
}

#endif
