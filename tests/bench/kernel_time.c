/* Times every kernel that supports one convolution, beside its estimated cost: the tool for tuning
 * a kernel or the cost model. `*` marks what `auto` chooses.
 *
 *     kernel_time n=8 c=64 k=64 in=56,56 kernel=3 pad=1 [stride=1] [dilation=1] [groups=1]
 *         [pass=fiw] [threads=1] [ms=200] [only=NAME] [last=0] [in_last=..] [packed=0] [f64=0]
 *         [check=0] [avx2=0] [within=1000] [work=0] [plans=1] [served=0] [zeros=0]
 *
 * c and k count all groups. packed=1 also fuses an addend and a relu, as a stored model does.
 * check=1 prints the error against the reference on centred data, and check=2 on positive data.
 * within=N leaves out kernels whose cost is over N times the least, work=1 lists their work,
 * and plans=N times up to N plans of each. served=1 leaves the caches as a request would, and
 * zeros=N makes N% of the data zero. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "kernels/kernel_set.h"
#include "kernels/kernels.h"
#include "support/conv_data.h"

static char **arguments;

static const char *text_argument(const char *name, const char *otherwise) {
    size_t length = strlen(name);
    for (char **each = arguments; *each; each++)
        if (!strncmp(*each, name, length) && (*each)[length] == '=')
            return *each + length + 1;
    return otherwise;
}

/* Item `index` of a comma list, or its last. */
static int64_t list_argument(const char *name, int index, int64_t otherwise) {
    const char *text = text_argument(name, NULL);
    for (; text && index > 0 && strchr(text, ','); index--)
        text = strchr(text, ',') + 1;
    return text ? strtoll(text, NULL, 10) : otherwise;
}

static int64_t argument(const char *name, int64_t otherwise) {
    return list_argument(name, 0, otherwise);
}

static conv_problem problem_from_arguments(conv_pass pass) {
    int64_t groups = argument("groups", 1);
    conv_problem problem = {.pass = pass,
                            .dtype = argument("f64", 0) ? DTYPE_F64 : DTYPE_F32,
                            .batch = argument("n", 1),
                            .groups = groups,
                            .in_channels = argument("c", 1) / groups,
                            .out_channels = argument("k", 1) / groups,
                            .axis = {UNIT_AXIS, UNIT_AXIS, UNIT_AXIS}};
    problem.hints =
        (argument("packed", 0) ? HINT_PACKED : 0) | (argument("zeros", 0) ? HINT_RECTIFIED : 0);
    int rank = 1;
    for (const char *letter = text_argument("in", ""); *letter; letter++)
        rank += *letter == ',' && rank < AXES;
    for (int i = 0; i < rank; i++) {
        window_axis *axis = &problem.axis[AXES - rank + i];
        *axis = (window_axis){.in = list_argument("in", i, 1),
                              .kernel = list_argument("kernel", i, 1),
                              .stride = list_argument("stride", i, 1),
                              .dilation = list_argument("dilation", i, 1),
                              .pad = list_argument("pad", i, 0)};
        int64_t reach = (axis->kernel - 1) * axis->dilation;
        axis->out = (axis->in + 2 * axis->pad - reach - 1) / axis->stride + 1;
    }
    int64_t last = argument("last", 0);
    conv_dense_strides(&problem, argument("in_last", last), last);
    return problem;
}

/* As the daemon does between jobs: one thread sends the result, and receives the operands. */
static void pass_through_caches(const conv_case *test, const case_tensor *result) {
    static char socket[2 * MIB];
    for (conv_pass writer = 0; writer <= PASS_WEIGHT_GRAD; writer++) {
        const bool written = writer == test->problem.pass;
        const guarded *memory = &(written ? result : &test->tensors[writer])->memory;
        for (size_t done = 0; done < memory->bytes; done += sizeof socket) {
            const size_t bytes = min_size(memory->bytes - done, sizeof socket);
            memcpy(socket, memory->data + done, bytes);
            __asm__ volatile("" : : "r"(socket) : "memory");
            if (!written)
                memcpy(memory->data + done, socket, bytes);
        }
    }
}

static double best_seconds(const conv_plan *plan, const conv_case *test, const case_tensor *result,
                           pool *workers, double budget) {
    conv_operands operands = conv_case_operands(test, result);
    test_workspace opened = test_workspace_open(workers, plan->scratch);
    guarded packed = {0};
    if (argument("packed", 0) && plan->packing.bytes > 0) {
        packed = guarded_create(plan->packing.bytes, true);
        conv_pack(plan, operands.weight, packed.data, &opened.space);
        operands.packed = packed.data;
    }
    conv_run(plan, &operands, &opened.space); /* Faults the scratch in. */
    double best = INFINITY, until = clock_now() + budget;
    do {
        if (argument("served", 0))
            pass_through_caches(test, result);
        double start = clock_now();
        conv_run(plan, &operands, &opened.space);
        best = fmin(best, clock_now() - start);
    } while (clock_now() < until);
    guarded_free(&packed);
    test_workspace_close(&opened);
    return best;
}

static void time_plan(const conv_plan *plan, bool chosen, const conv_case *test, pool *workers) {
    const conv_problem *problem = &test->problem;
    case_tensor result = case_tensor_create(problem, problem->pass, true);
    double seconds = best_seconds(plan, test, &result, workers, (double)argument("ms", 200) / 1e3);
    printf("%c %c%-24s %9.4f ms %7.1f GFLOP/s  cost %9.4f Mcycles  scratch %zu+%zu KiB",
           "fiw"[problem->pass], chosen ? '*' : ' ', plan->kernel->name, seconds * 1e3,
           conv_flops(problem) / seconds / 1e9, plan->cycles / 1e6, plan->scratch.shared / KIB,
           plan->scratch.per_slot / KIB);
    if (argument("check", 0))
        printf("  error %.1e", case_tensor_error(&result, &test->tensors[problem->pass]));
    for (int kind = 0; kind < WORK_KINDS && argument("work", 0); kind++)
        if (plan->work.amount[kind] > 0)
            printf(" %s=%.6g", work_names[kind], plan->work.amount[kind]);
    printf("\n");
    guarded_free(&result.memory);
}

/* Those that the same kernel would make if its costs were a few times too high or too low. */
static void time_other_plans(const conv_plan *usual, const conv_case *test, pool *workers) {
    enum { MOST_PLANS = 16, TRIES = 200 };
    double costs[WORK_KINDS][2], seen[MOST_PLANS] = {usual->cycles};
    const int64_t wanted = min_i64(argument("plans", 1), MOST_PLANS);
    rng random = {1};
    memcpy(costs, work_costs, sizeof costs);
    for (int tried = 0, count = 1; tried < TRIES && count < wanted; tried++) {
        for (int i = 0; i < 2 * WORK_KINDS; i++)
            work_costs[i / 2][i % 2] *= exp(6 * (random_unit(&random) - 0.5));
        conv_plan plan;
        bool is_new = conv_plan_with(&plan, &usual->problem, usual->kernel);
        memcpy(work_costs, costs, sizeof costs);
        plan.cycles = work_cycles(&plan.work, usual->kernel->vector_bytes);
        for (int i = 0; i < count; i++)
            is_new &= plan.cycles != seen[i];
        if (is_new && plan.cycles < 1.3 * usual->cycles) {
            seen[count++] = plan.cycles;
            time_plan(&plan, false, test, workers);
        }
    }
}

static void time_kernels(const conv_case *test, pool *workers) {
    const char *only = text_argument("only", "");
    conv_plan chosen, plan;
    conv_plan_make(&chosen, &test->problem, ALGORITHM_AUTO);
    if (strcmp(only, "auto") == 0) {
        time_plan(&chosen, true, test, workers);
        return;
    }
    const kernel_set *kernels = kernels_for(test->problem.dtype);
    for (const conv_kernel *const *each = kernels->conv; *each; each++) {
        if (!strstr((*each)->name, only) || !conv_plan_with(&plan, &test->problem, *each) ||
            plan.cycles > chosen.cycles * (double)argument("within", 1000))
            continue;
        time_plan(&plan, *each == chosen.kernel, test, workers);
        time_other_plans(&plan, test, workers);
    }
}

static void time_pass(conv_pass pass, pool *workers) {
    conv_problem problem = problem_from_arguments(pass);
    rng random = {1};
    value_kind kind = argument("check", 0) == 2 ? VALUES_POSITIVE : VALUES_CENTRED;
    conv_case test = conv_case_create(&problem, kind, &random);
    conv_case_add_epilogue(&test, argument("packed", 0), kind, &random);
    conv_case_add_zeros(&test, (double)argument("zeros", 0) / 100, &random);
    conv_plan reference;
    if (argument("check", 0) && conv_plan_make(&reference, &problem, ALGORITHM_REFERENCE))
        best_seconds(&reference, &test, &test.tensors[pass], workers, 0);
    time_kernels(&test, workers);
    conv_case_free(&test);
}

int main(int count, char **values) {
    (void)count;
    arguments = values + 1;
    kernels_init(argument("avx2", 0) ? ISA_AVX2 : ISA_AVX512);
    pool *workers = pool_create((int)argument("threads", 1));
    for (conv_pass pass = 0; pass <= PASS_WEIGHT_GRAD; pass++)
        if (strchr(text_argument("pass", "fiw"), "fiw"[pass]))
            time_pass(pass, workers);
    pool_destroy(workers);
    return 0;
}
