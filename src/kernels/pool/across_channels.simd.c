/* Channels-last pooling: each lane is a channel, and reads its window in place. */
#include "kernels/pool/kernel.h"
#include "kernels/pool/maximum.h"

/* Vectors of channels reduced together, which hides the latency of each one's chain. */
enum { GROUP = 4 };

/* The window of one position. */
typedef struct {
    const pooling_problem *problem;
    pooling_window d, h, w;
    const real *image; /* The tile's first channel, at position 0. */
    real *output;
    int64_t *indices;
} position;

typedef enum { REDUCE_SUM, REDUCE_FINITE_MAX, REDUCE_MAX } reduction;

typedef struct {
    lane_maximum vectors[GROUP]; /* A sum is kept in `value`. */
    vec probe;
} reduced;

/* Each of the `vectors` has `lanes` channels. */
SPECIALIZED void reduce_row(reduced *so_far, const position *at, const real *image, int64_t index,
                            reduction kind, int vectors, int64_t lanes) {
    int64_t pixel = at->problem->input.axis[AXIS_W];
    vec sums[GROUP] = {0};
    for (int64_t k = 0; k < at->w.inputs.count; k++, index += at->w.inputs.step) {
        vec total = vec_zero();
        UNROLL
        for (int v = 0; v < vectors; v++) {
            vec value = vec_load_up_to(image + index * pixel + v * LANES, lanes);
            if (kind == REDUCE_SUM)
                sums[v] += value;
            else if (kind == REDUCE_MAX)
                so_far->vectors[v] = maximum_with(so_far->vectors[v], value, (lane_int)index);
            else
                so_far->vectors[v].value = vec_max(value, so_far->vectors[v].value);
            total = v == 0 ? value : total + value;
        }
        if (kind == REDUCE_FINITE_MAX)
            so_far->probe += total;
    }
    UNROLL
    for (int v = 0; v < vectors && kind == REDUCE_SUM; v++)
        so_far->vectors[v].value += sums[v];
}

/* Returns a sum of all that it read, for REDUCE_FINITE_MAX, which a NaN would pass unnoticed. */
SPECIALIZED vec reduce_group(const position *at, int64_t channel, reduction kind, int vectors,
                             int64_t lanes) {
    progression d = at->d.inputs, h = at->h.inputs, w = at->w.inputs;
    int64_t first = d.count * h.count * w.count > 0
                        ? pooling_index(at->problem, d.first, h.first, w.first)
                        : -1;
    reduced all = {.probe = vec_zero()};
    UNROLL
    for (int v = 0; v < vectors; v++)
        all.vectors[v] = kind == REDUCE_SUM ? (lane_maximum){0} : maximum_start((lane_int)first);
    for (int64_t i = 0; i < d.count; i++)
        for (int64_t j = 0; j < h.count; j++)
            reduce_row(
                &all, at, at->image + channel,
                pooling_index(at->problem, d.first + i * d.step, h.first + j * h.step, w.first),
                kind, vectors, lanes);
    real divisor = (real)(at->d.divisor * at->h.divisor * at->w.divisor);
    UNROLL
    for (int v = 0; v < vectors; v++, channel += LANES) {
        vec value = kind == REDUCE_SUM ? all.vectors[v].value / divisor : all.vectors[v].value;
        if (at->output)
            vec_store_up_to(at->output + channel, value, lanes);
        if (kind == REDUCE_MAX && at->indices)
            store_indices(at->indices + channel, all.vectors[v].tag, lanes);
    }
    return all.probe;
}

SPECIALIZED bool reduce_tile(const pooling_problem *problem, const pooling_operands *operands,
                             const image_box *tile, const pooling_window *across, reduction kind) {
    int64_t channels = range_size(tile->channels);
    image_box rows = box_of_first_channel(tile);
    image_point row = box_first(&rows);
    vec probe = vec_zero();
    do {
        position at = {.problem = problem,
                       .d = pooling_window_at(problem, AXIS_D, row.at[AXIS_D]),
                       .h = pooling_window_at(problem, AXIS_H, row.at[AXIS_H]),
                       .image = (const real *)operands->input +
                                image_offset(&problem->input, row.item, row.channel, 0, 0, 0)};
        int64_t written = pooling_written_offset(problem, &row);
        for (int64_t x = 0; x < range_size(tile->axis[AXIS_W]); x++) {
            at.w = across[x];
            at.output = operands->output ? (real *)operands->output + written : NULL;
            at.indices = operands->indices ? operands->indices + written : NULL;
            int64_t channel = 0;
            for (; channel + GROUP * LANES <= channels; channel += GROUP * LANES)
                probe = vec_probe(probe, reduce_group(&at, channel, kind, GROUP, LANES));
            for (; channel < channels; channel += LANES)
                probe = vec_probe(
                    probe, reduce_group(&at, channel, kind, 1, min_i64(channels - channel, LANES)));
            written += problem->output.axis[AXIS_W];
        }
    } while (box_next(&rows, &row, BY_ROW));
    return vec_probe_finite(probe);
}

static void compute(const pooling_problem *problem, const pooling_operands *operands,
                    const image_box *tile, void *scratch) {
    pooling_window *across = scratch;
    pooling_windows(across, problem, AXIS_W, tile->axis[AXIS_W]);
    if (problem->pass == POOLING_AVERAGE)
        reduce_tile(problem, operands, tile, across, REDUCE_SUM);
    else if (operands->indices || !reduce_tile(problem, operands, tile, across, REDUCE_FINITE_MAX))
        reduce_tile(problem, operands, tile, across, REDUCE_MAX);
}

static bool supports(const pooling_problem *problem) {
    if (!pooling_channels_last(problem) || problem->pass == POOLING_AVERAGE_GRAD)
        return false;
    if (problem->pass == POOLING_MAX)
        return pooling_index(problem, problem->axis[AXIS_D].in, 0, 0) <= INT32_MAX;
    /* Rows are summed apart, so a sum has a row's terms and then one for each row. */
    int64_t row = pooling_window_length(problem, AXIS_W);
    return row + pooling_window_size(problem) / row <= POOLING_MAX_TERMS;
}

static size_t scratch(const pooling_problem *problem, const image_tiling *tiling) {
    (void)problem;
    return (size_t)tiling->size[AXIS_W] * sizeof(pooling_window);
}

const pooling_kernel SIMD_NAME(pooling_across_channels) = {
    .supports = supports, .scratch = scratch, .compute = compute};
