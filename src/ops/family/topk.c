/* topk and argmax. */
#include "kernels/reduce/topk.h"

#include <inttypes.h>
#include <math.h>

#include "ops/family/image.h"
#include "ops/family/reduction.h"

enum { OUTPUT_VALUES, OUTPUT_INDICES };

static const param_def k_param = {
    .name = "k", .type = PARAM_INTEGER, .about = "How many values to give.", .required = true};

static const param_def dim_param = {.name = "dim",
                                    .type = PARAM_INTEGER,
                                    .about = "The axis to search along; from the end if negative.",
                                    .default_json = "-1",
                                    .fallback = -1,
                                    .least = -MAX_POSITION};

static const param_def largest_param = {.name = "largest",
                                        .type = PARAM_BOOLEAN,
                                        .about = "With false, the smallest values are given.",
                                        .default_json = "true",
                                        .fallback = 1};

static const param_def sorted_param = {.name = "sorted",
                                       .type = PARAM_BOOLEAN,
                                       .about = "The values are in order either way.",
                                       .default_json = "true",
                                       .fallback = 1};

static const param_def argmax_dim_param = {
    .name = "dim",
    .type = PARAM_INTEGER,
    .about =
        "The axis to search along, from the end if negative. By default the input is flattened.",
    .least = -MAX_POSITION};

static const param_def last_param = {.name = "select_last_index",
                                     .type = PARAM_BOOLEAN,
                                     .about = "Of equal values, gives the last and not the first.",
                                     .default_json = "false"};

static void set_problem(step *self, const shape *of, int axis, int64_t k) {
    topk_problem *problem = self->state;
    *problem = (topk_problem){self->compute, self->requested == ALGORITHM_REFERENCE,
                              !param_flag(&self->params, &largest_param),
                              param_flag(&self->params, &last_param), .k = k};
    const tensor_strides strides = strides_dense(of, ROW_MAJOR);
    if (shape_count(of) > 0)
        problem->lines = lines_along(of, &strides, axis);
    self->flops = (double)shape_count(of) * ceil(log2((double)k + 1));
}

static bool infer_topk(step *self, error *err) {
    shape result = self->inputs[0].shape;
    const int64_t k = param_integer(&self->params, &k_param);
    int axis;
    if (!axis_from_param(self, &dim_param, (int)max_i64(result.rank, 1), &axis, err))
        return false;
    const int64_t length = result.rank > 0 ? result.dim[axis] : 1;
    if (k > length || (result.rank == 0 && k == 0))
        return FAIL_PARAM(err, &k_param,
                          "k is %" PRId64 ", but axis %d of input %s has %" PRId64 " values", k,
                          axis, shape_text(&result).text, length);
    set_problem(self, &result, axis, k);
    if (result.rank > 0)
        result.dim[axis] = k;
    return step_set_output(self, OUTPUT_VALUES, &result, err) &&
           step_set_output(self, OUTPUT_INDICES, &result, err);
}

static bool infer_argmax(step *self, error *err) {
    const shape *input = &self->inputs[0].shape;
    const bool flattens = !param_find(&self->params, &argmax_dim_param);
    const shape searched = flattens ? (shape){1, {shape_count(input)}} : *input;
    int axis = 0;
    if (!flattens &&
        !axis_from_param(self, &argmax_dim_param, (int)max_i64(input->rank, 1), &axis, err))
        return false;
    if (searched.rank > 0 && searched.dim[axis] == 0)
        return FAIL_SHAPE(err, self, 0, "input %s has no values to choose from",
                          shape_text(input).text);
    set_problem(self, &searched, axis, 1);
    const shape result = shape_reduced(input, flattens ? ~0U : 1U << axis,
                                       param_flag(&self->params, &keepdim_param));
    return step_set_output(self, 0, &result, err);
}

static bool plan_search(step *self, error *err) {
    (void)err;
    self->scratch = topk_scratch(self->state);
    return true;
}

static bool run_topk(const step *self, const step_operands *operands, const workspace *space,
                     error *err) {
    (void)err;
    topk_run(self->state, operands->inputs[0], operands->outputs[OUTPUT_VALUES],
             operands->outputs[OUTPUT_INDICES], space);
    return true;
}

static bool run_argmax(const step *self, const step_operands *operands, const workspace *space,
                       error *err) {
    (void)err;
    topk_run(self->state, operands->inputs[0], NULL, operands->outputs[0], space);
    return true;
}

static bool infer_scatter(step *self, error *err) {
    shape whole;
    return shape_from_param(param_find(&self->params, &input_shape_param), &whole, err) &&
           step_set_output(self, 0, &whole, err);
}

static bool run_scatter(const step *self, const step_operands *operands, const workspace *space,
                        error *err) {
    (void)err;
    topk_scatter(space->team, self->state, operands->inputs[0], operands->inputs[1],
                 operands->outputs[0]);
    return true;
}

static const op_family scatter_family = {
    .inputs = {{.name = "grad_output"}, {"indices", .is_index = true}},
    .params = {&input_shape_param},
    .outputs = {{.name = "grad_input"}},
    .state_size = sizeof(topk_problem),
    .infer = infer_scatter,
    .run = run_scatter};

static void topk_gradient(backprop *self) {
    static const op_def scatter_op = {"topk_backward", &scatter_family, 0};
    graph_value *indices = self->outputs[OUTPUT_INDICES];
    if (!indices)
        indices = grad_apply(
            self, &(grad_call){
                      "topk", {self->inputs[0]}, .inherits = true, .wanted = 1U << OUTPUT_INDICES});
    graph_value *gradient = grad_apply(
        self, &(grad_call){.unlisted = &scatter_op,
                           .inputs = {self->grad, indices},
                           .params = {GRAD_SHAPE("input_shape", &self->step->inputs[0].shape)}});
    if (gradient)
        *(topk_problem *)grad_step_of(gradient)->state = *(const topk_problem *)self->step->state;
    grad_give(self, 0, gradient);
}

const op_family topk_family = {
    .summary =
        "The `k` largest values along an axis, largest first. NaN is larger than any number, "
        "and equal values keep their order.",
    .inputs = {{"input", "Any tensor.", .any_dtype = true, .example = "2 3"}},
    .params = {&k_param, &dim_param, &largest_param, &sorted_param},
    .outputs = {{.name = "values", .about = "Of the input's shape, but with `k` on that axis."},
                {"indices", "Where each is on the axis.", .is_index = true}},
    .example_params = "{\"k\": 2}",
    .state_size = sizeof(topk_problem),
    .infer = infer_topk,
    .plan = plan_search,
    .run = run_topk,
    .gradient = topk_gradient};

const op_family argmax_family = {
    .summary = "Where the largest value is along an axis. NaN is larger than any number.",
    .inputs = {{"input", "Any tensor.", .any_dtype = true, .example = "2 3"}},
    .params = {&argmax_dim_param, &keepdim_param, &last_param},
    .outputs = {{"output", "Without that axis.", .is_index = true}},
    .example_params = "{\"dim\": 1}",
    .state_size = sizeof(topk_problem),
    .infer = infer_argmax,
    .plan = plan_search,
    .run = run_argmax};
