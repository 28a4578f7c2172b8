#include "kernels/filter/rows.h"

#include <math.h>

#include "kernels/filter/keys.h"
#include "kernels/filter/samples.h"

/* Enough sums to hide the latency of a multiply-add. */
enum { SUM_VECTORS = 8, KEY_VECTORS = 4 };
_Static_assert(SUM_VECTORS *VEC_BYTES <= ROW_BLOCK, "rows have room for one more block");

/* Gives the number that were saturated. The last vector overlaps the one before it. */
SPECIALIZED int64_t convert_as(char *to, dtype to_type, const char *from, dtype from_type,
                               int64_t count) {
    const int64_t to_size = sample_size(to_type), from_size = sample_size(from_type);
    vec_int clipped = {0};
    if (count < LANES) {
        vec source = vec_zero(), target = vec_zero();
        memcpy(&source, from, (size_t)(count * from_size));
        clipped = vec_store_samples(&target, vec_load_samples(&source, from_type), to_type);
        memcpy(to, &target, (size_t)(count * to_size));
    } else {
        const int64_t last = count - LANES;
        int64_t i = 0;
#pragma GCC unroll 2
        for (; i < last; i += LANES)
            clipped += vec_store_samples(
                to + i * to_size, vec_load_samples(from + i * from_size, from_type), to_type);
        clipped += (vec_lane_numbers() >= (lane_int)(i - last)) &
                   vec_store_samples(to + last * to_size,
                                     vec_load_samples(from + last * from_size, from_type), to_type);
    }
    lane_int total = 0;
    for (int lane = 0; lane < LANES; lane++)
        total -= clipped[lane];
    return total;
}

/* These make a constant of a type, and of a key's size. */
#define WITH_TYPE(type, name, call)        \
    do {                                   \
        if ((type) == DTYPE_U8) {          \
            const dtype name = DTYPE_U8;   \
            call;                          \
        } else if ((type) == DTYPE_U16) {  \
            const dtype name = DTYPE_U16;  \
            call;                          \
        } else if ((type) == DTYPE_I16) {  \
            const dtype name = DTYPE_I16;  \
            call;                          \
        } else if ((type) == REAL_DTYPE) { \
            const dtype name = REAL_DTYPE; \
            call;                          \
        } else {                           \
            const dtype name = DTYPE_F32;  \
            call;                          \
        }                                  \
    } while (false)

/* Samples are selected by the float32 set, whatever the job's type. */
#define WITH_SIZE(size, function, ...)                             \
    (sizeof(real) == 4 && (size) == 1   ? function(1, __VA_ARGS__) \
     : sizeof(real) == 4 && (size) == 2 ? function(2, __VA_ARGS__) \
                                        : function(sizeof(real), __VA_ARGS__))

static void widen(void *to, const void *from, dtype type, int64_t count) {
    WITH_TYPE(type, known, convert_as(to, REAL_DTYPE, from, known, count));
}

static int64_t narrow(void *to, dtype type, const void *from, int64_t count) {
    int64_t clipped;
    WITH_TYPE(type, known, clipped = convert_as(to, known, from, REAL_DTYPE, count));
    return clipped;
}

SPECIALIZED void copy_spaced(int64_t size, char *restrict to, int64_t to_step,
                             const char *restrict from, int64_t from_step, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step * size, from + i * from_step * size, (size_t)size);
}

/* With a constant step, the loop that takes one colour out of a photograph becomes shuffles. */
SPECIALIZED void copy_channel(int64_t size, char *to, int64_t to_step, const char *from,
                              int64_t from_step, int64_t count) {
    if (to_step == 1 && from_step == 2)
        copy_spaced(size, to, 1, from, 2, count);
    else if (to_step == 1 && from_step == 3)
        copy_spaced(size, to, 1, from, 3, count);
    else if (to_step == 1 && from_step == 4)
        copy_spaced(size, to, 1, from, 4, count);
    else
        copy_spaced(size, to, to_step, from, from_step, count);
}

static void copy_pixels(void *to, pixel_steps to_steps, const void *from, pixel_steps from_steps,
                        int64_t size, int64_t channels, int64_t pixels) {
    const bool by_pixel = channels >= 8 && to_steps.channel == 1 && from_steps.channel == 1;
    for (int64_t x = 0; by_pixel && x < pixels; x++)
        memcpy((char *)to + x * to_steps.pixel * size,
               (const char *)from + x * from_steps.pixel * size, (size_t)(channels * size));
    for (int64_t channel = 0; !by_pixel && channel < channels; channel++) {
        char *target = (char *)to + channel * to_steps.channel * size;
        const char *source = (const char *)from + channel * from_steps.channel * size;
        if (sizeof(real) == 4 || size == sizeof(real))
            WITH_SIZE(size, copy_channel, target, to_steps.pixel, source, from_steps.pixel, pixels);
        else
            copy_spaced(size, target, to_steps.pixel, source, from_steps.pixel, pixels);
    }
}

/* Between samples and their keys, in either direction. */
static void flip_samples(vec_int *row, key_order order, int64_t count) {
    const uint16_t bits = (order.type == DTYPE_I16 ? 0x8000 : 0) ^ (order.descending ? 0xFFFF : 0);
    const vec_int flip = (vec_int)((vec_u16){0} + bits);
    for (int64_t i = 0; bits && i < ceil_div(count * sample_size(order.type), VEC_BYTES); i++)
        row[i] ^= flip;
}

static bool to_keys(void *row, key_order order, int64_t count) {
    vec_int *keys = row, any_nan = {0};
    if (order.type != REAL_DTYPE) {
        flip_samples(keys, order, count);
        return false;
    }
    const vec_int sign = (vec_int)vec_splat(-(real)0), infinity = (vec_int)vec_splat(INFINITY);
    const vec_int flip = (vec_int){0} - (lane_int)order.descending;
    for (int64_t i = 0; i < ceil_div(count, LANES); i++) {
        const vec_int is_nan = (keys[i] & ~sign) > infinity;
        keys[i] = (keys[i] ^ ((keys[i] < 0) | sign) ^ flip) | is_nan;
        any_nan |= is_nan & (vec_lane_numbers() < (lane_int)min_i64(count - i * LANES, LANES));
    }
    return vec_any(any_nan);
}

static void from_keys(void *row, key_order order, int64_t count) {
    vec_int *keys = row;
    if (order.type != REAL_DTYPE) {
        flip_samples(keys, order, count);
        return;
    }
    const vec_int sign = (vec_int)vec_splat(-(real)0),
                  flip = (vec_int){0} - (lane_int)order.descending;
    for (int64_t i = 0; i < ceil_div(count, LANES); i++) {
        const vec_int key = keys[i] ^ flip;
        keys[i] =
            (vec_int)vec_select(keys[i] == -1, vec_splat(NAN), (vec)(key ^ ((key >= 0) | sign)));
    }
}

SPECIALIZED void sum_as(char *to, line_list from, const real *weights, bool weighs, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += (int64_t)SUM_VECTORS * VEC_BYTES) {
        vec sums[SUM_VECTORS];
        UNROLL
        for (int64_t i = 0; i < SUM_VECTORS; i++) {
            const vec first = vec_load((const real *)(from.lines[0] + at) + i * LANES);
            sums[i] = weighs ? vec_fma(first, vec_splat(weights[0]), vec_zero()) : first;
        }
        for (int64_t tap = 1; tap < from.count; tap++) {
            const real *line = (const real *)(from.lines[tap] + at);
            UNROLL
            for (int64_t i = 0; i < SUM_VECTORS; i++)
                sums[i] =
                    weighs ? vec_fma(vec_load(line + i * LANES), vec_splat(weights[tap]), sums[i])
                           : sums[i] + vec_load(line + i * LANES);
        }
        UNROLL
        for (int64_t i = 0; i < SUM_VECTORS; i++)
            ((vec *)(to + at))[i] = sums[i];
    }
}

static void weighted_sum(void *to, line_list from, const void *weights, int64_t bytes) {
    sum_as(to, from, weights, true, bytes);
}

enum { SLIDE_VECTORS = VEC_REGISTERS / 8 };

/* Adds a line to the windows from `first` up to `end`. It is this tap of window 0. */
SPECIALIZED void slide_over(vec sums[][SLIDE_VECTORS], int first, int end, const char *line,
                            const real *weights, int64_t tap) {
    vec values[SLIDE_VECTORS];
    UNROLL
    for (int i = 0; i < SLIDE_VECTORS; i++)
        values[i] = vec_pinned(((const vec *)line)[i]);
    UNROLL
    for (int row = first; row < end; row++) {
        const vec weight = vec_pinned(vec_splat(weights[tap - row]));
        UNROLL
        for (int i = 0; i < SLIDE_VECTORS; i++)
            sums[row][i] = fma_in_place(values[i], weight, sums[row][i]);
    }
}

static void sliding_sums(void *to, int64_t pitch, line_list from, const void *weights,
                         int64_t bytes) {
    const int64_t taps = from.count - (ROWS_AT_ONCE - 1);
    for (int64_t at = 0; at < bytes; at += (int64_t)SLIDE_VECTORS * VEC_BYTES) {
        vec sums[ROWS_AT_ONCE][SLIDE_VECTORS] = {0};
        UNROLL
        for (int tap = 0; tap < ROWS_AT_ONCE - 1; tap++)
            slide_over(sums, 0, tap + 1, from.lines[tap] + at, weights, tap);
        for (int64_t tap = ROWS_AT_ONCE - 1; tap < taps; tap++)
            slide_over(sums, 0, ROWS_AT_ONCE, from.lines[tap] + at, weights, tap);
        UNROLL
        for (int past = 0; past < ROWS_AT_ONCE - 1; past++)
            slide_over(sums, past + 1, ROWS_AT_ONCE, from.lines[taps + past] + at, weights,
                       taps + past);
        UNROLL
        for (int row = 0; row < ROWS_AT_ONCE; row++) {
            UNROLL
            for (int i = 0; i < SLIDE_VECTORS; i++)
                ((vec *)((char *)to + row * pitch + at))[i] = sums[row][i];
        }
    }
}

static void sum(void *to, line_list from, int64_t bytes) {
    sum_as(to, from, NULL, false, bytes);
}

static void divide(void *row, const void *divisors, double factor, int64_t bytes) {
    for (int64_t i = 0; i < ceil_div(bytes, VEC_BYTES); i++)
        ((vec *)row)[i] /= ((const vec *)divisors)[i] * (real)factor;
}

SPECIALIZED void maximum_as(int64_t size, char *to, line_list from, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += (int64_t)KEY_VECTORS * VEC_BYTES) {
        vec_int most[KEY_VECTORS];
        UNROLL
        for (int64_t i = 0; i < KEY_VECTORS; i++)
            most[i] = keys_load(from.lines[0] + at + i * VEC_BYTES);
        for (int64_t tap = 1; tap < from.count; tap++) {
            UNROLL
            for (int64_t i = 0; i < KEY_VECTORS; i++)
                most[i] =
                    keys_pick(most[i], keys_load(from.lines[tap] + at + i * VEC_BYTES), size, true);
        }
        UNROLL
        for (int64_t i = 0; i < KEY_VECTORS; i++)
            ((vec_int *)(to + at))[i] = most[i];
    }
}

static void maximum(void *to, line_list from, int64_t size, int64_t bytes) {
    WITH_SIZE(size, maximum_as, to, from, bytes);
}

#if defined(SIMD_COMPACT) || defined(__clang__)
#define UNROLL_TAPS UNROLL
#else
#define UNROLL_TAPS _Pragma("GCC unroll 49")
#endif

/* One round of Batcher's odd-even merge of sorted runs. */
SPECIALIZED void merge_round(vec_int *keys, int count, int run, int distance, int64_t size) {
    UNROLL_TAPS
    for (int a = distance % run; a < count - distance; a++) {
        const int b = a + distance;
        if ((a - distance % run) & distance || a / (2 * run) != b / (2 * run))
            continue;
        const vec_int least = keys_pick(keys[a], keys[b], size, false);
        keys[b] = keys_pick(keys[a], keys[b], size, true);
        keys[a] = least;
    }
}

SPECIALIZED void merge_runs(vec_int *keys, int count, int level, int64_t size) {
    UNROLL
    for (int round = 0; round <= level; round++)
        if (count > 1 << level)
            merge_round(keys, count, 1 << level, 1 << (level - round), size);
}

/* Runs are merged as soon as they can be, which spares registers. The compiler drops the steps of
 * the sort that the middle doesn't depend on. */
SPECIALIZED void median_of(int count, int64_t size, char *to, const char **lines, int64_t bytes) {
    enum { GROUP_LEVELS = 3, GROUP = 1 << GROUP_LEVELS, LEVELS = 6 };
    for (int64_t at = 0; at < bytes; at += VEC_BYTES) {
        vec_int keys[MAX_NETWORK_TAPS];
        UNROLL
        for (int first = 0; first < count; first += GROUP) {
            const int end = first + GROUP < count ? first + GROUP : count;
            UNROLL
            for (int tap = 0; tap < GROUP; tap++)
                if (first + tap < count)
                    keys[first + tap] = keys_load(lines[first + tap] + at);
            UNROLL
            for (int level = 0; level < LEVELS; level++) {
                const int merged = 2 << level, start = first / merged * merged;
                if (level < GROUP_LEVELS || end % merged == 0 || end == count)
                    merge_runs(keys + start, end - start, level, size);
            }
        }
        *(vec_int *)(to + at) = keys[count / 2];
    }
}

SPECIALIZED void median_as(int64_t size, char *to, line_list from, int64_t bytes) {
    if (from.count == 9)
        median_of(9, size, to, from.lines, bytes);
    else if (from.count == 25)
        median_of(25, size, to, from.lines, bytes);
    else
        median_of(MAX_NETWORK_TAPS, size, to, from.lines, bytes);
}

static void median(void *to, line_list from, int64_t size, int64_t bytes) {
    WITH_SIZE(size, median_as, to, from, bytes);
}

void SIMD_NAME(select_ranks)(const rank_block *block);
bool SIMD_NAME(polyphase)(const polyphase_run *run);

const row_kernels SIMD_NAME(row_kernels) = {.vector_bytes = VEC_BYTES,
                                            .widen = widen,
                                            .narrow = narrow,
                                            .copy_pixels = copy_pixels,
                                            .to_keys = to_keys,
                                            .from_keys = from_keys,
                                            .weighted_sum = weighted_sum,
                                            .sliding_sums = sliding_sums,
                                            .sum = sum,
                                            .divide = divide,
                                            .maximum = maximum,
                                            .median = median,
                                            .select_ranks = SIMD_NAME(select_ranks),
                                            .polyphase = SIMD_NAME(polyphase)};
