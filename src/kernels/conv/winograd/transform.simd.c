#include "kernels/conv/winograd/transform.h"

#include "kernels/simd/tuning.h"

enum { MAX_PAIRS = (MAX_POINTS - 1) / 2 };

/* The n points are zero if n is even, these numbers with either sign, and infinity. A pair shares
 * the even and the odd half of its work. They lie near the minimum of the rounding error, which
 * for six points is half that of the customary 1 and 2. */
static const double pair_points[MAX_POINTS + 1][MAX_PAIRS] = {
    [3] = {1},
    [4] = {1},
    [5] = {0.4375, 1.25},
    [6] = {0.6875, 1.5},
    [7] = {0.3125, 0.875, 1.6875},
    [8] = {1, 0.53125, 1.875},
    [9] = {0.25, 0.71875, 1.125, 2},
    [10] = {0.4375, 0.8125, 1.1875, 2.25},
};

real winograd_pair_point(int points, int pair) {
    return (real)pair_points[points][pair];
}

SPECIALIZED int pair_count(int n) {
    return (n - 1) / 2;
}

SPECIALIZED int first_pair(int n) {
    return n % 2 == 0;
}

/* Every factor is known when this is compiled, so the tests cost nothing. */
SPECIALIZED vec add_scaled(vec sum, double factor, vec value) {
    if (factor == 1)
        return sum + value;
    if (factor == -1)
        return sum - value;
    return vec_fma(vec_splat((real)factor), value, sum);
}

/* A polynomial in the square of its argument, lowest power first. */
typedef struct {
    double factor[MAX_PAIRS + 1];
} even_polynomial;

/* The monic one whose roots are all pairs but `skipped`. */
SPECIALIZED even_polynomial with_roots(int n, int skipped) {
    even_polynomial product = {{1}};
    UNROLL
    for (int pair = 0; pair < pair_count(n); pair++) {
        double square = pair_points[n][pair] * pair_points[n][pair];
        UNROLL
        for (int i = MAX_PAIRS; i >= 0; i--)
            if (pair != skipped)
                product.factor[i] = (i ? product.factor[i - 1] : 0) - square * product.factor[i];
    }
    return product;
}

SPECIALIZED double value_at(const even_polynomial *polynomial, double point) {
    double value = 0;
    UNROLL
    for (int i = MAX_PAIRS; i >= 0; i--)
        value = value * point * point + polynomial->factor[i];
    return value;
}

/* Weighs every second sample by the polynomial, scaled so that factor `unit` is one. */
SPECIALIZED vec weigh(const even_polynomial *polynomial, int degree, int unit, const vec *samples) {
    vec sum = samples[2 * (int64_t)unit];
    UNROLL
    for (int64_t i = 0; i <= degree; i++)
        if (i != unit)
            sum = add_scaled(sum, polynomial->factor[i] / polynomial->factor[unit], samples[2 * i]);
    return sum;
}

/* A finite point weighs the samples by its Lagrange polynomial. */
SPECIALIZED void transform_samples(int n, const vec *samples, vec *points, int64_t step) {
    int pairs = pair_count(n), first = first_pair(n);
    even_polynomial all = with_roots(n, -1);
    if (first)
        points[0] = weigh(&all, pairs, 0, samples);
    points[(n - 1) * step] = weigh(&all, pairs, pairs, samples + first);
    UNROLL
    for (int pair = 0; pair < pairs; pair++) {
        double point = pair_points[n][pair];
        even_polynomial others = with_roots(n, pair);
        double scale = 1 / (2 * value_at(&others, point) * (first ? point * point : 1));
        vec low = weigh(&others, pairs - 1, pairs - 1, samples + first);
        vec high = weigh(&others, pairs - 1, pairs - 1, samples + first + 1);
        vec even = (first ? high : low) * (real)scale, odd = first ? low : high;
        double odd_scale = first ? scale * point : scale / point;
        points[(first + 2 * pair) * step] = add_scaled(even, odd_scale, odd);
        points[(first + 2 * pair + 1) * step] = add_scaled(even, -odd_scale, odd);
    }
}

/* Horner's rule over every second term from `lowest`. */
SPECIALIZED vec half_value(const vec *terms, int lowest, int count, double point) {
    int highest = lowest + (count - 1 - lowest) / 2 * 2;
    vec value = terms[highest];
    UNROLL
    for (int i = highest - 2; i >= lowest; i -= 2)
        value = add_scaled(terms[i], point * point, value);
    return value;
}

/* This and `collect` leave out the point at infinity, which stands for the last term. */
SPECIALIZED void evaluate(int n, int count, const vec *terms, vec *points, int64_t step) {
    int first = first_pair(n);
    if (first)
        points[0] = terms[0];
    UNROLL
    for (int pair = 0; pair < pair_count(n); pair++) {
        double point = pair_points[n][pair];
        vec plus = half_value(terms, 0, count, point), minus = plus;
        if (count > 1) {
            vec odd = half_value(terms, 1, count, point);
            plus = add_scaled(plus, point, odd);
            minus = add_scaled(minus, -point, odd);
        }
        points[(first + 2 * pair) * step] = plus;
        points[(first + 2 * pair + 1) * step] = minus;
    }
}

SPECIALIZED void collect(int n, int count, const vec *points, int64_t step, vec *terms) {
    int first = first_pair(n);
    UNROLL
    for (int i = 0; i < count; i++)
        terms[i] = first && i == 0 ? points[0] : vec_zero();
    UNROLL
    for (int pair = 0; pair < pair_count(n); pair++) {
        vec plus = points[(first + 2 * pair) * step], minus = points[(first + 2 * pair + 1) * step];
        vec even = plus + minus, odd = plus - minus;
        double power = 1;
        UNROLL
        for (int i = 0; i < count; i++) {
            vec half = i % 2 ? odd : even;
            bool begun = pair > 0 || (first && i == 0);
            terms[i] = begun ? add_scaled(terms[i], power, half) : half * (real)power;
            power *= pair_points[n][pair];
        }
    }
}

/* The code is for `most` terms, of which the first `count` exist and the rest are zero. */
typedef struct {
    int n, most, count;
} line_size;

SPECIALIZED void samples_line(line_size size, line_grid terms, line_grid points) {
    vec held[MAX_POINTS];
    UNROLL
    for (int i = 0; i < size.n; i++)
        held[i] = terms.start[i * terms.step];
    transform_samples(size.n, held, points.start, points.step);
}

SPECIALIZED void evaluate_line(line_size size, line_grid terms, line_grid points) {
    vec held[MAX_POINTS];
    UNROLL
    for (int i = 0; i < size.most; i++)
        held[i] = i < size.count ? terms.start[i * terms.step] : vec_zero();
    points.start[(size.n - 1) * points.step] = terms.start[(size.count - 1) * terms.step];
    evaluate(size.n, size.most, held, points.start, points.step);
}

SPECIALIZED void collect_line(line_size size, line_grid terms, line_grid points) {
    vec held[MAX_POINTS], infinity = points.start[(size.n - 1) * points.step];
    collect(size.n, size.most, points.start, points.step, held);
    UNROLL
    for (int i = 0; i < size.most; i++)
        if (i < size.count)
            terms.start[i * terms.step] = i == size.count - 1 ? held[i] + infinity : held[i];
}

SPECIALIZED void each_line(transform_kind kind, line_size size, const line_set *lines) {
    for (int64_t outer = 0; outer < lines->outer; outer++) {
        line_grid terms = lines->terms, points = lines->points;
        terms.start += outer * terms.outer;
        points.start += outer * points.outer;
        for (int64_t left = lines->inner; left > 0; left--) {
            if (kind == TRANSFORM_SAMPLES)
                samples_line(size, terms, points);
            else if (kind == TRANSFORM_EVALUATE)
                evaluate_line(size, terms, points);
            else
                collect_line(size, terms, points);
            terms.start += terms.inner;
            points.start += points.inner;
        }
    }
}

SPECIALIZED void with_size(transform_kind kind, line_size size, const line_set *lines) {
    if (kind == TRANSFORM_EVALUATE)
        each_line(TRANSFORM_EVALUATE, size, lines);
    else
        each_line(TRANSFORM_COLLECT, size, lines);
}

/* Every copy of the loops takes time to compile. So only the usual numbers of terms have their own:
 * the taps and the outputs of filters with two or three taps. */
SPECIALIZED void with_points(transform_kind kind, int n, int terms, const line_set *lines) {
    if (kind == TRANSFORM_SAMPLES)
        each_line(TRANSFORM_SAMPLES, (line_size){n, n, n}, lines);
    else if (FULLY_TUNED && n > 2 && terms == 2)
        with_size(kind, (line_size){n, 2, 2}, lines);
    else if (FULLY_TUNED && n > 3 && terms == 3)
        with_size(kind, (line_size){n, 3, 3}, lines);
    else if (FULLY_TUNED && n > 4 && terms == n - 1)
        with_size(kind, (line_size){n, n - 1, n - 1}, lines);
    else if (FULLY_TUNED && n > 5 && terms == n - 2)
        with_size(kind, (line_size){n, n - 2, n - 2}, lines);
    else if (FULLY_TUNED && n > 6 && terms <= n - 3)
        with_size(kind, (line_size){n, n - 3, terms}, lines);
    else
        with_size(kind, (line_size){n, n, terms}, lines);
}

// clang-format off
void winograd_transform(transform_kind kind, int points, int terms, const line_set *lines) {
    switch (points) {
    case 1: with_points(kind, 1, terms, lines); break;
    case 2: with_points(kind, 2, terms, lines); break;
    case 3: with_points(kind, 3, terms, lines); break;
    case 4: with_points(kind, 4, terms, lines); break;
    case 5: with_points(kind, 5, terms, lines); break;
    case 6: with_points(kind, 6, terms, lines); break;
    case 7: with_points(kind, 7, terms, lines); break;
    case 8: with_points(kind, 8, terms, lines); break;
    case 9: with_points(kind, 9, terms, lines); break;
    default: with_points(kind, MAX_POINTS, terms, lines);
    }
}
// clang-format on
