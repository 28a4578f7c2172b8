/* A window that covers its whole input makes a fully connected layer. Its input gradient, which is
 * also a transposed convolution of one pixel, has a phase for each tap, and each phase would pick
 * single values out of all the weights. So it runs as a 1x1 layer, with taps counted as channels.
 */
#include "kernels/conv/flattened.h"

#include "kernels/scalar.h"

static int64_t all_channels(const conv_problem *problem) {
    return problem->groups * problem->in_channels;
}

static conv_problem flattened(const conv_problem *problem) {
    conv_problem flat = *problem;
    flat.in_channels *= conv_taps(problem);
    flat.input.channel = flat.weight.in_channel = 1;
    for (int axis = 0; axis < AXES; axis++) {
        flat.axis[axis] = UNIT_AXIS;
        flat.input.axis[axis] = all_channels(&flat);
    }
    return flat;
}

/* Each tap must meet one input, and both must be laid out channel after channel. */
static bool supports(const conv_problem *problem) {
    int64_t taps = 1;
    for (int index = AXES - 1; index >= 0; index--) {
        const window_axis *axis = &problem->axis[index];
        if (axis->out != 1 || axis->pad != 0 || axis->in != axis->kernel)
            return false;
        if (axis->kernel > 1 && (axis->dilation != 1 || problem->input.axis[index] != taps ||
                                 problem->weight.axis[index] != taps))
            return false;
        taps *= axis->kernel;
    }
    return problem->pass == PASS_INPUT_GRAD && taps > 1 && problem->input.channel == taps &&
           problem->weight.in_channel == taps;
}

static double cost(const conv_problem *problem) {
    conv_problem flat = flattened(problem);
    return conv_choose(&flat, ALGORITHM_DIRECT)->cost(&flat) + (double)all_channels(&flat);
}

/* The shared scratch starts with a bias for each tap of each channel. */
static size_t bias_bytes(const conv_problem *flat) {
    return size_round_up(size_mul((size_t)all_channels(flat), dtype_size(flat->dtype)), CACHE_LINE);
}

static scratch_size scratch(const conv_problem *problem) {
    conv_problem flat = flattened(problem);
    scratch_size size = conv_choose(&flat, ALGORITHM_DIRECT)->scratch(&flat);
    size.shared = size_add(size.shared, bias_bytes(&flat));
    return size;
}

static void *repeat_bias(const conv_problem *problem, const void *bias, void *room) {
    const int64_t taps = conv_taps(problem);
    for (int64_t channel = 0; channel < all_channels(problem); channel++)
        for (int64_t tap = 0; tap < taps; tap++)
            scalar_store(room, problem->dtype, channel * taps + tap,
                         scalar_load(bias, problem->dtype, channel));
    return room;
}

static void run(const conv_problem *problem, const conv_operands *operands,
                const workspace *space) {
    conv_problem flat = flattened(problem);
    conv_operands given = *operands;
    if (given.epilogue.bias)
        given.epilogue.bias = repeat_bias(problem, given.epilogue.bias, space->shared);
    workspace rest = *space;
    rest.shared += bias_bytes(&flat);
    conv_choose(&flat, ALGORITHM_DIRECT)->run(&flat, &given, &rest);
}

const conv_kernel conv_flattened_kernel = {.name = "direct_flattened",
                                           .algorithm = ALGORITHM_DIRECT,
                                           .supports = supports,
                                           .cost = cost,
                                           .scratch = scratch,
                                           .run = run};
