/* Under a wide dilation, or on a tiny image, most products are with padding. So the result is cut
 * into regions whose sums have the same live terms, and each goes to another direct kernel as a
 * smaller convolution without the rest. */
#include "kernels/conv/regions.h"

#include "kernels/conv/part.h"

/* Each region packs weights for itself, so many never pay. */
enum { MAX_STRETCHES = 7, MAX_REGIONS = 49 };
/* To plan a region, and to wait for its last tile. */
#define CYCLES_REGION 30000.0
/* A region's few taps lie in all the cache lines of weights that don't end in output channels. */
#define CYCLES_WEIGHT 0.8
/* Other problems aren't worth the time to estimate. */
#define MAX_LIVE_SHARE 0.7
#define MIN_FLOPS 1e5

/* Part of one axis: some taps, at some positions of the image that conv_part_positions narrows. */
typedef struct {
    range taps, positions;
} stretch;

typedef struct {
    stretch along[AXES][MAX_STRETCHES];
    int64_t counts[AXES], count;
    double live_share;
} region_cut;

/* What the sum at one index of the result runs over: outputs for a tap, or else taps. */
static range live_terms(conv_pass pass, const window_axis *axis, int64_t index) {
    if (pass == PASS_FORWARD)
        return window_taps(axis, index);
    if (pass == PASS_WEIGHT_GRAD)
        return window_outputs(axis, index);
    /* A tap that falls between outputs costs nothing, so it counts as live. So does one less than
     * a stride past either end, or else a region, with its fewer outputs, would be cut again. */
    int64_t last = axis->out * axis->stride - 1;
    return steps_inside(last - axis->pad - index, axis->dilation, axis->kernel,
                        last + axis->stride);
}

/* The indices from the first of `among` that have its terms. Those only ever move one way. */
static range with_same_terms(conv_pass pass, const window_axis *axis, range among) {
    const range terms = live_terms(pass, axis, among.begin);
    int64_t same = among.begin, other = among.end;
    while (other - same > 1) {
        int64_t middle = same + (other - same) / 2;
        range there = live_terms(pass, axis, middle);
        if (there.begin == terms.begin && there.end == terms.end)
            same = middle;
        else
            other = middle;
    }
    return (range){among.begin, other};
}

/* False if it takes too many stretches. */
static bool cut_axis(region_cut *cut, const conv_problem *problem, int index) {
    const conv_pass pass = problem->pass;
    const window_axis *axis = &problem->axis[index];
    const int64_t size = conv_result_extent(problem).size[index];
    const int64_t all_terms = pass == PASS_WEIGHT_GRAD ? axis->out : axis->kernel;
    double products = 0;
    for (range written = {0, 0}; written.end < size;) {
        if (cut->counts[index] == MAX_STRETCHES)
            return false;
        written = with_same_terms(pass, axis, (range){written.end, size});
        range terms = live_terms(pass, axis, written.begin);
        if (range_size(terms) == 0) /* One that is all padding stands in, to write the result. */
            terms = (range){0, 1};
        cut->along[index][cut->counts[index]++] =
            pass == PASS_WEIGHT_GRAD ? (stretch){written, terms} : (stretch){terms, written};
        products += (double)range_size(written) * (double)range_size(terms);
    }
    cut->count *= cut->counts[index];
    cut->live_share *= products / (double)size / (double)all_terms;
    return true;
}

/* It has no regions if some axis takes too many. */
static region_cut cut_of(const conv_problem *problem) {
    region_cut cut = {.count = 1, .live_share = 1};
    for (int axis = 0; axis < AXES; axis++)
        if (!cut_axis(&cut, problem, axis))
            return (region_cut){0};
    return cut;
}

static conv_part region_at(const region_cut *cut, const conv_problem *problem, int64_t index) {
    conv_part region = {.problem = *problem};
    for (int axis = AXES - 1; axis >= 0; axis--) {
        const stretch *along = &cut->along[axis][index % cut->counts[axis]];
        conv_part_taps(&region, axis, along->taps);
        conv_part_positions(&region, axis, along->positions);
        index /= cut->counts[axis];
    }
    return region;
}

/* Never this one, since all of a region's terms are live. */
static const conv_kernel *kernel_of(const conv_part *region) {
    return conv_choose(&region->problem, ALGORITHM_DIRECT);
}

static bool supports(const conv_problem *problem) {
    if (conv_flops(problem) < MIN_FLOPS)
        return false;
    region_cut cut = cut_of(problem);
    return cut.count > 0 && cut.count <= MAX_REGIONS && cut.live_share <= MAX_LIVE_SHARE;
}

static double cost(const conv_problem *problem) {
    region_cut cut = cut_of(problem);
    double weights = (double)(problem->groups * problem->out_channels) *
                     (double)(problem->in_channels * conv_taps(problem));
    bool out_channels_last = problem->weight.out_channel == 1;
    double cycles =
        (double)cut.count * (CYCLES_REGION + (out_channels_last ? 0 : weights * CYCLES_WEIGHT));
    for (int64_t index = 0; index < cut.count; index++) {
        conv_part region = region_at(&cut, problem, index);
        cycles += kernel_of(&region)->cost(&region.problem);
    }
    return cycles;
}

static scratch_size scratch(const conv_problem *problem) {
    region_cut cut = cut_of(problem);
    scratch_size size = {0};
    for (int64_t index = 0; index < cut.count; index++) {
        conv_part region = region_at(&cut, problem, index);
        size = scratch_max(size, kernel_of(&region)->scratch(&region.problem));
    }
    return size;
}

static void run(const conv_problem *problem, const conv_operands *operands,
                const workspace *space) {
    region_cut cut = cut_of(problem);
    for (int64_t index = 0; index < cut.count; index++) {
        conv_part region = region_at(&cut, problem, index);
        conv_operands narrowed = conv_part_operands(&region, operands);
        kernel_of(&region)->run(&region.problem, &narrowed, space);
    }
}

const conv_kernel conv_regions_kernel = {.name = "direct_regions",
                                         .algorithm = ALGORITHM_DIRECT,
                                         .supports = supports,
                                         .cost = cost,
                                         .scratch = scratch,
                                         .run = run};
