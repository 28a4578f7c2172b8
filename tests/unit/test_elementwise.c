/* Every function of the elementwise table, on every instruction set, against its plain form; and
 * every gradient against the slope of its function. */
#include <float.h>
#include <math.h>

#include "kernels/elementwise/elementwise.h"
#include "kernels/elementwise/scalar.h"
#include "kernels/kernels.h"
#include "kernels/scalar.h"
#include "support/guarded.h"
#include "support/random.h"
#include "support/unit.h"

enum { COUNT = 4003 };

static const double params[FUNCTION_PARAMS] = {0.75, 1.5};

static double any_value(rng *random, dtype type, int64_t index) {
    static const double special[] = {0, -0.0, NAN, INFINITY, -INFINITY, 1e-30, 1e30, -1e30};
    if (index % 50 == 0)
        return special[random_between(random, 0, COUNT_OF(special) - 1)];
    const double reach = index % 2 ? 4 : type == DTYPE_F64 ? 800 : 110;
    return (double)random_between(random, -1000000, 1000000) / 1e6 * reach;
}

static double plain(elementwise_function function, double a, double b, double c) {
    return elementwise_value(&(elementwise_call){function, {params[0], params[1]}},
                             (double[]){a, b, c});
}

/* These keep their digits however small the result. Terms of the others may cancel. */
static bool is_accurate_throughout(elementwise_function function) {
    static const elementwise_function listed[] = {
        FUNCTION_exp, FUNCTION_log, FUNCTION_tanh, FUNCTION_erf,     FUNCTION_sqrt, FUNCTION_pow,
        FUNCTION_elu, FUNCTION_add, FUNCTION_mul,  FUNCTION_sigmoid, FUNCTION_mish};
    for (size_t i = 0; i < COUNT_OF(listed); i++)
        if (listed[i] == function)
            return true;
    return false;
}

/* Within a few units in the last place, or else as small as a subnormal value. */
static bool is_close(elementwise_function function, double argument, double actual, double exact,
                     dtype type) {
    const double due = type == DTYPE_F64 ? exact : (float)exact;
    const double unit = type == DTYPE_F64 ? DBL_EPSILON : FLT_EPSILON;
    double size = fabs(exact);
    if (!is_accurate_throughout(function) && fabs(argument) == (float)1e30)
        return true; /* A product of them overflows on the way. */
    if (!is_accurate_throughout(function))
        size = 2 * size + fabs(argument);
    return actual == due || (isnan(actual) && isnan(due)) ||
           (isfinite(size) &&
            fabs(actual - exact) <= 3 * unit * size + (type == DTYPE_F64 ? DBL_MIN : FLT_MIN));
}

static void check_function(elementwise_function function, dtype type, team *crew) {
    const int arity = elementwise_arity(function);
    const elementwise_chain chain = {1, arity, {{{function, {params[0], params[1]}}, {1, 2, 3}}}};
    elementwise_problem problem = {type, false, {1, {COUNT}}, .chain = &chain};
    guarded memory[1 + MAX_ARITY];
    rng random = {function};
    for (int i = 0; i <= MAX_ARITY; i++) {
        memory[i] = guarded_create(COUNT * dtype_size(type), false);
        problem.tensors[i] = (tensor_view){memory[i].data, {{1}}};
        /* The others are small and of the same sign, so that no sum cancels. */
        for (int64_t at = 0; i > 0 && at < COUNT; at++)
            scalar_store(memory[i].data, type, at,
                         i == 1 ? any_value(&random, type, at)
                                : scalar_load(memory[1].data, type, at) * 0x1p-12 * i);
    }
    elementwise_run(crew, &problem);
    for (int64_t at = 0; at < COUNT; at++) {
        double v[1 + MAX_ARITY];
        for (int i = 0; i <= MAX_ARITY; i++)
            v[i] = scalar_load(memory[i].data, type, at);
        if (!is_close(function, v[1], v[0], plain(function, v[1], v[2], v[3]), type))
            fail_msg("function %d in %s gives %.17g for %.17g, not %.17g", function,
                     dtype_name(type), v[0], v[1], plain(function, v[1], v[2], v[3]));
    }
    for (int i = 0; i <= MAX_ARITY; i++)
        guarded_free(&memory[i]);
}

static void vectors_agree_with_scalars(void **state) {
    (void)state;
    pool *workers = pool_create(1);
    test_workspace opened = test_workspace_open(workers, (scratch_size){0});
    for (isa cap = 0; cap < ISA_COUNT; cap++) {
        kernels_init(cap);
        for (elementwise_function function = 1; function < FUNCTION_COUNT; function++) {
            check_function(function, DTYPE_F32, opened.space.team);
            check_function(function, DTYPE_F64, opened.space.team);
        }
    }
    test_workspace_close(&opened);
    pool_destroy(workers);
}

#define STEP 1e-6
#define GRADIENT (-1.25)

static void check_slope(const char *name, double gradient, double above, double below) {
    const double slope = (above - below) / (2 * STEP);
    if (!isnan(slope) && !(fabs(gradient - GRADIENT * slope) <= 1e-6 * (1 + fabs(slope))))
        fail_msg("the gradient of %s is %g, but its slope gives %g", name, gradient,
                 GRADIENT * slope);
}

static void check_unary(const char *name, elementwise_function function, bool saves_output,
                        double x) {
    const double saved = saves_output ? plain(function, x, 0, 0) : x;
    check_slope(name, plain(function + 1, GRADIENT, saved, 0), plain(function, x + STEP, 0, 0),
                plain(function, x - STEP, 0, 0));
}

static void check_binary(const char *name, elementwise_function function, double x, double other) {
    check_slope(name, plain(function + 1, GRADIENT, x, other), plain(function, x + STEP, other, 0),
                plain(function, x - STEP, other, 0));
    check_slope(name, plain(function + 2, GRADIENT, x, other), plain(function, x, other + STEP, 0),
                plain(function, x, other - STEP, 0));
}

static void gradients_are_slopes(void **state) {
    (void)state;
    for (int i = 0; i < 40; i++) {
        const double point = -4.03 + 0.21 * i;
#define UNARY(name, value, saved, ...) check_unary(#name, FUNCTION_##name, #saved[0] == 'y', point);
#define BINARY(name, ...) check_binary(#name, FUNCTION_##name, point, 1.7 - point / 3);
#define COMPARISON(...)
#include "kernels/elementwise/table.def"
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(vectors_agree_with_scalars),
                                       cmocka_unit_test(gradients_are_slopes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
