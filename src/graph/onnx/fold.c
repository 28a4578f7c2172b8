/* Computes shape arithmetic, and small constants, while a graph is built. The ops' own kernels do
 * it, on the calling thread. */
#include "graph/onnx/internal.h"
#include "kernels/tensor/copy.h"
#include "kernels/tensor/row.h"
#include "tensor/cast.h"
#include "tensor/convert.h"

bool onnx_spend(lowering *self, int64_t work) {
    if (onnx_ok(self) && work > self->held.folding_left)
        self->graph->failed = !FAIL(self->err, ERR_TOO_LARGE, NULL,
                                    "a model's shapes and ranges may take %d operations to "
                                    "compute, a fixed limit, and this one's take more",
                                    MAX_FOLDING);
    if (!onnx_ok(self))
        return false;
    self->held.folding_left -= work;
    self->graph->failed = !graph_pace(self->graph, (size_t)work, self->err);
    return onnx_ok(self);
}

void *onnx_allocate(lowering *self, int64_t count, size_t size) {
    void *memory = onnx_spend(self, count)
                       ? region_take(&self->graph->memory, (size_t)count, size, self->err)
                       : NULL;
    self->graph->failed = !memory || !graph_pace(self->graph, 0, self->err);
    return onnx_ok(self) ? memory : NULL;
}

/* A known value is row-major, or else a fill. */
static bool is_fill(const graph_value *known) {
    return !value_is_row_major(known);
}

static row elements_of(const graph_value *known) {
    ((graph_value *)known)->is_baked_in = true;
    if (known->stored)
        return (row){known->stored->values.data, known->stored->dtype, 0, 1};
    return (row){known->data, dtype_held(known->dtype), 0, !is_fill(known)};
}

double onnx_known_number(const graph_value *known, int64_t index) {
    const row all = elements_of(known);
    return value_at(all.values, all.dtype, (size_t)(index * all.stride));
}

void onnx_copy_known(void *target, dtype type, const graph_value *known) {
    const row all = elements_of(known);
    const int64_t count = shape_count(&known->shape), run = all.stride ? count : 1;
    for (int64_t done = 0; done < count; done += run)
        cast_values(element_at(target, type, done), type, all.values, all.dtype, (size_t)run);
}

/* A constant that is made from a literal is known by that one's bytes, if they are few. A larger
 * literal is known by a number of its own, which no other executable has. */
static void make_literal(graph_value *value, void *values) {
    enum { LARGEST_IN_A_KEY = 128 };
    static _Atomic uint64_t large_literals;
    if (value_is_rounded(value) && shape_count(&value->shape) > 0)
        round_on_team(NULL, &value->shape, (tensor_view){values, value->strides}, value->dtype);
    value->producer = NULL;
    value->data = values;
    if (value_bytes(value) <= LARGEST_IN_A_KEY)
        value->literal_bytes = value_bytes(value);
    else
        value->version = ++large_literals;
}

static void *room_for(lowering *self, const shape *of, dtype type) {
    return onnx_allocate(self, shape_count(of), dtype_size(dtype_held(type)));
}

graph_value *onnx_literal(lowering *self, dtype type, const shape *of, const void *values,
                          dtype from) {
    void *held = room_for(self, of, type);
    graph_value *value = graph_add_value(self->graph, type, of, self->err);
    if (!value)
        return NULL;
    cast_values(held, dtype_held(type), values, from, (size_t)shape_count(of));
    make_literal(value, held);
    return value;
}

graph_value *onnx_scalar(lowering *self, dtype type, double number) {
    return onnx_literal(self, type, &(shape){0}, &number, DTYPE_F64);
}

graph_value *onnx_counting(lowering *self, const shape *of, int64_t stride) {
    int64_t *items = onnx_allocate(self, shape_count(of), sizeof *items);
    for (int64_t i = 0; items && i < shape_count(of); i++)
        items[i] = i * stride;
    return onnx_literal(self, DTYPE_I64, of, items, DTYPE_I64);
}

/* A weight stays in the graph, where it has a gradient, and its results are shared. */
bool onnx_should_fold(const lowering *self, const graph_node *node) {
    const step *inferred = &node->step;
    bool is_small = inferred->flops <= LARGEST_SMALL_CONSTANT;
    for (int slot = 0; slot < inferred->input_count; slot++) {
        const graph_value *input = node->inputs[slot].value;
        if (input && !onnx_is_known(input))
            return false;
        is_small &= !input || (shape_count(&input->shape) <= LARGEST_SMALL_CONSTANT &&
                               !(input->stored && dtype_is_float(input->dtype)));
    }
    for (int slot = 0; slot < inferred->output_count; slot++)
        is_small &= shape_count(&inferred->outputs[slot].shape) <= LARGEST_SMALL_CONSTANT;
    return (self->node && self->node->decides_shapes) ||
           (is_small && self->held.folding_left > MAX_FOLDING / 2);
}

static const void *read_input(lowering *self, graph_node *node, int slot) {
    graph_value *input = node->inputs[slot].value;
    if (input)
        input->is_baked_in = true;
    if (!input || (input->data && !is_fill(input)))
        return input && onnx_spend(self, 1 + shape_count(&input->shape) / 16) ? input->data : NULL;
    void *values = room_for(self, &input->shape, input->dtype);
    if (values)
        onnx_copy_known(values, dtype_held(input->dtype), input);
    node->step.inputs[slot].strides = strides_dense(&input->shape, ROW_MAJOR);
    return values;
}

static void copy_views(step *view, const step_operands *operands) {
    if (view->op->family->view)
        view->op->family->view(view);
    for (int slot = 0; slot < view->output_count; slot++) {
        const step_output *part = &view->outputs[slot];
        if (part->wanted && shape_count(&part->shape) > 0)
            copy_on_team(
                NULL, &part->shape, view->compute,
                (tensor_view){operands->outputs[slot], strides_dense(&part->shape, ROW_MAJOR)},
                (tensor_view){element_at(operands->inputs[0], view->compute, part->offset),
                              part->strides});
    }
}

static bool compute(lowering *self, step *inferred, const step_operands *operands) {
    if (inferred->traits.is_view) {
        copy_views(inferred, operands);
        return true;
    }
    if (!onnx_spend(self, inferred->flops > MAX_FOLDING ? INT64_MAX : (int64_t)inferred->flops) ||
        !step_plan(inferred, self->err))
        return false;
    const size_t lines = scratch_bytes(inferred->scratch, 1) / CACHE_LINE + 2;
    char *scratch = onnx_allocate(self, (int64_t)lines, CACHE_LINE);
    if (!scratch)
        return false;
    const workspace space =
        workspace_over(scratch + -(uintptr_t)scratch % CACHE_LINE, inferred->scratch, NULL);
    if (step_run(inferred, operands, &space, self->err))
        return true;
    self->err->code = ERR_INVALID_SHAPE; /* These values come from shapes. */
    return false;
}

bool onnx_fold(lowering *self, graph_node *node) {
    enum { WORK_OF_A_NODE = 32 };
    step *inferred = &node->step;
    onnx_spend(self, WORK_OF_A_NODE);
    const void **inputs = onnx_allocate(self, inferred->input_count, sizeof *inputs);
    void **outputs = onnx_allocate(self, inferred->output_count, sizeof *outputs);
    if (!outputs)
        return false;
    for (int slot = 0; slot < inferred->input_count; slot++)
        inputs[slot] = read_input(self, node, slot);
    for (int slot = 0; slot < inferred->output_count; slot++)
        if (node->outputs[slot])
            outputs[slot] = room_for(self, &node->outputs[slot]->shape, node->outputs[slot]->dtype);
    if (!onnx_ok(self) || !compute(self, inferred, &(step_operands){inputs, .outputs = outputs}))
        return false;
    for (int slot = 0; slot < inferred->output_count; slot++)
        if (node->outputs[slot])
            make_literal(node->outputs[slot], outputs[slot]);
    graph_remove_node(self->graph, node);
    return true;
}
