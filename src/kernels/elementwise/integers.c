#include "kernels/elementwise/integers.h"

#include <math.h>

#include "kernels/elementwise/elementwise.h"

/* Values are unsigned, so that overflow wraps. Only order and division tell a signed one apart. */
typedef struct {
    uint64_t a, b, c, param;
    bool is_signed;
} arguments;

static bool is_less(uint64_t a, uint64_t b, bool is_signed) {
    return is_signed ? (int64_t)a < (int64_t)b : a < b;
}

static bool is_negative(uint64_t value, bool is_signed) {
    return is_less(value, 0, is_signed);
}

static uint64_t magnitude(uint64_t value, bool is_signed) {
    return is_negative(value, is_signed) ? 0 - value : value;
}

/* A division by zero gives 0, as in NumPy. */
static uint64_t divide(arguments of, uint64_t rounding) {
    const uint64_t a = magnitude(of.a, of.is_signed), b = magnitude(of.b, of.is_signed);
    if (b == 0)
        return 0;
    if (is_negative(of.a ^ of.b, of.is_signed))
        return 0 - a / b - (rounding == ROUNDING_FLOOR && a % b != 0);
    return a / b;
}

static uint64_t left_over(arguments of, uint64_t rounding) {
    return of.b == 0 ? 0 : of.a - divide(of, rounding) * of.b;
}

static uint64_t power(arguments of) {
    if (is_negative(of.b, of.is_signed) && magnitude(of.a, of.is_signed) != 1)
        return 0;
    uint64_t product = 1;
    for (; of.b; of.b /= 2, of.a *= of.a)
        product *= of.b % 2 ? of.a : 1;
    return product;
}

#define INTEGER_FUNCTIONS(ROW)                                         \
    ROW(relu, is_negative(of.a, of.is_signed) ? 0 : of.a)              \
    ROW(prelu, is_negative(of.a, of.is_signed) ? (of.a * of.b) : of.a) \
    ROW(abs, magnitude(of.a, of.is_signed))                            \
    ROW(neg, 0 - of.a)                                                 \
    ROW(add, of.a + of.param * of.b)                                   \
    ROW(sub, of.a - of.param * of.b)                                   \
    ROW(mul, (of.a * of.b))                                            \
    ROW(div, divide(of, of.param))                                     \
    ROW(pow, power(of))                                                \
    ROW(remainder, left_over(of, ROUNDING_FLOOR))                      \
    ROW(fmod, left_over(of, ROUNDING_TRUNC))                           \
    ROW(minimum, is_less(of.a, of.b, of.is_signed) ? of.a : of.b)      \
    ROW(maximum, is_less(of.a, of.b, of.is_signed) ? of.b : of.a)      \
    ROW(eq, of.a == of.b)                                              \
    ROW(lt, is_less(of.a, of.b, of.is_signed))                         \
    ROW(gt, is_less(of.b, of.a, of.is_signed))                         \
    ROW(logical_not, !of.a)                                            \
    ROW(where, of.a ? of.b : of.c)

#define DEFINE(name, expression)              \
    static uint64_t name##_of(arguments of) { \
        return expression;                    \
    }
INTEGER_FUNCTIONS(DEFINE)

#define ENTRY(name, expression) [FUNCTION_##name] = name##_of,
static uint64_t (*const functions[FUNCTION_COUNT])(arguments) = {INTEGER_FUNCTIONS(ENTRY)};

bool integers_take(const elementwise_call *call) {
    const double param = call->params[0];
    return functions[call->function] && param == floor(param) && fabs(param) < 0x1p63 &&
           !(call->function == FUNCTION_div && param == ROUNDING_NONE);
}

static uint64_t *place(const block_view *view, int64_t down, int64_t across) {
    return (uint64_t *)view->values + down * view->row_stride + across * view->column_stride;
}

void integers_compute(const elementwise_call *call, dtype type, const tensor_block *block) {
    const int arity = elementwise_arity(call->function);
    const block_view *a = &block->tensors[1], *b = a + (arity > 1), *c = b + (arity > 2);
    const uint64_t param = (uint64_t)(int64_t)call->params[0];
    for (int64_t down = 0; down < block->rows; down++)
        for (int64_t across = 0; across < block->columns; across++)
            *place(&block->tensors[0], down, across) = functions[call->function](
                (arguments){*place(a, down, across), *place(b, down, across),
                            *place(c, down, across), param, type != DTYPE_U64});
}
