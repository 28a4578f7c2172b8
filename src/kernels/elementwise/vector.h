/* The words of the table's expressions, for vectors. */
#ifndef CONVD_KERNELS_ELEMENTWISE_VECTOR_H
#define CONVD_KERNELS_ELEMENTWISE_VECTOR_H

#include "kernels/elementwise/function.h"
#include "kernels/simd/power.h"

typedef vec quantity;

#define FORMULA SPECIALIZED

/* Takes a vector or an integer. */
#define AS_VEC(value) ((value)-vec_zero())

#define NUMBER(value) vec_splat((real)(value))
#define CHOICE(param) ((int)(param)[0])
#define WHERE(condition, if_true, if_false) \
    vec_select((vec_int)(condition), AS_VEC(if_true), AS_VEC(if_false))
#define IS_NAN vec_is_nan
#define CLAMP(value, low, high) vec_clamp(value, low, high)
#define NORMAL_CDF vec_normal_cdf
#define ABS vec_abs
#define ERF vec_erf
#define EXP vec_exp
#define EXP2 vec_exp2
#define EXPM1 vec_expm1
#define FLOOR vec_floor
#define FMA vec_fma
#define FMOD vec_fmod
#define LOG vec_log
#define LOG1P vec_log1p
#define POW vec_pow
#define SQRT vec_sqrt
#define TANH vec_tanh

#include "kernels/elementwise/formulas.h"

#endif
