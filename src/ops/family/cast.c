#include "tensor/cast.h"

#include "kernels/tensor/halves.h"
#include "kernels/tensor/row.h"
#include "ops/gradient.h"

static const param_word dtype_words[] = {{"float16", DTYPE_F16}, {"bfloat16", DTYPE_BF16},
                                         {"float32", DTYPE_F32}, {"float64", DTYPE_F64},
                                         {"bool", DTYPE_BOOL},   {"uint8", DTYPE_U8},
                                         {"int8", DTYPE_I8},     {"uint16", DTYPE_U16},
                                         {"int16", DTYPE_I16},   {"uint32", DTYPE_U32},
                                         {"int32", DTYPE_I32},   {"uint64", DTYPE_U64},
                                         {"int64", DTYPE_I64},   {0}};

static const param_def to_param = {.name = "to",
                                   .type = PARAM_WORD,
                                   .about = "The output's dtype.",
                                   .required = true,
                                   .words = dtype_words};

static bool infer_cast(step *self, error *err) {
    const shape *input = &self->inputs[0].shape;
    self->flops = (double)shape_count(input);
    if (!step_set_output(self, 0, input, err))
        return false;
    self->outputs[0].dtype = (dtype)param_choice(&self->params, &to_param);
    step_cut_output(self, 0, input, false);
    return true;
}

typedef struct {
    void *target;
    const void *source;
    dtype to, from;
} cast_task;

static void cast_run(const void *context, const box_run *run) {
    const cast_task *task = context;
    const dtype held = dtype_held(task->to);
    void *target = element_at(task->target, held, run->offset);
    uint16_t narrow[MAX_RUN];
    cast_values(held == task->to ? target : narrow, task->to,
                element_at(task->source, task->from, run->offset), task->from, (size_t)run->count);
    if (held != task->to)
        halves_widen(target, narrow, task->to, run->count);
}

/* Both tensors are dense, and in the same order. */
static void run_cast(const step *self, const slab_task *task) {
    box_walk(task->space->team, &(box){1, {{0, task->slab.count}}}, 2, cast_run,
             &(cast_task){task->target,
                          element_at(task->operands->inputs[0], self->compute, task->slab.offset),
                          self->outputs[0].dtype, self->compute});
}

static void cast_gradient(backprop *self) {
    grad_give(
        self, 0,
        grad_apply(self, &(grad_call){"cast",
                                      {self->grad},
                                      .params = {{"to", .word = dtype_name(self->step->dtype)}}}));
}

const op_family cast_family = {
    .summary =
        "Converts to another dtype, as `Tensor.to` does. To an integer type, it truncates and "
        "wraps.",
    .inputs = {{"input", "Any tensor.", .any_dtype = true, .layouts = LAYOUT_ANY_ORDER,
                .example = "2 3"}},
    .params = {&to_param},
    .outputs = {{"output", "Of the input's shape.", .layouts = LAYOUT_ANY_ORDER}},
    .example_params = "{\"to\": \"int32\"}",
    .traits = {.keeps_order = true, .any_slabs = true},
    .infer = infer_cast,
    .gradient = cast_gradient,
    .run_slab = run_cast};
