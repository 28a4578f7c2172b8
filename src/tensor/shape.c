#include "tensor/shape.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"

int64_t shape_count(const shape *of) {
    int64_t count = 1;
    for (int axis = 0; axis < of->rank; axis++)
        count = count_mul(count, of->dim[axis]);
    return count;
}

size_t shape_bytes(const shape *of, dtype type) {
    int64_t count = shape_count(of);
    return count == INT64_MAX ? SIZE_MAX : size_mul((size_t)count, dtype_size(type));
}

bool shape_equal(const shape *a, const shape *b) {
    return a->rank == b->rank && !memcmp(a->dim, b->dim, (size_t)a->rank * sizeof a->dim[0]);
}

void shape_strides(const shape *of, int64_t strides[MAX_RANK]) {
    int64_t stride = 1;
    for (int axis = of->rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride = count_mul(stride, of->dim[axis]);
    }
}

shape shape_index(const shape *of, size_t offset) {
    shape index = {.rank = of->rank};
    for (int axis = of->rank - 1; axis >= 0; axis--) {
        index.dim[axis] = (int64_t)(offset % (size_t)of->dim[axis]);
        offset /= (size_t)of->dim[axis];
    }
    return index;
}

shape_string shape_text(const shape *of) {
    shape_string out = {"["};
    size_t used = 1;
    for (int axis = 0; axis < of->rank; axis++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64,
                                 axis ? "," : "", of->dim[axis]);
    out.text[used] = ']';
    return out;
}
