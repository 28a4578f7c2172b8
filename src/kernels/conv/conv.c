/* The choice of a kernel, by shapes and params alone, and what surrounds its run. */
#include "kernels/conv/conv.h"

#include <math.h>

#include "kernels/conv/reference.h"
#include "kernels/conv/repair.h"
#include "kernels/kernel_set.h"
#include "kernels/tiling.h"

/* Transforms go through more scratch, which a job finds cold, and they round more. */
#define TRANSFORM_HANDICAP 1.05

const char *const conv_algorithm_names[ALGORITHM_COUNT] = {"auto",     "direct", "gemm",
                                                           "winograd", "fft",    "reference"};

double conv_flops(const conv_problem *problem) {
    double flops = 2 * (double)problem->batch * (double)problem->groups *
                   (double)problem->in_channels * (double)problem->out_channels;
    for (int axis = 0; axis < AXES; axis++)
        flops *= (double)problem->axis[axis].out * (double)problem->axis[axis].kernel;
    return flops;
}

conv_extent conv_result_extent(const conv_problem *problem) {
    const window_axis *d = &problem->axis[AXIS_D], *h = &problem->axis[AXIS_H],
                      *w = &problem->axis[AXIS_W];
    int64_t all_out_channels = problem->groups * problem->out_channels;
    if (problem->pass == PASS_FORWARD)
        return (conv_extent){problem->batch, all_out_channels, {d->out, h->out, w->out}};
    if (problem->pass == PASS_INPUT_GRAD)
        return (conv_extent){
            problem->batch, problem->groups * problem->in_channels, {d->in, h->in, w->in}};
    return (conv_extent){all_out_channels, problem->in_channels, {d->kernel, h->kernel, w->kernel}};
}

/* Strides and dilations can step over the whole input. Only the first windows are tried. */
static bool meets_input(const window_axis *axis) {
    enum { MOST_WINDOWS_TRIED = 1024 };
    range over = window_outputs_over(axis, (range){0, axis->in});
    for (int64_t i = 0; i < min_i64(range_size(over), MOST_WINDOWS_TRIED); i++) {
        if (range_size(window_taps(axis, over.begin + i)) > 0)
            return true;
    }
    return false;
}

/* Whether some result of the pass leaves out part of the filter, or meets zeros with it. */
static bool meets_padding(const conv_problem *problem) {
    for (const window_axis *axis = problem->axis; axis < problem->axis + AXES; axis++) {
        const int64_t last = window_position(axis, axis->out - 1, axis->kernel - 1);
        const bool one_to_one =
            axis->kernel == 1 && axis->stride == 1 && axis->pad == 0 && axis->in == axis->out;
        if (problem->pass == PASS_INPUT_GRAD ? !one_to_one : axis->pad > 0 || last >= axis->in)
            return true;
    }
    return false;
}

static bool is_transform(const conv_kernel *kernel) {
    return kernel->algorithm == ALGORITHM_WINOGRAD || kernel->algorithm == ALGORITHM_FFT;
}

static bool may_run(const conv_kernel *kernel, const conv_problem *problem, conv_algorithm asked) {
    bool transforms = is_transform(kernel);
    /* A result that is all zeros would be all rounding error after a transform. */
    for (int axis = 0; transforms && axis < AXES; axis++) {
        if (!meets_input(&problem->axis[axis]))
            return false;
    }
    if (asked != ALGORITHM_AUTO)
        return kernel->algorithm == asked;
    return transforms ? conv_flops(problem) >= MIN_TRANSFORM_FLOPS
                      : kernel->algorithm == ALGORITHM_DIRECT;
}

/* Packed weights start with whether they are all finite, so that they are scanned only once. */
enum { PACKED_HEADER = CACHE_LINE };

static bool try_kernel(conv_plan *plan, const conv_problem *problem, const conv_kernel *kernel) {
    *plan = (conv_plan){.kernel = kernel, .problem = *problem, .flops = conv_flops(problem)};
    if (!kernel->plan(plan))
        return false;
    if (plan->packing.bytes > 0)
        plan->packing.bytes = size_add(plan->packing.bytes, PACKED_HEADER);
    plan->cycles = work_cycles(&plan->work, kernel->vector_bytes);
    return true;
}

/* That takes further plans, so it is left until a transform has been chosen. */
static void make_room_for_repair(conv_plan *plan) {
    if (is_transform(plan->kernel))
        plan->scratch = scratch_max(plan->scratch, conv_repair_scratch(&plan->problem));
}

bool conv_plan_with(conv_plan *plan, const conv_problem *problem, const conv_kernel *kernel) {
    if (!try_kernel(plan, problem, kernel))
        return false;
    make_room_for_repair(plan);
    return true;
}

bool conv_plan_make(conv_plan *plan, const conv_problem *problem, conv_algorithm algorithm) {
    double least = INFINITY;
    plan->kernel = NULL;
    for (const conv_kernel *const *each = kernels_for(problem->dtype)->conv; *each; each++) {
        conv_plan tried;
        if (!may_run(*each, problem, algorithm) || !try_kernel(&tried, problem, *each))
            continue;
        const double cost = tried.cycles * (is_transform(*each) ? TRANSFORM_HANDICAP : 1);
        if (!plan->kernel || cost < least)
            *plan = tried, least = cost;
    }
    const bool any_sum_serves = algorithm == ALGORITHM_AUTO || algorithm == ALGORITHM_DIRECT;
    if (algorithm == ALGORITHM_REFERENCE ||
        (any_sum_serves && least > conv_wasteful_cycles(problem)))
        return conv_plan_with(plan, problem, &conv_reference_kernel);
    if (plan->kernel)
        make_room_for_repair(plan);
    return plan->kernel != NULL;
}

typedef struct {
    const conv_plan *plan;
    const conv_operands *operands;
    image_tiling tiling;
} chain_pass;

static void chain_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const chain_pass *pass = context;
    const conv_problem *problem = &pass->plan->problem;
    const bool forward = problem->pass == PASS_FORWARD;
    const image_strides *strides = forward ? &problem->output : &problem->input;
    char *image = forward ? pass->operands->output : pass->operands->input;
    const image_box whole = tiling_box(&pass->tiling, tile), box = box_of_first_channel(&whole);
    image_point row = box_first(&box);
    do {
        const pixel_rows rows = {image_point_offset(strides, &row), row.channel,
                                 range_size(box.axis[AXIS_W]), strides->axis[AXIS_W],
                                 range_size(whole.channels)};
        epilogue_run_chain(&pass->operands->epilogue,
                           image + rows.offset * (int64_t)dtype_size(problem->dtype), rows);
    } while (box_next(&box, &row, BY_ROW));
}

static void run_chain(const conv_plan *plan, const conv_operands *operands, team *crew) {
    enum { TILE_VALUES = 1 << 14 };
    const conv_extent result = conv_result_extent(&plan->problem);
    const image_box whole = {
        {0, result.items},
        {0, result.channels},
        {{0, result.size[AXIS_D]}, {0, result.size[AXIS_H]}, {0, result.size[AXIS_W]}}};
    const chain_pass pass = {plan, operands, tiling_of(&whole, true, TILE_VALUES, TILE_VALUES)};
    parallel_for(crew, tiling_count(&pass.tiling), chain_tile, &pass);
}

void conv_run(const conv_plan *plan, const conv_operands *operands, const workspace *space) {
    const conv_problem *problem = &plan->problem;
    const kernel_set *kernels = kernels_for(problem->dtype);
    const bool exact = plan->kernel == &conv_reference_kernel;
    const float_mode before = flush_subnormals(exact ? DTYPE_F64 : problem->dtype);
    const bool *packed_finite = operands->packed;
    /* A transform hands a filter that isn't finite to the direct kernels. */
    const bool padded =
        !is_transform(plan->kernel) && !plan->ignores_padding && meets_padding(problem);
    conv_operands own = *operands;
    own.finite_weight = packed_finite
                            ? *packed_finite
                            : padded && problem->pass != PASS_WEIGHT_GRAD &&
                                  kernels->weight_is_finite(problem, operands->weight, space->team);
    const bool spoilt = padded && !own.finite_weight;
    own.packed = packed_finite ? (const char *)operands->packed + PACKED_HEADER : NULL;
    if (!plan->runs_chain || spoilt)
        own.epilogue.chain = NULL;
    plan->kernel->run(plan, &own, space);
    if (spoilt)
        kernels->settle_padding(problem, &own, space->team);
    if (operands->epilogue.chain && !own.epilogue.chain)
        run_chain(plan, operands, space->team);
    float_mode_restore(before);
}

void conv_pack(const conv_plan *plan, const void *weight, void *packed, const workspace *space) {
    const float_mode before = flush_subnormals(plan->problem.dtype);
    *(bool *)packed =
        kernels_for(plan->problem.dtype)->weight_is_finite(&plan->problem, weight, space->team);
    plan->kernel->pack(plan, weight, (char *)packed + PACKED_HEADER, space);
    float_mode_restore(before);
}
