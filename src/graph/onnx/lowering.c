#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "graph/onnx/internal.h"
#include "tensor/cast.h"
#include "tensor/convert.h"

PRINTF_LIKE(3, 0)
static void refuse(lowering *self, error_code code, const char *format, va_list arguments) {
    char detail[sizeof self->err->detail];
    vsnprintf(detail, sizeof detail, format, arguments);
    if (onnx_ok(self))
        error_set(self->err, code, NULL, "%s", detail);
    self->graph->failed = true;
}

bool onnx_refuse(lowering *self, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    refuse(self, ERR_INVALID_INPUT, format, arguments);
    va_end(arguments);
    return false;
}

bool onnx_refuse_shape(lowering *self, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    refuse(self, ERR_INVALID_SHAPE, format, arguments);
    va_end(arguments);
    return false;
}

bool onnx_wants(const lowering *self, int output) {
    const onnx_value *named =
        output < self->node->output_count ? self->node->outputs[output] : NULL;
    return named && self->held.needed[named->number];
}

bool onnx_give(lowering *self, graph_value *result) {
    self->outputs[0] = result;
    return result && onnx_ok(self);
}

int64_t onnx_int(const lowering *self, const char *name, int64_t fallback) {
    const onnx_attribute *given = onnx_attribute_find(self->node, name);
    return given ? *(const int64_t *)(const void *)given->tensor.values.data : fallback;
}

double onnx_float(const lowering *self, const char *name, double fallback) {
    const onnx_attribute *given = onnx_attribute_find(self->node, name);
    return given ? value_at(given->tensor.values.data, given->tensor.dtype, 0) : fallback;
}

const char *onnx_word(const lowering *self, const char *name, const char *fallback) {
    const onnx_attribute *given = onnx_attribute_find(self->node, name);
    return given ? given->text : fallback;
}

int onnx_axis(lowering *self, int64_t given, int rank) {
    if (given >= -rank && given < rank)
        return (int)floor_mod(given, rank);
    onnx_refuse_shape(self, "the axis %" PRId64 " is out of range for a tensor of rank %d", given,
                      rank);
    return 0;
}

unsigned onnx_axes(lowering *self, integer_list axes, int rank) {
    unsigned bits = 0;
    for (int i = 0; i < axes.count; i++) {
        const int axis = onnx_axis(self, axes.items[i], rank);
        if (bits >> axis & 1)
            onnx_refuse_shape(self, "the axis %d is listed twice", axis);
        bits |= 1U << axis;
    }
    return bits;
}

static const void *read_list(lowering *self, const char *attribute, int input, dtype type,
                             int *count) {
    const onnx_attribute *named = attribute ? onnx_attribute_find(self->node, attribute) : NULL;
    const graph_value *given = input == NO_INPUT ? NULL : self->inputs[input];
    if (named && given)
        onnx_refuse(self, "%s is given twice, as an attribute and as an input", attribute);
    else if (given && !onnx_is_known(given))
        onnx_refuse(self, "input %d must be a constant", input);
    if (!named && !given)
        return NULL;
    const int64_t length = shape_count(named ? &named->tensor.shape : &given->shape);
    void *items = onnx_allocate(self, length, dtype_size(type));
    if (!items)
        return NULL;
    if (named)
        cast_values(items, type, named->tensor.values.data, named->tensor.dtype, (size_t)length);
    else
        onnx_copy_known(items, type, given);
    *count = (int)length;
    return items;
}

integer_list onnx_integers(lowering *self, const char *attribute, int input) {
    integer_list list = {0};
    list.items = read_list(self, attribute, input, DTYPE_I64, &list.count);
    return list;
}

number_list onnx_numbers(lowering *self, const char *attribute, int input) {
    number_list list = {0};
    list.items = read_list(self, attribute, input, DTYPE_F64, &list.count);
    return list;
}

static const op_def *find_op(lowering *self, const onnx_call *call) {
    char name[64];
    snprintf(name, sizeof name, "%s%dd", call->op, call->axes);
    const op_def *op = op_find(call->op, NULL);
    if (!op && !(op = op_find(name, NULL)))
        onnx_refuse_shape(self,
                          "the input must have a batch, channels and 1 to 3 spatial axes for %s, "
                          "but has rank %d",
                          call->op, call->axes + 2);
    return op;
}

static bool set_param(lowering *self, node_spec *spec, const onnx_param *param) {
    memory_region *memory = &self->graph->memory;
    if (param->word)
        return param_set_word(&spec->params, memory, spec->op, param->name, param->word, self->err);
    if (param->items)
        return param_set_integers(&spec->params, memory, spec->op, param->name, param->items,
                                  param->count, self->err);
    if (param->numbers)
        return param_set_numbers(&spec->params, memory, spec->op, param->name, param->numbers,
                                 param->count, self->err);
    return param_set_number(&spec->params, memory, spec->op, param->name, param->number, self->err);
}

static bool list_step(lowering *self, graph_node *node) {
    graph_list_node(self->graph, node);
    if (self->node && !self->held.origin) {
        char origin[192];
        snprintf(origin, sizeof origin, "%s node \"%.128s\"", self->node->op->name,
                 self->node->label);
        text_repair_utf8(origin);
        if (!(self->held.origin = region_copy_text(&self->graph->memory, origin, self->err)))
            return false;
    }
    node->origin = self->held.origin;
    return true;
}

graph_value *const *onnx_emit_all(lowering *self, const onnx_call *call) {
    node_spec spec = {onnx_ok(self) ? find_op(self, call) : NULL,
                      .inputs = call->list ? call->list : call->inputs,
                      .input_count = call->list ? call->list_count : MAX_INPUT_PORTS,
                      .wanted = call->wanted};
    while (spec.input_count > 0 && !spec.inputs[spec.input_count - 1])
        spec.input_count--;
    for (int i = 0; i < MAX_PARAMS && onnx_ok(self); i++)
        self->graph->failed = call->params[i].name && !set_param(self, &spec, &call->params[i]);
    graph_node *node = onnx_ok(self) ? graph_add_node(self->graph, &spec, self->err) : NULL;
    if (node && (onnx_should_fold(self, node) ? onnx_fold(self, node) : list_step(self, node)))
        return node->outputs;
    self->graph->failed = true;
    return NULL;
}

graph_value *onnx_emit(lowering *self, const onnx_call *call) {
    graph_value *const *outputs = onnx_emit_all(self, call);
    return outputs ? outputs[0] : NULL;
}

graph_value *onnx_reshape(lowering *self, graph_value *input, const shape *to) {
    if (input && shape_equal(&input->shape, to))
        return input;
    return EMIT(self, "reshape", {input}, {INTEGERS("shape", to->dim, to->rank)});
}

graph_value *onnx_cast(lowering *self, graph_value *input, dtype to) {
    if (input && input->dtype == to)
        return input;
    return EMIT(self, "cast", {input}, {WORD("to", dtype_name(to))});
}

graph_value *onnx_narrow(lowering *self, graph_value *input, int axis, int64_t start,
                         int64_t length) {
    if (input && start == 0 && length == input->shape.dim[axis])
        return input;
    return EMIT(self, "narrow", {input},
                {INTEGER("dim", axis), INTEGER("start", start), INTEGER("length", length)});
}

bool onnx_lower_directly(lowering *self) {
    return onnx_give(self, EMIT(self, self->node->op->op, .list = self->inputs,
                                .list_count = self->input_count));
}
