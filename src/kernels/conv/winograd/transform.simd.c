#include "kernels/conv/winograd/transform.h"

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

SPECIALIZED void evaluate(int n, int count, const vec *terms, vec *points, int64_t step) {
    int first = first_pair(n);
    if (first)
        points[0] = terms[0];
    points[(n - 1) * step] = terms[count - 1];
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
    vec infinity = points[(n - 1) * step];
    terms[count - 1] = infinity;
    if (first)
        terms[0] = count == 1 ? points[0] + infinity : points[0];
    UNROLL
    for (int pair = 0; pair < pair_count(n); pair++) {
        vec plus = points[(first + 2 * pair) * step], minus = points[(first + 2 * pair + 1) * step];
        vec even = plus + minus, odd = plus - minus;
        double power = 1;
        UNROLL
        for (int i = 0; i < count; i++) {
            vec half = i % 2 ? odd : even;
            bool begun = pair > 0 || i == count - 1 || (first && i == 0);
            terms[i] = begun ? add_scaled(terms[i], power, half) : half * (real)power;
            power *= pair_points[n][pair];
        }
    }
}

SPECIALIZED void transform_line(transform_kind kind, int n, int count, line_grid terms,
                                line_grid points) {
    vec held[MAX_POINTS];
    if (kind == TRANSFORM_COLLECT) {
        collect(n, count, points.start, points.step, held);
        UNROLL
        for (int i = 0; i < count; i++)
            terms.start[i * terms.step] = held[i];
        return;
    }
    UNROLL
    for (int i = 0; i < count; i++)
        held[i] = terms.start[i * terms.step];
    if (kind == TRANSFORM_SAMPLES)
        transform_samples(n, held, points.start, points.step);
    else
        evaluate(n, count, held, points.start, points.step);
}

SPECIALIZED void transform_lines(transform_kind kind, int n, int count, const line_set *lines) {
    if (count > n)
        return;
    for (int64_t outer = 0; outer < lines->outer; outer++) {
        line_grid terms = lines->terms, points = lines->points;
        terms.start += outer * terms.outer;
        points.start += outer * points.outer;
        for (int64_t left = lines->inner; left > 0; left--) {
            transform_line(kind, n, count, terms, points);
            terms.start += terms.inner;
            points.start += points.inner;
        }
    }
}

// clang-format off
SPECIALIZED void with_terms(transform_kind kind, int n, int terms, const line_set *lines) {
    switch (kind == TRANSFORM_SAMPLES ? n : terms) {
    case 1: transform_lines(kind, n, 1, lines); break;
    case 2: transform_lines(kind, n, 2, lines); break;
    case 3: transform_lines(kind, n, 3, lines); break;
    case 4: transform_lines(kind, n, 4, lines); break;
    case 5: transform_lines(kind, n, 5, lines); break;
    case 6: transform_lines(kind, n, 6, lines); break;
    case 7: transform_lines(kind, n, 7, lines); break;
    case 8: transform_lines(kind, n, 8, lines); break;
    default: transform_lines(kind, n, kind == TRANSFORM_SAMPLES ? n : MAX_POINTS - 1, lines);
    }
}

SPECIALIZED void with_points(transform_kind kind, int points, int terms, const line_set *lines) {
    switch (points) {
    case 1: with_terms(kind, 1, terms, lines); break;
    case 2: with_terms(kind, 2, terms, lines); break;
    case 3: with_terms(kind, 3, terms, lines); break;
    case 4: with_terms(kind, 4, terms, lines); break;
    case 5: with_terms(kind, 5, terms, lines); break;
    case 6: with_terms(kind, 6, terms, lines); break;
    case 7: with_terms(kind, 7, terms, lines); break;
    case 8: with_terms(kind, 8, terms, lines); break;
    case 9: with_terms(kind, 9, terms, lines); break;
    default: with_terms(kind, MAX_POINTS, terms, lines);
    }
}
// clang-format on

void winograd_transform(transform_kind kind, int points, int terms, const line_set *lines) {
    if (kind == TRANSFORM_SAMPLES)
        with_points(TRANSFORM_SAMPLES, points, terms, lines);
    else if (kind == TRANSFORM_EVALUATE)
        with_points(TRANSFORM_EVALUATE, points, terms, lines);
    else
        with_points(TRANSFORM_COLLECT, points, terms, lines);
}
