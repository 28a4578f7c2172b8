/* The gradient rules of convolutions. Each gradient is a step of its own, so that the input's can
 * take an epilogue, and a tensor is freed as soon as the last of them has read it. */
#include "ops/family/conv.h"
#include "ops/gradient.h"

static bool is_transposed(const backprop *self) {
    return ((const conv_step *)self->step->state)->filter.transposed;
}

static graph_value *convolve(backprop *self, graph_value *input, graph_value *weight) {
    return grad_apply(self, &(grad_call){is_transposed(self) ? "conv_transpose%dd" : "conv%dd",
                                         {input, weight},
                                         .inherits = true});
}

/* `other` is the weight for GRAD_INPUT, and the input for GRAD_WEIGHT. */
static graph_value *convolve_back(backprop *self, int output, graph_value *gradient,
                                  graph_value *other, const shape *of) {
    grad_call call = {is_transposed(self) ? "conv_transpose%dd_backward" : "conv%dd_backward",
                      {gradient},
                      {GRAD_SHAPE(output == GRAD_INPUT ? "input_shape" : "weight_shape", of)},
                      .inherits = true,
                      .wanted = 1U << output};
    call.inputs[output == GRAD_INPUT ? BACKWARD_WEIGHT : BACKWARD_INPUT] = other;
    return grad_apply(self, &call);
}

/* The shape in which the bias broadcasts to the op's result. */
static shape bias_in_image(const backprop *self) {
    conv_step *plan = self->step->state;
    const image *result = conv_result(plan);
    shape out = {plan->filter.bare ? 0 : -image_channel_axis(result), {result->channels}};
    for (int axis = 1; axis < out.rank; axis++)
        out.dim[axis] = 1;
    return out;
}

void conv_gradient(backprop *self) {
    graph_value *input = self->inputs[FORWARD_INPUT], *weight = self->inputs[FORWARD_WEIGHT];
    const int bias = self->step->epilogue->bias;
    const shape channels = bias_in_image(self);
    if (grad_wanted(self, bias))
        grad_give(self, bias, grad_sum_to(self, self->grad, &channels));
    if (grad_wanted(self, FORWARD_WEIGHT))
        grad_give(self, FORWARD_WEIGHT,
                  convolve_back(self, GRAD_WEIGHT, self->grad, input, grad_shape(weight)));
    if (grad_wanted(self, FORWARD_INPUT))
        grad_give(self, FORWARD_INPUT,
                  convolve_back(self, GRAD_INPUT, self->grad, weight, grad_shape(input)));
}

/* A convolution is linear in each operand, so its second gradients are convolutions too. */
void conv_backward_gradient(backprop *self) {
    graph_value *first = self->inputs[BACKWARD_GRADIENT], *input = self->inputs[BACKWARD_INPUT],
                *weight = self->inputs[BACKWARD_WEIGHT];
    graph_value *of_input = self->grad, *of_weight = grad_of_output(self, GRAD_WEIGHT),
                *of_bias = grad_of_output(self, GRAD_BIAS);
    if (of_input) {
        grad_give(self, BACKWARD_GRADIENT, convolve(self, of_input, weight));
        grad_give(self, BACKWARD_WEIGHT,
                  convolve_back(self, GRAD_WEIGHT, first, of_input, grad_shape(weight)));
    }
    if (of_weight) {
        grad_give(self, BACKWARD_GRADIENT, convolve(self, input, of_weight));
        grad_give(self, BACKWARD_INPUT,
                  convolve_back(self, GRAD_INPUT, first, of_weight, grad_shape(input)));
    }
    const shape channels = bias_in_image(self);
    if (of_bias)
        grad_give(self, BACKWARD_GRADIENT,
                  GRAD_OP(self, "add", grad_fill(self, grad_shape(first), 0),
                          grad_reshape(self, of_bias, &channels)));
}
