#include "kernels/filter/factor.h"

#include <math.h>

typedef struct {
    int64_t pivot; /* The largest weight. */
    bool is_whole;
} weight_survey;

static weight_survey survey(const double *weights, int64_t count) {
    weight_survey found = {0, true};
    for (int64_t i = 0; i < count; i++) {
        found.pivot = fabs(weights[i]) > fabs(weights[found.pivot]) ? i : found.pivot;
        found.is_whole &= weights[i] == trunc(weights[i]);
    }
    return found;
}

/* Exact for any two finite numbers. */
static double common_divisor(double a, double b) {
    while (b > 0) {
        const double rest = fmod(a, b);
        a = b;
        b = rest;
    }
    return a;
}

/* Makes a line whole numbers with no common divisor, times the power of two that brings the sum of
 * their magnitudes below a half. */
static void normalize(double *line, int64_t count) {
    double common = 0, total = 0;
    for (int64_t i = 0; i < count; i++) {
        common = common_divisor(common, fabs(line[i]));
        total += fabs(line[i]);
    }
    int exponent;
    const double odd_part = frexp(common, &exponent);
    frexp(total / odd_part, &exponent);
    for (int64_t i = 0; i < count; i++)
        line[i] = ldexp(line[i] / odd_part, -exponent - 1);
}

/* A factor that the type can hold only roughly, or not at all, would break the error bound. */
static bool is_usable(double factor, dtype type) {
    return factor == 0 || (type == DTYPE_F64 ? isnormal(factor) : isnormal((float)factor));
}

static bool reproduces(const double *weights, const int64_t size[AXES], dtype type,
                       double tolerance, double *const factors[AXES]) {
    static const double one = 1;
    const double *of[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        of[axis] = size[axis] > 1 ? factors[axis] : &one;
        for (int64_t i = 0; i < size[axis]; i++)
            if (!is_usable(of[axis][i], type))
                return false;
    }
    for (int64_t z = 0; z < size[AXIS_D]; z++)
        for (int64_t y = 0; y < size[AXIS_H]; y++)
            for (int64_t x = 0; x < size[AXIS_W]; x++, weights++)
                if (!(fabs(of[AXIS_D][z] * of[AXIS_H][y] * of[AXIS_W][x] - *weights) <=
                      tolerance * fabs(*weights)))
                    return false;
    return true;
}

bool filter_factor(const double *weights, const int64_t size[AXES], dtype type,
                   double *const factors[AXES]) {
    const image_strides strides = image_strides_dense(1, size, false);
    const weight_survey found = survey(weights, strides.channel);
    if (!isnormal(weights[found.pivot]) || strides.channel == 1)
        return false;
    const image_point pivot = image_point_at(found.pivot, 1, size);
    double rest = 1; /* The later axes' factors at the pivot. */
    for (int axis = AXIS_W; axis >= AXIS_D; axis--) {
        if (size[axis] == 1)
            continue;
        const bool is_last = size[axis] * strides.axis[axis] == strides.channel;
        for (int64_t i = 0; i < size[axis]; i++)
            factors[axis][i] = weights[found.pivot + (i - pivot.at[axis]) * strides.axis[axis]] /
                               (is_last ? rest : 1);
        if (!is_last)
            normalize(factors[axis], size[axis]);
        rest *= factors[axis][pivot.at[axis]];
    }
    return reproduces(weights, size, type,
                      found.is_whole      ? 0
                      : type == DTYPE_F64 ? 1e-13
                                          : 1e-5,
                      factors);
}
