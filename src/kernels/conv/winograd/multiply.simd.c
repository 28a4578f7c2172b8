#include "kernels/conv/winograd/multiply.h"

/* Steps of a sum between two turns of its loop. */
enum { STEPS = LANES < 4 ? LANES : 4 };

typedef vec register_tile[TILE_ROWS][PANEL_VECTORS];

SPECIALIZED void clear_tile(register_tile sums, int rows, int vectors) {
    UNROLL
    for (int row = 0; row < rows; row++) {
        UNROLL
        for (int column = 0; column < vectors; column++)
            sums[row][column] = vec_zero();
    }
}

/* Adds the outer product of values `at` in each of `left`'s rows and one row of `right`. */
SPECIALIZED void add_step(register_tile sums, int rows, int vectors, const real *const *left,
                          int64_t at, const vec *right, int64_t right_column) {
    UNROLL
    for (int row = 0; row < rows; row++) {
        vec value = vec_splat(left[row][at]);
        UNROLL
        for (int column = 0; column < vectors; column++)
            sums[row][column] = vec_fma(value, right[column * right_column], sums[row][column]);
    }
}

SPECIALIZED void store_tile(register_tile sums, int rows, int vectors, planes to, bool accumulate) {
    if (accumulate) {
        UNROLL
        for (int column = 0; column < vectors; column++) {
            UNROLL
            for (int row = 0; row < rows; row++)
                sums[row][column] += to.start[column * to.column + row];
        }
    }
    UNROLL
    for (int column = 0; column < vectors; column++) {
        UNROLL
        for (int row = 0; row < rows; row++)
            to.start[column * to.column + row] = sums[row][column];
    }
}

SPECIALIZED void point_at_rows(const real **left, int rows, const vec *first) {
    UNROLL
    for (int row = 0; row < rows; row++)
        left[row] = (const real *)(first + row);
}

SPECIALIZED void prefetch_vectors(const vec *first, int count) {
    UNROLL
    for (int i = 0; i < count; i += LINE_VECTORS)
        __builtin_prefetch(first + i);
}

/* Some tiles at one point. The operands stream from L2 or beyond, so it asks for the next point's.
 * Sums start from zero even when they accumulate, as short sums round less. */
SPECIALIZED void multiply_rows(int rows, int vectors, const plane_product *product, int64_t point,
                               int64_t tile, bool accumulate) {
    planes source = planes_at(product->source, point, 0, tile);
    planes filter = planes_at(product->filter, point, 0, 0);
    register_tile sums;
    clear_tile(sums, rows, vectors);
    const real *left[TILE_ROWS];
    int64_t remaining = product->source_channels;
    for (; remaining >= LANES; remaining -= LANES, source.start += source.column) {
        point_at_rows(left, rows, source.start);
        prefetch_vectors(source.start + source.point, rows);
        for (int lane = 0; lane < LANES; lane += STEPS) {
            UNROLL
            for (int column = 0; column < vectors; column++)
                prefetch_vectors(planes_at(filter, 1, column, 0).start, STEPS);
            UNROLL
            for (int step = 0; step < STEPS; step++)
                add_step(sums, rows, vectors, left, lane + step, filter.start++, filter.column);
        }
    }
    point_at_rows(left, rows, source.start);
    for (int lane = 0; lane < remaining; lane++)
        add_step(sums, rows, vectors, left, lane, filter.start++, filter.column);
    store_tile(sums, rows, vectors, planes_at(product->result, point, 0, tile), accumulate);
}

/* Some source channels at one point. */
SPECIALIZED void multiply_channels(int rows, int vectors, const plane_product *product,
                                   int64_t point, int64_t channel) {
    planes result = planes_at(product->result, point, 0, 0);
    const real *left[TILE_ROWS];
    UNROLL
    for (int row = 0; row < rows; row++) {
        uint64_t at = (uint64_t)(channel + row);
        left[row] =
            (const real *)planes_at(product->source, point, (int64_t)(at / LANES), 0).start +
            at % LANES;
    }
    const real *next_left = left[rows - 1] + product->source.point * LANES;
    register_tile sums;
    clear_tile(sums, rows, vectors);
    int64_t tile = 0;
    for (; tile + LINE_VECTORS <= product->tiles; tile += LINE_VECTORS) {
        __builtin_prefetch(next_left + tile * LANES);
        UNROLL
        for (int column = 0; column < vectors; column++)
            __builtin_prefetch(planes_at(result, 1, column, tile).start);
        UNROLL
        for (int step = 0; step < LINE_VECTORS; step++)
            add_step(sums, rows, vectors, left, (tile + step) * LANES, result.start + tile + step,
                     result.column);
    }
    for (; tile < product->tiles; tile++)
        add_step(sums, rows, vectors, left, tile * LANES, result.start + tile, result.column);
    store_tile(sums, rows, vectors, planes_at(product->filter, point, 0, channel), false);
}

typedef enum { WRITE_RESULT, ADD_TO_RESULT, WRITE_FILTER } product_target;

SPECIALIZED void run_tile(product_target target, int rows, int vectors,
                          const plane_product *product, int64_t point, int64_t first) {
    if (target != WRITE_FILTER && rows <= TILE_ROWS)
        multiply_rows(rows, vectors, product, point, first, target == ADD_TO_RESULT);
    if (target == WRITE_FILTER && rows <= CHANNEL_ROWS)
        multiply_channels(rows, vectors, product, point, first);
}

// clang-format off
SPECIALIZED void with_rows(product_target target, int rows, int vectors,
                           const plane_product *product, int64_t point, int64_t first) {
    switch (rows) {
    case 1: run_tile(target, 1, vectors, product, point, first); break;
    case 2: run_tile(target, 2, vectors, product, point, first); break;
    case 3: run_tile(target, 3, vectors, product, point, first); break;
    case 4: run_tile(target, 4, vectors, product, point, first); break;
    case 5: run_tile(target, 5, vectors, product, point, first); break;
    case 6: run_tile(target, 6, vectors, product, point, first); break;
    case 7: run_tile(target, 7, vectors, product, point, first); break;
    case 8: run_tile(target, 8, vectors, product, point, first); break;
    case 9: run_tile(target, 9, vectors, product, point, first); break;
    case 10: run_tile(target, 10, vectors, product, point, first); break;
    case 11: run_tile(target, 11, vectors, product, point, first); break;
    default: run_tile(target, 12, vectors, product, point, first);
    }
}
// clang-format on

/* Rows are shared out evenly, since a last tile of one or two would wait on its own sums. */
SPECIALIZED void run_points(product_target target, int vectors, const plane_product *product) {
    int64_t total = target == WRITE_FILTER ? product->source_channels : product->tiles;
    int64_t parts = ceil_div(total, target == WRITE_FILTER ? CHANNEL_ROWS : TILE_ROWS);
    int64_t least = total / parts, longer = total % parts;
    for (int64_t point = 0; point < product->points; point++) {
        for (int64_t part = 0, first = 0; part < parts; part++) {
            int rows = (int)least + (part < longer);
            with_rows(target, rows, vectors, product, point, first);
            first += rows;
        }
    }
}

SPECIALIZED void with_vectors(product_target target, const plane_product *product) {
    if (product->result_vectors == PANEL_VECTORS)
        run_points(target, PANEL_VECTORS, product);
    else if (PANEL_VECTORS > 3 && product->result_vectors == 3)
        run_points(target, PANEL_VECTORS - 1, product);
    else if (PANEL_VECTORS > 2 && product->result_vectors == 2)
        run_points(target, 2, product);
    else
        run_points(target, 1, product);
}

void winograd_multiply(const plane_product *product, bool accumulate) {
    with_vectors(accumulate ? ADD_TO_RESULT : WRITE_RESULT, product);
}

void winograd_multiply_tiles(const plane_product *product) {
    with_vectors(WRITE_FILTER, product);
}
