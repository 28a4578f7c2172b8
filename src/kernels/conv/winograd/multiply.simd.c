/* When a core runs two threads, these loops are bound by the number of instructions and not by the
 * multipliers. So they are unrolled, and all that can be is hoisted out of them. */

/* With 16 registers, GCC's usual allocator adds a fifth to them, in moves and reloads. */
#if defined(SIMD_AVX2) && !defined(__clang__)
#pragma GCC optimize("ira-algorithm=priority")
#endif

#include "kernels/conv/winograd/multiply.h"

#include "kernels/simd/tuning.h"

/* Steps of a sum between two turns of its loop. Each costs time to compile, so only the tiles that
 * do most of the work get many. */
SPECIALIZED int unrolled_steps(int rows, int vectors) {
    if (!FULLY_TUNED || vectors < PANEL_VECTORS || rows < 3)
        return 2;
    return rows > 6 || LANES < 8 ? 4 : 8; /* They must divide a vector's lanes. */
}

/* `left` is a row's first value, and the others follow at `offsets`, or else a vector apart. */
SPECIALIZED void add_step(register_tile *sums, tile_shape shape, const real *left,
                          const int64_t *offsets, const vec *right, int64_t right_column) {
    const real *rows[TILE_ROWS];
    UNROLL
    for (int row = 0; row < shape.rows; row++)
        rows[row] = left + (offsets ? offsets[row] : (int64_t)row * LANES);
    tile_step(sums, shape, rows, 0, (const real *)right, right_column * LANES);
}

SPECIALIZED void store_tile(register_tile *sums, tile_shape shape, vec *to, int64_t to_column,
                            bool accumulate) {
    if (accumulate) {
        UNROLL
        for (int column = 0; column < shape.vectors; column++) {
            UNROLL
            for (int row = 0; row < shape.rows; row++)
                sums->at[row][column] += (to + column * to_column)[row];
        }
    }
    UNROLL
    for (int column = 0; column < shape.vectors; column++) {
        UNROLL
        for (int row = 0; row < shape.rows; row++)
            (to + column * to_column)[row] = sums->at[row][column];
    }
}

SPECIALIZED void prefetch_vectors(const vec *first, int count) {
    UNROLL
    for (int i = 0; i < count; i += LINE_VECTORS)
        __builtin_prefetch(first + i);
}

/* Some tiles at one point. Sums start from zero even to accumulate, as short sums round less. */
SPECIALIZED void multiply_rows(int rows, int vectors, const plane_product *product,
                               const vec *source, const vec *filter, vec *result,
                               const vec *upcoming) {
    register_tile sums;
    const tile_shape shape = {rows, vectors};
    tile_clear(&sums, shape);
    int steps = unrolled_steps(rows, vectors);
    int64_t filter_column = product->filter.column;
    const vec *end = filter + product->source_channels;
    const vec *whole_end = filter + (product->source_channels & -LANES);
    for (; filter != whole_end; source += product->source.column) {
        prefetch_vectors(upcoming, rows);
        upcoming += product->upcoming.column;
        for (int lane = 0; lane < LANES; lane += steps) {
            UNROLL
            for (int step = 0; step < steps; step++)
                add_step(&sums, shape, (const real *)source + lane + step, NULL, filter++,
                         filter_column);
        }
    }
    for (const real *left = (const real *)source; filter != end; left++)
        add_step(&sums, shape, left, NULL, filter++, filter_column);
    store_tile(&sums, shape, result, product->result.column, product->accumulate);
}

SPECIALIZED void multiply_tiles(int rows, int vectors, const plane_product *product, range tiles) {
    for (int64_t point = 0; point < product->points; point++) {
        const vec *source = planes_at(product->source, point, 0, 0).start;
        const vec *filter = planes_at(product->filter, point, 0, 0).start;
        vec *result = planes_at(product->result, point, 0, 0).start;
        const vec *upcoming = planes_at(product->upcoming, point, 0, 0).start;
        for (int64_t tile = tiles.begin; tile < tiles.end; tile += rows)
            multiply_rows(rows, vectors, product, source + tile, filter, result + tile,
                          upcoming + tile);
    }
}

/* Some source channels at one point, summed over all tiles. */
SPECIALIZED void sum_rows(int rows, int vectors, const plane_product *product, const vec *source,
                          const int64_t *offsets, const vec *result, vec *filter) {
    register_tile sums;
    const tile_shape shape = {rows, vectors};
    tile_clear(&sums, shape);
    int steps = unrolled_steps(rows, vectors) > 2 ? 4 : 2;
    int64_t result_column = product->result.column;
    const vec *end = result + product->tiles, *whole_end = result + (product->tiles & -steps);
    for (; result != whole_end; source += steps, result += steps) {
        UNROLL
        for (int step = 0; step < steps; step++)
            add_step(&sums, shape, (const real *)(source + step), offsets, result + step,
                     result_column);
    }
    while (result != end)
        add_step(&sums, shape, (const real *)source++, offsets, result++, result_column);
    store_tile(&sums, shape, filter, product->filter.column, false);
}

SPECIALIZED void sum_channels(int rows, int vectors, const plane_product *product, range channels) {
    int64_t offsets[MAX_CHUNK_CHANNELS];
    for (uint64_t at = (uint64_t)channels.begin; at < (uint64_t)channels.end; at++)
        offsets[at] =
            (int64_t)(at & -(uint64_t)LANES) * product->source.column + (int64_t)(at % LANES);
    for (int64_t point = 0; point < product->points; point++) {
        const vec *source = planes_at(product->source, point, 0, 0).start;
        const vec *result = planes_at(product->result, point, 0, 0).start;
        vec *filter = planes_at(product->filter, point, 0, 0).start;
        for (int64_t channel = channels.begin; channel < channels.end; channel += rows)
            sum_rows(rows, vectors, product, source, offsets + channel, result, filter + channel);
    }
}

typedef enum { WRITE_RESULT, WRITE_FILTER } product_target;

SPECIALIZED void run_rows(product_target target, int rows, int vectors,
                          const plane_product *product, range part) {
    if (target == WRITE_RESULT && rows <= TILE_ROWS)
        multiply_tiles(rows, vectors, product, part);
    if (target == WRITE_FILTER && rows <= CHANNEL_ROWS)
        sum_channels(rows, vectors, product, part);
}

// clang-format off
SPECIALIZED void with_rows(product_target target, int64_t rows, const plane_product *product,
                           range part) {
    switch (rows) {
    case 1: run_rows(target, 1, PANEL_VECTORS, product, part); break;
    case 2: run_rows(target, 2, PANEL_VECTORS, product, part); break;
    case 3: run_rows(target, 3, PANEL_VECTORS, product, part); break;
    case 4: run_rows(target, 4, PANEL_VECTORS, product, part); break;
    case 5: run_rows(target, 5, PANEL_VECTORS, product, part); break;
    case 6: run_rows(target, 6, PANEL_VECTORS, product, part); break;
    case 7: run_rows(target, 7, PANEL_VECTORS, product, part); break;
    case 8: run_rows(target, 8, PANEL_VECTORS, product, part); break;
    case 9: run_rows(target, 9, PANEL_VECTORS, product, part); break;
    case 10: run_rows(target, 10, PANEL_VECTORS, product, part); break;
    case 11: run_rows(target, 11, PANEL_VECTORS, product, part); break;
    default: run_rows(target, 12, PANEL_VECTORS, product, part);
    }
}
// clang-format on

/* Rows are shared out evenly, since a last register tile of one or two would wait on its own sums.
 * So some tiles have a row more than the rest. */
SPECIALIZED void share_rows(product_target target, const plane_product *product) {
    int64_t total = target == WRITE_FILTER ? product->source_channels : product->tiles;
    int64_t count = ceil_div(total, target == WRITE_FILTER ? CHANNEL_ROWS : TILE_ROWS);
    int64_t rows = total / count + 1;
    range part = {0, total % count * rows};
    for (; part.begin < total; rows--, part = (range){part.end, total})
        if (range_size(part))
            with_rows(target, rows, product, part);
}

/* For the rarer products, with few sizes of tile to compile. */
SPECIALIZED void cover_rows(product_target target, int vectors, const plane_product *product) {
    int most = target == WRITE_FILTER ? CHANNEL_ROWS : TILE_ROWS;
    int64_t total = target == WRITE_FILTER ? product->source_channels : product->tiles;
    range whole = {0, total - total % most};
    range halves = {whole.end, total - total % (most / 2)};
    run_rows(target, most, vectors, product, whole);
    run_rows(target, most / 2, vectors, product, halves);
    run_rows(target, 1, vectors, product, (range){halves.end, total});
}

SPECIALIZED void with_vectors(product_target target, const plane_product *product) {
    if (product->result_vectors == PANEL_VECTORS && FULLY_TUNED)
        share_rows(target, product);
    else if (product->result_vectors == PANEL_VECTORS)
        cover_rows(target, PANEL_VECTORS, product);
    else if (PANEL_VECTORS > 3 && product->result_vectors == 3)
        cover_rows(target, PANEL_VECTORS - 1, product);
    else if (PANEL_VECTORS > 2 && product->result_vectors == 2)
        cover_rows(target, 2, product);
    else
        cover_rows(target, 1, product);
}

void winograd_multiply(plane_product product) {
    with_vectors(WRITE_RESULT, &product);
}

void winograd_multiply_tiles(plane_product product) {
    with_vectors(WRITE_FILTER, &product);
}
