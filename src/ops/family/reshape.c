/* Views of the same values, in row-major order, under another shape. */
#include <inttypes.h>

#include "ops/family/shape_ops.h"

static const param_def shape_param = {.name = "shape",
                                      .type = PARAM_INTEGERS,
                                      .about = "The new shape. One size may be -1, to be inferred.",
                                      .required = true,
                                      .least = -1};

static bool infer_reshape(step *self, error *err) {
    shape stated;
    if (!shape_from_param(param_find(&self->params, &shape_param), &stated, err))
        return false;
    shape result = stated;
    int64_t *inferred = NULL, count = shape_count(&self->inputs[0].shape);
    for (int axis = 0; axis < result.rank; axis++) {
        if (result.dim[axis] != -1)
            continue;
        if (inferred)
            return FAIL_PARAM(err, &shape_param, "shape may have one -1, but is %s",
                              shape_text(&stated).text);
        inferred = &result.dim[axis];
        *inferred = 1;
    }
    int64_t known = shape_count(&result);
    if (inferred && known == 0)
        return FAIL_PARAM(err, &shape_param, "beside a 0, the -1 in shape %s could be any size",
                          shape_text(&stated).text);
    if (inferred)
        *inferred = count / known;
    if (shape_count(&result) != count)
        return FAIL(err, ERR_INVALID_SHAPE, "params.shape",
                    "input %s has %" PRId64 " elements, which the shape %s can't hold exactly",
                    shape_text(&self->inputs[0].shape).text, count, shape_text(&stated).text);
    return step_set_output(self, 0, &result, err);
}

static const param_def start_param = OPTIONAL_INTEGER("start_dim", 0, "The first axis to merge.");
static const param_def end_param = OPTIONAL_INTEGER("end_dim", -1, "The last axis to merge.");

static bool infer_flatten(step *self, error *err) {
    const shape *input = &self->inputs[0].shape;
    const int rank = (int)max_i64(input->rank, 1);
    int first, last;
    if (!axis_from_param(self, &start_param, rank, &first, err) ||
        !axis_from_param(self, &end_param, rank, &last, err))
        return false;
    if (first > last)
        return FAIL_PARAM(err, &start_param,
                          "start_dim is axis %d, which is after end_dim, axis %d", first, last);
    shape result = {.rank = rank - (last - first), .dim = {1, 1, 1, 1, 1, 1, 1, 1}};
    for (int axis = 0; axis < input->rank; axis++)
        result.dim[axis <= last ? min_i64(axis, first) : axis - (last - first)] *= input->dim[axis];
    return step_set_output(self, 0, &result, err);
}

static const param_def squeezed_param = {
    .name = "dim",
    .type = PARAM_AXES,
    .about = "The axis, or axes, to remove if they have size 1; by default all.",
    .least = -MAX_POSITION};

static bool infer_squeeze(step *self, error *err) {
    const shape *input = &self->inputs[0].shape;
    unsigned listed = ~0U;
    if (param_find(&self->params, &squeezed_param) &&
        !distinct_axes(self, &squeezed_param, (int)max_i64(input->rank, 1), &listed, NULL, err))
        return false;
    shape result = {0};
    for (int axis = 0; axis < input->rank; axis++)
        if (input->dim[axis] != 1 || !(listed >> axis & 1))
            result.dim[result.rank++] = input->dim[axis];
    return step_set_output(self, 0, &result, err);
}

static const param_def added_param =
    REQUIRED_PARAM("dim", PARAM_INTEGER, "The new axis's place; from the end if negative.");

static bool infer_unsqueeze(step *self, error *err) {
    const shape *input = &self->inputs[0].shape;
    if (input->rank == MAX_RANK)
        return FAIL_SHAPE(err, self, 0, "input has %d axes, which is the limit on rank", MAX_RANK);
    shape result = {.rank = input->rank + 1};
    int added;
    if (!axis_from_param(self, &added_param, result.rank, &added, err))
        return false;
    for (int axis = 0; axis < result.rank; axis++)
        result.dim[axis] = axis == added ? 1 : input->dim[axis - (axis > added)];
    return step_set_output(self, 0, &result, err);
}

#define RESHAPES(example)                                          \
    .inputs = {ANY_TENSOR(example)},                               \
    .outputs = {{.name = "output", .about = "Of the new shape."}}, \
    .traits = {.is_view = true, .keeps_order = true}, .gradient = gradient_unchanged

const op_family reshape_family = {
    RESHAPES("2 3"), .summary = "The same values, in row-major order, under another shape.",
    .params = {&shape_param}, .example_params = "{\"shape\": [3, -1]}", .infer = infer_reshape};

const op_family flatten_family = {RESHAPES("2 1 3"), .summary = "Merges consecutive axes into one.",
                                  .params = {&start_param, &end_param},
                                  .example_params = "{\"start_dim\": 1}", .infer = infer_flatten};

const op_family squeeze_family = {RESHAPES("2 1 3"), .summary = "Removes axes of size 1.",
                                  .params = {&squeezed_param}, .infer = infer_squeeze};

const op_family unsqueeze_family = {RESHAPES("2 3"), .summary = "Adds an axis of size 1.",
                                    .params = {&added_param}, .example_params = "{\"dim\": 0}",
                                    .infer = infer_unsqueeze};
