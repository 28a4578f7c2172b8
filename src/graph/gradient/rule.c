/* What ops/gradient.h promises to a rule. */
#include "graph/gradient/rule.h"

#include <stdio.h>
#include <string.h>

#include "ops/gradient.h"

typedef struct {
    backprop seen; /* By the rule. */
    graph *graph;
    const graph_node *node;
} rule_run;

static const rule_run *run_of(const backprop *self) {
    return (const rule_run *)self;
}

bool node_passes_gradient(const graph_node *node, int slot) {
    const graph_value *input = node->inputs[slot].value;
    const op_def *op = node->step.op;
    /* A folded batch norm leaves a bias in a slot past the op's own. */
    const bool has_port = slot < op_input_count(op) || !node->step.epilogue;
    return input && dtype_is_float(input->dtype) &&
           !(has_port && op_input_port(op, slot)->no_gradient);
}

graph_value *grad_of_output(const backprop *self, int slot) {
    const graph_node *node = run_of(self)->node;
    return step_wants(&node->step, slot) ? node->outputs[slot]->gradient : NULL;
}

bool grad_wanted(const backprop *self, int slot) {
    const graph_node *node = run_of(self)->node;
    return slot < node->step.input_count && node_passes_gradient(node, slot) &&
           node->inputs[slot].value->needs_gradient;
}

void grad_refuse(backprop *self) {
    run_of(self)->graph->failed = true;
}

bool accumulate_gradient(graph *self, graph_value *value, graph_value *term, error *err) {
    graph_value *const terms[] = {value->gradient, term};
    const node_spec sum = {op_find("add", NULL), .inputs = terms, .input_count = 2};
    value->gradient = value->gradient ? graph_apply(self, &sum, err) : term;
    return !self->failed;
}

void grad_give(backprop *self, int slot, graph_value *gradient) {
    const rule_run *run = run_of(self);
    if (!gradient || !grad_wanted(self, slot))
        return;
    graph_value *input = run->node->inputs[slot].value;
    accumulate_gradient(run->graph, input, grad_sum_to(self, gradient, &input->shape), self->err);
}

static bool set_param(const backprop *self, node_spec *spec, const grad_param *given) {
    memory_region *memory = &run_of(self)->graph->memory;
    const param_def *def = op_param(spec->op, given->name, self->err);
    if (!def)
        return false;
    if (given->word)
        return param_set_word(&spec->params, memory, spec->op, def->name, given->word, self->err);
    if (def->type == PARAM_NUMBER)
        return param_set_number(&spec->params, memory, spec->op, def->name, given->number,
                                self->err);
    return param_set_integers(&spec->params, memory, spec->op, def->name,
                              given->items ? given->items : &(int64_t){(int64_t)given->number},
                              given->items ? given->count : 1, self->err);
}

static bool inherit_params(const backprop *self, node_spec *spec) {
    const param_set *forward = &self->step->params;
    for (const param_value *value = forward->first; value; value = value->next) {
        const param_def *def = op_param(spec->op, value->def->name, NULL);
        if (!def || def == &outputs_param || def == &algorithm_param ||
            param_find(&spec->params, def))
            continue;
        param_value *copy = region_take(&run_of(self)->graph->memory, 1, sizeof *copy, self->err);
        if (!copy)
            return false;
        *copy = *value;
        copy->def = def;
        copy->next = spec->params.first;
        spec->params.first = copy;
    }
    return true;
}

/* A transform may not be able to do the other passes, so the choice is left to the planner. */
static bool inherit_algorithm(const backprop *self, node_spec *spec) {
    const conv_algorithm asked = self->step->requested;
    if (asked == ALGORITHM_AUTO || asked == ALGORITHM_WINOGRAD || asked == ALGORITHM_FFT ||
        !op_takes_algorithm(spec->op, asked))
        return true;
    return set_param(self, spec,
                     &(grad_param){algorithm_param.name, .word = conv_algorithm_names[asked]});
}

static const op_def *op_of_call(const backprop *self, const grad_call *call) {
    const char *axes = call->op ? strstr(call->op, "%d") : NULL;
    if (!axes)
        return call->op ? op_find(call->op, self->err) : call->unlisted;
    slot_name name;
    snprintf(name.text, sizeof name.text, "%.*s%d%s", (int)(axes - call->op), call->op,
             self->step->op->axes, axes + 2);
    return op_find(name.text, self->err);
}

static bool describe_call(const backprop *self, const grad_call *call, node_spec *spec) {
    *spec = (node_spec){op_of_call(self, call), .inputs = call->list ? call->list : call->inputs,
                        .input_count = call->list_count, .wanted = call->wanted};
    for (int slot = 0; !call->list && slot < MAX_INPUT_PORTS; slot++)
        if (call->inputs[slot])
            spec->input_count = slot + 1;
    if (!spec->op || (call->inherits && !inherit_params(self, spec)))
        return false;
    for (size_t i = 0; i < COUNT_OF(call->params); i++)
        if (call->params[i].name && !set_param(self, spec, &call->params[i]))
            return false;
    return inherit_algorithm(self, spec);
}

static const graph_node *add_call(backprop *self, const grad_call *call) {
    graph *into = run_of(self)->graph;
    node_spec spec;
    into->failed = into->failed || !describe_call(self, call, &spec);
    return into->failed ? NULL : graph_add_node(into, &spec, self->err);
}

graph_value *const *grad_apply_all(backprop *self, const grad_call *call) {
    const graph_node *node = add_call(self, call);
    return node ? node->outputs : NULL;
}

graph_value *grad_apply(backprop *self, const grad_call *call) {
    const graph_node *node = add_call(self, call);
    for (int slot = 0; node && slot < node->step.output_count; slot++)
        if (node->outputs[slot])
            return node->outputs[slot];
    return NULL;
}

graph_value *grad_fill(backprop *self, const shape *of, double number) {
    return graph_add_fill(run_of(self)->graph, self->step->dtype, of, number, self->err);
}

graph_value *grad_number(backprop *self, double number) {
    return grad_fill(self, &(shape){0}, number);
}

graph_value *grad_reshape(backprop *self, graph_value *value, const shape *to) {
    if (!value || shape_equal(&value->shape, to))
        return value;
    return graph_reshape(run_of(self)->graph, value, to, self->err);
}

graph_value *grad_sum_to(backprop *self, graph_value *value, const shape *to) {
    const shape *from = grad_shape(value);
    if (!value || shape_count(from) == shape_count(to))
        return grad_reshape(self, value, to);
    shape axes = {0};
    for (int axis = 0, own = to->rank - from->rank; axis < from->rank; axis++, own++)
        if (own < 0 || to->dim[own] != from->dim[axis])
            axes.dim[axes.rank++] = axis;
    return grad_reshape(
        self, grad_apply(self, &(grad_call){"sum", {value}, .params = {GRAD_SHAPE("dim", &axes)}}),
        to);
}

const shape *grad_shape(const graph_value *value) {
    static const shape scalar;
    return value ? &value->shape : &scalar;
}

step *grad_step_of(graph_value *made) {
    return made && made->producer ? &made->producer->step : NULL;
}

bool backpropagate_node(graph *self, const graph_node *node, error *err) {
    rule_run run = {{&node->step, .err = err}, self, node};
    for (int slot = 0; slot < min_i64(node->step.input_count, MAX_INPUT_PORTS); slot++)
        run.seen.inputs[slot] = node->inputs[slot].value;
    for (int slot = 0; slot < min_i64(node->step.output_count, MAX_OUTPUT_PORTS); slot++)
        run.seen.outputs[slot] = node->outputs[slot];
    run.seen.grad = grad_of_output(&run.seen, 0);
    node->step.op->family->gradient(&run.seen);
    return !self->failed;
}
