#include "support/pooling_check.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "kernels/kernel_set.h"
#include "kernels/kernels.h"
#include "kernels/scalar.h"
#include "support/conv_case.h"

enum { POOLING_PASSES = POOLING_AVERAGE_GRAD + 1, LEAST_REACH_PERCENT = 3 };

#define BIT(pass) (1U << (pass))
#define FORWARD_AND_AVERAGE_GRAD \
    (BIT(POOLING_MAX) | BIT(POOLING_AVERAGE) | BIT(POOLING_AVERAGE_GRAD))

/* The passes in which each kernel must be met, on each instruction set. */
static const struct {
    const char *name;
    unsigned passes;
} kernels[] = {{"global", FORWARD_AND_AVERAGE_GRAD}, {"nchw", FORWARD_AND_AVERAGE_GRAD},
               {"nhwc", FORWARD_AND_AVERAGE_GRAD},   {"separable", FORWARD_AND_AVERAGE_GRAD},
               {"scatter", BIT(POOLING_MAX_GRAD)},   {"reference", BIT(POOLING_MAX_GATHER)}};

/* Indices are held as tensors of float64, for its size. */
typedef struct {
    pooling_problem problem;
    case_tensor input, output, selector, indices;
    bool written_last[2]; /* Whether the output and the input are channels last. */
    pool *alone, *several;
    rng random;
    int64_t seed, reached[ISA_COUNT][COUNT_OF(kernels)][POOLING_PASSES];
    int failures;
} pooling_case;

typedef struct {
    case_tensor values, indices;
    bool valid;
} pooled;

typedef struct {
    int64_t kernel, stride;
} window_size;

typedef struct {
    int64_t channels, size[AXES];
    window_size window; /* A kernel of 0 is global. */
    int64_t pad;
    bool channels_last;
} layer;

/* The first seeds take these, for what random shapes seldom reach. */
static const layer layers[] = {
    /* Several tiles, on each axis. */
    {70, {1, 47, 46}, {3, 2}, 1, true},
    {1100, {1, 8, 7}, {3, 2}, 1, true},
    {40, {9, 15, 15}, {3, 2}, 1, true},
    {2, {1, 300, 241}, {3, 2}, 1, false},
    {1, {1, 1, 70000}, {3, 3}, 1, false},
    {3, {1, 90, 301}, {2, 2}, 0, true},
    {1, {1, 80, 600}, {35, 7}, 17, false},
    {17, {1, 80, 70}, {9, 1}, 4, true},
    /* Signals that are cut into segments. */
    {1, {1, 1, 20000}, {41, 1}, 20, false},
    {2, {1, 1, 30000}, {70, 3}, 5, true},
    /* Sums that are long, and gradients that many windows share. */
    {1, {1, 700, 500}, {0, 0}, 0, false},
    {19, {1, 130, 100}, {0, 0}, 0, true},
    {2, {1, 1, 90000}, {40000, 30000}, 0, false},
    {1, {1, 1, 40020}, {40000, 1}, 0, false},
    {1, {1, 1, 100010}, {100000, 1}, 0, false},
    {1, {1, 66, 66}, {33, 1}, 0, false}};

static int64_t between(pooling_case *test, int64_t low, int64_t high) {
    return random_between(&test->random, low, high);
}

static bool chance(pooling_case *test, int64_t odds) {
    return one_in(&test->random, odds);
}

/* `square` is NULL for any window. */
static void random_axis(pooling_case *test, int axis, int64_t longest, const window_size *square) {
    window_axis *along = &test->problem.axis[axis];
    along->in = between(test, 1, longest);
    if (test->problem.adaptive) {
        along->out = square ? 1 : between(test, 1, chance(test, 3) ? 2 : along->in + 2);
        return;
    }
    along->kernel = between(test, 1, chance(test, 3) ? along->in : 4);
    along->stride = chance(test, 4) ? along->kernel : between(test, 1, 3);
    along->dilation = chance(test, 5) ? between(test, 2, 4) : 1;
    if (square)
        *along = (window_axis){
            .in = along->in, .kernel = square->kernel, .stride = square->stride, .dilation = 1};
    const int64_t reach = (along->kernel - 1) * along->dilation;
    along->pad = chance(test, 2) ? 0 : between(test, 0, reach);
    const int64_t after = test->problem.pad_after[axis] =
        chance(test, 2) ? along->pad : between(test, 0, reach);
    const int64_t room = along->in + along->pad + after - reach - 1;
    along->out = max_i64((chance(test, 3) ? ceil_div : floor_div)(room, along->stride) + 1, 1);
}

static void random_shape(pooling_case *test) {
    static const int64_t longest[] = {6000, 90, 14};
    static const window_size usual[] = {{2, 2}, {3, 2}, {3, 1}, {5, 1}};
    pooling_problem *whole = &test->problem;
    *whole = (pooling_problem){.axis = {UNIT_AXIS, UNIT_AXIS, UNIT_AXIS}};
    whole->dtype = chance(test, 4) ? DTYPE_F64 : DTYPE_F32;
    whole->adaptive = chance(test, 4);
    whole->batch = between(test, 1, 3);
    whole->count_include_pad = chance(test, 2);
    const bool deep = chance(test, 2);
    whole->channels = between(test, 1, !deep ? 4 : chance(test, 4) ? 200 : 40);
    whole->divisor_override = !whole->adaptive && chance(test, 6) ? -3 : 0;
    const int rank = (int)between(test, 1, AXES);
    const window_size *square = chance(test, 3) ? &usual[between(test, 0, 3)] : NULL;
    do
        for (int axis = AXES - rank; axis < AXES; axis++)
            random_axis(test, axis, deep ? 24 / rank : longest[rank - 1], square);
    while (pooling_terms(whole) * whole->axis[0].out * whole->axis[1].out * whole->axis[2].out >
           30000);
}

static void shape_layer(pooling_problem *whole, const layer *given) {
    *whole = (pooling_problem){.dtype = DTYPE_F32, .batch = 1, .channels = given->channels};
    for (int axis = 0; axis < AXES; axis++) {
        const int64_t in = given->size[axis], pad = in > 1 ? given->pad : 0;
        const bool slides = in > 1 && given->window.kernel > 0;
        const int64_t kernel = slides ? given->window.kernel : in,
                      stride = slides ? given->window.stride : 1;
        whole->axis[axis] =
            (window_axis){in, (in + 2 * pad - kernel) / stride + 1, kernel, stride, 1, pad};
        whole->pad_after[axis] = pad;
    }
}

/* A depthwise convolution's images stand in for pooling's. */
static conv_problem images_of(const pooling_problem *problem, const image_strides *strides,
                              dtype type) {
    conv_problem images = {.dtype = type,
                           .batch = problem->batch,
                           .groups = problem->channels,
                           .in_channels = 1,
                           .out_channels = 1,
                           .input = *strides,
                           .output = *strides};
    memcpy(images.axis, problem->axis, sizeof problem->axis);
    return images;
}

static case_tensor tensor_of(pooling_case *test, bool is_input, const image_strides *strides,
                             dtype type) {
    const conv_problem images = images_of(&test->problem, strides, type);
    return case_tensor_create(&images, is_input ? PASS_INPUT_GRAD : PASS_FORWARD, chance(test, 3));
}

static case_tensor tensor_like(pooling_case *test, const case_tensor *model) {
    return tensor_of(test, model == &test->input, &model->strides, model->dtype);
}

/* If `awkward`, it may be in the other layout, a slice of the channels, or a crop. */
static image_strides random_strides(pooling_case *test, bool is_input, bool *last, bool awkward) {
    const bool cropped = awkward && chance(test, 4);
    int64_t size[AXES];
    for (int axis = 0; axis < AXES; axis++)
        size[axis] = (is_input ? test->problem.axis[axis].in : test->problem.axis[axis].out) +
                     (cropped ? between(test, 0, 2) : 0);
    *last ^= awkward && chance(test, 6);
    return image_strides_dense(test->problem.channels + (awkward && chance(test, 2) ? 3 : 0), size,
                               *last);
}

typedef enum { FILL_WHOLE, FILL_TIES, FILL_SPIKES, FILL_FLAT } fill_kind;

/* Ties are between zeros of both signs too. Any but whole numbers may have some that aren't finite.
 */
static void fill(pooling_case *test, const case_tensor *tensor, fill_kind kind) {
    static const double rare[] = {NAN, INFINITY, -INFINITY};
    const bool finite = kind == FILL_WHOLE || kind == FILL_FLAT || !chance(test, 4);
    const int64_t odds = between(test, 1, chance(test, 2) ? 40 : 2000),
                  kinds_from = between(test, 0, 2);
    for (int64_t i = 0; i < conv_extent_values(&tensor->extent); i++) {
        double value = kind == FILL_WHOLE  ? (double)between(test, -3, 3)
                       : kind == FILL_TIES ? (double)between(test, -2, 0)
                       : kind == FILL_FLAT
                           ? 0.1
                           : random_unit(&test->random) * (chance(test, 100) ? 1e20 : 1);
        if (!finite && chance(test, odds))
            value = rare[between(test, kinds_from, 2)];
        scalar_store(tensor->origin, tensor->dtype, case_tensor_offset(tensor, i),
                     value == 0 && chance(test, 2) ? -0.0 : value);
    }
}

static void make_case(pooling_case *test) {
    pooling_problem *problem = &test->problem;
    const layer *given = test->seed < (int64_t)COUNT_OF(layers) ? &layers[test->seed] : NULL;
    if (given)
        shape_layer(problem, given);
    else
        random_shape(test);
    const bool last = given ? given->channels_last : chance(test, 2),
               awkward = !given && chance(test, 3);
    test->written_last[0] = test->written_last[1] = last;
    problem->output = random_strides(test, false, &test->written_last[0], awkward);
    problem->input = random_strides(test, true, &test->written_last[1], awkward);
    problem->indices = random_strides(test, false, &(bool){last}, awkward);
    problem->selector = random_strides(test, true, &(bool){last}, awkward);
    test->input = tensor_of(test, true, &problem->input, problem->dtype);
    test->output = tensor_of(test, false, &problem->output, problem->dtype);
    test->selector = tensor_of(test, true, &problem->selector, problem->dtype);
    test->indices = tensor_of(test, false, &problem->indices, DTYPE_F64);
    fill(test, &test->input, FILL_WHOLE);
    fill(test, &test->output, FILL_WHOLE);
    fill(test, &test->selector, chance(test, 2) ? FILL_TIES : FILL_SPIKES);
}

static void expect(pooling_case *test, bool holds, const char *fault) {
    if (holds)
        return;
    const pooling_problem *problem = &test->problem;
    printf("SEED=%" PRId64 " pooling pass %d%s%s on %s: %s\n", test->seed, problem->pass,
           problem->adaptive ? ", adaptive" : "", problem->with_indices ? ", with indices" : "",
           isa_names[kernels_isa()], fault);
    conv_problem images = images_of(problem, &problem->input, problem->dtype);
    images.output = problem->output;
    conv_problem_print(&images);
    test->failures++;
}

static void *value_at(const case_tensor *tensor, const image_point *point) {
    return tensor->origin
               ? (char *)tensor->origin +
                     (size_t)image_point_offset(&tensor->strides, point) * dtype_size(tensor->dtype)
               : NULL;
}

static void count_case(pooling_case *test, const pooling_kernel *kernel) {
    size_t known = 0;
    while (known < COUNT_OF(kernels) && strcmp(kernels[known].name, kernel->name) != 0)
        known++;
    expect(test, known < COUNT_OF(kernels), "the harness doesn't list this kernel");
    if (known < COUNT_OF(kernels))
        test->reached[kernels_isa()][known][test->problem.pass]++;
}

/* Runs the case's pass in about so many parts, as streaming would; 0 is whole, by the reference. */
static pooled run(pooling_case *test, int64_t parts, pool *workers) {
    pooling_problem problem = test->problem;
    const bool backward = pooling_is_backward(&problem), finds = problem.pass == POOLING_MAX;
    pooled result = {tensor_like(test, backward ? &test->input : &test->output), .valid = true};
    if (finds && problem.with_indices)
        result.indices = tensor_like(test, &test->indices);
    if (finds)
        problem.input = problem.selector;
    pooling_operands operands = {
        finds ? test->selector.origin : test->input.origin, test->output.origin,
        problem.with_indices ? test->indices.origin : NULL, .selector = test->selector.origin};
    pooling_plan plan;
    pooling_plan_make(&plan, &problem, parts == 0);
    if (parts > 0 && workers == test->several)
        count_case(test, plan.result.kernel);
    const image_box whole = pooling_written_box(&problem);
    const image_tiling cut =
        tiling_of(&whole, test->written_last[backward], INT64_MAX,
                  ceil_div(conv_extent_values(&result.values.extent), max_i64(parts, 1)));
    test_workspace opened = test_workspace_open(workers, plan.scratch);
    for (int64_t i = 0; i < tiling_count(&cut); i++) {
        const image_box part = tiling_box(&cut, i);
        const image_point first = box_first(&part);
        *(backward ? &operands.input : &operands.output) = value_at(&result.values, &first);
        if (finds)
            operands.indices = value_at(&result.indices, &first);
        result.valid &= pooling_run(&plan, parts > 1 ? &part : NULL, &operands, &opened.space);
    }
    test_workspace_close(&opened);
    return result;
}

static void pooled_free(pooled *result) {
    guarded_free(&result->values.memory);
    guarded_free(&result->indices.memory);
}

static bool same_bytes(const case_tensor *a, const case_tensor *b) {
    return !a->origin || !memcmp(a->memory.data, b->memory.data, a->memory.bytes);
}

/* Within a share of `scale`, or else of each value's own size. Memory between the values is NaN. */
static bool is_near(const case_tensor *actual, const case_tensor *expected, double scale) {
    const double share = actual->dtype == DTYPE_F64 ? 1e-12 : 2e-5;
    for (int64_t i = 0; i < (int64_t)(actual->memory.bytes / dtype_size(actual->dtype)); i++) {
        const double got = scalar_load(actual->memory.data, actual->dtype, i);
        const double want = scalar_load(expected->memory.data, actual->dtype, i);
        if (isfinite(want) ? !(fabs(got - want) <= share * fmax(fabs(want), scale))
                           : got != want && !(isnan(got) && isnan(want)))
            return false;
    }
    return true;
}

/* Returns the reference's result. `scale` is for averages, whose values may cancel. */
static pooled check_pass(pooling_case *test, pooling_pass pass, bool with_indices, double scale) {
    test->problem.pass = pass;
    test->problem.with_indices = with_indices;
    const pooled expected = run(test, 0, test->several);
    for (isa set = 0; set < ISA_COUNT; set++) {
        kernels_init(set);
        if (kernels_isa() != set)
            continue;
        const int64_t parts = chance(test, 2) ? 1 : between(test, 2, 7);
        pooled actual = run(test, parts, test->several), again = run(test, parts, test->alone);
        expect(test,
               pass >= POOLING_AVERAGE ? is_near(&actual.values, &expected.values, scale)
                                       : same_bytes(&actual.values, &expected.values),
               "values differ from the reference");
        expect(test, same_bytes(&actual.indices, &expected.indices), "indices differ");
        expect(test, same_bytes(&actual.values, &again.values), "values depend on the threads");
        expect(test, actual.valid == expected.valid, "it misjudges the indices");
        pooled_free(&actual);
        pooled_free(&again);
    }
    return expected;
}

static void check_adjoints(pooling_case *test, pooling_pass forward_pass,
                           pooling_pass backward_pass, bool with_indices) {
    const double scale = 3 * fmax(pooling_overlap(&test->problem), 1);
    pooled forward = check_pass(test, forward_pass, with_indices, scale);
    pooled backward = check_pass(test, backward_pass, with_indices, scale);
    const double at_output = case_tensor_dot(&forward.values, &test->output);
    const double at_input = case_tensor_dot(&backward.values, &test->input);
    expect(test, fabs(at_output - at_input) <= 1e-3 + 1e-5 * fabs(at_input), "is not an adjoint");
    expect(test, backward.valid, "it reports a stray index");
    pooled_free(&forward);
    pooled_free(&backward);
}

static void spoil_index(pooling_case *test, int64_t index) {
    const int64_t which = between(test, 0, conv_extent_values(&test->indices.extent) - 1);
    ((int64_t *)test->indices.origin)[case_tensor_offset(&test->indices, which)] = index;
}

static void check_maxima(pooling_case *test) {
    const int64_t pixels = pooling_index_strides(&test->problem).channel;
    pooled result = check_pass(test, POOLING_MAX, false, 0);
    pooled_free(&result);
    result = check_pass(test, POOLING_MAX, true, 0);
    memcpy(test->indices.memory.data, result.indices.memory.data, test->indices.memory.bytes);
    pooled_free(&result);
    check_adjoints(test, POOLING_MAX_GATHER, POOLING_MAX_GRAD, false);
    /* A request's indices needn't lie in their windows. */
    for (int64_t left = chance(test, 3) ? 3 : 0; left > 0; left--)
        spoil_index(test, between(test, -1, pixels - 1));
    check_adjoints(test, POOLING_MAX_GATHER, POOLING_MAX_GRAD, true);
    if (!chance(test, 4))
        return;
    const int64_t strays[] = {-2, pixels, INT64_MIN, INT64_MAX, (int64_t)1 << 32};
    spoil_index(test, strays[between(test, 0, COUNT_OF(strays) - 1)]);
    result = check_pass(test, POOLING_MAX_GRAD, true, 0);
    expect(test, !result.valid, "it misses a stray index");
    pooled_free(&result);
}

static bool has_long_sums(pooling_case *test, pooling_pass pass) {
    test->problem.pass = pass;
    return pooling_terms(&test->problem) > POOLING_MAX_TERMS;
}

/* Where nothing cancels, each average is near its own value, whatever lies beside its window. */
static void check_sums(pooling_case *test) {
    check_adjoints(test, POOLING_AVERAGE, POOLING_AVERAGE_GRAD, false);
    for (pooling_pass pass = POOLING_AVERAGE; pass <= POOLING_AVERAGE_GRAD; pass++) {
        fill(test, pass == POOLING_AVERAGE ? &test->input : &test->output,
             has_long_sums(test, pass) ? FILL_FLAT : FILL_SPIKES);
        pooled result = check_pass(test, pass, false, 0);
        pooled_free(&result);
    }
    /* These are summed in float64, as the reference sums them. */
    if (has_long_sums(test, POOLING_MAX_GRAD)) {
        pooled result = check_pass(test, POOLING_MAX_GRAD, false, 0);
        pooled_free(&result);
    }
}

/* A kernel that no case reaches would pass unseen. */
static void check_reach(pooling_case *test, int64_t least) {
    for (isa set = 0; set < ISA_COUNT; set++) {
        kernels_init(set);
        for (size_t i = 0; i < COUNT_OF(kernels) * POOLING_PASSES && kernels_isa() == set; i++) {
            const size_t kernel = i / POOLING_PASSES, pass = i % POOLING_PASSES;
            const int64_t cases = test->reached[set][kernel][pass];
            if (cases >= least || !(kernels[kernel].passes & BIT(pass)))
                continue;
            printf("pooling kernel %s had only %" PRId64 " cases of pass %zu on %s\n",
                   kernels[kernel].name, cases, pass, isa_names[set]);
            test->failures++;
        }
    }
}

int check_pooling_kernels(void) {
    pooling_case test = {.alone = pool_create(1), .several = pool_create(3)};
    const int64_t first = setting("SEED", 0), cases = setting("CASES", 400);
    for (test.seed = first; test.seed < first + cases && test.failures < 5; test.seed++) {
        test.random = (rng){(uint64_t)test.seed};
        make_case(&test);
        check_maxima(&test);
        check_sums(&test);
        guarded_free(&test.input.memory);
        guarded_free(&test.output.memory);
        guarded_free(&test.selector.memory);
        guarded_free(&test.indices.memory);
    }
    if (test.failures == 0 && !getenv("SEED"))
        check_reach(&test, cases * LEAST_REACH_PERCENT / 100);
    pool_destroy(test.alone);
    pool_destroy(test.several);
    printf("%" PRId64 " pooling cases, %d failed\n", test.seed - first, test.failures);
    return test.failures;
}
