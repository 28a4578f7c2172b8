#include "support/pooling_check.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "kernels/kernel_set.h"
#include "kernels/kernels.h"
#include "kernels/pool/kernel.h"
#include "kernels/scalar.h"
#include "support/conv_case.h"

/* A depthwise convolution's images stand in for pooling's. */
typedef struct {
    conv_problem images;
    pooling_problem whole;
    case_tensor input, output, selector;
    guarded indices;
    pool *workers;
    int64_t seed;
    int failures;
} pooling_case;

typedef struct {
    case_tensor values;
    guarded indices;
} pooled;

typedef struct {
    int64_t kernel, stride;
} window_size;

typedef struct {
    int64_t channels, size[AXES];
    window_size window;
    int64_t pad;
    bool channels_last;
} layer;

/* The first seeds take these, for what random shapes seldom reach. */
static const layer layers[] = {
    {40, {1, 9, 7}, {3, 1}, 1, true},
    {33, {1, 7, 6}, {5, 1}, 2, true},
    {260, {1, 8, 7}, {3, 2}, 1, true},
    {96, {4, 5, 5}, {3, 2}, 1, true},
    {2, {1, 140, 141}, {3, 2}, 1, false},
    {1, {1, 40, 150}, {9, 1}, 4, false},
    {3, {1, 1, 7000}, {4, 4}, 0, false},
    {2, {1, 1, 9000}, {3, 3}, 1, false},
    /* Gradients that are written past the caches, from bands that start anywhere in a line. */
    {1081, {1, 27, 27}, {3, 2}, 0, false},
    {5, {1, 400, 397}, {3, 3}, 1, false},
    {70, {1, 107, 106}, {3, 2}, 1, true},
    {19, {1, 205, 203}, {3, 4}, 0, true}};

/* `square` is NULL for any window. */
static void random_axis(pooling_problem *problem, int axis, int64_t longest,
                        const window_size *square, rng *random) {
    window_axis *along = &problem->axis[axis];
    along->in = random_between(random, 1, longest);
    if (problem->adaptive) {
        along->out = random_between(random, 1, one_in(random, 2) ? 2 : along->in + 2);
        return;
    }
    along->kernel = random_between(random, 1, one_in(random, 6) ? along->in : 4);
    along->stride = one_in(random, 4) ? along->kernel : random_between(random, 1, 3);
    along->dilation = one_in(random, 5) ? random_between(random, 2, 4) : 1;
    if (square)
        *along = (window_axis){
            .in = along->in, .kernel = square->kernel, .stride = square->stride, .dilation = 1};
    int64_t reach = (along->kernel - 1) * along->dilation;
    along->pad = one_in(random, 2) ? 0 : random_between(random, 0, reach);
    problem->pad_after[axis] = one_in(random, 2) ? along->pad : random_between(random, 0, reach);
    int64_t room = along->in + along->pad + problem->pad_after[axis] - reach - 1;
    along->out = max_i64((one_in(random, 3) ? ceil_div : floor_div)(room, along->stride) + 1, 1);
}

/* Few distinct values make ties, between zeros of both signs too. */
static void fill_selector(const case_tensor *selector, rng *random) {
    static const double rare[] = {NAN, INFINITY, -INFINITY};
    bool ties = one_in(random, 2);
    int64_t odds = one_in(random, 4) ? random_between(random, 1, 40) : 0;
    int64_t kinds_from = random_between(random, 0, 2);
    for (int64_t i = 0; i < conv_extent_values(&selector->extent); i++) {
        double value = ties ? (double)random_between(random, -2, 0) : random_unit(random);
        if (odds && one_in(random, odds))
            value = rare[random_between(random, kinds_from, 2)];
        scalar_store(selector->origin, selector->dtype, i,
                     value == 0 && one_in(random, 2) ? -0.0 : value);
    }
}

static void random_shape(pooling_problem *whole, rng *random) {
    static const int64_t longest[] = {6000, 90, 14};
    static const window_size usual[] = {{2, 2}, {3, 2}, {3, 1}, {5, 1}};
    *whole = (pooling_problem){.dtype = one_in(random, 4) ? DTYPE_F64 : DTYPE_F32,
                               .adaptive = one_in(random, 4),
                               .batch = random_between(random, 1, 2),
                               .axis = {UNIT_AXIS, UNIT_AXIS, UNIT_AXIS},
                               .count_include_pad = one_in(random, 2)};
    bool deep = one_in(random, 3);
    whole->channels = random_between(random, 1, !deep ? 4 : one_in(random, 4) ? 300 : 40);
    whole->divisor_override = !whole->adaptive && one_in(random, 6) ? -3 : 0;
    int rank = (int)random_between(random, 1, AXES);
    const window_size *square = one_in(random, 2) ? &usual[random_between(random, 0, 3)] : NULL;
    do
        for (int axis = AXES - rank; axis < AXES; axis++)
            random_axis(whole, axis, deep ? 24 / rank : longest[rank - 1], square, random);
    while (pooling_terms(whole) * whole->axis[0].out * whole->axis[1].out * whole->axis[2].out >
           30000);
}

static void shape_layer(pooling_problem *whole, const layer *given) {
    *whole = (pooling_problem){.dtype = DTYPE_F32, .batch = 1, .channels = given->channels};
    for (int axis = 0; axis < AXES; axis++) {
        const int64_t in = given->size[axis], kernel = in > 1 ? given->window.kernel : 1;
        const int64_t stride = given->window.stride, pad = in > 1 ? given->pad : 0;
        whole->axis[axis] =
            (window_axis){in, (in + 2 * pad - kernel) / stride + 1, kernel, stride, 1, pad};
        whole->pad_after[axis] = pad;
    }
}

static void make_case(pooling_case *test, rng *random) {
    pooling_problem *whole = &test->whole;
    const layer *given = test->seed < (int64_t)COUNT_OF(layers) ? &layers[test->seed] : NULL;
    if (given)
        shape_layer(whole, given);
    else
        random_shape(whole, random);
    test->images = (conv_problem){.dtype = whole->dtype,
                                  .batch = whole->batch,
                                  .groups = whole->channels,
                                  .in_channels = 1,
                                  .out_channels = 1};
    memcpy(test->images.axis, whole->axis, sizeof whole->axis);
    bool channels_last = given ? given->channels_last : one_in(random, 2);
    conv_dense_strides(&test->images, channels_last, channels_last);
    whole->input = test->images.input;
    whole->output = test->images.output;
    test->input = case_tensor_create(&test->images, PASS_INPUT_GRAD, one_in(random, 2));
    test->selector = case_tensor_create(&test->images, PASS_INPUT_GRAD, one_in(random, 2));
    test->output = case_tensor_create(&test->images, PASS_FORWARD, one_in(random, 2));
    case_tensor_fill(&test->input, VALUES_SMALL_INTEGERS, random);
    case_tensor_fill(&test->output, VALUES_SMALL_INTEGERS, random);
    fill_selector(&test->selector, random);
}

static void expect(pooling_case *test, bool holds, pooling_pass pass, const char *fault) {
    if (holds)
        return;
    printf("SEED=%" PRId64 " pooling pass %d%s on %s: %s\n", test->seed, pass,
           test->whole.adaptive ? " (adaptive)" : "", isa_names[kernels_isa()], fault);
    conv_problem_print(&test->images);
    test->failures++;
}

static void run_part(pooling_case *test, const pooling_problem *problem, pooling_operands operands,
                     const pooled *result) {
    const range *part = problem->part;
    bool writes_input = pooling_writes_input(problem);
    int64_t start = image_offset(&result->values.strides, 0, 0, part[AXIS_D].begin,
                                 part[AXIS_H].begin, part[AXIS_W].begin);
    *(writes_input ? &operands.input : &operands.output) =
        (char *)result->values.origin + (size_t)start * dtype_size(problem->dtype);
    if (result->indices.data)
        operands.indices = (int64_t *)result->indices.data + start;
    pooling_plan plan;
    pooling_plan_make(&plan, problem, problem->reference);
    const image_box box = pooling_written_box(problem);
    test_workspace opened = test_workspace_open(test->workers, plan.scratch);
    expect(test, pooling_run(&plan, &box, &operands, &opened.space), problem->pass,
           "reports a stray index");
    test_workspace_close(&opened);
}

/* `pieces` cuts the outermost axis that is longer than 1, as streaming would. */
static pooled run(pooling_case *test, pooling_pass pass, bool with_indices, int64_t pieces) {
    pooling_problem problem = test->whole;
    problem.pass = pass;
    problem.reference = pieces == 0;
    bool writes_input = pooling_writes_input(&problem);
    pooled result = {.values = case_tensor_create(
                         &test->images, writes_input ? PASS_INPUT_GRAD : PASS_FORWARD, 0)};
    pooling_operands operands = {.input =
                                     (pass == POOLING_MAX ? test->selector : test->input).origin,
                                 .output = test->output.origin,
                                 .selector = test->selector.origin};
    if (with_indices && pass == POOLING_MAX)
        result.indices = guarded_create((size_t)conv_extent_values(&result.values.extent) * 8, 0);
    else if (with_indices)
        operands.indices = (int64_t *)test->indices.data;
    int cut = AXIS_W;
    for (int axis = AXIS_W; axis >= 0; axis--) {
        problem.part[axis] = (range){0, result.values.extent.size[axis]};
        cut = problem.part[axis].end > 1 ? axis : cut;
    }
    int64_t length = problem.part[cut].end, size = ceil_div(length, max_i64(pieces, 1));
    for (int64_t piece = 0; piece * size < length; piece++) {
        problem.part[cut] = range_piece(piece, size, length);
        run_part(test, &problem, operands, &result);
    }
    return result;
}

static bool same_bytes(const guarded *a, const guarded *b) {
    return !a->data || !memcmp(a->data, b->data, a->bytes);
}

static void check_pass(pooling_case *test, pooling_pass pass, const pooled *expected, rng *random) {
    bool averages = pass == POOLING_AVERAGE || pass == POOLING_AVERAGE_GRAD;
    for (int with_indices = 0; with_indices <= !averages; with_indices++) {
        /* Only a whole gradient is written past the caches. */
        bool uncut =
            pass == POOLING_MAX_GRAD && with_indices && test->seed < (int64_t)COUNT_OF(layers);
        pooled actual = run(test, pass, with_indices, random_between(random, 1, uncut ? 1 : 3));
        double tolerance = test->whole.dtype == DTYPE_F64 ? 1e-12 : 1e-5;
        expect(test,
               averages ? case_tensor_error(&actual.values, &expected->values) <= tolerance
                        : same_bytes(&actual.values.memory, &expected->values.memory),
               pass, "values differ from the reference");
        expect(test, same_bytes(&actual.indices, &test->indices), pass, "indices differ");
        guarded_free(&actual.values.memory);
        guarded_free(&actual.indices);
    }
}

static bool adjoint(const pooling_case *test, const pooled *forward, const pooled *backward) {
    double at_output = case_tensor_dot(&forward->values, &test->output);
    double at_input = case_tensor_dot(&backward->values, &test->input);
    return fabs(at_output - at_input) <= 1e-3 + 1e-5 * fabs(at_input);
}

static void check_case(pooling_case *test, rng *random) {
    pooled expected[POOLING_AVERAGE_GRAD + 1];
    for (pooling_pass pass = 0; pass < COUNT_OF(expected); pass++) {
        expected[pass] = run(test, pass, pass <= POOLING_MAX_GATHER, 0);
        test->indices = expected[POOLING_MAX].indices;
        for (isa set = 0; set < ISA_COUNT; set++) {
            kernels_init(set);
            if (kernels_isa() == set)
                check_pass(test, pass, &expected[pass], random);
        }
    }
    expect(test, adjoint(test, &expected[POOLING_MAX_GATHER], &expected[POOLING_MAX_GRAD]),
           POOLING_MAX_GRAD, "is not an adjoint");
    expect(test, adjoint(test, &expected[POOLING_AVERAGE], &expected[POOLING_AVERAGE_GRAD]),
           POOLING_AVERAGE_GRAD, "is not an adjoint");
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        guarded_free(&expected[i].values.memory);
}

int check_pooling_kernels(void) {
    pooling_case test = {.workers = pool_create(2)};
    int64_t first = setting("SEED", 0), end = first + setting("CASES", 400);
    for (test.seed = first; test.seed < end && test.failures < 5; test.seed++) {
        rng random = {(uint64_t)test.seed};
        make_case(&test, &random);
        check_case(&test, &random);
        guarded_free(&test.input.memory);
        guarded_free(&test.output.memory);
        guarded_free(&test.selector.memory);
        guarded_free(&test.indices);
    }
    pool_destroy(test.workers);
    printf("%" PRId64 " pooling cases, %d failed\n", test.seed - first, test.failures);
    return test.failures;
}
