/* Shape rules that several ops share. */
#include <inttypes.h>

#include "ops/op.h"

bool check_indexable(const char *name, const shape *of, error *err) {
    int64_t count = 1;
    for (int axis = 0; axis < of->rank; axis++)
        count = count_mul(count, max_i64(of->dim[axis], 1));
    if (count <= MAX_POSITION)
        return true;
    return FAIL(err, ERR_TOO_LARGE, NULL,
                "%s %s is too large: a tensor's sizes may multiply to at most %" PRId64
                ", whatever --max-result, --max-memory and --max-flops allow",
                name, shape_text(of).text, MAX_POSITION);
}

bool shape_from_param(const param_value *value, shape *out, error *err) {
    if (value->count > MAX_RANK) {
        error_set(err, ERR_TOO_LARGE, NULL, "%s has %d axes, but the limit on rank is %d",
                  value->def->name, value->count, MAX_RANK);
        error_set_field(err, "params.%s", value->def->name);
        return false;
    }
    *out = (shape){.rank = value->count};
    for (int axis = 0; axis < out->rank; axis++)
        out->dim[axis] = value->items[axis];
    return true;
}

bool axis_from_param(const step *self, const param_def *def, int rank, int *axis, error *err) {
    return axis_from_number(def, param_integer(&self->params, def), rank, axis, err);
}

bool axis_from_number(const param_def *def, int64_t given, int rank, int *axis, error *err) {
    if (given < -rank || given >= rank)
        return FAIL_PARAM(err, def,
                          "%s must be from %d to %d for a tensor of rank %d, but is %" PRId64,
                          def->name, -rank, rank - 1, rank, given);
    *axis = (int)floor_mod(given, rank);
    return true;
}

bool check_input_shape(const step *self, int input, const shape *expected, const char *source,
                       error *err) {
    if (!step_has_input(self, input) || shape_equal(&self->inputs[input].shape, expected))
        return true;
    return FAIL_SHAPE(err, self, input, "%s must have the shape %s, %s, but has %s",
                      op_input_name(self->op, input).text, shape_text(expected).text, source,
                      shape_text(&self->inputs[input].shape).text);
}

bool shape_broadcast(const shape *a, const shape *b, shape *out) {
    const shape *shorter = a->rank < b->rank ? a : b;
    *out = a->rank < b->rank ? *b : *a;
    for (int axis = 0; axis < shorter->rank; axis++) {
        int64_t *size = &out->dim[out->rank - shorter->rank + axis];
        if (*size == 1)
            *size = shorter->dim[axis];
        else if (shorter->dim[axis] != 1 && shorter->dim[axis] != *size)
            return false;
    }
    return true;
}
