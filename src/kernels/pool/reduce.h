/* What the vector kernels share: a reduction in each lane, and tables of small windows. */
#ifndef CONVD_KERNELS_POOL_REDUCE_H
#define CONVD_KERNELS_POOL_REDUCE_H

#include <math.h>

#include "kernels/pool/kernel.h"
#include "kernels/simd/prefetch.h"
#include "kernels/simd/shuffle.h"
#include "kernels/simd/tuning.h"

// NOLINTBEGIN(bugprone-macro-parentheses)

/* Compiles `bool name(type *, reduction)` once for each reduction, and lists those in name_by.
 * Functions of their own keep the loops in registers. */
#define COMPILE_FOR(how, name, type)           \
    static bool name##_##how(type *argument) { \
        return name(argument, REDUCE_##how);   \
    }
#define COMPILE_REDUCTIONS(name, type)                                                 \
    COMPILE_FOR(SUM, name, type)                                                       \
    COMPILE_FOR(MAX, name, type)                                                       \
    COMPILE_FOR(ARGMAX, name, type)                                                    \
    COMPILE_FOR(EXACT, name, type)                                                     \
    COMPILE_FOR(SHARES, name, type)                                                    \
    static bool (*const name##_by[])(type *) = {name##_SUM, name##_MAX, name##_ARGMAX, \
                                                name##_EXACT, name##_SHARES}

/* A loop over a few taps spends more on its branches than on them, so the first are unrolled. */
#define FOR_TAPS(tap, first, count, statement)                                      \
    do {                                                                            \
        const int unrolled = FULLY_TUNED ? 3 : (first);                             \
        UNROLL                                                                      \
        for (int tap = (first); tap < unrolled; tap++)                              \
            if (__builtin_expect(tap < (count), true))                              \
                statement;                                                          \
        for (int64_t tap = unrolled; __builtin_expect(tap < (count), false); tap++) \
            statement;                                                              \
    } while (false)

// NOLINTEND(bugprone-macro-parentheses)

typedef struct {
    vec value;
    vec_int index;
} reduced;

SPECIALIZED vec_int index_splat(int64_t index) {
    return (vec_int){0} + (lane_int)index;
}

SPECIALIZED bool is_maximum(reduction how) {
    return how != REDUCE_SUM && how != REDUCE_SHARES;
}

SPECIALIZED bool has_index(reduction how) {
    return how == REDUCE_ARGMAX || how == REDUCE_EXACT;
}

SPECIALIZED bool needs_probe(reduction how) {
    return how == REDUCE_MAX || how == REDUCE_ARGMAX;
}

/* `first` is the index that wins if every value is -Infinity. */
SPECIALIZED reduced reduce_start(reduction how, int64_t first) {
    return (reduced){is_maximum(how) ? vec_splat(-INFINITY) : vec_zero(), index_splat(first)};
}

/* GCC doesn't see that a condition fills its lanes, which lets AVX2 blend in one instruction. */
SPECIALIZED vec blend(vec_int condition, vec if_true, vec if_false) {
#if defined(USE_AVX2)
    return X86(_mm256_blendv)(if_false, if_true, (vec)condition);
#else
    return vec_select(condition, if_true, if_false);
#endif
}

SPECIALIZED reduced maximum(vec_int b_wins, reduced a, reduced b, reduction how) {
    return (reduced){how == REDUCE_EXACT ? blend(b_wins, b.value, a.value)
                                         : vec_max(b.value, a.value),
                     (vec_int)blend(b_wins, (vec)b.index, (vec)a.index)};
}

SPECIALIZED vec_int is_nan(vec value) {
    return (vec_int)(value != value); // NOLINT(misc-redundant-expression)
}

/* In row-major order: a tie keeps the earlier value, and a later NaN always wins. */
SPECIALIZED reduced reduce(reduced earlier, reduced later, reduction how) {
    if (!is_maximum(how))
        return (reduced){.value = earlier.value + later.value};
    const vec_int greater = (vec_int)(later.value > earlier.value);
    return maximum(how == REDUCE_EXACT ? greater | is_nan(later.value) : greater, earlier, later,
                   how);
}

SPECIALIZED reduced reduce_weighted(reduced earlier, reduced later, real weight, reduction how) {
    return how == REDUCE_SHARES
               ? (reduced){.value = vec_fma(later.value, vec_splat(weight), earlier.value)}
               : reduce(earlier, later, how);
}

/* The same in either order, which the indices tell. */
SPECIALIZED reduced reduce_unordered(reduced a, reduced b, reduction how) {
    if (!has_index(how))
        return reduce(a, b, how);
    const vec_int b_first = b.index < a.index;
    vec_int wins = (vec_int)(b.value > a.value) | ((vec_int)(b.value == a.value) & b_first);
    if (how == REDUCE_EXACT)
        wins |= is_nan(b.value) & ~(is_nan(a.value) & b_first);
    return maximum(wins, a, b, how);
}

/* A probe turns to NaN where only REDUCE_EXACT is right. From 1, it is never subnormal. */
SPECIALIZED vec probe_start(void) {
    return vec_splat(1);
}

/* Out of order, a tie between -0 and 0 could go the wrong way. */
SPECIALIZED vec probe_negative_zero(vec probe, vec value) {
    return (vec)((vec_int)probe | ((vec_int)value == (vec_int)vec_splat(-(real)0)));
}

SPECIALIZED bool probe_passes(vec probe) {
    return !vec_any(is_nan(probe));
}

SPECIALIZED void store_indices(int64_t *to, vec_int indices, int64_t count) {
    typedef int64_t wide_indices
        __attribute__((vector_size(LANES * sizeof(int64_t)), aligned(sizeof(int64_t))));
    if (count >= LANES)
        *(wide_indices *)to = __builtin_convertvector(indices, wide_indices);
    else
        for (int lane = 0; lane < count; lane++)
            to[lane] = indices[lane];
}

/* The processor's own prefetching falls behind loops as busy as these. */
SPECIALIZED void prefetch_lines(const void *from, int64_t ahead, int bytes) {
    UNROLL
    for (int line = 0; line < bytes; line += CACHE_LINE)
        __builtin_prefetch(bytes_after(from, ahead + line), 0, 2);
}

/* A place in each of a job's tensors. Only a reduction with indices may lack `written`. */
typedef struct {
    const real *read;
    real *written;
    int64_t *indices;
    lane_int first_index; /* That of `read`. Reductions count from it. */
} tensors;

/* `read` is a position on each axis, in the written point's plane. */
SPECIALIZED tensors tensors_at(const pooling_job *job, const image_point *written,
                               const int64_t read[AXES]) {
    const image_point from = {written->item, written->channel, {read[0], read[1], read[2]}};
    tensors at = {(const real *)job->read.data + pooling_offset(&job->read, &from),
                  .first_index = (lane_int)pooling_index_of(job->problem, read)};
    if (job->written.data)
        at.written = (real *)job->written.data + pooling_offset(&job->written, written);
    if (job->indices.data)
        at.indices = (int64_t *)job->indices.data + pooling_offset(&job->indices, written);
    return at;
}

SPECIALIZED void prefetch_result(const tensors *to, int64_t written, reduction how) {
    enum { AHEAD_BYTES = 2048 };
    if (!has_index(how))
        prefetch_to_write(bytes_after(to->written + written, AHEAD_BYTES));
}

/* Writes the first `count` lanes, at these offsets from `to`. */
SPECIALIZED void store_reduced(const tensors *to, int64_t written, int64_t indexed, reduced result,
                               int64_t count, reduction how) {
    if (!has_index(how) || to->written)
        vec_store_up_to(to->written + written, result.value, count);
    if (has_index(how) && to->indices)
        store_indices(to->indices + indexed, result.index + to->first_index, count);
}

/* A row or a column that is read. `index` is its share of a pixel's. */
typedef struct {
    int64_t offset, index;
    real weight; /* For REDUCE_SHARES: the window's divisor over its own, which is mostly 1. */
} window_tap;

/* One that is written. Its offsets are in the result and in `indices`. */
typedef struct {
    const window_tap *taps;
    int64_t count, offset, index;
    real divisor;
} listed_window;

/* The windows of a tile's rows, in depth and height, or of its columns. */
typedef struct {
    listed_window *windows;
    window_tap *taps;
    int64_t count;
} window_table;

static inline window_table table_take(arena *from, int64_t windows, int64_t taps) {
    window_table table = {.windows = arena_take(from, (size_t)windows * sizeof(listed_window))};
    table.taps = arena_take(from, (size_t)(windows * taps) * sizeof(window_tap));
    return table;
}

/* Crosses a window with that of a position on a further axis. Its taps, which are the last that
 * were listed, are replaced from the end. */
static inline void cross_window(listed_window *window, window_tap *taps, const pooling_tile *tile,
                                int axis, int64_t at) {
    const pooling_job *job = tile->job;
    const bool shares = tile->how == REDUCE_SHARES;
    const progression read = pooling_window(job->problem, axis, at);
    const int64_t moved = at - tile->box.axis[axis].begin;
    const int64_t pixels = pooling_index_strides(job->problem).axis[axis];
    const double divisor = tile->how == REDUCE_SUM ? pooling_divisor(job->problem, axis, at)
                           : shares && read.count  ? pooling_divisor(job->problem, axis, read.first)
                                                   : 1;
    for (int64_t i = window->count - 1; i >= 0; i--) {
        for (int64_t j = read.count - 1; j >= 0; j--) {
            const int64_t position = progression_at(read, j);
            window_tap tap = taps[i];
            const int64_t from_first = position - tile->read.axis[axis].begin;
            tap.offset += from_first * job->read.strides.axis[axis];
            tap.index += from_first * pixels;
            if (shares && j > 0)
                tap.weight *= (real)(divisor / pooling_divisor(job->problem, axis, position));
            taps[i * read.count + j] = tap;
        }
    }
    window->count *= read.count;
    window->offset += moved * job->written.strides.axis[axis];
    window->index += moved * job->indices.strides.axis[axis];
    window->divisor *= (real)divisor;
}

/* Brings the table of rows (`last` is AXIS_H) or of columns (AXIS_W) up to date. */
static inline void list_windows(window_table *table, const pooling_tile *tile, int last) {
    const range inner = tile->box.axis[last];
    const range outer = last == AXIS_H ? tile->box.axis[AXIS_D] : (range){0, 1};
    const bool new_slices = last == AXIS_H && pooling_relist(tile, AXIS_D, outer);
    table->count = range_size(outer) * range_size(inner);
    if (!pooling_relist(tile, last, inner) && !new_slices)
        return;
    listed_window *window = table->windows;
    window_tap *taps = table->taps;
    for (int64_t z = outer.begin; z < outer.end; z++) {
        for (int64_t at = inner.begin; at < inner.end; at++, taps += window++->count) {
            *window = (listed_window){.taps = taps, .count = 1, .divisor = 1};
            *taps = (window_tap){.weight = 1};
            if (last == AXIS_H)
                cross_window(window, taps, tile, AXIS_D, z);
            cross_window(window, taps, tile, last, at);
        }
    }
}

#endif
