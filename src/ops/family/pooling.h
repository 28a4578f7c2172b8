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

bool infer_max_pool(step *self, error *err);
bool infer_max_pool_backward(step *self, error *err);
bool infer_max_pool_double_backward(step *self, error *err);
bool infer_avg_pool(step *self, error *err);
bool infer_avg_pool_backward(step *self, error *err);

bool plan_pooling(step *self, error *err);
bool check_pooling_indices(const step *self, const step_operands *operands, team *crew, error *err);
void run_pooling_slab(const step *self, const slab_task *task);
/* For max pooling and its gradient, whose bytes don't depend on the slabs. */
bool run_pooling(const step *self, const step_operands *operands, const workspace *space,
                 error *err);

void pooling_commands(const step *self, const step_operands *operands, device_work *work);
bool check_pooling_on_device(const step *self, const step_operands *operands,
                             const workspace *space, error *err);

#define POOLING_FAMILY                                                                      \
    .state_size = sizeof(pooling_step), .plan = plan_pooling, .run_slab = run_pooling_slab, \
    .device_commands = pooling_commands

#endif
