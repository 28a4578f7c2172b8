/* What the pooling ops in max_pool.c, rank_pool.c and avg_pool.c are made of. */
#ifndef CONVD_OPS_FAMILY_POOLING_H
#define CONVD_OPS_FAMILY_POOLING_H

#include "kernels/pool/pooling.h"
#include "ops/family/window.h"

extern const param_def return_indices_param, count_include_pad_param, divisor_override_param;
extern const param_def window_size_param, pool_padding_mode_param, adaptive_padding_mode_param;
/* An op with one of these is adaptive. */
extern const param_def output_size_param, grad_output_size_param;

/* The slot of the forward op's input, or of a backward op's gradient. */
enum { POOLING_FIRST };

#define FOOTPRINT_INPUT                                                                         \
    {                                                                                           \
        "footprint",                                                                            \
            "A mask of the window's shape, in place of `kernel_size`. Its zeros are left out.", \
            .optional = true, .is_index = true                                                  \
    }

/* The step's state. */
typedef struct {
    pooling_problem problem;
    image input, output; /* Of the forward op. */
    /* The slots of the other inputs. One that the op lacks is a slot that is never given. */
    int forward_input, indices, footprint;
    pooling_plan planned;
} pooling_step;

/* For a problem that has its pass and its windows. */
void pooling_read_mode(const step *self, pooling_problem *problem);

bool infer_max_pool(step *self, error *err);
bool infer_max_pool_backward(step *self, error *err);
bool infer_max_pool_double_backward(step *self, error *err);
bool infer_avg_pool(step *self, error *err);
bool infer_avg_pool_backward(step *self, error *err);

bool plan_pooling(step *self, error *err);
bool check_pooling_values(const step *self, const step_operands *operands, team *crew, error *err);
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
