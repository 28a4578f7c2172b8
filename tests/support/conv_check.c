#include "support/conv_check.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "kernels/conv/part.h"
#include "kernels/conv/reference.h"
#include "kernels/kernel_set.h"
#include "kernels/kernels.h"
#include "kernels/scalar.h"
#include "support/conv_bounds.h"
#include "support/conv_data.h"

enum { MAX_KERNELS = 64 };

typedef struct {
    pool *alone, *several;
    int64_t seed, failures, runs;
    double max_flops;
    conv_case test;
    value_kind kind;
    bool awkward; /* Its values are then held to the local bounds. */
    case_tensor expected;
    conv_bounds bounds;
    struct {
        const char *name;
        int64_t cases;
    } reached[MAX_KERNELS];
} harness;

typedef void case_step(harness *run, rng *random);

/* The same layer on an image that is a little taller, if the two may share packed weights. */
static conv_plan packing_twin(const conv_plan *own) {
    conv_problem taller = own->problem;
    taller.axis[AXIS_H].in++;
    taller.axis[AXIS_H].out += taller.batch % 2 == 0;
    conv_plan twin;
    const bool shares = conv_plan_with(&twin, &taller, own->kernel) &&
                        twin.packing.bytes == own->packing.bytes &&
                        twin.packing.variant == own->packing.variant;
    return shares ? twin : *own;
}

static guarded packed_weights_of(const conv_plan *plan, const void *weight, pool *workers) {
    const conv_plan twin = packing_twin(plan);
    guarded packed = guarded_create(size_round_up(plan->packing.bytes, CACHE_LINE), false);
    test_workspace opened = test_workspace_open(workers, twin.scratch);
    conv_pack(&twin, weight, packed.data, &opened.space);
    test_workspace_close(&opened);
    return packed;
}

static void run_into(const conv_kernel *kernel, const conv_problem *problem, conv_operands operands,
                     pool *workers, bool packed) {
    conv_plan plan;
    conv_plan_with(&plan, problem, kernel);
    guarded weights = {0};
    if (packed && plan.packing.bytes > 0) {
        weights = packed_weights_of(&plan, operands.weight, workers);
        operands.packed = weights.data;
    }
    test_workspace opened = test_workspace_open(workers, plan.scratch);
    conv_run(&plan, &operands, &opened.space);
    guarded_free(&weights);
    test_workspace_close(&opened);
}

static case_tensor result_of(const conv_kernel *kernel, const conv_case *test, pool *workers,
                             bool packed) {
    case_tensor result = case_tensor_create(&test->problem, test->problem.pass, packed);
    run_into(kernel, &test->problem, conv_case_operands(test, &result), workers, packed);
    return result;
}

static void report(harness *run, const char *kernel, const char *fault, double figure) {
    printf("SEED=%" PRId64 " %s on %s: %s (%g)\n", run->seed, kernel, isa_names[kernels_isa()],
           fault, figure);
    conv_problem_print(&run->test.problem);
    run->failures++;
}

static double tolerance(const harness *run) {
    if (run->kind == VALUES_SMALL_INTEGERS)
        return 0;
    return run->test.problem.dtype == DTYPE_F64 ? 1e-12 : 1e-4;
}

static void count_case(harness *run, const conv_kernel *kernel, bool ran) {
    int index = 0;
    while (run->reached[index].name && strcmp(run->reached[index].name, kernel->name) != 0)
        index++;
    run->reached[index].name = kernel->name;
    run->reached[index].cases += ran;
}

static bool is_right(harness *run, const conv_kernel *kernel, const case_tensor *result) {
    if (run->awkward) {
        const double excess = conv_bounds_excess(&run->bounds, result);
        if (excess > 1)
            report(run, kernel->name, "passes the local bound by this factor", excess);
        return excess <= 1;
    }
    if (!run->expected.origin)
        run->expected = result_of(&conv_reference_kernel, &run->test, run->alone, false);
    const double off_by = case_tensor_error(result, &run->expected);
    if (off_by > tolerance(run))
        report(run, kernel->name, "differs from the reference", off_by);
    return off_by <= tolerance(run);
}

/* The first item's bytes, once its neighbours have ordinary values. */
static void check_neighbours(harness *run, const conv_kernel *kernel, const case_tensor *result) {
    conv_case tamed = run->test;
    const conv_pass read = tamed.problem.pass == PASS_FORWARD ? PASS_INPUT_GRAD : PASS_FORWARD;
    tamed.tensors[read] = case_tensor_create(&tamed.problem, read, false);
    case_tensor_fill(&tamed.tensors[read], VALUES_CENTRED, &(rng){1});
    case_tensor_copy_first_item(&tamed.tensors[read], &run->test.tensors[read]);
    case_tensor beside = result_of(kernel, &tamed, run->alone, false);
    if (!case_tensor_same_first_item(result, &beside))
        report(run, kernel->name, "changes an item with its neighbours' values", 0);
    guarded_free(&beside.memory);
    guarded_free(&tamed.tensors[read].memory);
}

static void check_kernel(harness *run, const conv_kernel *kernel) {
    const conv_problem *problem = &run->test.problem;
    const char *only = getenv("KERNEL");
    if (only && !strstr(kernel->name, only))
        return;
    conv_plan plan;
    const bool supported = conv_plan_with(&plan, problem, kernel);
    count_case(run, kernel, supported);
    if (!supported)
        return;
    if (getenv("VERBOSE")) {
        printf("SEED=%" PRId64 " %s\n", run->seed, kernel->name);
        conv_problem_print(problem);
    }
    case_tensor first = result_of(kernel, &run->test, run->alone, false);
    case_tensor second = result_of(kernel, &run->test, run->several, true);
    if (is_right(run, kernel, &first) &&
        memcmp(first.memory.data, second.memory.data, first.memory.bytes) != 0)
        report(run, kernel->name, "changes with threads or packing",
               case_tensor_error(&second, &first));
    if (run->awkward && problem->batch > 1 && problem->pass != PASS_WEIGHT_GRAD)
        check_neighbours(run, kernel, &first);
    guarded_free(&first.memory);
    guarded_free(&second.memory);
    run->runs++;
}

static void spoil_one_value(const conv_case *test, rng *random) {
    static const double non_finite[] = {NAN, INFINITY, -INFINITY};
    conv_pass pass = test->problem.pass;
    bool reads_output = pass == PASS_INPUT_GRAD || (pass == PASS_WEIGHT_GRAD && one_in(random, 2));
    const case_tensor *read = &test->tensors[reads_output ? PASS_FORWARD : PASS_INPUT_GRAD];
    int64_t index = random_between(random, 0, conv_extent_values(&read->extent) - 1);
    scalar_store(read->origin, read->dtype, case_tensor_offset(read, index),
                 non_finite[random_between(random, 0, 2)]);
}

static void check_every_set(harness *run) {
    for (isa set = 0; set < ISA_COUNT; set++) {
        kernels_init(set);
        if (kernels_isa() != set)
            continue;
        const kernel_set *kernels = kernels_for(run->test.problem.dtype);
        for (const conv_kernel *const *each = kernels->conv; *each; each++)
            check_kernel(run, *each);
    }
}

static void check_tame(harness *run, rng *random) {
    if (!one_in(random, 3))
        conv_case_add_epilogue(&run->test, one_in(random, 2), run->kind, random);
    if (one_in(random, 3))
        conv_case_add_chain(&run->test);
    if (run->kind != VALUES_FLAT && (one_in(random, 3) || run->test.problem.out_channels >= 64))
        conv_case_add_zeros(&run->test, 0.5 + random_unit(random) / 2, random);
    /* In a deep layer, one NaN could reach every sum and hide the drift. */
    if (one_in(random, 5) && run->kind != VALUES_FLAT)
        spoil_one_value(&run->test, random);
    check_every_set(run);
}

static void check_awkward(harness *run, rng *random) {
    run->awkward = true;
    conv_case_make_awkward(&run->test, random);
    if (one_in(random, 4))
        conv_case_add_epilogue(&run->test, one_in(random, 2), VALUES_SMALL_INTEGERS, random);
    run->bounds = conv_bounds_of(&run->test);
    kernels_init(ISA_AVX512);
    check_kernel(run, &conv_reference_kernel);
    check_every_set(run);
    conv_bounds_free(&run->bounds);
}

static void check_adjoint(harness *run, rng *random) {
    conv_case *test = &run->test;
    if (test->problem.weight.out_channel == 0)
        return;
    for (int i = 0; i < PASSES; i++)
        case_tensor_fill(&test->tensors[i], VALUES_SMALL_INTEGERS, random);
    double products[PASSES];
    for (conv_pass pass = 0; pass <= PASS_WEIGHT_GRAD; pass++) {
        test->problem.pass = pass;
        case_tensor result = result_of(&conv_reference_kernel, test, run->alone, false);
        products[pass] = case_tensor_dot(&result, &test->tensors[pass]);
        guarded_free(&result.memory);
        if (products[pass] != products[PASS_FORWARD])
            report(run, "reference", "is not the forward pass's adjoint", products[pass]);
    }
    run->runs++;
}

typedef enum { CUT_ITEMS, CUT_GROUPS, CUT_CHANNELS, CUT_AXIS } cut_kind;

static conv_part half_of(const conv_problem *whole, cut_kind cut, int axis, int64_t half) {
    conv_part part = {.problem = *whole};
    conv_extent extent = conv_result_extent(whole);
    bool writes_filter = whole->pass == PASS_WEIGHT_GRAD;
    int64_t sizes[] = {extent.items, whole->groups, extent.channels, extent.size[axis]};
    range piece = range_piece(half, ceil_div(sizes[cut], 2), sizes[cut]);
    if (sizes[cut] == 1 || (whole->groups > 1 && cut == (writes_filter ? CUT_ITEMS : CUT_CHANNELS)))
        return part;
    if (cut == CUT_ITEMS)
        (writes_filter ? conv_part_out_channels : conv_part_batch)(&part, piece);
    else if (cut == CUT_GROUPS)
        conv_part_groups(&part, piece);
    else if (cut == CUT_AXIS)
        (writes_filter ? conv_part_taps : conv_part_positions)(&part, axis, piece);
    else if (whole->pass == PASS_FORWARD)
        conv_part_out_channels(&part, piece);
    else if (whole->groups == 1)
        conv_part_in_channels(&part, piece);
    return part;
}

static void check_halves(harness *run, rng *random) {
    const conv_problem *whole = &run->test.problem;
    conv_case_add_epilogue(&run->test, true, run->kind, random);
    conv_case_add_chain(&run->test);
    run->expected = result_of(&conv_reference_kernel, &run->test, run->alone, false);
    case_tensor result = case_tensor_create(whole, whole->pass, false);
    conv_operands operands = conv_case_operands(&run->test, &result);
    cut_kind cut = (cut_kind)random_between(random, CUT_ITEMS, CUT_AXIS);
    int axis = (int)random_between(random, AXIS_H, AXIS_W);
    for (int64_t half = 0; half < 2; half++) {
        conv_part part = half_of(whole, cut, axis, half);
        run_into(&conv_reference_kernel, &part.problem, conv_part_operands(&part, &operands),
                 run->alone, false);
    }
    if (case_tensor_error(&result, &run->expected) > 0)
        report(run, "reference", "changes when computed in halves", cut);
    guarded_free(&result.memory);
    run->runs++;
}

static void make_mixed_case(harness *run, rng *random) {
    conv_problem problem;
    if (run->seed % 16 == 15 && !conv_rare_problem(&problem, run->seed)) {
        problem = conv_fully_connected_problem(random);
    } else if (!conv_rare_problem(&problem, run->seed) || conv_flops(&problem) > run->max_flops) {
        problem = conv_random_sizes(random, run->max_flops);
        conv_random_strides(&problem, random);
    }
    run->kind = (value_kind)random_between(random, VALUES_CENTRED, VALUES_SMALL_INTEGERS);
    run->test = conv_case_create(&problem, run->kind, random);
}

/* One that `auto` gives to a transform, or would if it were larger. */
static void make_transform_case(harness *run, rng *random) {
    const conv_problem problem = conv_transform_problem(random, run->max_flops);
    run->test = conv_case_create(&problem, VALUES_CENTRED, random);
}

static void make_deep_case(harness *run, rng *random) {
    const conv_problem problem = conv_deep_problem(run->seed);
    run->kind = VALUES_FLAT;
    run->test = conv_case_create(&problem, run->kind, random);
}

/* A kernel that no case reaches would pass unseen. */
static void check_reach(harness *run, int64_t least) {
    for (int index = 0; run->reached[index].name && !getenv("SEED"); index++) {
        if (run->reached[index].cases >= least)
            continue;
        printf("%s had only %" PRId64 " cases\n", run->reached[index].name,
               run->reached[index].cases);
        run->failures++;
    }
}

static int check_cases(case_step *make, case_step *check, int64_t cases, double max_flops,
                       int64_t least_reach) {
    harness run = {.alone = pool_create(1), .several = pool_create(3), .max_flops = max_flops};
    int64_t first = setting("SEED", 0), end = first + cases;
    kernels_init(ISA_AVX512);
    for (run.seed = first; run.seed < end && run.failures < setting("MAX_FAILURES", 5);
         run.seed++) {
        rng random = {(uint64_t)run.seed};
        make(&run, &random);
        run.expected = (case_tensor){0};
        check(&run, &random);
        guarded_free(&run.expected.memory);
        conv_case_free(&run.test);
    }
    if (run.failures == 0)
        check_reach(&run, least_reach);
    pool_destroy(run.alone);
    pool_destroy(run.several);
    printf("%" PRId64 " checks, %" PRId64 " failed\n", run.runs, run.failures);
    return run.runs > 0 ? (int)run.failures : 1;
}

static double flops_setting(void) {
    return (double)setting("MAX_MFLOP", 16) * 1e6;
}

int check_conv_kernels(void) {
    const int64_t cases = setting("CASES", 400);
    return check_cases(make_mixed_case, check_tame, cases, flops_setting(), ceil_div(cases, 100));
}

int check_conv_local_bounds(void) {
    const int64_t cases = setting("CASES", 400);
    return check_cases(make_mixed_case, check_awkward, cases, flops_setting() / 4,
                       ceil_div(cases, 100)) +
           check_cases(make_transform_case, check_awkward, cases / 2, flops_setting(), 0);
}

int check_conv_long_sums(void) {
    return check_cases(make_deep_case, check_tame, DEEP_LAYERS, INFINITY, 0);
}

int check_conv_adjoints(void) {
    return check_cases(make_mixed_case, check_adjoint, setting("CASES", 200), 2e5, 0);
}

int check_conv_parts(void) {
    return check_cases(make_mixed_case, check_halves, setting("CASES", 300), 2e5, 0);
}
