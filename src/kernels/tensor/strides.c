#include "kernels/tensor/strides.h"

#include "kernels/tensor/row.h"

axis_order order_with_last(int rank, int axis) {
    axis_order order = ROW_MAJOR;
    for (int place = axis; place < rank; place++)
        order.axis[place] = place + 1 < rank ? place + 1 : axis;
    return order;
}

axis_order order_of_strides(const shape *of, const tensor_strides *strides) {
    axis_order order = ROW_MAJOR;
    for (int axis = 1; axis < of->rank; axis++) {
        int place = axis;
        for (; place > 0 && strides->of[order.axis[place - 1]] < strides->of[axis]; place--)
            order.axis[place] = order.axis[place - 1];
        order.axis[place] = axis;
    }
    return order;
}

axis_order order_of_box(const shape *of, const tensor_strides *strides) {
    const axis_order order = order_of_strides(of, strides);
    return !strides_follow(of, strides, ROW_MAJOR) && strides_follow(of, strides, order)
               ? order
               : ROW_MAJOR;
}

tensor_strides strides_dense(const shape *of, axis_order order) {
    tensor_strides strides = {0};
    int64_t stride = 1;
    for (int place = of->rank - 1; place >= 0; place--) {
        strides.of[order.axis[place]] = stride;
        stride = count_mul(stride, of->dim[order.axis[place]]);
    }
    return strides;
}

bool strides_follow(const shape *of, const tensor_strides *strides, axis_order order) {
    int64_t extent = 1;
    for (int place = of->rank - 1; place >= 0; place--) {
        int64_t size = of->dim[order.axis[place]], stride = strides->of[order.axis[place]];
        if (size == 1)
            continue;
        if (stride < extent || (place == of->rank - 1 && stride != 1))
            return shape_count(of) == 0;
        extent = count_mul(stride, size);
    }
    return true;
}

bool strides_equal(const shape *of, const tensor_strides *a, const tensor_strides *b) {
    for (int axis = 0; axis < of->rank; axis++)
        if (of->dim[axis] > 1 && a->of[axis] != b->of[axis])
            return shape_count(of) == 0;
    return true;
}

bool strides_are_dense(const shape *of, const tensor_strides *strides) {
    tensor_strides dense = strides_dense(of, order_of_strides(of, strides));
    return strides_equal(of, strides, &dense);
}

/* From the last axis back, each new one takes a share of a run of evenly spaced elements. */
bool strides_reshape(const shape *of, const tensor_strides *strides, const shape *to,
                     tensor_strides *out) {
    const tensor_strides dense = strides_dense(of, ROW_MAJOR);
    *out = strides_dense(to, ROW_MAJOR);
    if (strides_equal(of, strides, &dense))
        return true;
    int64_t stride = 1, left = 1;
    for (int axis = to->rank - 1, own = of->rank - 1; axis >= 0; axis--) {
        for (; left % to->dim[axis] != 0; left *= of->dim[own--]) {
            if (left == 1)
                stride = strides->of[own];
            else if (of->dim[own] > 1 && strides->of[own] != stride * left)
                return false;
        }
        out->of[axis] = stride;
        stride *= to->dim[axis];
        left /= to->dim[axis];
    }
    return true;
}

tensor_strides strides_broadcast(const shape *of, const tensor_strides *strides, int rank) {
    tensor_strides repeated = {0};
    for (int axis = 0; axis < of->rank; axis++)
        repeated.of[rank - of->rank + axis] = of->dim[axis] == 1 ? 0 : strides->of[axis];
    return repeated;
}

tensor_view view_broadcast(const void *values, const shape *own, int rank) {
    tensor_strides dense = strides_dense(own, ROW_MAJOR);
    return (tensor_view){(void *)values, strides_broadcast(own, &dense, rank)};
}

int64_t strides_locate(const shape *of, const tensor_strides *strides, int64_t index) {
    axis_order order = order_of_strides(of, strides);
    int64_t offset = 0;
    for (int place = of->rank - 1; place >= 0 && index > 0; place--) {
        offset += index % of->dim[order.axis[place]] * strides->of[order.axis[place]];
        index /= of->dim[order.axis[place]];
    }
    return offset;
}

tensor_view view_of_box(tensor_view whole, dtype type, const box *part) {
    int64_t offset = 0;
    for (int axis = 0; axis < part->rank; axis++)
        offset += part->axis[axis].begin * whole.strides.of[axis];
    return (tensor_view){element_at(whole.values, type, offset), whole.strides};
}
