/* One op with its params and shapes, planned and ready to run on any pointers:
 *
 *     step_create        reads the params
 *     step_plan          validates the shapes; fills in outputs, flops, algorithm and scratch
 *     step_set_layout    optional
 *     step_run           or step_check_values, then step_compute for each slab
 *
 * Every pointer holds values of `compute`, or int64 for a port that `is_index`. Rounding to a
 * 16-bit dtype is the caller's. A planned step is never written again, so it can run many times. */
#ifndef CONVD_OPS_STEP_H
#define CONVD_OPS_STEP_H

#include "kernels/conv/conv.h"
#include "ops/params.h"
#include "ops/slab.h"
#include "store/packed.h"

/* Inputs and outputs are numbered as in the op's row: see op_input_slot and op_output_slot. */
enum { STEP_INPUTS = 4, STEP_OUTPUTS = 3 };

typedef struct {
    bool given;
    shape shape;
} step_input;

typedef struct {
    bool wanted;
    shape shape;
    slab_cut slabs;
} step_output;

typedef struct {
    const op_def *op;
    param_set params;
    dtype dtype, compute; /* The job's, and the kernels'. */
    conv_algorithm requested;
    bool outputs_named; /* By the `outputs` param, or by a graph. */
    step_input inputs[STEP_INPUTS];
    step_output outputs[STEP_OUTPUTS];

    const char *algorithm;
    double flops;       /* The textbook's. */
    double saved_flops; /* Of those, by its algorithm; negative if that does more. */
    scratch_size scratch;
    bool on_device; /* See ops/offload. It then runs only through step_run. */
    int padded_axes;
    int64_t padding[MAX_RANK][2];

    void *state; /* The op's own plan. */
} step;

typedef struct {
    const void *inputs[STEP_INPUTS];
    weight_origin origin; /* The bundle and tensor of the input `weight`, if it is stored. */
    /* Only where step_takes_epilogue. The addend has the output's shape and memory order. */
    const void *addend;
    bool relu;
} step_operands;

/* NULL on failure. */
step *step_create(const op_def *op, const param_sources *sources, error *err);
/* Takes NULL. */
void step_free(step *any);

/* `inputs` has NULL for one that is not given. `wanted` has a bit for each output slot; with 0, the
 * params decide. A `dtype` param that differs from `type` is refused. */
bool step_plan(step *created, const shape *const inputs[STEP_INPUTS], unsigned wanted, dtype type,
               error *err);

/* Has a forward convolution or pooling read input 0, and write its outputs, in these memory orders,
 * whatever its `layout`. Shapes stay as they were; algorithm, scratch and slabs may change. False,
 * with nothing changed, if the step can't: pooling needs the two equal, and other ops never can. */
bool step_set_layout(step *planned, bool input_channels_last, bool output_channels_last);

/* Whether its `layout` param, and so its shapes, have channels last. */
bool step_is_channels_last(const step *planned);

/* True of forward convolutions, transposed or not. */
bool step_takes_epilogue(const step *planned);

/* The dtype in which an output is computed, and that in which it is sent. */
dtype step_compute_dtype(const step *planned, int output);
tensor_info step_output_info(const step *planned, int output);

void step_add_cost(const step *planned, job_cost *total);

/* {outputs, padding, algorithm, flops}. NULL if out of memory. */
json_t *step_describe(const step *planned);

/* The rest run between team_enter and team_leave. `space` is workspace_over a scratch_size that is
 * at least the step's. */

/* Checks the values, writes each wanted output whole, and checks the team. Outputs overlap no
 * input, except that relu and add may write over an input of the output's shape. */
bool step_run(const step *planned, const step_operands *operands, void *const outputs[STEP_OUTPUTS],
              const workspace *space, error *err);

/* Refuses values that the op can't take, such as an index out of range. */
bool step_check_values(const step *planned, const step_operands *operands, team *crew, error *err);

/* One slab of one output, and where it goes. */
typedef struct {
    int output;
    slab slab;
    void *target;
    const step_operands *operands;
    const workspace *space;
} slab_task;

void step_compute(const step *planned, const slab_task *task);

#endif
