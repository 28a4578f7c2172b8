#include "kernels/reduce/kernel.h"
#include "kernels/simd/math.h"
#include "kernels/simd/shuffle.h"

/* Sums that advance side by side, and the terms that each takes before it is added in float64. */
enum { CHAINS = 4, CHAIN_TERMS = 32 };

SPECIALIZED vec identity(reduction_kind kind) {
    return vec_splat(kind == REDUCTION_MAX ? -INFINITY : kind == REDUCTION_MIN ? INFINITY : 0);
}

SPECIALIZED vec merge(reduction_kind kind, vec total, vec next) {
    if (kind == REDUCTION_MAX)
        return vec_select(vec_is_nan(next), next, vec_max(next, total));
    if (kind == REDUCTION_MIN)
        return vec_select(vec_is_nan(next), next, vec_min(next, total));
    return total + next;
}

SPECIALIZED vec add_term(reduction_kind kind, vec total, vec term) {
    return kind == REDUCTION_SQUARES ? vec_fma(term, term, total) : merge(kind, total, term);
}

SPECIALIZED void merge_into(reduction_kind kind, running_total *total, double next) {
    if (kind == REDUCTION_MAX || kind == REDUCTION_MIN) {
        const double so_far = total->number;
        const double best = (kind == REDUCTION_MAX ? next > so_far : next < so_far) ? next : so_far;
        total->number = next != next ? next : best;
    } else {
        total->number += next;
    }
}

/* Leaves the result in every lane. */
SPECIALIZED vec merge_lanes(reduction_kind kind, vec lanes) {
    UNROLL
    for (int left = LANES; left > 1; left /= 2)
        lanes = merge(kind, vec_even(lanes, lanes), vec_odd(lanes, lanes));
    return lanes;
}

SPECIALIZED vec load_padded(const real *from, int64_t left, vec padding) {
    if (left >= LANES)
        return vec_load(from);
    return vec_select((vec_int)(vec_lane_numbers() < (lane_int)left), vec_load_first(from, left),
                      padding);
}

/* Of `count` vectors that are `step` apart, and have this many lanes. */
SPECIALIZED vec reduce_vectors(reduction_kind kind, const real *from, int64_t count, int64_t step,
                               int64_t lanes) {
    vec totals[CHAINS];
    UNROLL
    for (int i = 0; i < CHAINS; i++)
        totals[i] = identity(kind);
    int64_t done = 0;
    for (; done + CHAINS <= count; done += CHAINS) {
        UNROLL
        for (int i = 0; i < CHAINS; i++)
            totals[i] = add_term(kind, totals[i], vec_load_up_to(from + (done + i) * step, lanes));
    }
    for (; done < count; done++)
        totals[0] = add_term(kind, totals[0], vec_load_up_to(from + done * step, lanes));
    return merge(kind, merge(kind, totals[0], totals[1]), merge(kind, totals[2], totals[3]));
}

/* Of adjacent values, in every lane. */
SPECIALIZED vec reduce_run(reduction_kind kind, const real *from, int64_t count) {
    const int64_t whole = count / LANES, rest = count % LANES;
    vec total = reduce_vectors(kind, from, whole, LANES, LANES);
    if (rest > 0)
        total = add_term(kind, total, load_padded(from + whole * LANES, rest, identity(kind)));
    return merge_lanes(kind, total);
}

/* Lines that don't fill a vector are turned, LANES at a time, so that each has a lane. */
static void interleave(vec *restrict turned, const real *from, int64_t lines, int64_t spacing,
                       int64_t length) {
    UNROLL
    for (int i = 0; i < LANES; i++)
        turned[i] = i < lines ? vec_load_first(from + i * spacing, length) : vec_zero();
    vec_transpose(turned);
}

static void deinterleave(real *to, vec *restrict turned, int64_t lines, int64_t length) {
    vec_transpose(turned);
    for (int64_t i = 0; i < min_i64(lines, LANES); i++)
        vec_store_first(to + i * length, turned[i], length);
}

SPECIALIZED void merge_each_into(reduction_kind kind, running_total *totals, vec next,
                                 int64_t lanes) {
    real results[LANES];
    vec_store(results, next);
    for (int64_t lane = 0; lane < lanes; lane++)
        merge_into(kind, &totals[lane], results[lane]);
}

SPECIALIZED void accumulate_short_rows(reduction_kind kind, term_block block,
                                       running_total *totals) {
    for (int64_t i = 0; i < block.results; i += LANES) {
        const int64_t lanes = min_i64(block.results - i, LANES);
        vec turned[LANES];
        interleave(turned, (const real *)block.values + i * block.result_stride, lanes,
                   block.result_stride, block.terms);
        merge_each_into(kind, totals + i,
                        reduce_vectors(kind, (const real *)turned, block.terms, LANES, LANES),
                        lanes);
    }
}

SPECIALIZED void accumulate_rows(reduction_kind kind, term_block block, running_total *totals) {
    enum { RUN = CHAINS * CHAIN_TERMS * LANES };
    for (int64_t i = 0; i < block.results; i++) {
        const real *from = (const real *)block.values + i * block.result_stride;
        for (int64_t done = 0; done < block.terms; done += RUN)
            merge_into(kind, &totals[i],
                       reduce_run(kind, from + done, min_i64(block.terms - done, RUN))[0]);
    }
}

/* A few rows at a time, so that the prefetcher can follow them all. */
SPECIALIZED void accumulate_columns(reduction_kind kind, term_block block, running_total *totals) {
    const int64_t rows = block.term_stride <= 4 * LINE_VALUES ? CHAINS * CHAIN_TERMS : 16;
    for (int64_t done = 0; done < block.terms; done += rows) {
        const real *from = (const real *)block.values + done * block.term_stride;
        const int64_t count = min_i64(block.terms - done, rows);
        for (int64_t i = 0; i < block.results; i += LANES) {
            const int64_t lanes = min_i64(block.results - i, LANES);
            merge_each_into(kind, totals + i,
                            reduce_vectors(kind, from + i, count, block.term_stride, lanes), lanes);
        }
    }
}

SPECIALIZED void accumulate_as(reduction_kind kind, const term_block *block,
                               running_total *totals) {
    if (block->term_stride != 1 || (block->terms == 1 && block->result_stride == 1))
        accumulate_columns(kind, *block, totals);
    else if (block->terms <= LANES && block->results >= LANES / 4)
        accumulate_short_rows(kind, *block, totals);
    else
        accumulate_rows(kind, *block, totals);
}

static void accumulate(reduction_kind kind, const term_block *block, running_total *totals) {
    if (kind == REDUCTION_SUM)
        accumulate_as(REDUCTION_SUM, block, totals);
    else if (kind == REDUCTION_MAX)
        accumulate_as(REDUCTION_MAX, block, totals);
    else if (kind == REDUCTION_MIN)
        accumulate_as(REDUCTION_MIN, block, totals);
    else
        accumulate_as(REDUCTION_SQUARES, block, totals);
}

/* The vectors that hold one line, or else one value each of several interleaved lines. */
typedef struct {
    bool is_one_line;
    int64_t end, step;
    int64_t lines; /* From its first to the last of the group. */
} vector_walk;

SPECIALIZED vector_walk walk_from(const line_group *lines, int64_t first) {
    const bool is_one_line = lines->step == 1;
    return (vector_walk){is_one_line, lines->length * lines->step,
                         is_one_line ? LANES : lines->step, lines->count - first};
}

SPECIALIZED bool are_short(const line_group *lines) {
    return lines->step == 1 && lines->length <= LANES;
}

/* Turns the short lines from `first` on, and gives the walk over them. */
SPECIALIZED vector_walk walk_turned(vec *turned, const line_group *lines, const real *values,
                                    int64_t first) {
    const int64_t length = lines->length;
    interleave(turned, values + first * length, lines->count - first, length, length);
    return (vector_walk){false, length * LANES, LANES, lines->count - first};
}

SPECIALIZED int64_t lanes_at(const vector_walk *walk, int64_t at) {
    return walk->is_one_line ? walk->end - at : walk->lines;
}

SPECIALIZED vec load_line(const vector_walk *walk, const real *from, int64_t at) {
    return load_padded(from + at, lanes_at(walk, at), identity(REDUCTION_MAX));
}

static void softmax_vectors(vector_walk walk, const real *from, real *to, bool logarithm) {
    const vec largest = walk.is_one_line ? reduce_run(REDUCTION_MAX, from, walk.end)
                                         : reduce_vectors(REDUCTION_MAX, from, walk.end / walk.step,
                                                          walk.step, walk.lines);
    vec sum = vec_zero(), lost = vec_zero(); /* Kahan's sum, since a line may be of any length. */
    for (int64_t at = 0; at < walk.end; at += walk.step) {
        const vec shifted = load_line(&walk, from, at) - largest, power = vec_exp(shifted);
        const vec term = power - lost, next = sum + term;
        lost = (next - sum) - term;
        sum = next;
        vec_store_up_to(to + at, logarithm ? shifted : power, lanes_at(&walk, at));
    }
    if (walk.is_one_line)
        sum = merge_lanes(REDUCTION_SUM, sum);
    const vec norm = logarithm ? vec_log(sum) : sum;
    for (int64_t at = 0; at < walk.end; at += walk.step) {
        const vec value = vec_load_up_to(to + at, lanes_at(&walk, at));
        vec_store_up_to(to + at, logarithm ? value - norm : value / norm, lanes_at(&walk, at));
    }
}

static void softmax_short(const line_group *lines, const real *input, real *output,
                          bool logarithm) {
    for (int64_t i = 0; i < lines->count; i += LANES) {
        vec turned[LANES];
        const vector_walk walk = walk_turned(turned, lines, input, i);
        softmax_vectors(walk, (const real *)turned, (real *)turned, logarithm);
        deinterleave(output + i * lines->length, turned, walk.lines, lines->length);
    }
}

static void softmax(const line_group *lines, const void *input, void *output, bool logarithm) {
    if (are_short(lines)) {
        softmax_short(lines, input, output, logarithm);
        return;
    }
    for (int64_t i = 0; i < lines->count; i += lines->step == 1 ? 1 : LANES) {
        const int64_t start = i * line_spacing(lines, lines->length);
        softmax_vectors(walk_from(lines, i), (const real *)input + start, (real *)output + start,
                        logarithm);
    }
}

/* Each lane finds the first vector in which it has its largest value, or NaN. */
static void argmax_vectors(vector_walk walk, const real *from, int64_t *indices) {
    vec best = load_line(&walk, from, 0);
    vec_int found = {0}, number = {0};
    for (int64_t at = walk.step; at < walk.end; at += walk.step) {
        const vec value = load_line(&walk, from, at);
        const vec_int wins = ~((vec_int)(value <= best) | vec_is_nan(best));
        number += 1;
        best = vec_select(wins, value, best);
        found = (wins & number) | (~wins & found);
    }
    if (!walk.is_one_line) {
        for (int64_t lane = 0; lane < min_i64(walk.lines, LANES); lane++)
            indices[lane] = found[lane];
        return;
    }
    const vec_int holds_it = (vec_int)(best == merge_lanes(REDUCTION_MAX, best)) | vec_is_nan(best);
    *indices = INT64_MAX;
    for (int lane = 0; lane < LANES; lane++)
        *indices =
            min_i64(*indices, holds_it[lane] ? (int64_t)found[lane] * LANES + lane : INT64_MAX);
}

static void argmax_short(const line_group *lines, const real *input, int64_t *indices) {
    for (int64_t i = 0; i < lines->count; i += LANES) {
        vec turned[LANES];
        argmax_vectors(walk_turned(turned, lines, input, i), (const real *)turned, indices + i);
    }
}

static void argmax(const line_group *lines, const void *input, int64_t *indices) {
    if (are_short(lines)) {
        argmax_short(lines, input, indices);
        return;
    }
    for (int64_t i = 0; i < lines->count; i += lines->step == 1 ? 1 : LANES)
        argmax_vectors(walk_from(lines, i),
                       (const real *)input + i * line_spacing(lines, lines->length), indices + i);
}

const reduction_kernels SIMD_NAME(reductions) = {accumulate, softmax, argmax};
