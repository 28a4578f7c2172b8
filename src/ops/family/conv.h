/* Convolutions, transposed or not, forward and backward. conv.c validates them, conv_piece.c cuts a
 * slab into problems for the kernels, conv_run.c plans and runs those, conv_device.c has the
 * commands for a GPU, and conv_gradient.c the gradient rules. conv_filter.c hands some to the
 * filters. */
#ifndef CONVD_OPS_FAMILY_CONV_H
#define CONVD_OPS_FAMILY_CONV_H

#include "kernels/conv/channel_sum.h"
#include "kernels/filter/filter.h"
#include "kernels/tensor/padding.h"
#include "ops/family/conv_plans.h"
#include "ops/family/filter.h"

/* Input slots of the forward and backward ops, and output slots of the backward ops. */
enum { FORWARD_INPUT, FORWARD_WEIGHT, FORWARD_BIAS };
enum { BACKWARD_GRADIENT, BACKWARD_INPUT, BACKWARD_WEIGHT, BACKWARD_BIAS };
enum { GRAD_INPUT, GRAD_WEIGHT, GRAD_BIAS };

/* How one output is computed. */
typedef struct {
    conv_pass pass;
    conv_plans pieces;
    size_t wide_bytes;   /* Room for a slab of the output before it is narrowed. */
    size_t padded_bytes; /* Room for a piece of the padded input, or of its gradient. */
} conv_output_plan;

/* The step's state. `input` and `output` are named as the kernels do, so for a transposed
 * convolution they are the op's output and input. */
typedef struct {
    bool backward, flip;
    filter filter;
    image input, output;
    conv_problem problem; /* But for `pass`. With a padding mode, its input is the padded one. */
    int64_t weight_start; /* Where tap 0 is. */
    pad_mode mode;        /* PAD_CONSTANT is left to the kernels. */
    pad_axis padding[AXES];
    conv_output_plan outputs[GRAD_BIAS];

    bool widens, narrows;                 /* Its input, and its output, are samples. */
    image_strides given_input;            /* Those of the tensor, whatever is staged. */
    const filter_plan *dense, *separable; /* NULL where the usual kernels are quicker. */
    bool only_filters;                    /* Those never run. */
} conv_step;

/* Whether the kernels read a copy of each piece of the input. */
static inline bool conv_stages_input(const conv_step *plan) {
    return plan->mode != PAD_CONSTANT || plan->widens;
}

/* A bare filter on several channels runs as a depthwise convolution, on copies of it. */
static inline bool conv_repeats_filter(const conv_step *plan) {
    return plan->filter.bare && plan->problem.groups > 1;
}

/* The grid that a pass's slabs are boxes of. */
shape conv_grid(const conv_step *plan, conv_pass pass);

/* The padding of the input's image_grid. */
pad_problem conv_padding(const conv_step *plan);

/* A slab is one piece, but for a weight gradient that is cut across groups, and for an input
 * gradient that gathers from the padding too. */
typedef struct {
    conv_part part;
    /* Where the input is staged: the box of the padded input that is held densely for the part, and
     * for its gradient, the box of the input that it folds into. */
    box padded, folded;
} conv_piece;

/* The box of the output that a slab of PASS_FORWARD is. */
image_box conv_slab_box(const conv_step *plan, const slab *of);

int64_t conv_piece_count(const conv_step *plan, conv_pass pass, const slab *of);

/* False if that piece is empty, which the first never is. */
bool conv_piece_at(const conv_step *plan, conv_pass pass, const slab *of, int64_t index,
                   conv_piece *out);

/* The op's own input and output. */
static inline image *conv_source(conv_step *plan) {
    return plan->filter.transposed ? &plan->output : &plan->input;
}

static inline image *conv_result(conv_step *plan) {
    return plan->filter.transposed ? &plan->input : &plan->output;
}

/* Gives the problem the strides of whole images, in the orders that they have now. */
void conv_set_whole_strides(conv_step *plan);

/* The tensors that a step is given, in the kernels' roles, with `weight` at its lowest address. */
conv_operands conv_read_operands(const conv_step *plan, const step_operands *given);

channel_sum_problem conv_bias_sum(const step *self);

/* For a forward step. */
bool conv_takes_samples(const conv_step *plan);
scratch_size conv_widening_scratch(const step *self, const conv_piece *piece);
void conv_widen_piece(const step *self, const conv_piece *piece, const void *input, void *staged,
                      const workspace *space);

/* The first follows the usual kernels' planning. The second is false if it leaves them the slab. */
bool conv_plan_filters(step *self, error *err);
bool conv_run_as_filter(const step *self, const slab_task *task);

void conv_gradient(backprop *self);
void conv_backward_gradient(backprop *self);

bool plan_conv(step *self, error *err);
void pack_conv(const step *self, const void *weight, void *packed, const workspace *space);
void run_conv(const step *self, const slab_task *task);
void conv_commands(const step *self, const step_operands *operands, device_work *work);

#endif
