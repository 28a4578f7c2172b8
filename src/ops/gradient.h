/* Gradient rules. An op's rule adds, to a graph, the steps that take the gradients of its outputs
 * to those of its inputs:
 *
 *     static void mul_gradient(backprop *self) {
 *         for (int slot = 0; slot < 2; slot++)
 *             if (grad_wanted(self, slot))
 *                 grad_give(self, slot, GRAD_OP(self, "mul", self->grad, self->inputs[!slot]));
 *     }
 *
 * After a failure all of these do nothing, give NULL and take NULL, so a rule checks nothing. A
 * step whose result goes unused is dropped, and a forward value is kept only if a step reads it.
 * The graph's side of this is in graph/gradient/. */
#ifndef CONVD_OPS_GRADIENT_H
#define CONVD_OPS_GRADIENT_H

#include "ops/op.h"

typedef struct graph_value graph_value;

/* One forward step, as its rule sees it. The rule runs only if some input's gradient is wanted. */
struct backprop {
    const step *step; /* Inferred, but not planned: no strides, and no epilogue. */
    graph_value *inputs[MAX_INPUT_PORTS], *outputs[MAX_OUTPUT_PORTS]; /* The first few, or NULL. */
    graph_value *grad; /* The gradient of output 0. */
    error *err;
};

/* The gradient of any output. NULL if nothing depends on it, which is never so for all of them. */
graph_value *grad_of_output(const backprop *self, int slot);

bool grad_wanted(const backprop *self, int slot);

/* Adds to the gradient of an input, if that is wanted. One with as many elements as the input is
 * reshaped, and a larger one is summed over the axes on which the input broadcasts to it. An input
 * that is given none has a gradient of zero. */
void grad_give(backprop *self, int slot, graph_value *gradient);

/* Fails the request, after the rule has set `err`. */
void grad_refuse(backprop *self);

/* A `word`, a list of `count` integers, or else a `number`, which serves for an integer and a
 * boolean too. */
typedef struct {
    const char *name;
    double number;
    const char *word;
    const int64_t *items;
    int count;
} grad_param;

#define GRAD_SHAPE(param_name, of) \
    { (param_name), .items = (of)->dim, .count = (of)->rank }

typedef struct {
    const char *op; /* From the table. A %d in it stands for the forward op's spatial axes. */
    graph_value *inputs[MAX_INPUT_PORTS];
    grad_param params[MAX_PARAMS / 2];
    bool inherits;          /* It takes the forward step's params too, where it has their names. */
    unsigned wanted;        /* A bit for each output port; with 0, the params decide. */
    const op_def *unlisted; /* In place of `op`: one that only rules use. */
    graph_value *const *list; /* In place of `inputs`, with a `list_count`. */
    int list_count;
} grad_call;

/* Adds a step, and gives its outputs by slot; or the first that it has. A step of the `reference`
 * algorithm has its gradients computed by that too. */
graph_value *const *grad_apply_all(backprop *self, const grad_call *call);
graph_value *grad_apply(backprop *self, const grad_call *call);

/* For an op without params. */
#define GRAD_OP(self, name, ...) grad_apply(self, &(grad_call){name, .inputs = {__VA_ARGS__}})

/* Constants of the step's dtype, which take no memory. */
graph_value *grad_number(backprop *self, double number);
graph_value *grad_fill(backprop *self, const shape *of, double number);

graph_value *grad_reshape(backprop *self, graph_value *value, const shape *to);
/* Sums over the axes on which a tensor of that shape broadcasts to the value. */
graph_value *grad_sum_to(backprop *self, graph_value *value, const shape *to);
/* A scalar's, after a failure. */
const shape *grad_shape(const graph_value *value);

/* The step that makes a value, for a rule to fill in the state of an unlisted op. May be NULL. */
step *grad_step_of(graph_value *made);

/* Whole rules. */

/* One step of the op's NAME_backward, with the same params. Its ports are matched by name: it gets
 * `grad_output` and the forward step's inputs and outputs, and gives `grad_X` for each input X. If
 * it has a param `X_shape`, that stands in for X. */
void gradient_by_backward_op(backprop *self);

/* For a NAME_backward that is linear in its first input and reads only the shapes of the others:
 * one step of NAME, with the same params. */
void gradient_by_forward_op(backprop *self);

/* For an op that only changes the shape. */
void gradient_unchanged(backprop *self);

#endif
