#include "kernels/elementwise/kernel.h"
#include "kernels/elementwise/vector.h"

typedef vec vec_function(vec a, vec b, vec c, vec p, vec q);

typedef struct {
    const real *values;
    int64_t row_stride;
    bool repeats;
} argument;

SPECIALIZED vec load(const argument *from, int64_t column, int64_t count) {
    return from->repeats ? vec_splat(*from->values) : vec_load_up_to(from->values + column, count);
}

SPECIALIZED void apply_to_vector(vec_function *function, int arity, const argument *from, vec p,
                                 vec q, real *target, int64_t column, int64_t count) {
    const vec a = load(&from[0], column, count);
    const vec b = arity > 1 ? load(&from[1], column, count) : a;
    const vec c = arity > 2 ? load(&from[2], column, count) : a;
    vec_store_up_to(target + column, function(a, b, c, p, q), count);
}

/* The block is copied to registers first, since any store might change it. */
SPECIALIZED void apply(vec_function *function, int arity, const elementwise_block *block,
                       const double *params) {
    const vec p = vec_splat((real)params[0]), q = vec_splat((real)params[1]);
    const int64_t rows = block->rows, columns = block->columns;
    const int64_t target_stride = block->target->row_stride;
    real *target = block->target->values;
    argument from[MAX_ARITY];
    UNROLL
    for (int i = 0; i < MAX_ARITY; i++) {
        const block_view *view = block->arguments[i];
        from[i] = (argument){view->values, view->row_stride, view->column_stride == 0};
    }
    for (int64_t row = 0; row < rows; row++, target += target_stride) {
        int64_t column = 0;
        for (; column + LANES <= columns; column += LANES)
            apply_to_vector(function, arity, from, p, q, target, column, LANES);
        if (column < columns)
            apply_to_vector(function, arity, from, p, q, target, column, columns - column);
        UNROLL
        for (int i = 0; i < arity; i++)
            from[i].values += from[i].row_stride;
    }
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FUNCTION(name, arity, a, b, c, expression)                                    \
    SPECIALIZED vec name##_of(vec a, vec b, vec c, vec p, vec q) {                    \
        (void)a, (void)b, (void)c, (void)p, (void)q;                                  \
        return expression;                                                            \
    }                                                                                 \
    static void name##_kernel(const elementwise_block *block, const double *params) { \
        apply(name##_of, arity, block, params);                                       \
    }
// NOLINTEND(bugprone-macro-parentheses)
#include "kernels/elementwise/functions.def"

elementwise_kernel *const SIMD_NAME(elementwise_kernels)[FUNCTION_COUNT] = {
#define FUNCTION(name, ...) [FUNCTION_##name] = name##_kernel,
#include "kernels/elementwise/functions.def"
};
