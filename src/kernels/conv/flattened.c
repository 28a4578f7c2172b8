/* An input gradient, which is also a transposed convolution, has a phase for each tap within a
 * stride. Where those are many, each would pick single values out of all the weights. Two such
 * kinds of layer run as simpler ones instead, with taps counted as channels. */
#include "kernels/conv/flattened.h"

#include "kernels/scalar.h"

static int64_t all_channels(const conv_problem *problem) {
    return problem->groups * problem->in_channels;
}

/* A fully connected layer: each tap meets one input, and both are laid out channel after channel.
 */
static bool has_one_window(const conv_problem *problem) {
    int64_t taps = 1;
    for (int index = AXES - 1; index >= 0; index--) {
        const window_axis *axis = &problem->axis[index];
        if (axis->out != 1 || axis->pad != 0 || axis->in != axis->kernel)
            return false;
        if (axis->kernel > 1 && (axis->dilation != 1 || problem->input.axis[index] != taps))
            return false;
        taps *= axis->kernel;
    }
    return taps > 1 && problem->input.channel == taps && conv_filters_are_runs(problem);
}

static conv_problem as_one_pixel(const conv_problem *problem) {
    conv_problem flat = *problem;
    flat.in_channels *= conv_taps(problem);
    flat.input.channel = flat.weight.in_channel = 1;
    for (int axis = 0; axis < AXES; axis++) {
        flat.axis[axis] = UNIT_AXIS;
        flat.input.axis[axis] = all_channels(&flat);
    }
    return flat;
}

/* As in an inverse STFT: one channel, whose rows and filter are whole frames of one stride each. */
static bool has_frames(const conv_problem *problem) {
    const window_axis *row = &problem->axis[AXIS_W];
    return all_channels(problem) == 1 && row->stride > 1 && row->dilation == 1 &&
           row->in % row->stride == 0 && row->kernel % row->stride == 0 &&
           row->pad % row->stride == 0 && problem->input.axis[AXIS_W] == 1 &&
           problem->weight.axis[AXIS_W] == 1;
}

static conv_problem as_pixel_per_frame(const conv_problem *problem) {
    conv_problem flat = *problem;
    window_axis *row = &flat.axis[AXIS_W];
    flat.in_channels = flat.input.axis[AXIS_W] = flat.weight.axis[AXIS_W] = row->stride;
    flat.input.channel = flat.weight.in_channel = 1;
    row->in /= row->stride;
    row->kernel /= row->stride;
    row->pad /= row->stride;
    row->stride = 1;
    return flat;
}

static conv_problem flattened(const conv_problem *problem) {
    return has_one_window(problem) ? as_one_pixel(problem) : as_pixel_per_frame(problem);
}

static bool supports(const conv_problem *problem) {
    return problem->pass == PASS_INPUT_GRAD && (has_one_window(problem) || has_frames(problem));
}

static double cost(const conv_problem *problem) {
    conv_problem flat = flattened(problem);
    return conv_choose(&flat, ALGORITHM_DIRECT)->cost(&flat) + (double)all_channels(&flat);
}

/* The shared scratch starts with a bias for each of the flat channels. */
static size_t bias_bytes(const conv_problem *flat) {
    return size_round_up(size_mul((size_t)all_channels(flat), dtype_size(flat->dtype)), CACHE_LINE);
}

static scratch_size scratch(const conv_problem *problem) {
    conv_problem flat = flattened(problem);
    scratch_size size = conv_choose(&flat, ALGORITHM_DIRECT)->scratch(&flat);
    size.shared = size_add(size.shared, bias_bytes(&flat));
    return size;
}

static void *repeat_bias(const conv_problem *problem, int64_t taps, const void *bias, void *room) {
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
        given.epilogue.bias = repeat_bias(problem, flat.in_channels / problem->in_channels,
                                          given.epilogue.bias, space->shared);
    const workspace rest = workspace_after(space, bias_bytes(&flat));
    conv_choose(&flat, ALGORITHM_DIRECT)->run(&flat, &given, &rest);
}

const conv_kernel conv_flattened_kernel = {.name = "direct_flattened",
                                           .algorithm = ALGORITHM_DIRECT,
                                           .supports = supports,
                                           .cost = cost,
                                           .scratch = scratch,
                                           .run = run};
