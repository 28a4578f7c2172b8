#include <inttypes.h>

#include "ops/gradient.h"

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

const op_family reshape_family = {
    .summary = "The same values, in row-major order, under another shape.",
    .inputs = {{"input", "Any tensor.", .any_dtype = true, .example = "2 3"}},
    .params = {&shape_param},
    .outputs = {{.name = "output", .about = "Of the new shape."}},
    .example_params = "{\"shape\": [3, -1]}",
    .traits.is_view = true,
    .infer = infer_reshape,
    .gradient = gradient_unchanged};
