/* What the norms share, and what passes need of them. */
#ifndef CONVD_OPS_FAMILY_NORM_H
#define CONVD_OPS_FAMILY_NORM_H

#include "kernels/norm/norm.h"
#include "ops/gradient.h"

extern const param_def eps_param;

/* A norm's state is a norm_problem. Its last two inputs are the weight and the bias, and its
 * outputs are these. */
enum { NORM_OUTPUT, NORM_NEW_MEAN, NORM_NEW_VARIANCE };

/* Sets `channel_axis` and the sizes, for an input of batch, channels and any further axes. */
bool norm_read_planes(step *self, norm_problem *sizes, error *err);

/* For a dense tensor of the input's shape. */
plane_strides norm_planes_of(const step *self, const norm_problem *sizes,
                             const tensor_strides *strides);

/* Reads the planes into the state, and checks that each other input has a value for each channel.
 */
bool norm_read_channels(step *self, error *err);

/* Completes the shape rule. */
bool norm_set_outputs(step *self, error *err);

bool plan_norm(step *self, error *err);
bool run_norm(const step *self, const step_operands *operands, const workspace *space, error *err);
void norm_gradient(backprop *self);

#define CHANNEL_PORT(port_name, about_text, shape) \
    { port_name, about_text, .optional = true, .example = (shape) }
#define CHANNEL_WEIGHT_PORTS(shape)                              \
    CHANNEL_PORT("weight", "A factor for each channel.", shape), \
        CHANNEL_PORT("bias", "A value to add to each channel.", shape)

#endif
