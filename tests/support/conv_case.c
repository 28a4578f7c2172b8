#include "support/conv_case.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "kernels/scalar.h"

/* Upper bounds for one kind of layer. Kernel 0 stands for 3, which Winograd is mostly about,
 * stride 0 for windows that lie side by side, dilation 0 for odd filters that are padded to keep
 * the size, and pixels 0 for an image of one window. */
typedef struct {
    int64_t groups, in_channels, out_channels, kernel, stride, dilation, pixels;
} layer_kind;

static const layer_kind layer_kinds[] = {
    {3, 5, 5, 4, 4, 3, 60},       /* Tiny, with every parameter at once. */
    {2, 40, 70, 5, 3, 3, 500},    /* General. */
    {1, 70, 70, 0, 1, 1, 1500},   /* 3-tap. */
    {2, 40, 40, 0, 1, 6, 1200},   /* Dilated 3-tap. */
    {1, 300, 300, 0, 1, 1, 60},   /* Deep 3-tap. */
    {2, 90, 400, 4, 2, 2, 50},    /* Large weights on few pixels. */
    {1, 24, 24, 20, 1, 3, 300},   /* A vocoder's. */
    {1, 40, 40, 7, 2, 1, 900},    /* Larger and strided. */
    {2, 300, 150, 1, 2, 1, 900},  /* Pointwise. */
    {1, 1400, 1400, 1, 1, 1, 80}, /* Deep pointwise. */
    {3, 450, 90, 1, 0, 1, 200},   /* Pointwise over every pixel. */
    {1, 50, 50, 9, 0, 1, 4000},   /* Patches. */
    {1, 4, 70, 7, 4, 1, 4000},    /* A stem. */
    {1, 70, 4, 5, 2, 1, 3000},    /* A head. */
    {70, 1, 1, 7, 2, 2, 2500},    /* Depthwise. */
    {40, 1, 1, 0, 2, 1, 4000},    /* Depthwise 3-tap. */
    {30, 1, 2, 7, 1, 0, 1500},    /* Depthwise that keeps the size. */
    {300, 1, 1, 16, 4, 3, 300},   /* Depthwise with many channels, in any window. */
    {8, 1, 1, 7, 1, 2, 3000},     /* Depthwise with few channels. */
    {20, 1, 2, 5, 2, 3, 70000},   /* Depthwise on large images. */
    {12, 1, 3, 5, 3, 2, 900},     /* Depthwise with a multiplier. */
    {9, 9, 9, 0, 2, 1, 900},      /* Narrow groups. */
    {3, 1, 1, 24, 1, 1, 40000},   /* An image filter. */
    {2, 3, 3, 400, 2, 2, 30000},  /* A long filter. */
    {3, 70, 70, 6, 2, 1, 0},      /* Fully connected. */
};

static int64_t integer_root(int64_t value, int degree) {
    for (int64_t root = 1;; root++) {
        int64_t power = 1;
        for (int i = 0; i < degree; i++)
            power *= root + 1;
        if (power > value)
            return root;
    }
}

static int64_t random_channels(rng *random, int64_t most) {
    int64_t channels = random_between(random, 1, most);
    return channels > 8 && one_in(random, 3) ? channels / 8 * 8 : channels;
}

static void random_window(window_axis *window, const layer_kind *kind, rng *random) {
    window->kernel = kind->kernel ? random_between(random, 1, kind->kernel) : 3;
    window->stride = kind->stride == 0   ? window->kernel
                     : one_in(random, 3) ? 1
                                         : random_between(random, 1, kind->stride);
    window->dilation =
        kind->dilation == 0 || one_in(random, 2) ? 1 : random_between(random, 1, kind->dilation);
}

/* Mostly what a request gives; sometimes what a part of one does, where `out` is free. */
static void random_sizes(window_axis *window, int64_t longest, rng *random) {
    int64_t reach = (window->kernel - 1) * window->dilation;
    window->in = random_between(random, one_in(random, 4) ? 1 : (longest + 1) / 2, longest);
    if (one_in(random, 8)) {
        window->pad = random_between(random, -window->in - 1, reach + window->in + 1);
        window->out = random_between(random, 1, window->in / window->stride + 4);
        return;
    }
    window->pad = one_in(random, 2) ? reach / 2 : random_between(random, 0, reach + 1);
    int64_t after = one_in(random, 4) ? random_between(random, 0, reach) : window->pad;
    window->out = max_i64((window->in + window->pad + after - reach - 1) / window->stride + 1, 1);
}

static void cover_with_windows(window_axis *window) {
    window->out = ceil_div(window->in, window->stride);
    window->in = window->out * window->stride;
    window->pad = 0;
}

static void keep_size(window_axis *window) {
    window->kernel |= 1;
    window->pad = window->kernel / 2;
    window->out = window->in;
}

static void fit_one_window(window_axis *window) {
    window->in = window->kernel;
    window->out = 1;
    window->pad = 0;
}

static conv_problem random_problem(const layer_kind *kind, rng *random) {
    conv_problem problem = {.pass = (conv_pass)random_between(random, 0, PASSES - 1),
                            .dtype = one_in(random, 4) ? DTYPE_F64 : DTYPE_F32,
                            .batch = one_in(random, 2) ? 1 : random_between(random, 2, 5),
                            .groups = random_channels(random, kind->groups),
                            .in_channels = random_channels(random, kind->in_channels),
                            .out_channels = random_channels(random, kind->out_channels),
                            .axis = {UNIT_AXIS, UNIT_AXIS, UNIT_AXIS}};
    problem.hints = random_bits(random) & (HINT_PACKED | HINT_RECTIFIED | HINT_UNEVEN);
    int rank = one_in(random, 2) ? 2 : (int)random_between(random, 1, AXES);
    bool square = !one_in(random, 3);
    for (int axis = AXIS_W; axis >= AXES - rank; axis--) {
        if (square && axis != AXIS_W)
            problem.axis[axis] = problem.axis[AXIS_W];
        else
            random_window(&problem.axis[axis], kind, random);
        random_sizes(&problem.axis[axis], integer_root(kind->pixels, rank), random);
        if (kind->stride == 0 && !one_in(random, 6))
            cover_with_windows(&problem.axis[axis]);
        if (kind->dilation == 0 && (axis == AXIS_W || !one_in(random, 4)))
            keep_size(&problem.axis[axis]);
        if (kind->pixels == 0)
            fit_one_window(&problem.axis[axis]);
    }
    return problem;
}

static conv_problem problem_within(const layer_kind *kind, rng *random, double max_flops) {
    for (;;) {
        conv_problem problem = random_problem(kind, random);
        int64_t weights =
            problem.groups * problem.in_channels * problem.out_channels * conv_taps(&problem);
        /* An input gradient may visit every tap for every input, however few the outputs. */
        double visits = (double)(weights * problem.batch) * (double)conv_input_pixels(&problem);
        if (conv_flops(&problem) <= max_flops && visits <= 8 * max_flops && weights < (int64_t)MIB)
            return problem;
    }
}

conv_problem conv_random_sizes(rng *random, double max_flops) {
    return problem_within(&layer_kinds[random_bits(random) % COUNT_OF(layer_kinds)], random,
                          max_flops);
}

conv_problem conv_transform_problem(rng *random, double max_flops) {
    static const layer_kind kinds[] = {{1, 64, 16, 0, 1, 1, 900},  {2, 24, 8, 5, 2, 2, 2000},
                                       {2, 1, 1, 40, 1, 1, 20000}, {1, 1, 2, 1500, 1, 1, 12000},
                                       {2, 2, 2, 900, 2, 2, 9000}, {20, 1, 1, 300, 1, 1, 2000}};
    const layer_kind *kind = &kinds[random_bits(random) % COUNT_OF(kinds)];
    conv_problem problem = problem_within(kind, random, max_flops);
    for (int tries = 0; tries < 20 && conv_flops(&problem) < max_flops / 8; tries++)
        problem = problem_within(kind, random, max_flops);
    conv_random_strides(&problem, random);
    return problem;
}

static conv_extent extent_of(const conv_problem *problem, conv_pass writer) {
    conv_problem written = *problem;
    written.pass = writer;
    return conv_result_extent(&written);
}

static image_strides strides_within(conv_extent extent, int64_t spare, bool channels_last) {
    int64_t size[AXES] = {extent.size[AXIS_D], extent.size[AXIS_H] + spare,
                          extent.size[AXIS_W] + spare};
    return image_strides_dense(extent.channels + spare, size, channels_last);
}

static filter_strides as_filter(image_strides strides) {
    return (filter_strides){strides.batch,
                            strides.channel,
                            {strides.axis[AXIS_D], strides.axis[AXIS_H], strides.axis[AXIS_W]}};
}

void conv_dense_strides(conv_problem *problem, bool input_last, bool output_last) {
    problem->input = strides_within(extent_of(problem, PASS_INPUT_GRAD), 0, input_last);
    problem->output = strides_within(extent_of(problem, PASS_FORWARD), 0, output_last);
    problem->weight = as_filter(strides_within(extent_of(problem, PASS_WEIGHT_GRAD), 0, false));
}

conv_problem conv_fully_connected_problem(rng *random) {
    const bool tall = one_in(random, 2);
    conv_problem problem = {.pass = (conv_pass)random_between(random, 0, 2),
                            .dtype = one_in(random, 4) ? DTYPE_F64 : DTYPE_F32,
                            .batch = random_between(random, 1, 4),
                            .groups = 1,
                            .in_channels = random_between(random, 1, tall ? 12 : 1200),
                            .out_channels = random_between(random, 1, tall ? 1200 : 12),
                            .axis = {UNIT_AXIS, UNIT_AXIS, UNIT_AXIS}};
    for (int axis = AXIS_H; axis < AXES; axis++)
        problem.axis[axis].in = problem.axis[axis].kernel = random_between(random, 1, 4);
    conv_dense_strides(&problem, false, one_in(random, 2));
    return problem;
}

/* Layers that random shapes seldom give, padded by half of their filter. */
typedef struct {
    conv_pass pass;
    enum { LAST, FIRST } channels_come;
    int64_t batch, groups, in_channels, out_channels, size[2], kernel[2], stride;
} rare_layer;

static const rare_layer rare_layers[] = {
    /* A large filter over pixels or rows that share their cache sets, which are therefore copied.
     */
    {PASS_FORWARD, LAST, 1, 256, 1, 1, {13, 9}, {5, 11}, 1},
    {PASS_WEIGHT_GRAD, LAST, 1, 256, 1, 1, {6, 17}, {7, 7}, 1},
    {PASS_INPUT_GRAD, FIRST, 1, 2, 1, 1, {19, 1024}, {5, 5}, 1},
    {PASS_FORWARD, LAST, 1, 3, 1, 1, {18, 1024}, {5, 3}, 1},
    /* Several pieces of channels, the last of which would have less than a vector. */
    {PASS_FORWARD, LAST, 2, 899, 1, 1, {5, 7}, {3, 3}, 1},
    {PASS_INPUT_GRAD, LAST, 1, 512, 1, 1, {9, 6}, {3, 3}, 1},
    {PASS_WEIGHT_GRAD, LAST, 2, 515, 1, 1, {7, 7}, {3, 3}, 1},
    /* Bands of rows, the last of them short, and channels that don't fill their last vector. */
    {PASS_FORWARD, LAST, 2, 37, 1, 1, {14, 9}, {3, 3}, 1},
    {PASS_INPUT_GRAD, LAST, 1, 48, 1, 1, {17, 2}, {3, 3}, 1},
    {PASS_FORWARD, LAST, 2, 37, 1, 1, {27, 9}, {3, 3}, 2},
    {PASS_FORWARD, LAST, 1, 100, 1, 1, {11, 700}, {3, 3}, 2},
    /* Planes whose rows end anywhere in a vector, or many times in one, and one in several boxes.
     */
    {PASS_FORWARD, FIRST, 2, 9, 1, 1, {19, 19}, {3, 3}, 1},
    {PASS_INPUT_GRAD, FIRST, 3, 70, 1, 1, {8, 16}, {3, 3}, 1},
    {PASS_FORWARD, FIRST, 1, 11, 1, 2, {21, 2}, {3, 3}, 1},
    {PASS_FORWARD, FIRST, 3, 4, 1, 1, {2, 3}, {3, 3}, 1},
    {PASS_INPUT_GRAD, FIRST, 1, 2, 1, 1, {150, 250}, {3, 3}, 1},
    /* Groups that divide a vector. */
    {PASS_FORWARD, LAST, 2, 9, 4, 4, {9, 18}, {3, 3}, 1},
    {PASS_INPUT_GRAD, LAST, 1, 5, 8, 8, {15, 9}, {3, 3}, 2},
    {PASS_WEIGHT_GRAD, LAST, 2, 19, 2, 2, {9, 18}, {5, 3}, 1},
    {PASS_WEIGHT_GRAD, FIRST, 1, 3, 16, 16, {8, 7}, {3, 3}, 2},
    {PASS_FORWARD, FIRST, 1, 8, 8, 8, {6, 7}, {3, 3}, 1},
    /* 1x1 on an odd square, which has one pixel more than whole vectors. */
    {PASS_FORWARD, FIRST, 2, 2, 210, 21, {7, 7}, {1, 1}, 1},
    {PASS_FORWARD, FIRST, 2, 1, 24, 40, {17, 17}, {1, 1}, 1},
    {PASS_INPUT_GRAD, FIRST, 2, 3, 13, 30, {17, 17}, {1, 1}, 1},
    {PASS_FORWARD, LAST, 2, 2, 210, 21, {7, 7}, {1, 1}, 1},
    {PASS_INPUT_GRAD, LAST, 2, 1, 58, 24, {17, 17}, {1, 1}, 1},
    /* Rows and a filter that are whole frames of one stride. */
    {PASS_INPUT_GRAD, FIRST, 2, 1, 1, 20, {1, 360}, {1, 48}, 12},
    /* Dot products whose terms come in several chunks, for many windows and for one. */
    {PASS_FORWARD, FIRST, 1, 2, 150, 13, {3, 3}, {3, 3}, 1},
    {PASS_FORWARD, LAST, 2, 1, 1301, 11, {2, 3}, {1, 1}, 1},
    {PASS_FORWARD, FIRST, 1, 1, 471, 10, {2, 2}, {3, 3}, 2},
    /* Tap by tap, in bands that end inside an image, and in several chunks of channels. */
    {PASS_FORWARD, FIRST, 3, 1, 5, 20, {15, 15}, {3, 3}, 1},
    {PASS_INPUT_GRAD, LAST, 3, 2, 7, 6, {17, 13}, {5, 3}, 2},
    {PASS_FORWARD, LAST, 1, 1, 530, 9, {4, 5}, {3, 3}, 1},
    {PASS_INPUT_GRAD, FIRST, 2, 1, 9, 530, {3, 3}, {3, 3}, 2},
    /* Wide enough to skip zeros: an odd panel and a part of one, short runs, and several blocks. */
    {PASS_FORWARD, LAST, 1, 1, 100, 250, {7, 5}, {1, 1}, 1},
    {PASS_FORWARD, LAST, 1, 1, 70, 192, {7, 8}, {3, 3}, 2},
    {PASS_FORWARD, LAST, 1, 2, 700, 128, {3, 3}, {1, 1}, 1},
    /* So few of Winograd's tiles that its filter stays in registers. */
    {PASS_FORWARD, FIRST, 1, 1, 70, 75, {7, 7}, {3, 3}, 1},
    {PASS_INPUT_GRAD, LAST, 1, 1, 40, 70, {8, 9}, {3, 3}, 1},
    {PASS_FORWARD, FIRST, 1, 2, 35, 40, {12, 12}, {4, 4}, 2},
    {PASS_FORWARD, FIRST, 1, 1, 40, 70, {12, 12}, {5, 5}, 2},
};

static const rare_layer deep_layers[DEEP_LAYERS] = {
    {PASS_FORWARD, FIRST, 1, 1, 8192, 1, {7, 7}, {7, 7}, 1},
    {PASS_INPUT_GRAD, LAST, 1, 1, 1, 8192, {7, 7}, {7, 7}, 1},
    {PASS_FORWARD, LAST, 1, 1, 60000, 1, {3, 3}, {3, 3}, 1},
    {PASS_INPUT_GRAD, FIRST, 1, 1, 8, 30000, {3, 3}, {3, 3}, 1},
    {PASS_FORWARD, FIRST, 1, 1, 500000, 2, {1, 1}, {1, 1}, 1},
    {PASS_INPUT_GRAD, FIRST, 1, 1, 64, 40000, {1, 1}, {1, 1}, 1},
    {PASS_FORWARD, FIRST, 1, 1, 20000, 8, {1, 20}, {1, 1}, 1},
    {PASS_FORWARD, LAST, 1, 16, 1, 1, {1, 20000}, {1, 30001}, 2000},
    {PASS_WEIGHT_GRAD, FIRST, 1, 1, 2, 2, {700, 700}, {3, 3}, 1},
    {PASS_WEIGHT_GRAD, LAST, 30000, 2, 1, 1, {4, 4}, {3, 3}, 1},
    {PASS_WEIGHT_GRAD, FIRST, 300000, 1, 3, 3, {1, 1}, {1, 1}, 1},
};

static window_axis rare_window(const rare_layer *layer, int index) {
    const int64_t size = layer->size[index], kernel = layer->kernel[index];
    return (window_axis){.in = size,
                         .out = ceil_div(size, layer->stride),
                         .kernel = kernel,
                         .stride = layer->stride,
                         .dilation = 1,
                         .pad = kernel / 2};
}

static conv_problem problem_of(const rare_layer *layer) {
    conv_problem problem = {.pass = layer->pass,
                            .dtype = DTYPE_F32,
                            .batch = layer->batch,
                            .groups = layer->groups,
                            .in_channels = layer->in_channels,
                            .out_channels = layer->out_channels,
                            .axis = {UNIT_AXIS, rare_window(layer, 0), rare_window(layer, 1)}};
    conv_dense_strides(&problem, layer->channels_come == LAST, layer->channels_come == LAST);
    return problem;
}

bool conv_rare_problem(conv_problem *problem, int64_t index) {
    if (index < 0 || index >= (int64_t)COUNT_OF(rare_layers))
        return false;
    *problem = problem_of(&rare_layers[index]);
    return true;
}

conv_problem conv_deep_problem(int64_t index) {
    return problem_of(&deep_layers[index % DEEP_LAYERS]);
}

static void shuffle_filter(conv_problem *problem, rng *random) {
    conv_extent extent = extent_of(problem, PASS_WEIGHT_GRAD);
    filter_strides *weight = &problem->weight;
    int64_t *strides[] = {&weight->out_channel, &weight->in_channel, &weight->axis[AXIS_D],
                          &weight->axis[AXIS_H], &weight->axis[AXIS_W]};
    int64_t sizes[] = {extent.items, extent.channels, extent.size[AXIS_D], extent.size[AXIS_H],
                       extent.size[AXIS_W]};
    int64_t step = 1;
    for (int64_t last = (int64_t)COUNT_OF(sizes) - 1; last >= 0; last--) {
        int64_t pick = random_between(random, 0, last);
        *strides[pick] = step;
        step *= sizes[pick];
        strides[pick] = strides[last];
        sizes[pick] = sizes[last];
    }
}

void conv_random_strides(conv_problem *problem, rng *random) {
    bool input_last = one_in(random, 2), output_last = one_in(random, 6) != input_last;
    conv_dense_strides(problem, input_last, output_last);
    if (one_in(random, 5))
        problem->input = strides_within(extent_of(problem, PASS_INPUT_GRAD), 1, input_last);
    if (one_in(random, 5))
        problem->output = strides_within(extent_of(problem, PASS_FORWARD), 1, output_last);
    if (one_in(random, 3))
        shuffle_filter(problem, random);
    if (one_in(random, 6))
        for (int axis = 0; axis < AXES; axis++)
            problem->weight.axis[axis] *= -1;
    bool bare = problem->in_channels == 1 && problem->out_channels == 1;
    if (bare && problem->pass != PASS_WEIGHT_GRAD && one_in(random, 5))
        problem->weight.out_channel = 0;
}

static image_strides strides_of(const conv_problem *problem, conv_pass writer) {
    const filter_strides *weight = &problem->weight;
    if (writer == PASS_WEIGHT_GRAD)
        return (image_strides){weight->out_channel,
                               weight->in_channel,
                               {weight->axis[AXIS_D], weight->axis[AXIS_H], weight->axis[AXIS_W]}};
    return writer == PASS_FORWARD ? problem->output : problem->input;
}

void conv_problem_print(const conv_problem *problem) {
    static const char *const passes[] = {"forward", "input gradient", "weight gradient"};
    static const char *const tensors[] = {"output", "input", "weight"};
    printf("  %s, %s, batch %" PRId64 ", %" PRId64 " groups of %" PRId64 " -> %" PRId64 "\n",
           passes[problem->pass], dtype_name(problem->dtype), problem->batch, problem->groups,
           problem->in_channels, problem->out_channels);
    for (const window_axis *axis = problem->axis; axis < problem->axis + AXES; axis++)
        printf("  in %" PRId64 " out %" PRId64 " kernel %" PRId64 " stride %" PRId64
               " dilation %" PRId64 " pad %" PRId64 "\n",
               axis->in, axis->out, axis->kernel, axis->stride, axis->dilation, axis->pad);
    for (conv_pass writer = 0; writer <= PASS_WEIGHT_GRAD; writer++) {
        image_strides of = strides_of(problem, writer);
        printf("  %s strides %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 "\n",
               tensors[writer], of.batch, of.channel, of.axis[0], of.axis[1], of.axis[2]);
    }
    fflush(stdout);
}

case_tensor case_tensor_create(const conv_problem *problem, conv_pass writer, bool guard_start) {
    case_tensor tensor = {.dtype = problem->dtype,
                          .extent = extent_of(problem, writer),
                          .strides = strides_of(problem, writer)};
    int64_t before = 0, after = (tensor.extent.items - 1) * tensor.strides.batch +
                                (tensor.extent.channels - 1) * tensor.strides.channel;
    for (int axis = 0; axis < AXES; axis++) {
        int64_t reach = (tensor.extent.size[axis] - 1) * tensor.strides.axis[axis];
        before += max_i64(-reach, 0);
        after += max_i64(reach, 0);
    }
    size_t element = dtype_size(tensor.dtype);
    tensor.memory = guarded_create((size_t)(before + 1 + after) * element, guard_start);
    tensor.origin = tensor.memory.data + (size_t)before * element;
    return tensor;
}

int64_t case_tensor_offset(const case_tensor *tensor, int64_t index) {
    image_point point = image_point_at(index, tensor->extent.channels, tensor->extent.size);
    return image_point_offset(&tensor->strides, &point);
}

static double random_value(value_kind kind, rng *random) {
    if (kind == VALUES_SMALL_INTEGERS)
        return (double)random_between(random, -3, 3);
    return kind == VALUES_CENTRED ? 2 * random_unit(random) - 1 : random_unit(random);
}

void case_tensor_fill(const case_tensor *tensor, value_kind kind, rng *random) {
    int64_t width = tensor->extent.size[AXIS_W];
    const double level = kind == VALUES_FLAT ? random_value(kind, random) : 0;
    for (int64_t row = 0; row < conv_extent_values(&tensor->extent); row += width) {
        int64_t start = case_tensor_offset(tensor, row);
        for (int64_t x = 0; x < width; x++)
            scalar_store(tensor->origin, tensor->dtype, start + x * tensor->strides.axis[AXIS_W],
                         kind == VALUES_FLAT ? level : random_value(kind, random));
    }
}

double case_tensor_error(const case_tensor *actual, const case_tensor *expected) {
    double largest = 0, worst = 0;
    int64_t count = (int64_t)(actual->memory.bytes / dtype_size(actual->dtype));
    for (int64_t i = 0; i < count; i++) {
        double got = scalar_load(actual->memory.data, actual->dtype, i);
        double want = scalar_load(expected->memory.data, actual->dtype, i);
        if (isfinite(want) && isfinite(got)) {
            largest = fmax(largest, fabs(want));
            worst = fmax(worst, fabs(got - want));
        } else if (got != want && !(isnan(got) && isnan(want))) {
            return INFINITY;
        }
    }
    /* Values are about 1, so a result far smaller than that has cancelled by chance. */
    return worst / fmax(largest, 1);
}

double case_tensor_dot(const case_tensor *a, const case_tensor *b) {
    double sum = 0;
    for (int64_t index = 0; index < conv_extent_values(&a->extent); index++) {
        int64_t offset = case_tensor_offset(a, index);
        sum += scalar_load(a->origin, a->dtype, offset) * scalar_load(b->origin, b->dtype, offset);
    }
    return sum;
}

conv_case conv_case_create(const conv_problem *problem, value_kind kind, rng *random) {
    conv_case test = {.problem = *problem};
    for (conv_pass writer = 0; writer <= PASS_WEIGHT_GRAD; writer++) {
        test.tensors[writer] = case_tensor_create(problem, writer, one_in(random, 3));
        case_tensor_fill(&test.tensors[writer], kind, random);
    }
    return test;
}

void conv_case_add_epilogue(conv_case *test, bool fused, value_kind kind, rng *random) {
    const conv_problem *problem = &test->problem;
    if (problem->pass == PASS_WEIGHT_GRAD)
        return;
    int64_t channels = conv_result_extent(problem).channels;
    test->bias = guarded_create((size_t)channels * dtype_size(problem->dtype), false);
    for (int64_t channel = 0; channel < channels; channel++)
        scalar_store(test->bias.data, problem->dtype, channel, random_value(kind, random));
    test->epilogue.bias = test->bias.data;
    if (fused) {
        test->addend = case_tensor_create(problem, problem->pass, false);
        case_tensor_fill(&test->addend, kind, random);
        test->epilogue.addend = test->addend.origin;
        test->epilogue.clamps = true;
        test->epilogue.low = -1, test->epilogue.high = 6;
    }
}

static void add_places(dtype type, void *values, const pixel_rows *rows) {
    for (int64_t pixel = 0; pixel < rows->pixels; pixel++) {
        for (int64_t i = 0; i < rows->channels; i++) {
            const int64_t at = pixel * rows->pixel_stride + i;
            const int64_t step = 1 + (rows->offset + at) % 3 + (rows->channel + i) % 2;
            scalar_store(values, type, at, scalar_load(values, type, at) + (double)step);
        }
    }
}

static void add_places_f32(const epilogue_chain *self, void *values, const pixel_rows *rows) {
    (void)self;
    add_places(DTYPE_F32, values, rows);
}

static void add_places_f64(const epilogue_chain *self, void *values, const pixel_rows *rows) {
    (void)self;
    add_places(DTYPE_F64, values, rows);
}

void conv_case_add_chain(conv_case *test) {
    static const epilogue_chain chains[] = {{.apply = add_places_f32}, {.apply = add_places_f64}};
    const conv_pass pass = test->problem.pass;
    if (pass != PASS_WEIGHT_GRAD && test->tensors[pass].strides.channel == 1)
        test->epilogue.chain = &chains[test->problem.dtype == DTYPE_F64];
}

conv_operands conv_case_operands(const conv_case *test, const case_tensor *result) {
    void *origins[PASSES];
    for (conv_pass writer = 0; writer <= PASS_WEIGHT_GRAD; writer++)
        origins[writer] = (writer == test->problem.pass ? result : &test->tensors[writer])->origin;
    return (conv_operands){.input = origins[PASS_INPUT_GRAD],
                           .weight = origins[PASS_WEIGHT_GRAD],
                           .output = origins[PASS_FORWARD],
                           .epilogue = test->epilogue};
}

void conv_case_free(conv_case *test) {
    for (int i = 0; i < PASSES; i++)
        guarded_free(&test->tensors[i].memory);
    guarded_free(&test->addend.memory);
    guarded_free(&test->bias);
}
