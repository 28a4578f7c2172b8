/* One op with its params and tensors, in the stages that take it to a result:
 *
 *     step_infer    the shape rule: validates, and gives the outputs' shapes and dtypes
 *                   (a graph's passes now choose strides, and may add an epilogue)
 *     step_plan     picks the kernel, its scratch and the slabs
 *     step_run      or step_check_values, and then step_run_slab for each slab
 *
 * A planned step is never written again, so any number of jobs can run it at once. */
#ifndef CONVD_OPS_STEP_H
#define CONVD_OPS_STEP_H

#include <stdatomic.h>

#include "base/span.h"
#include "kernels/conv/conv.h"
#include "kernels/elementwise/elementwise.h"
#include "ops/params.h"
#include "ops/slab.h"
#include "sched/cost.h"

/* The type in which steps read and write values of this type. The 16-bit floats are held in
 * float32, and the graph rounds them after each step. */
static inline dtype dtype_held(dtype type) {
    return dtype_is_float(type) ? dtype_for_compute(type) : type;
}

/* The layouts that a step takes for a tensor, besides the dense row-major one. */
enum {
    LAYOUT_CHANNELS_LAST = 1, /* With the step's `channel_axis` innermost. */
    LAYOUT_ANY_ORDER = 2,     /* With its axes in any order. */
    LAYOUT_STRIDED = 4,       /* As a box within a larger tensor of such an order. */
    LAYOUT_IMAGE = LAYOUT_CHANNELS_LAST | LAYOUT_STRIDED,
    LAYOUT_ANY = LAYOUT_ANY_ORDER | LAYOUT_STRIDED /* Any strides at all. */
};

/* All that passes know of what an op does. A shape rule may clear one for its own step. */
typedef struct {
    bool in_place;     /* The output may overwrite any input that has its shape and strides. */
    bool is_view;      /* The outputs are parts of input 0's memory, so nothing runs. */
    bool keeps_order;  /* The outputs are best written in the inputs' order of axes. */
    bool concatenates; /* It copies the inputs, in turn, along `concat_axis` of the output. */
    bool has_epilogue; /* It can apply a step_epilogue to output 0. */
    /* Each element is computed on its own, with no scratch, so slabs of any size give the same
     * bytes as quickly. */
    bool any_slabs;
    /* Input 0 and output 0 may be integer samples, which it widens and narrows as it goes. */
    bool takes_samples;
    bool no_slabs; /* This step has only `run`, though others of its op have `run_slab` too. */
} op_traits;

typedef struct {
    bool given;
    dtype dtype;
    shape shape;
    unsigned layouts;
    tensor_strides strides; /* From step_plan on. */
} step_input;

typedef struct {
    bool wanted;
    dtype dtype;
    shape shape;
    unsigned layouts;
    tensor_strides strides; /* From step_plan on. */
    int64_t offset;         /* Of a view, in its input. */
    slab_cut slabs;
} step_output;

/* What a step does to its sums on their way out: see kernels/epilogue.h. Its tensors are inputs of
 * the step, in slots that follow the op's own unless the shape rule points to one of those. */
typedef struct {
    int bias, addend, first_operand;
    bool clamps;
    double low, high;
    elementwise_chain chain;
    operand_kind kinds[MAX_CHAIN_OPERANDS];
    /* The input whose slices along `weight_axis` each scale one channel of the sums; or -1. */
    int weight, weight_axis;
} step_epilogue;

/* A form of one input that is worth keeping when that input is constant. */
typedef struct {
    size_t bytes; /* 0 for none. */
    int input;
    span key; /* Equal keys give equal forms of the same input. */
} step_packing;

/* Inputs and outputs are numbered as the op's ports are. A list takes its port's slot and all that
 * follow. */
typedef struct {
    const op_def *op;
    param_set params;
    conv_algorithm requested;
    dtype dtype, compute; /* Of its first input that isn't an index, and the type it is held in. */
    int input_count, output_count;
    step_input *inputs;
    step_output *outputs;
    bool outputs_named;    /* By the `outputs` param, or by a graph. */
    memory_region *memory; /* Lasts as long as the step. */
    void *state;           /* The op's own. */

    /* From the shape rule. */
    op_traits traits;
    double flops;     /* The textbook's. */
    int channel_axis; /* Of input 0 and output 0, counted from the end; or 0 for none. */
    int concat_axis;
    elementwise_call call;   /* For an elementwise op. */
    step_epilogue *epilogue; /* For an op that may have one. */
    int padded_axes;
    int64_t padding[MAX_RANK][2];

    /* For the plan: a convolution's HINT_ bits, where the image is input 0. */
    unsigned hints;

    /* From the plan. */
    const char *algorithm, *kernel;
    double saved_flops; /* By its algorithm; negative if that does more than the textbook. */
    double cycles;      /* On one core; 0 leaves the estimate to `flops`. */
    scratch_size scratch;
    step_packing packing;
} step;

/* The caller zeroes the step, and sets `op`, `params`, `memory`, and `inputs` with their count,
 * `given`, `dtype` and `shape`. `wanted` has a bit for each output port; with 0, the params decide.
 */
bool step_infer(step *self, unsigned wanted, error *err);

/* How many slots `inputs` needs, if the last that is given is number `given` - 1. */
int step_input_slots(const op_def *op, int given);

/* Every tensor has strides that its `layouts` allow. */
bool step_plan(step *self, error *err);

static inline bool step_has_input(const step *self, int slot) {
    return slot < self->input_count && self->inputs[slot].given;
}

static inline bool step_wants(const step *self, int slot) {
    return slot < self->output_count && self->outputs[slot].wanted;
}

/* The order in which a tensor of this step has its channels last. */
axis_order step_channels_last(const step *self, const shape *of);

/* Whether a tensor with these `layouts` may have these strides. */
bool step_takes_strides(const step *self, unsigned layouts, const shape *of,
                        const tensor_strides *strides);

void step_add_cost(const step *planned, bool on_device, job_cost *total);

/* The rest run between team_enter and team_leave. `space` is workspace_over a scratch_size that is
 * at least the step's. */

/* By slot, with NULL for a tensor that is absent. */
typedef struct {
    const void *const *inputs;
    void *const *outputs;
    const void *packed;     /* What the op's `pack` made, or NULL. */
    atomic_size_t *clipped; /* Counts the values that narrowing saturates. May be NULL. */
} step_operands;

/* Checks the values, writes each wanted output whole, and checks the team. */
bool step_run(const step *planned, const step_operands *operands, const workspace *space,
              error *err);

/* Refuses values that the op can't take, such as an index out of range. */
bool step_check_values(const step *planned, const step_operands *operands, team *crew, error *err);

/* One slab of one output. */
typedef struct {
    int output;
    slab slab;
    void *target; /* Its first element. */
    const step_operands *operands;
    const workspace *space;
} slab_task;

void step_run_slab(const step *planned, const slab_task *task);

#endif
