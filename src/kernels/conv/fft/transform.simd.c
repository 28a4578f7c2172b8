/* Read a signal as a polynomial. Block j of a level is its remainder modulo z^n - roots[j]^2, and
 * one butterfly between the halves splits that into the remainders modulo z^(n/2) -+ roots[j],
 * which are blocks 2j and 2j + 1 of the next level. So a whole block has one twiddle factor, and
 * nothing is ever reordered. roots[2^m] is e^(i pi / 2^(m + 1)), and any other is the product of
 * those for its bits; in particular roots[2j + 1] is i roots[2j].
 *
 * Once blocks are single vectors, LANES of them are transposed, and each lane goes on alone. */
#include "kernels/conv/fft/transform.h"

#include <math.h>

#include "kernels/simd/shuffle.h"

enum { LANE_LEVELS = __builtin_ctz(LANES), LEAF_ROOTS = LANES / 2 };

SPECIALIZED complex_vec load(fft_signal signal, int64_t at) {
    return (complex_vec){vec_load(signal.re + at), vec_load(signal.im + at)};
}

SPECIALIZED void store(fft_signal signal, int64_t at, complex_vec value) {
    vec_store(signal.re + at, value.re);
    vec_store(signal.im + at, value.im);
}

SPECIALIZED complex_vec splat(complex_real value) {
    return (complex_vec){vec_splat(value.re), vec_splat(value.im)};
}

SPECIALIZED complex_vec times(complex_vec a, complex_vec b) {
    return (complex_vec){vec_fma(-a.im, b.im, a.re * b.re), vec_fma(a.im, b.re, a.re * b.im)};
}

SPECIALIZED complex_vec times_conjugate(complex_vec a, complex_vec b) {
    return (complex_vec){vec_fma(a.im, b.im, a.re * b.re), vec_fma(a.im, b.re, -(a.re * b.im))};
}

/* With `root` if the block is even, and i times it if odd. */
SPECIALIZED void split(complex_vec *low, complex_vec *high, complex_vec root, bool odd) {
    complex_vec a = *low, b = times(*high, root);
    *low = odd ? (complex_vec){a.re - b.im, a.im + b.re} : (complex_vec){a.re + b.re, a.im + b.im};
    *high = odd ? (complex_vec){a.re + b.im, a.im - b.re} : (complex_vec){a.re - b.re, a.im - b.im};
}

/* Undoes `split`, and doubles. */
SPECIALIZED void join(complex_vec *low, complex_vec *high, complex_vec root, bool odd) {
    complex_vec a = *low, b = *high;
    *low = (complex_vec){a.re + b.re, a.im + b.im};
    *high = times_conjugate(odd ? (complex_vec){a.im - b.im, b.re - a.re}
                                : (complex_vec){a.re - b.re, a.im - b.im},
                            root);
}

/* Where a level's factors start in a list that holds those of the even blocks, level by level. */
SPECIALIZED int level_start(int level) {
    return (1 << level) / 2;
}

/* The pairs from `first` up to `end`, of one level of 2^levels vectors. */
SPECIALIZED void level_pairs(complex_vec values[], const complex_vec roots[], int levels, int level,
                             int first, int end, bool inverse) {
    const int half = 1 << (levels - 1 - level);
    UNROLL
    for (int pair = first; pair < end; pair++) {
        int block = pair / half, low = pair + block * half;
        complex_vec root = roots[level_start(level) + block / 2];
        if (inverse)
            join(&values[low], &values[low + half], root, block % 2);
        else
            split(&values[low], &values[low + half], root, block % 2);
    }
}

/* Takes 2^levels vectors through that many levels, or back. Only the first level joins the two
 * halves, and a half fits the registers, so each goes through the rest alone. */
SPECIALIZED void butterflies(complex_vec values[], const complex_vec roots[], int levels,
                             bool inverse) {
    const int pairs = 1 << (levels - 1);
    if (!inverse)
        level_pairs(values, roots, levels, 0, 0, pairs, false);
    UNROLL
    for (int half = 0; half < 2; half++) {
        UNROLL
        for (int turn = 1; turn < levels; turn++)
            level_pairs(values, roots, levels, inverse ? levels - turn : turn, half * pairs / 2,
                        (half + 1) * pairs / 2, inverse);
    }
    if (inverse)
        level_pairs(values, roots, levels, 0, 0, pairs, true);
}

SPECIALIZED void splat_roots(complex_vec to[], const fft_tables *tables, int64_t block,
                             int levels) {
    UNROLL
    for (int level = 0; level < levels; level++) {
        UNROLL
        for (int child = 0; child < 1 << level; child += 2)
            to[level_start(level) + child / 2] = splat(tables->roots[(block << level) + child]);
    }
}

/* One or two levels of a block of `size` values; more would not fit 16 registers. */
SPECIALIZED void block_pass(const fft_tables *tables, fft_signal signal, int64_t block,
                            int64_t size, int levels, bool inverse) {
    complex_vec roots[2];
    splat_roots(roots, tables, block, levels);
    int64_t part = size >> levels;
    for (int64_t at = block * size; at < block * size + part; at += LANES) {
        complex_vec values[4];
        UNROLL
        for (int i = 0; i < 1 << levels; i++)
            values[i] = load(signal, at + i * part);
        butterflies(values, roots, levels, inverse);
        UNROLL
        for (int i = 0; i < 1 << levels; i++)
            store(signal, at + i * part, values[i]);
    }
}

SPECIALIZED void transpose(complex_vec values[LANES]) {
    vec re[LANES], im[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++) {
        re[i] = values[i].re;
        im[i] = values[i].im;
    }
    vec_transpose(re);
    vec_transpose(im);
    UNROLL
    for (int i = 0; i < LANES; i++)
        values[i] = (complex_vec){re[i], im[i]};
}

/* All the levels of a block of LANES vectors. */
SPECIALIZED void leaf(const fft_tables *tables, fft_signal signal, int64_t block, bool inverse) {
    complex_vec values[LANES], roots[LEAF_ROOTS];
    const complex_vec *lane_roots = tables->lane_roots + block * LEAF_ROOTS;
    if (!inverse)
        splat_roots(roots, tables, block, LANE_LEVELS);
    UNROLL
    for (int i = 0; i < LANES; i++)
        values[i] = load(signal, (block * LANES + i) * LANES);
    butterflies(values, inverse ? lane_roots : roots, LANE_LEVELS, inverse);
    transpose(values);
    if (inverse)
        splat_roots(roots, tables, block, LANE_LEVELS);
    butterflies(values, inverse ? roots : lane_roots, LANE_LEVELS, inverse);
    UNROLL
    for (int i = 0; i < LANES; i++)
        store(signal, (block * LANES + i) * LANES, values[i]);
}

static bool has_odd_level(int64_t size) {
    return __builtin_ctzll((uint64_t)size / MIN_FFT_SIZE) % 2;
}

/* The largest block that starts at this leaf, of those that passes of two levels work on. */
static int64_t largest_block_at(int64_t leaf_index, int64_t size) {
    int64_t leaves = size / MIN_FFT_SIZE >> has_odd_level(size);
    return (int64_t)MIN_FFT_SIZE << (__builtin_ctzll((uint64_t)(leaf_index | leaves)) & ~1);
}

/* Depth first, so that each block is finished while it is in the cache. */
void fft_forward(const fft_tables *tables, fft_signal signal) {
    if (has_odd_level(tables->size))
        block_pass(tables, signal, 0, tables->size, 1, false);
    for (int64_t index = 0; index < tables->size / MIN_FFT_SIZE; index++) {
        for (int64_t size = largest_block_at(index, tables->size); size > MIN_FFT_SIZE; size /= 4)
            block_pass(tables, signal, index * MIN_FFT_SIZE >> __builtin_ctzll((uint64_t)size),
                       size, 2, false);
        leaf(tables, signal, index, false);
    }
}

void fft_inverse(const fft_tables *tables, fft_signal signal) {
    for (int64_t index = 0; index < tables->size / MIN_FFT_SIZE; index++) {
        leaf(tables, signal, index, true);
        int64_t finished = largest_block_at(index + 1, tables->size);
        for (int64_t size = (int64_t)4 * MIN_FFT_SIZE; size <= finished; size *= 4)
            block_pass(tables, signal, index * MIN_FFT_SIZE >> __builtin_ctzll((uint64_t)size),
                       size, 2, true);
    }
    if (has_odd_level(tables->size))
        block_pass(tables, signal, 0, tables->size, 1, true);
}

void fft_correlate(int64_t size, fft_signal sum, fft_signal a, fft_signal b, bool add) {
    for (int64_t at = 0; at < size; at += LANES) {
        complex_vec product = times_conjugate(load(a, at), load(b, at));
        if (add) {
            product.re += vec_load(sum.re + at);
            product.im += vec_load(sum.im + at);
        }
        store(sum, at, product);
    }
}

/* The first leaf's lane roots are copied from these too. */
static int64_t root_count(int64_t size) {
    return max_i64(size / LANES, MIN_FFT_SIZE) / 2;
}

fft_tables fft_tables_take(arena *from, int64_t size) {
    fft_tables tables = {.size = size};
    tables.roots = arena_take(from, (size_t)root_count(size) * sizeof *tables.roots);
    tables.lane_roots = arena_take(from, (size_t)(size / LANES / 2) * sizeof *tables.lane_roots);
    return tables;
}

typedef struct {
    double re, im;
} complex_double;

/* Goes through roots[0], roots[step], roots[2 * step], ... Each is the product of the roots of its
 * index's bits, taken in float64 so that it rounds only once. */
typedef struct {
    int64_t step, index;
    complex_double of_bit[64], of_top_bits[64];
} root_sequence;

static complex_real next_root(root_sequence *roots) {
    const uint64_t index = (uint64_t)roots->index++;
    if (index == 0) {
        roots->of_top_bits[0] = (complex_double){1, 0};
        return (complex_real){1, 0};
    }
    const int bits = __builtin_popcountll(index), lowest = __builtin_ctzll(index);
    if (bits == 1) {
        const double turns = (double)index * (double)roots->step, angle = M_PI / 2 / turns;
        roots->of_bit[lowest] = (complex_double){turns == 1 ? 0 : cos(angle), sin(angle)};
    }
    const complex_double a = roots->of_top_bits[bits - 1], b = roots->of_bit[lowest];
    const complex_double root = {a.re * b.re - a.im * b.im, a.im * b.re + a.re * b.im};
    roots->of_top_bits[bits] = root;
    return (complex_real){(real)root.re, (real)root.im};
}

static void fill_roots(complex_real *roots, int64_t count) {
    root_sequence sequence = {.step = 1};
    for (int64_t i = 0; i < count; i++)
        roots[i] = next_root(&sequence);
}

static void fill_lane_roots(const fft_tables *tables, int level) {
    complex_vec *first = tables->lane_roots + level_start(level);
    int count = level_start(level + 1) - level_start(level);
    for (int i = 0; i < count; i++) {
        for (int lane = 0; lane < LANES; lane++) {
            first[i].re[lane] = tables->roots[(lane << level) + 2 * i].re;
            first[i].im[lane] = tables->roots[(lane << level) + 2 * i].im;
        }
    }
    root_sequence factors = {.step = (int64_t)LANES << level};
    for (int64_t index = 0; index < tables->size / MIN_FFT_SIZE; index++) {
        const complex_vec factor = splat(next_root(&factors));
        for (int i = 0; i < count && index > 0; i++)
            first[index * LEAF_ROOTS + i] = times(first[i], factor);
    }
}

void fft_tables_fill(const fft_tables *tables) {
    fill_roots(tables->roots, root_count(tables->size));
    for (int level = 0; level < LANE_LEVELS; level++)
        fill_lane_roots(tables, level);
}
