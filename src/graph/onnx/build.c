/* Builds a model's graph for one set of input shapes. */
#include <string.h>

#include "base/text.h"
#include "graph/onnx/internal.h"

bool onnx_graph_begin(onnx_graph *self, error *err) {
    self->values =
        region_take(&self->graph->memory, self->model->value_count, sizeof(graph_value *), err);
    return self->values && (!self->owner || graph_add_bundle(self->graph, self->owner, err));
}

static bool fits_port(const shape *given, const shape *declared) {
    bool fits = declared->rank == FREE_RANK || declared->rank == given->rank;
    for (int axis = 0; fits && axis < declared->rank; axis++)
        fits = declared->dim[axis] == FREE_SIZE || declared->dim[axis] == given->dim[axis];
    return fits;
}

static bool check_input(const onnx_port *port, const graph_value *given, bool needed, error *err) {
    const char *name = port->value->name;
    if (given && !check_indexable("an input", &given->shape, err)) {
        error_set_field(err, "model");
        return false;
    }
    if (given ? fits_port(&given->shape, &port->shape) : !needed)
        return true;
    if (given)
        error_set(err, ERR_INVALID_SHAPE, NULL,
                  "the model's input \"%.128s\" has the shape %s, where -1 is any size, but was "
                  "given %s",
                  name, shape_text(&port->shape).text, shape_text(&given->shape).text);
    else
        error_set(err, ERR_INVALID_INPUT, NULL,
                  "the model needs the input \"%.128s\", which is missing", name);
    error_set_field(err, "inputs.%s", name);
    return false;
}

graph_value *onnx_stored(lowering *self, const wire_tensor *tensor) {
    return graph_add_stored(self->graph, self->held.whole->owner, tensor, tensor->dtype, self->err);
}

static bool give_name(lowering *self, graph_value *value, const char *name) {
    return value &&
           (value->name || (value->name = region_copy_text(&self->graph->memory, name, self->err)));
}

/* An initializer joins the graph when it is first read. */
static graph_value *value_of(lowering *self, const onnx_value *named) {
    graph_value **value = &self->held.whole->values[named->number];
    if (!*value && !give_name(self, *value = onnx_stored(self, named->tensor), named->name))
        self->graph->failed = true;
    return *value;
}

static graph_value *in_job_dtype(lowering *self, graph_value *value) {
    const dtype wanted = self->graph->dtype;
    return value && wanted && dtype_is_float(value->dtype) ? onnx_cast(self, value, wanted) : value;
}

/* An initializer is converted as it joins, so that its gradient has the job's dtype too. */
static graph_value *operand_of(lowering *self, const onnx_value *named) {
    const onnx_graph *whole = self->held.whole;
    graph_value **value = &whole->values[named->number];
    const dtype wanted = self->graph->dtype;
    if (!*value && wanted && dtype_is_float(named->tensor->dtype) &&
        !give_name(
            self,
            *value = graph_add_stored(self->graph, whole->owner, named->tensor, wanted, self->err),
            named->name))
        self->graph->failed = true;
    return onnx_ok(self) ? in_job_dtype(self, value_of(self, named)) : NULL;
}

static bool gather_inputs(lowering *self) {
    const onnx_node *node = self->node;
    memory_region *memory = &self->graph->memory;
    self->input_count = node->input_count;
    if (!(self->inputs = region_take(memory, (size_t)max_i64(node->input_count, MAX_INPUT_PORTS),
                                     sizeof(graph_value *), self->err)) ||
        !(self->outputs = region_take(memory, (size_t)max_i64(node->output_count, MAX_OUTPUT_PORTS),
                                      sizeof(graph_value *), self->err)))
        return false;
    for (int slot = 0; slot < node->input_count; slot++) {
        if (!node->inputs[slot])
            continue;
        const bool is_constant = slot < MAX_INPUT_PORTS && node->op->constants >> slot & 1;
        graph_value *input = self->inputs[slot] =
            (is_constant || node->decides_shapes ? value_of : operand_of)(self, node->inputs[slot]);
        if (input && is_constant && !onnx_is_known(input))
            return onnx_refuse(self, "\"%.128s\" decides a shape, so it can't come from a request",
                               node->inputs[slot]->name);
    }
    return onnx_ok(self);
}

static bool is_needed(const lowering *self) {
    for (int slot = 0; slot < self->node->output_count; slot++)
        if (onnx_wants(self, slot))
            return true;
    return false;
}

static graph_value *set_apart(lowering *self, const onnx_value *named, graph_value *value) {
    const bool *apart = self->held.whole->stands_apart;
    return apart && apart[named->number] && (value->name || !value->producer) &&
                   !self->node->decides_shapes
               ? graph_reshape(self->graph, value, &value->shape, self->err)
               : value;
}

static bool lower_node(lowering *self) {
    const onnx_node *node = self->node;
    self->held.origin = NULL;
    if (!gather_inputs(self) || !node->op->lower(self) || !onnx_ok(self))
        return false;
    for (int slot = 0; slot < node->output_count; slot++) {
        if (!onnx_wants(self, slot))
            continue;
        if (!self->outputs[slot])
            return onnx_refuse(self, "its output %d is not supported", slot);
        self->outputs[slot] = set_apart(self, node->outputs[slot], self->outputs[slot]);
        self->held.whole->values[node->outputs[slot]->number] = self->outputs[slot];
        if (!give_name(self, self->outputs[slot], node->outputs[slot]->name))
            return false;
    }
    if (self->graph->listed_count > MAX_ONNX_STEPS)
        return FAIL(self->err, ERR_TOO_LARGE, NULL,
                    "a model may come to %d steps, a fixed limit, and this one has more",
                    MAX_ONNX_STEPS);
    return graph_pace(self->graph, KIB, self->err);
}

static void blame_step(const graph_node *listed, error *err) {
    if (listed->origin)
        error_prepend(err, "%s: ", listed->origin);
    error_set_field(err, "model");
}

/* `needed` has the values that are wanted, and gets those that they come from. */
static bool lower_needed(lowering *self, bool *needed) {
    const onnx_graph *whole = self->held.whole;
    const onnx_model *model = whole->model;
    self->graph->blame = blame_step;
    self->held.needed = needed;
    for (size_t i = model->node_count; i-- > 0;) {
        const onnx_node *node = self->node = model->nodes[i];
        for (int slot = is_needed(self) ? 0 : node->input_count; slot < node->input_count; slot++)
            if (node->inputs[slot])
                needed[node->inputs[slot]->number] = true;
    }
    for (size_t i = 0; i < model->input_count; i++) {
        const size_t number = model->inputs[i].value->number;
        if (!check_input(&model->inputs[i], whole->values[number], needed[number], self->err))
            return false;
    }
    for (size_t i = 0; i < model->node_count; i++) {
        self->node = model->nodes[i];
        if (is_needed(self) && !lower_node(self))
            return onnx_blame(self->node, self->err);
    }
    return true;
}

static lowering lowering_of(const onnx_graph *whole, error *err) {
    return (lowering){whole->graph, .opset = whole->model->opset, .err = err,
                      .held = {whole, .folding_left = MAX_FOLDING}};
}

bool onnx_graph_build_all(const onnx_graph *self, error *err) {
    const onnx_model *model = self->model;
    lowering state = lowering_of(self, err);
    bool *needed = region_take(&self->graph->memory, model->value_count, sizeof *needed, err);
    if (!needed || !lower_needed(&state, memset(needed, true, model->value_count)))
        return false;
    for (size_t i = 0; i < model->output_count; i++)
        value_of(&state, model->outputs[i].value);
    return onnx_ok(&state);
}

static bool refuse_output(const onnx_model *model, const char *name, error *err) {
    error_set(err, ERR_INVALID_PARAM, "outputs", "the model has no value \"%.128s\"", name);
    nearest_name search = {.given = name};
    for (size_t i = 0; i < model->value_count; i++)
        nearest_name_offer(&search, model->values[i].name);
    error_append(err, "; the nearest is \"%.128s\"", search.best);
    return false;
}

static const char *output_name(const onnx_model *model, const char *const *names, size_t index) {
    return names ? names[index] : model->outputs[index].value->name;
}

bool onnx_graph_build(const onnx_graph *self, const char *const *names, size_t count, error *err) {
    const onnx_model *model = self->model;
    names = count > 0 ? names : NULL;
    count = names ? count : model->output_count;
    bool *needed = region_take(&self->graph->memory, model->value_count, sizeof *needed, err);
    for (size_t i = 0; needed && i < count; i++) {
        const onnx_value *output = onnx_find(model, output_name(model, names, i));
        if (!output)
            return refuse_output(model, output_name(model, names, i), err);
        if (needed[output->number])
            return FAIL(err, ERR_INVALID_PARAM, "outputs", "outputs lists \"%.128s\" twice",
                        output->name);
        needed[output->number] = true;
    }
    lowering state = lowering_of(self, err);
    if (!needed || !lower_needed(&state, needed) ||
        !graph_set_output_count(self->graph, count, err))
        return false;
    state.node = NULL;
    state.held.origin = NULL;
    for (size_t i = 0; i < count; i++) {
        const onnx_value *output = onnx_find(model, output_name(model, names, i));
        graph_add_output(self->graph, in_job_dtype(&state, value_of(&state, output)), output->name,
                         err);
    }
    return onnx_ok(&state);
}
