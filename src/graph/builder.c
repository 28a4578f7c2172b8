#include "graph/builder.h"

#include "graph/decode.h"
#include "tensor/convert.h"

static void *take(graph *self, size_t count, size_t size, error *err) {
    void *memory = self->failed ? NULL : region_take(&self->memory, count, size, err);
    self->failed = !memory;
    return memory;
}

static void *give_up(graph *self) {
    self->failed = true;
    return NULL;
}

graph_value *graph_add_value(graph *self, dtype type, const shape *of, error *err) {
    graph_value *value = take(self, 1, sizeof *value, err);
    if (!value)
        return NULL;
    *value = (graph_value){.dtype = type, .shape = *of, .strides = strides_dense(of, ROW_MAJOR)};
    SLIST_INSERT_HEAD(&self->values, value, link);
    return value;
}

graph_value *graph_add_input(graph *self, size_t source, dtype type, const shape *of, bool is_index,
                             error *err) {
    graph_value *value = graph_add_value(self, type, of, err);
    graph_input *input = take(self, 1, sizeof *input, err);
    if (!input)
        return NULL;
    *input = (graph_input){value, source, .is_index = is_index};
    STAILQ_INSERT_TAIL(&self->inputs, input, link);
    value->input = input;
    return value;
}

bool graph_add_bundle(graph *self, const bundle *owner, error *err) {
    graph_bundle *known;
    SLIST_FOREACH(known, &self->bundles, link) {
        if (known->version == bundle_serial(owner))
            return true;
    }
    if (!(known = take(self, 1, sizeof *known, err)))
        return false;
    known->version = bundle_serial(owner);
    known->name = region_copy_text(&self->memory, bundle_name(owner), err);
    SLIST_INSERT_HEAD(&self->bundles, known, link);
    self->failed = !known->name;
    return !self->failed;
}

graph_value *graph_add_fill(graph *self, dtype type, const shape *of, double number, error *err) {
    graph_value *value = graph_add_value(self, type, of, err);
    double *held = take(self, 1, sizeof *held, err), rounded;
    if (!held)
        return NULL;
    if (convert_values(&rounded, type, &number, DTYPE_F64, 1) == 0) {
        error_set(err, ERR_INVALID_INPUT, NULL, "%s can't hold the number %g", dtype_name(type),
                  number);
        return give_up(self);
    }
    convert_values(held, dtype_held(type), &rounded, type, 1);
    value->data = held;
    value->literal_bytes = dtype_size(dtype_held(type));
    value->strides = (tensor_strides){0};
    return value;
}

void graph_list_node(graph *self, graph_node *node) {
    node->step_number = self->listed_count++;
    STAILQ_INSERT_TAIL(&self->listed, node, listed_link);
}

/* The node is not yet in the graph's order. */
static graph_node *begin_node(graph *self, const node_spec *spec, error *err) {
    const int slots = step_input_slots(spec->op, spec->input_count);
    graph_node *node = take(self, 1, sizeof *node, err);
    graph_use *uses = take(self, (size_t)slots, sizeof *uses, err);
    step_input *inputs = take(self, (size_t)slots, sizeof *inputs, err);
    if (!inputs)
        return NULL;
    node->step = (step){.op = spec->op,
                        .params = spec->params,
                        .input_count = slots,
                        .inputs = inputs,
                        .memory = &self->memory};
    node->inputs = uses;
    for (int slot = 0; slot < slots; slot++)
        node_set_input(node, slot, slot < spec->input_count ? spec->inputs[slot] : NULL);
    node->step_number = self->cursor ? self->cursor->step_number : NO_STEP;
    if (spec->is_listed)
        graph_list_node(self, node);
    return node;
}

/* What is made of a file keeps its layout and, unless it is resampled, its rate. */
static void inherit_from_files(graph_value *made, const graph_node *node) {
    const step *maker = &node->step;
    for (int slot = maker->input_count - 1; slot >= 0; slot--) {
        const graph_value *input = node->inputs[slot].value;
        made->is_from_file |= input && input->is_from_file;
        made->sample_rate =
            input && input->sample_rate > 0 ? input->sample_rate : made->sample_rate;
    }
    if (made->sample_rate == 0)
        return;
    const param_def *up = op_param(maker->op, "up", NULL),
                    *down = op_param(maker->op, "down", NULL);
    if (up && down)
        made->sample_rate = made->sample_rate * (double)param_integer(&maker->params, up) /
                            (double)param_integer(&maker->params, down);
}

static graph_node *finish_node(graph *self, graph_node *node, unsigned wanted, error *err) {
    enum { WORK_OF_A_SHAPE_RULE = CHECKPOINT_STRIDE / 64 };
    const step *inferred = &node->step;
    if (!step_infer(&node->step, wanted, err)) {
        graph_blame(self, node, err);
        return give_up(self);
    }
    node->outputs = take(self, (size_t)inferred->output_count, sizeof(graph_value *), err);
    for (int slot = 0; !self->failed && slot < inferred->output_count; slot++) {
        const step_output *output = &inferred->outputs[slot];
        if (output->wanted &&
            (node->outputs[slot] = graph_add_value(self, output->dtype, &output->shape, err))) {
            node->outputs[slot]->producer = node;
            inherit_from_files(node->outputs[slot], node);
        }
    }
    if (self->failed || !graph_pace(self, WORK_OF_A_SHAPE_RULE, err))
        return give_up(self);
    TAILQ_INSERT_TAIL(&self->nodes, node, link);
    graph_move_node(self, node, self->cursor);
    return node;
}

graph_node *graph_add_node(graph *self, const node_spec *spec, error *err) {
    graph_node *node = begin_node(self, spec, err);
    return node ? finish_node(self, node, spec->wanted, err) : NULL;
}

graph_value *graph_apply(graph *self, const node_spec *spec, error *err) {
    const graph_node *node = graph_add_node(self, spec, err);
    return node ? node->outputs[0] : NULL;
}

graph_value *graph_reshape(graph *self, graph_value *input, const shape *to, error *err) {
    node_spec spec = {op_find("reshape", NULL), .inputs = &input, .input_count = 1};
    if (self->failed ||
        !param_set_integers(&spec.params, &self->memory, spec.op, "shape", to->dim, to->rank, err))
        return give_up(self);
    return graph_apply(self, &spec, err);
}

graph_value *graph_convert(graph *self, const op_def *op, graph_value *value, dtype to,
                           error *err) {
    node_spec spec = {op, .inputs = &value, .input_count = 1};
    if (!self->failed &&
        param_set_integers(&spec.params, &self->memory, op, "to", &(int64_t){to}, 1, err))
        return graph_apply(self, &spec, err);
    return give_up(self);
}

static graph_value *add_decoding(graph *self, const wire_tensor *tensor, dtype type, error *err) {
    graph_node *node = begin_node(self, &(node_spec){.op = &decode_op}, err);
    if (!node)
        return NULL;
    node->step.dtype = type;
    node->step.state = (void *)tensor;
    return finish_node(self, node, 0, err) ? node->outputs[0] : NULL;
}

graph_value *graph_add_stored(graph *self, const bundle *owner, const wire_tensor *tensor,
                              dtype type, error *err) {
    if (owner && !graph_add_bundle(self, owner, err))
        return NULL;
    const void *data = type == dtype_held(type) ? wire_tensor_in_place(tensor, type) : NULL;
    graph_value *value = data ? graph_add_value(self, type, &tensor->shape, err)
                              : add_decoding(self, tensor, type, err);
    if (value) {
        value->data = data;
        value->stored = tensor;
        value->version = owner ? bundle_serial(owner) : 0;
    }
    return value;
}

bool graph_set_output_count(graph *self, size_t count, error *err) {
    self->outputs = take(self, count, sizeof *self->outputs, err);
    return !self->failed;
}

bool graph_reserve_outputs(graph *self, size_t more, error *err) {
    graph_output *old = self->outputs;
    if (!graph_set_output_count(self, self->output_count + more, err))
        return false;
    for (size_t i = 0; i < self->output_count; i++) {
        self->outputs[i] = old[i];
        self->outputs[i].use = (graph_use){0};
        use_set(&self->outputs[i].use, old[i].use.value);
        use_set(&old[i].use, NULL);
    }
    return true;
}

bool graph_add_output(graph *self, graph_value *value, const char *name, error *err) {
    if (self->failed)
        return false;
    graph_output *output = &self->outputs[self->output_count++];
    use_set(&output->use, value);
    output->name = region_copy_text(&self->memory, name, err);
    self->failed = !output->name;
    return !self->failed;
}
