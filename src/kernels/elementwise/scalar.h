/* The table's functions in float64, one value at a time: for the reference algorithm, and for the
 * GPU. This header is both C and CUDA C++. */
#ifndef CONVD_KERNELS_ELEMENTWISE_SCALAR_H
#define CONVD_KERNELS_ELEMENTWISE_SCALAR_H

#include <math.h>

#include "kernels/elementwise/function.h"

#define WHERE(condition, if_true, if_false) ((condition) ? (if_true) : (if_false))
#define FMA fma
#define EXP exp

#ifdef __CUDACC__
__device__
#endif
    static inline double
    elementwise_value(const elementwise_call *call, const double arguments[MAX_ARITY]) {
    const double p = call->params[0], q = call->params[1];
    (void)p, (void)q;
    switch (call->function) {
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FUNCTION(name, arity, a, b, c, expression)                      \
    case FUNCTION_##name: {                                             \
        const double a = arguments[0], b = arguments[1], c = arguments[2]; \
        (void)a, (void)b, (void)c;                                      \
        return expression;                                              \
    }
// NOLINTEND(bugprone-macro-parentheses)
#include "kernels/elementwise/functions.def"
    default:
        return 0;
    }
}

#endif
