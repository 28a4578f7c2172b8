/* The longer parts of the table's expressions. It follows the words of vector.h or scalar.h, which
 * say what a `quantity` is. This header is both C and CUDA C++. */
#ifndef CONVD_KERNELS_ELEMENTWISE_FORMULAS_H
#define CONVD_KERNELS_ELEMENTWISE_FORMULAS_H

#define SQRT_2_OVER_PI (M_2_SQRTPI * M_SQRT1_2)
#define GELU_CUBIC 0.044715

FORMULA quantity lesser(quantity a, quantity b) {
    return WHERE((a < b) | IS_NAN(a), a, b);
}

FORMULA quantity greater(quantity a, quantity b) {
    return WHERE((a > b) | IS_NAN(a), a, b);
}

/* Unlike CLAMP, it gives NaN for a bound that is NaN. */
FORMULA quantity clamped(quantity x, quantity low, quantity high) {
    return lesser(high, greater(low, x));
}

/* What `a` gets of the gradient of greater(a, b). */
FORMULA quantity share_of_greater(quantity gradient, quantity a, quantity b) {
    return WHERE(a < b, 0, WHERE(a == b, gradient * NUMBER(0.5), gradient));
}

FORMULA quantity logistic(quantity x) {
    return 1 / (1 + EXP(-x));
}

FORMULA quantity log1p_exp(quantity x) {
    return WHERE(x > 0, x, 0) + LOG1P(EXP(-ABS(x)));
}

/* value * logistic(slope * x), in fewer steps. A very small result loses a few digits. */
FORMULA quantity gated(quantity value, quantity slope, quantity x) {
    return value / (1 + EXP2(slope * NUMBER(-M_LOG2E) * x));
}

FORMULA quantity silu_slope(quantity x, quantity beta) {
    const quantity gate = gated(NUMBER(1), beta, x);
    return gate * FMA(beta * x, 1 - gate, NUMBER(1));
}

FORMULA quantity gelu_slope(quantity x) {
    return FMA(x * NUMBER(SQRT_2_OVER_PI / 2), EXP2(x * x * NUMBER(-M_LOG2E / 2)), NORMAL_CDF(x));
}

/* The approximation's (1 + tanh(u)) / 2 is logistic(2u). This is 2u / x. */
FORMULA quantity gelu_steepness(quantity x) {
    return FMA(x * x, NUMBER(2 * SQRT_2_OVER_PI * GELU_CUBIC), NUMBER(2 * SQRT_2_OVER_PI));
}

FORMULA quantity tanh_gelu_slope(quantity x) {
    const quantity gate = gated(NUMBER(1), gelu_steepness(x), x);
    const quantity rise =
        FMA(x * x, NUMBER(6 * SQRT_2_OVER_PI * GELU_CUBIC), NUMBER(2 * SQRT_2_OVER_PI));
    return gate * FMA(x * (1 - gate), rise, NUMBER(1));
}

/* From one exponential. Beyond 20 the result rounds to 1. */
FORMULA quantity tanh_softplus(quantity x) {
    const quantity power = EXP(WHERE(x > 20, 20, x)), product = power * (power + 2);
    return product / (product + 2);
}

FORMULA quantity mish_slope(quantity x) {
    const quantity gate = tanh_softplus(x);
    return FMA(x * logistic(x), FMA(-gate, gate, NUMBER(1)), gate);
}

/* 1 where rounding a quotient down differs from rounding it towards 0, given fmod's remainder. */
FORMULA quantity borrow(quantity rest, quantity divisor) {
    return WHERE((rest != 0) & ((rest < 0) ^ (divisor < 0)), 1, 0);
}

FORMULA quantity floored_remainder(quantity a, quantity b) {
    const quantity rest = FMOD(a, b);
    return WHERE(borrow(rest, b) != 0, rest + b, rest);
}

/* As in Python, the floor agrees with the remainder, even where a / b rounds up to an integer. */
FORMULA quantity quotient(quantity a, quantity b, int rounding) {
    const quantity ratio = a / b;
    if (rounding == ROUNDING_NONE)
        return ratio;
    if (rounding == ROUNDING_TRUNC)
        return WHERE(ratio < 0, -FLOOR(-ratio), FLOOR(ratio));
    const quantity rest = FMOD(a, b), nearly = (a - rest) / b - borrow(rest, b);
    const quantity below = FLOOR(nearly);
    return WHERE(b == 0, ratio, WHERE(nearly - below > NUMBER(0.5), below + 1, below));
}

#endif
