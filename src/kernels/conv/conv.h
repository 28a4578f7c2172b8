/* Convolution as three passes over one geometry. A transposed convolution is the same three in
 * other roles. */
#ifndef CONVD_KERNELS_CONV_CONV_H
#define CONVD_KERNELS_CONV_CONV_H

#include <stddef.h>

#include "kernels/epilogue.h"
#include "kernels/geometry.h"
#include "kernels/tuning.h"
#include "kernels/workspace.h"
#include "tensor/dtype.h"

typedef enum {
    PASS_FORWARD,    /* Writes `output` from `input` and `weight`. */
    PASS_INPUT_GRAD, /* Writes `input` from `output` and `weight`. */
    PASS_WEIGHT_GRAD /* Writes `weight` from `input` and `output`. */
} conv_pass;

/* In elements, in any order. Spatial strides are negative for a flipped filter. `out_channel`
 * counts through all groups, and `in_channel` within one. */
typedef struct {
    int64_t out_channel, in_channel, axis[AXES];
} filter_strides;

/* What a layer of a network can expect. They sway only the choice of a plan. */
enum {
    HINT_PACKED = 1,    /* Its weights are packed beforehand. */
    HINT_RECTIFIED = 2, /* The image that it reads has the zeros of a ReLU. */
    HINT_UNEVEN = 4     /* That image is a gradient, far louder in some places than in others. */
};

/* Named as the forward pass sees it, whichever pass runs. Every count is at least 1. The layouts of
 * `input` and `output` are independent, and either may be a part of a larger tensor. */
typedef struct {
    conv_pass pass;
    dtype dtype; /* DTYPE_F32 or DTYPE_F64. */
    int64_t batch, groups;
    int64_t in_channels, out_channels; /* Of one group. */
    window_axis axis[AXES];
    image_strides input, output;
    filter_strides weight;
    uint64_t hints;
} conv_problem;

/* Aligned only to their element. A pass writes all of its result, and only reads the other two. */
typedef struct {
    void *input, *weight, *output;
    epilogue epilogue;  /* For the image that the pass writes. PASS_WEIGHT_GRAD has none. */
    const void *packed; /* What the kernel's `pack` made of `weight`, or NULL. Same bytes out. */
    bool
        finite_weight; /* Known to be so, which conv_run sets. Products with zero may be skipped. */
} conv_operands;

typedef enum {
    ALGORITHM_AUTO,
    ALGORITHM_DIRECT,
    ALGORITHM_GEMM,
    ALGORITHM_WINOGRAD,
    ALGORITHM_FFT,
    ALGORITHM_REFERENCE,
    ALGORITHM_COUNT
} conv_algorithm;

extern const char *const conv_algorithm_names[ALGORITHM_COUNT];

/* Below this, `auto` only sums products, so that a small example rounds as it would by hand. */
#define MIN_TRANSFORM_FLOPS 1e7

typedef struct {
    size_t bytes; /* 0 when the kernel has nothing worth keeping. */
    /* Two problems with one kernel, pass, dtype, weight and variant can share packed weights if
     * they differ only in batch, `in`, `out` and image strides. */
    uint64_t variant;
} conv_packing;

typedef struct conv_kernel conv_kernel;

enum { PLAN_STATE_BYTES = 1280 };

/* How one kernel does one problem. It depends on the problem alone, never on the team, and holds no
 * pointer into itself, so it can be copied and shared. */
typedef struct {
    const conv_kernel *kernel;
    conv_problem problem;
    work_count work; /* Packing included. */
    double cycles;   /* What that costs. */
    double flops;    /* The textbook's, unless the kernel saves some. */
    scratch_size scratch;
    conv_packing packing;
    bool runs_chain;      /* Or else conv_run does, in a pass of its own. */
    bool ignores_padding; /* It multiplies no zeros but the tensors' own. */
    _Alignas(max_align_t) char state[PLAN_STATE_BYTES];
} conv_plan;

/* A kernel's own part of a plan. */
#define PLAN_STATE(type, plan) \
    ((type *)((plan)->state + 0 * sizeof(char[sizeof(type) <= PLAN_STATE_BYTES ? 1 : -1])))

/* One way to convolve. */
struct conv_kernel {
    const char *name;
    conv_algorithm algorithm;
    int vector_bytes;
    /* Fills in a zeroed plan's work, scratch and state, or returns false if it can't take its
     * problem. That may be a huge one that will never run, so this takes constant time and doesn't
     * overflow while each tensor has at most MAX_POSITION elements. */
    bool (*plan)(conv_plan *plan);
    void (*run)(const conv_plan *plan, const conv_operands *operands, const workspace *space);
    /* If the plan has packing. `packed` is aligned to CACHE_LINE. */
    void (*pack)(const conv_plan *plan, const void *weight, void *packed, const workspace *space);
};

/* With the cheapest kernel of that algorithm. False if it has none for this problem, which never
 * happens for auto, direct, gemm and reference. */
bool conv_plan_make(conv_plan *plan, const conv_problem *problem, conv_algorithm algorithm);

/* With that kernel, if it can. */
bool conv_plan_with(conv_plan *plan, const conv_problem *problem, const conv_kernel *kernel);

/* Runs a plan under the rules that all kernels share, on subnormal values and on padding. */
void conv_run(const conv_plan *plan, const conv_operands *operands, const workspace *space);

/* Prepares weights that outlive one job, in the plan's scratch. */
void conv_pack(const conv_plan *plan, const void *weight, void *packed, const workspace *space);

/* Two for each multiply-add of the textbook sum. */
double conv_flops(const conv_problem *problem);

/* The sizes of one of the three tensors. A filter's `items` are its output channels. */
typedef struct {
    int64_t items, channels, size[AXES];
} conv_extent;

/* Of the tensor that the pass writes. */
conv_extent conv_result_extent(const conv_problem *problem);

static inline int64_t conv_extent_values(const conv_extent *of) {
    return of->items * of->channels * of->size[AXIS_D] * of->size[AXIS_H] * of->size[AXIS_W];
}

static inline int64_t conv_taps(const conv_problem *problem) {
    return problem->axis[AXIS_D].kernel * problem->axis[AXIS_H].kernel *
           problem->axis[AXIS_W].kernel;
}

/* Whether the weights of an output channel are one run: channel after channel, with taps in order.
 */
static inline bool conv_filters_are_runs(const conv_problem *problem) {
    int64_t step = 1;
    for (int axis = AXES - 1; axis >= 0; step *= problem->axis[axis--].kernel)
        if (problem->axis[axis].kernel > 1 && problem->weight.axis[axis] != step)
            return false;
    return problem->weight.in_channel == step;
}

static inline int64_t conv_input_pixels(const conv_problem *problem) {
    return problem->axis[AXIS_D].in * problem->axis[AXIS_H].in * problem->axis[AXIS_W].in;
}

static inline int64_t conv_output_pixels(const conv_problem *problem) {
    return problem->axis[AXIS_D].out * problem->axis[AXIS_H].out * problem->axis[AXIS_W].out;
}

static inline int64_t filter_offset(const filter_strides *strides, int64_t out_channel,
                                    int64_t in_channel, int64_t d, int64_t h, int64_t w) {
    return out_channel * strides->out_channel + in_channel * strides->in_channel +
           d * strides->axis[AXIS_D] + h * strides->axis[AXIS_H] + w * strides->axis[AXIS_W];
}

#endif
