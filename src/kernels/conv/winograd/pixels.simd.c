#include "kernels/conv/winograd/pixels.h"

#include "kernels/simd/shuffle.h"

enum { PIECE = PIXELS_PER_TRANSPOSE };

#if PIXELS_PER_TRANSPOSE < LANES

#if defined(USE_AVX2)
#define WIDE(operation) _mm256_##operation
#else
#define WIDE(operation) _mm512_##operation
#endif

SPECIALIZED void transpose_pieces(vec rows[PIECE]) {
    vec low01 = WIDE(unpacklo_ps)(rows[0], rows[1]), high01 = WIDE(unpackhi_ps)(rows[0], rows[1]);
    vec low23 = WIDE(unpacklo_ps)(rows[2], rows[3]), high23 = WIDE(unpackhi_ps)(rows[2], rows[3]);
    rows[0] = WIDE(shuffle_ps)(low01, low23, 0x44);
    rows[1] = WIDE(shuffle_ps)(low01, low23, 0xEE);
    rows[2] = WIDE(shuffle_ps)(high01, high23, 0x44);
    rows[3] = WIDE(shuffle_ps)(high01, high23, 0xEE);
}

/* One piece from each of channels `first`, `first` + PIECE, ..., but none past `last`. */
SPECIALIZED vec load_pieces(const real *from, int64_t stride, int64_t first, int64_t last) {
    __m128 pieces[LANES / PIECE];
    UNROLL
    for (int64_t i = 0; i < LANES / PIECE; i++)
        pieces[i] = _mm_loadu_ps(from + min_i64(first + i * PIECE, last) * stride);
#if defined(USE_AVX2)
    return _mm256_set_m128(pieces[1], pieces[0]);
#else
    vec low = _mm512_insertf32x4(_mm512_castps128_ps512(pieces[0]), pieces[1], 1);
    return _mm512_insertf32x4(_mm512_insertf32x4(low, pieces[2], 2), pieces[3], 3);
#endif
}

SPECIALIZED void store_pieces(real *to, int64_t stride, int64_t first, int64_t last, vec value) {
#if defined(USE_AVX2)
    __m128 pieces[] = {_mm256_castps256_ps128(value), _mm256_extractf128_ps(value, 1)};
#else
    __m128 pieces[] = {_mm512_castps512_ps128(value), _mm512_extractf32x4_ps(value, 1),
                       _mm512_extractf32x4_ps(value, 2), _mm512_extractf32x4_ps(value, 3)};
#endif
    UNROLL
    for (int64_t i = 0; i < LANES / PIECE; i++)
        if (first + i * PIECE <= last)
            _mm_storeu_ps(to + (first + i * PIECE) * stride, pieces[i]);
}

#else

SPECIALIZED void transpose_pieces(vec rows[PIECE]) {
    vec_transpose(rows);
}

SPECIALIZED vec load_pieces(const real *from, int64_t stride, int64_t first, int64_t last) {
    return vec_load(from + min_i64(first, last) * stride);
}

SPECIALIZED void store_pieces(real *to, int64_t stride, int64_t first, int64_t last, vec value) {
    if (first <= last)
        vec_store(to + first * stride, value);
}

#endif

typedef enum {
    MOVE_VECTORS,    /* Channels are adjacent. */
    MOVE_LINES,      /* The same, and fill a cache line. */
    MOVE_TRANSPOSED, /* Pixels are adjacent, and fill a piece. */
    MOVE_SQUARE,     /* The same, and fill a vector. Takes every lane. */
    MOVE_VALUES
} move_kind;

SPECIALIZED int pixels_per_move(move_kind kind) {
    if (kind == MOVE_SQUARE)
        return LANES;
    return kind == MOVE_TRANSPOSED ? PIECE : 1;
}

SPECIALIZED void load_move(move_kind kind, const real *from, int64_t stride, int64_t lanes,
                           vec pixels[LANES]) {
    if (kind == MOVE_VECTORS) {
        pixels[0] = lanes == LANES ? vec_load(from) : vec_load_first(from, lanes);
    } else if (kind == MOVE_TRANSPOSED) {
        UNROLL
        for (int i = 0; i < PIECE; i++)
            pixels[i] = load_pieces(from, stride, i, lanes - 1);
        transpose_pieces(pixels);
    } else if (kind == MOVE_SQUARE) {
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            pixels[lane] = vec_load(from + lane * stride);
        vec_transpose(pixels);
    } else {
        vec gathered = vec_zero();
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            gathered[lane] = from[min_i64(lane, lanes - 1) * stride];
        pixels[0] = gathered;
    }
}

SPECIALIZED void store_move(move_kind kind, real *to, int64_t stride, int64_t lanes,
                            vec pixels[LANES]) {
    if (kind == MOVE_VECTORS && lanes == LANES) {
        vec_store(to, pixels[0]);
    } else if (kind == MOVE_VECTORS) {
        vec_store_first(to, pixels[0], lanes);
    } else if (kind == MOVE_TRANSPOSED) {
        transpose_pieces(pixels);
        UNROLL
        for (int i = 0; i < PIECE; i++)
            store_pieces(to, stride, i, lanes - 1, pixels[i]);
    } else if (kind == MOVE_SQUARE) {
        vec_transpose(pixels);
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            vec_store(to + lane * stride, pixels[lane]);
    } else {
        for (int lane = 0; lane < lanes; lane++)
            to[lane * stride] = pixels[0][lane];
    }
}

SPECIALIZED void load_at(move_kind kind, const pixel_block *block, const real *from, vec *staged) {
    if (kind == MOVE_LINES) {
        UNROLL
        for (int64_t i = 0; i < LINE_VECTORS; i++)
            staged[i * block->staged_vector] = vec_load(from + i * LANES);
        return;
    }
    vec pixels[LANES];
    load_move(kind, from, block->lane, block->lanes, pixels);
    UNROLL
    for (int i = 0; i < pixels_per_move(kind); i++)
        staged[i * block->staged_pixel] = pixels[i];
}

/* Here and in store_rows, the last move of a row may overlap the one before it. */
SPECIALIZED void load_rows(move_kind kind, pixel_block block, const real *from, vec *staged) {
    int64_t width = pixels_per_move(kind), last = block.count - width;
    for (int64_t row = 0; row < block.rows; row++, from += block.row, staged += block.staged_row) {
        for (int64_t i = 0; i < last; i += width)
            load_at(kind, &block, from + i * block.pixel, staged + i * block.staged_pixel);
        load_at(kind, &block, from + last * block.pixel, staged + last * block.staged_pixel);
    }
}

SPECIALIZED void store_vector(move_kind kind, const pixel_block *block, const vec *staged, real *to,
                              int64_t offset, const pixel_finish *finish, vec bias) {
    vec pixels[LANES], addends[LANES];
    UNROLL
    for (int i = 0; i < pixels_per_move(kind); i++)
        pixels[i] = staged[i * block->staged_pixel] + bias;
    if (finish->after.addend) {
        load_move(kind, finish->after.addend + offset, block->lane, block->lanes, addends);
        UNROLL
        for (int i = 0; i < pixels_per_move(kind); i++)
            pixels[i] += addends[i];
    }
    if (finish->after.clamps) {
        UNROLL
        for (int i = 0; i < pixels_per_move(kind); i++)
            pixels[i] = epilogue_clamp(&finish->after, pixels[i]);
    }
    store_move(kind, to + offset, block->lane, block->lanes, pixels);
}

SPECIALIZED void store_at(move_kind kind, const pixel_block *block, const vec *staged, real *to,
                          int64_t offset, const pixel_finish *finish) {
    if (kind != MOVE_LINES) {
        store_vector(kind, block, staged, to, offset, finish, finish->bias[0]);
        return;
    }
    UNROLL
    for (int64_t i = 0; i < LINE_VECTORS; i++)
        store_vector(MOVE_VECTORS, block, staged + i * block->staged_vector, to, offset + i * LANES,
                     finish, finish->bias[i]);
}

SPECIALIZED void store_rows(move_kind kind, pixel_block block, const vec *staged, real *to,
                            pixel_finish finish) {
    int64_t width = pixels_per_move(kind), last = block.count - width;
    for (int64_t row = 0; row < block.rows; row++, staged += block.staged_row) {
        for (int64_t i = 0; i < last; i += width)
            store_at(kind, &block, staged + i * block.staged_pixel, to,
                     row * block.row + i * block.pixel, &finish);
        store_at(kind, &block, staged + last * block.staged_pixel, to,
                 row * block.row + last * block.pixel, &finish);
    }
}

static move_kind move_kind_of(const pixel_block *block) {
    if (block->lane == 1)
        return LINE_VECTORS > 1 && block->lanes == LINE_VALUES ? MOVE_LINES : MOVE_VECTORS;
    return block->pixel == 1 && block->count >= PIECE ? MOVE_TRANSPOSED : MOVE_VALUES;
}

/* Most blocks have every lane and are staged without gaps, which is worth a copy of the loops. */
static bool is_usual(const pixel_block *block) {
    return block->lanes == LANES && block->staged_pixel == 1;
}

/* The same block, with what is known of it as constants. */
SPECIALIZED pixel_block as_usual(move_kind kind, pixel_block block) {
    block.lanes = LANES;
    block.staged_pixel = 1;
    block.pixel = kind == MOVE_TRANSPOSED ? 1 : block.pixel;
    return block;
}

/* Pieces come back to each cache line several times, and channels that lie a power of two apart
 * push one another out of L1 meanwhile. So long rows go in squares as far as they can. */
typedef struct {
    pixel_block squares, rest;
    int64_t rest_start;
} split_rows;

SPECIALIZED split_rows split_usual(const pixel_block *block) {
    pixel_block usual = as_usual(MOVE_TRANSPOSED, *block);
    split_rows split = {usual, usual, 0};
    split.squares.count = PIECE < LANES && block->count >= LINE_VALUES ? block->count & -LANES : 0;
    split.rest.count -= split.squares.count;
    if (split.rest.count)
        split.rest.count = max_i64(split.rest.count, PIECE);
    split.rest_start = block->count - split.rest.count;
    return split;
}

static void load_usual_rows(const pixel_block *block, const real *from, vec *staged) {
    split_rows split = split_usual(block);
    if (split.squares.count)
        load_rows(MOVE_SQUARE, split.squares, from, staged);
    if (split.rest.count)
        load_rows(MOVE_TRANSPOSED, split.rest, from + split.rest_start, staged + split.rest_start);
}

static void store_usual_rows(const pixel_block *block, const vec *staged, real *to,
                             pixel_finish finish) {
    split_rows split = split_usual(block);
    if (split.squares.count)
        store_rows(MOVE_SQUARE, split.squares, staged, to, finish);
    if (finish.after.addend)
        finish.after.addend += split.rest_start;
    if (split.rest.count)
        store_rows(MOVE_TRANSPOSED, split.rest, staged + split.rest_start, to + split.rest_start,
                   finish);
}

void winograd_load_pixels(const pixel_block *block, const real *from, vec *staged) {
    move_kind kind = move_kind_of(block);
    if (kind == MOVE_LINES)
        load_rows(MOVE_LINES, as_usual(MOVE_LINES, *block), from, staged);
    else if (kind == MOVE_VECTORS && is_usual(block))
        load_rows(MOVE_VECTORS, as_usual(MOVE_VECTORS, *block), from, staged);
    else if (kind == MOVE_VECTORS)
        load_rows(MOVE_VECTORS, *block, from, staged);
    else if (kind == MOVE_TRANSPOSED && is_usual(block))
        load_usual_rows(block, from, staged);
    else if (kind == MOVE_TRANSPOSED)
        load_rows(MOVE_TRANSPOSED, *block, from, staged);
    else
        load_rows(MOVE_VALUES, *block, from, staged);
}

void winograd_store_pixels(const pixel_block *block, const vec *staged, real *to,
                           const pixel_finish *finish) {
    move_kind kind = move_kind_of(block);
    if (kind == MOVE_LINES)
        store_rows(MOVE_LINES, as_usual(MOVE_LINES, *block), staged, to, *finish);
    else if (kind == MOVE_VECTORS && is_usual(block))
        store_rows(MOVE_VECTORS, as_usual(MOVE_VECTORS, *block), staged, to, *finish);
    else if (kind == MOVE_VECTORS)
        store_rows(MOVE_VECTORS, *block, staged, to, *finish);
    else if (kind == MOVE_TRANSPOSED && is_usual(block))
        store_usual_rows(block, staged, to, *finish);
    else if (kind == MOVE_TRANSPOSED)
        store_rows(MOVE_TRANSPOSED, *block, staged, to, *finish);
    else
        store_rows(MOVE_VALUES, *block, staged, to, *finish);
}
