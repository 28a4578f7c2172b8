/* What the pooling ops in max_pool.c and avg_pool.c are made of. */
#ifndef CONVD_OPS_FAMILY_POOLING_H
#define CONVD_OPS_FAMILY_POOLING_H

#include "kernels/pool/pooling.h"
#include "ops/family/window.h"

extern const param_def return_indices_param, count_include_pad_param, divisor_override_param;
/* An op with one of these is adaptive. */
extern const param_def output_size_param, grad_output_size_param;

/* Input slots. The first is the forward op's input, or a backward op's gradient. */
enum { POOLING_FIRST, POOLING_FORWARD_INPUT, POOLING_INDICES };

/* The step's state. */
typedef struct {
    pooling_problem problem;
    image input, output; /* Of the forward op. */
    pooling_plan planned;
} pooling_step;

bool plan_max_pool(step *self, error *err);
bool plan_max_pool_backward(step *self, error *err);
bool plan_max_pool_double_backward(step *self, error *err);
bool plan_avg_pool(step *self, error *err);
bool plan_avg_pool_backward(step *self, error *err);

/* Always false. */
bool refuse_pooling_index(const step *self, int64_t element, int64_t index, error *err);

bool set_pooling_layout(step *self, bool input_channels_last, bool output_channels_last);
bool check_pooling_indices(const step *self, const step_operands *operands, team *crew, error *err);
bool try_pooling_unchecked(const step *self, const step_operands *operands, void *output,
                           const workspace *space);
void compute_pooling(const step *self, const slab_task *task);
void compute_pooling_whole(const step *self, const step_operands *operands,
                           void *const outputs[STEP_OUTPUTS], const workspace *space);

#endif
