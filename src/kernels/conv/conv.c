/* The choice of a kernel, by shapes and params alone. */
#include "kernels/conv/conv.h"

#include <math.h>

#include "kernels/conv/memo.h"
#include "kernels/conv/reference.h"
#include "kernels/kernel_set.h"

/* Costs count vectors of any width alike. One of 256 bits really takes from half as long as one of
 * 512 bits, on Zen 4, to as long. This is midway, since the choice mustn't depend on the processor.
 */
#define HALF_WIDTH_COST_SHARE 0.75
/* Transforms go through more scratch, which a job finds cold, and they round more. */
#define TRANSFORM_HANDICAP 1.08

const char *const conv_algorithm_names[ALGORITHM_COUNT] = {"auto",     "direct", "gemm",
                                                           "winograd", "fft",    "reference"};

bool conv_supports_all(const conv_problem *problem) {
    (void)problem;
    return true;
}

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

typedef struct {
    const conv_problem *problem;
    conv_algorithm algorithm;
    const conv_kernel *best;
    double best_cost;
} kernel_search;

static void search_family(kernel_search *search, const conv_family *family, double cost_share) {
    for (const conv_kernel *const *each = *family; *each; each++) {
        if (!may_run(*each, search->problem, search->algorithm) ||
            !(*each)->supports(search->problem))
            continue;
        double cost = (*each)->cost(search->problem);
        cost *= cost_share * (is_transform(*each) ? TRANSFORM_HANDICAP : 1);
        if (!search->best || cost < search->best_cost) {
            search->best = *each;
            search->best_cost = cost;
        }
    }
}

static const conv_kernel *cheapest(const kernel_set *set, const conv_problem *problem,
                                   conv_algorithm algorithm) {
    kernel_search search = {problem, algorithm, NULL, INFINITY};
    for (int family = 0; family < CONV_FAMILIES; family++)
        search_family(&search, set->conv_families[family], 1);
    const kernel_set *half_width = kernels_of_half_width(problem->dtype);
    if (half_width)
        search_family(&search, half_width->for_few_channels, HALF_WIDTH_COST_SHARE);
    bool any_sum_serves = algorithm == ALGORITHM_AUTO || algorithm == ALGORITHM_DIRECT;
    return any_sum_serves && search.best_cost > conv_wasteful_cycles(problem)
               ? &conv_reference_kernel
               : search.best;
}

const conv_kernel *conv_choose(const conv_problem *problem, conv_algorithm algorithm) {
    if (algorithm == ALGORITHM_REFERENCE)
        return &conv_reference_kernel;
    const kernel_set *set = kernels_for(problem->dtype);
    memo_question question = {.topic = set, .detail = algorithm, .problem = *problem};
    const conv_kernel *best;
    if (!memo_recall(&question, &best, sizeof(conv_kernel *))) {
        best = cheapest(set, problem, algorithm);
        memo_keep(&question, &best, sizeof(conv_kernel *));
    }
    return best;
}

void conv_run(const conv_kernel *kernel, const conv_problem *problem, const conv_operands *operands,
              const workspace *space) {
    const bool exact = kernel == &conv_reference_kernel;
    const float_mode before = flush_subnormals(exact ? DTYPE_F64 : problem->dtype);
    kernel->run(problem, operands, space);
    if (!is_transform(kernel)) /* Those take only finite filters. */
        kernels_for(problem->dtype)->settle_padding(problem, operands, space->team);
    float_mode_restore(before);
}

void conv_run_direct(const conv_problem *problem, const conv_operands *operands,
                     const workspace *space) {
    conv_run(conv_choose(problem, ALGORITHM_DIRECT), problem, operands, space);
}

scratch_size conv_direct_scratch(const conv_problem *problem) {
    return conv_choose(problem, ALGORITHM_DIRECT)->scratch(problem);
}
