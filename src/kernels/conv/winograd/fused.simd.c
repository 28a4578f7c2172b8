/* With few tiles, storing the transformed filter takes longer than multiplying by it. So its last
 * axis is transformed here, in registers, on the way into the products. */
#include "kernels/conv/winograd/filter.h"

/* How the filter's value at each of a pass's points comes from the taps. At a plain point it is a
 * tap as it stands: the first at zero, the last at infinity, and a filter's only tap anywhere. */
typedef enum {
    ONE_PLAIN,
    TWO_PLAIN,
    PAIR_OF_TWO_TAPS, /* A point and its negative. */
    PAIR_OF_THREE_TAPS
} pass_kind;

typedef struct {
    pass_kind kind;
    int tiles, vectors;
} pass_shape;

/* One or two points of a row. */
typedef struct {
    const plane_product *product;
    int64_t points[2];
    real argument;
    const vec *taps;
    int64_t tap_step; /* For TWO_PLAIN, from the first point's tap to the second's. */
    int64_t channel_step;
    prefetcher *ahead;
} fused_pass;

SPECIALIZED int point_count(pass_kind kind) {
    return kind == ONE_PLAIN ? 1 : 2;
}

SPECIALIZED void evaluate(pass_kind kind, const vec *taps, int64_t step, vec argument, vec square,
                          vec values[2][PANEL_VECTORS], int v) {
    if (kind == ONE_PLAIN || kind == TWO_PLAIN) {
        values[0][v] = taps[0];
        values[1][v] = taps[kind == TWO_PLAIN ? step : 0];
        return;
    }
    const vec even =
        kind == PAIR_OF_THREE_TAPS ? vec_fma(square, taps[2 * step], taps[0]) : taps[0];
    const vec odd = taps[step];
    values[0][v] = vec_fma(argument, odd, even);
    values[1][v] = vec_fma(-argument, odd, even);
}

SPECIALIZED void add_channel(pass_shape shape, vec values[2][PANEL_VECTORS],
                             const real *const samples[2], register_tile sums[2]) {
    UNROLL
    for (int point = 0; point < point_count(shape.kind); point++) {
        const real *rows[TILE_ROWS];
        UNROLL
        for (int tile = 0; tile < shape.tiles; tile++)
            rows[tile] = samples[point] + (int64_t)tile * LANES;
        tile_add_product(&sums[point], (tile_shape){shape.tiles, shape.vectors}, rows, 0,
                         values[point]);
    }
}

SPECIALIZED void multiply(const fused_pass *pass, pass_shape shape, register_tile sums[2]) {
    const plane_product *product = pass->product;
    const int64_t channels = product->source_channels, step = pass->tap_step;
    const int64_t channel_step = pass->channel_step, vector_step = channels * channel_step;
    const vec argument = vec_splat(pass->argument), square = argument * argument;
    const vec *taps = pass->taps;
    for (int64_t first = 0; first < channels; first += LANES) {
        prefetch_burst(pass->ahead);
        const real *samples[2];
        UNROLL
        for (int point = 0; point < 2; point++) {
            const vec *column =
                planes_at(product->source, pass->points[point], first / LANES, 0).start;
            samples[point] = (const real *)column;
            UNROLL
            for (int tile = 0; tile < shape.tiles; tile++)
                __builtin_prefetch(column + 2 * product->source.point + tile);
        }
        const real *const end = samples[0] + min_i64(channels - first, LANES);
        for (; samples[0] != end; samples[0]++, samples[1]++, taps += channel_step) {
            vec values[2][PANEL_VECTORS];
            UNROLL
            for (int v = 0; v < shape.vectors; v++)
                evaluate(shape.kind, taps + v * vector_step, step, argument, square, values, v);
            add_channel(shape, values, samples, sums);
        }
    }
}

SPECIALIZED void run_pass(const fused_pass *pass, pass_shape shape) {
    register_tile sums[2];
    tile_clear(&sums[0], (tile_shape){shape.tiles, shape.vectors});
    tile_clear(&sums[1], (tile_shape){shape.tiles, shape.vectors});
    multiply(pass, shape, sums);
    const planes result = pass->product->result;
    const bool accumulate = pass->product->accumulate;
    UNROLL
    for (int point = 0; point < point_count(shape.kind); point++) {
        UNROLL
        for (int v = 0; v < shape.vectors; v++) {
            vec *to = planes_at(result, pass->points[point], v, 0).start;
            if (accumulate) {
                UNROLL
                for (int tile = 0; tile < shape.tiles; tile++)
                    sums[point].at[tile][v] += to[tile];
            }
            UNROLL
            for (int tile = 0; tile < shape.tiles; tile++)
                to[tile] = sums[point].at[tile][v];
        }
    }
}

SPECIALIZED void with_kind(pass_kind kind, int tiles, int vectors, const fused_pass *pass) {
    if (kind == ONE_PLAIN)
        run_pass(pass, (pass_shape){ONE_PLAIN, tiles, vectors});
    else if (kind == TWO_PLAIN)
        run_pass(pass, (pass_shape){TWO_PLAIN, tiles, vectors});
    else if (kind == PAIR_OF_TWO_TAPS)
        run_pass(pass, (pass_shape){PAIR_OF_TWO_TAPS, tiles, vectors});
    else
        run_pass(pass, (pass_shape){PAIR_OF_THREE_TAPS, tiles, vectors});
}

SPECIALIZED void with_tiles(pass_kind kind, int tiles, const fused_pass *pass) {
    if (tiles > MAX_FUSED_TILES)
        return;
    if (pass->product->result_vectors == 1)
        with_kind(kind, tiles, 1, pass);
    else
        with_kind(kind, tiles, PANEL_VECTORS, pass);
}

// clang-format off
static void run_points(pass_kind kind, const fused_pass *pass) {
    _Static_assert(MAX_FUSED_TILES == 0 || (MAX_FUSED_TILES == 6 && PANEL_VECTORS == 2),
                   "each size of register tile needs a case");
    switch (pass->product->tiles) {
    case 1: with_tiles(kind, 1, pass); break;
    case 2: with_tiles(kind, 2, pass); break;
    case 3: with_tiles(kind, 3, pass); break;
    case 4: with_tiles(kind, 4, pass); break;
    case 5: with_tiles(kind, 5, pass); break;
    default: with_tiles(kind, 6, pass);
    }
}
// clang-format on

void winograd_multiply_fused(const plane_product *product, const filter_transform *filter,
                             int64_t row, prefetcher *ahead) {
    const int points = filter->plan->axis[AXIS_W].points, taps = filter->taps[AXIS_W];
    const line_grid line = winograd_filter_row_taps(filter, row);
    const bool has_zero = points % 2 == 0, has_infinity = product->points == points;
    fused_pass pass = {.product = product,
                       .taps = line.start,
                       .tap_step = taps > 1 ? line.step : 0,
                       .channel_step = line.inner,
                       .ahead = ahead};
    for (int pair = 0; pair < (points - 1) / 2; pair++) {
        pass.points[0] = has_zero + 2 * pair;
        pass.points[1] = pass.points[0] + 1;
        pass.argument = winograd_pair_point(points, pair);
        run_points(taps == 1   ? TWO_PLAIN
                   : taps == 2 ? PAIR_OF_TWO_TAPS
                               : PAIR_OF_THREE_TAPS,
                   &pass);
    }
    pass.points[0] = has_zero ? 0 : points - 1;
    pass.points[1] = points - 1;
    pass.tap_step = (taps - 1) * line.step;
    pass.taps += has_zero ? 0 : pass.tap_step;
    if (has_zero || has_infinity)
        run_points(has_zero && has_infinity ? TWO_PLAIN : ONE_PLAIN, &pass);
}
