/* The gradient rules that several ops share. */
#include "ops/gradient.h"

#include <stdio.h>
#include <string.h>

#define BACKWARD_SUFFIX "_backward"

static graph_value *forward_value(const backprop *self, const char *name) {
    if (strcmp(name, "grad_output") == 0)
        return self->grad;
    const int input = op_input_slot(self->step->op, name, NULL);
    const int output = op_output_slot(self->step->op, name, NULL);
    return input >= 0 ? self->inputs[input] : output >= 0 ? self->outputs[output] : NULL;
}

static void give_forward_values(const backprop *self, const op_def *backward, grad_call *call) {
    for (int slot = 0; slot < op_input_count(backward); slot++)
        call->inputs[slot] = forward_value(self, op_input_port(backward, slot)->name);
    grad_param *next = call->params;
    for (int slot = 0; slot < op_input_count(self->step->op); slot++) {
        const char *input = op_input_port(self->step->op, slot)->name;
        slot_name name;
        snprintf(name.text, sizeof name.text, "%s_shape", input);
        const param_def *stand_in = op_param(backward, name.text, NULL);
        if (!stand_in || !self->inputs[slot])
            continue;
        *next++ = (grad_param)GRAD_SHAPE(stand_in->name, &self->step->inputs[slot].shape);
        const int replaced = op_input_slot(backward, input, NULL);
        if (replaced >= 0)
            call->inputs[replaced] = NULL;
    }
}

/* The forward input whose gradient is this output of the backward op; or -1. */
static int input_behind(const backprop *self, const op_def *backward, int output) {
    const char *name = op_output_port(backward, output)->name + strlen("grad_");
    const int slot = op_input_slot(self->step->op, name, NULL);
    return slot >= 0 && grad_wanted(self, slot) ? slot : -1;
}

void gradient_by_backward_op(backprop *self) {
    slot_name name;
    snprintf(name.text, sizeof name.text, "%s" BACKWARD_SUFFIX, self->step->op->name);
    const op_def *backward = op_find(name.text, self->err);
    if (!backward) {
        grad_refuse(self);
        return;
    }
    grad_call call = {name.text, .inherits = true};
    give_forward_values(self, backward, &call);
    for (int slot = 0; slot < op_output_count(backward); slot++)
        call.wanted |= (unsigned)(input_behind(self, backward, slot) >= 0) << slot;
    graph_value *const *gradients = call.wanted ? grad_apply_all(self, &call) : NULL;
    for (int slot = 0; gradients && slot < op_output_count(backward); slot++)
        if (call.wanted & 1U << slot)
            grad_give(self, input_behind(self, backward, slot), gradients[slot]);
}

void gradient_by_forward_op(backprop *self) {
    const char *backward = self->step->op->name;
    slot_name name;
    snprintf(name.text, sizeof name.text, "%.*s", (int)(strlen(backward) - strlen(BACKWARD_SUFFIX)),
             backward);
    grad_give(self, 0, grad_apply(self, &(grad_call){name.text, {self->grad}, .inherits = true}));
}

void gradient_unchanged(backprop *self) {
    grad_give(self, 0, self->grad);
}
