/* The table's functions in float64, one value at a time: for the reference algorithm, and for the
 * GPU. This header is both C and CUDA C++. */
#ifndef CONVD_KERNELS_ELEMENTWISE_SCALAR_H
#define CONVD_KERNELS_ELEMENTWISE_SCALAR_H

#include <math.h>

#include "kernels/elementwise/function.h"

typedef double quantity;

#ifdef __CUDACC__
#define FORMULA __device__ static inline
#else
#define FORMULA static inline
#endif

#define NUMBER(value) ((double)(value))
#define CHOICE(param) ((int)(param))
#define WHERE(condition, if_true, if_false) ((condition) ? (if_true) : (if_false))
#define IS_NAN(value) (isnan(value) != 0)
#define CLAMP(value, low, high) clamped(value, low, high)
#define NORMAL_CDF(value) (erfc(-M_SQRT1_2 * (value)) / 2)
#define ABS fabs
#define ERF erf
#define EXP exp
#define EXP2 exp2
#define EXPM1 expm1
#define FLOOR floor
#define FMA fma
#define FMOD fmod
#define LOG log
#define LOG1P log1p
#define POW pow
#define SQRT sqrt
#define TANH tanh

#include "kernels/elementwise/formulas.h"

FORMULA double elementwise_value(const elementwise_call *call, const double arguments[MAX_ARITY]) {
    const double p = call->params[0], q = call->params[1];
    (void)p, (void)q;
    switch (call->function) {
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FUNCTION(name, arity, a, b, c, expression)                         \
    case FUNCTION_##name: {                                                \
        const double a = arguments[0], b = arguments[1], c = arguments[2]; \
        (void)a, (void)b, (void)c;                                         \
        return expression;                                                 \
    }
// NOLINTEND(bugprone-macro-parentheses)
#include "kernels/elementwise/functions.def"
    default:
        return 0;
    }
}

#endif
