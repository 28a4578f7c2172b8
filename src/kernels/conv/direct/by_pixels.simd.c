/* Implicit GEMM with vectors along the pixels of a row. It wastes no lanes on few channels, writes
 * channels first without transposing, and mostly reads weights where they lie. So it suits 1x1
 * layers, small images with large weights, narrow groups and a network's first layer. */
#include "kernels/conv/direct/image_kernel.h"
#include "kernels/conv/direct/strips.h"
#include "kernels/simd/shuffle.h"

/* Staging each tap of a row apart pays where each value is then used this often: strips have no
 * gaps, and go straight to the target. Channels last, only the first of those gains is left. */
enum { DENSE_ROWS_USES = 12, DENSE_ROWS_TRANSPOSED_COLUMNS = 16 };

/* An image of this many strips wastes little on its last, so its boxes stay within it. */
enum { LONG_RUN_STRIPS = 3 };

/* A tile stages every term for at least one strip. With more terms it would take milliseconds, and
 * have time for too few columns to pay for that. */
enum { MAX_DEPTH = 1 << 16 };

static bool stages_dense_rows(const conv_view *phase) {
    if (is_channels_last(&phase->source))
        return phase->columns >= DENSE_ROWS_TRANSPOSED_COLUMNS;
    return count_mul(phase->columns, phase->dim[DIM_H].kernel) >= DENSE_ROWS_USES;
}

/* Whether the pixels of a box are one run, both in the sums and in the target. */
static bool lies_like_target(const image_plan *plan, const int64_t size[DIMS]) {
    int64_t pixels = 1;
    for (int dim = DIMS - 1; dim >= 0; dim--) {
        if (size[dim] > 1 &&
            (plan->largest.target.dim[dim] != pixels || plan->patch.pixel_pitch[dim] != pixels))
            return false;
        pixels *= size[dim];
    }
    return true;
}

static void write_row(destination to, int64_t stride, const real *sums, int64_t count) {
    real bias = to.bias ? *to.bias : 0;
    int64_t i = 0;
    if (stride != 1) {
        for (; i < count; i++)
            destination_put(&to, i * stride, sums[i] + bias);
        return;
    }
    for (; i + LANES <= count; i += LANES)
        destination_store(&to, i, vec_load(sums + i) + bias, LANES);
    if (i < count)
        destination_store(&to, i, vec_load_first(sums + i, count - i) + bias, count - i);
}

/* Up to LANES columns of up to LANES pixels, into a target with channels last. */
SPECIALIZED void write_block(destination to, int64_t stride, const real *sums, int64_t pitch,
                             int64_t columns, int64_t pixels) {
    vec bias = to.bias ? load_some(to.bias, columns) : vec_zero(), block[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++)
        block[i] = vec_load(sums + min_i64(i, columns - 1) * pitch);
    vec_transpose(block);
    UNROLL
    for (int i = 0; i < LANES; i++)
        if (i < pixels)
            destination_store(&to, i * stride, block[i] + bias, columns);
}

/* All columns of a few pixels at a time, so that each cache line is written whole. */
static void write_pixels(destination to, int64_t stride, const real *sums, int64_t pitch,
                         int64_t columns, int64_t count) {
    bool plain = !to.addend && !to.relu;
    for (int64_t pixel = 0; pixel < count; pixel += LANES) {
        for (int64_t column = 0; column < columns; column += LANES) {
            destination at = destination_at(&to, pixel * stride + column, column);
            const real *from = sums + column * pitch + pixel;
            if (plain && column + LANES <= columns && pixel + LANES <= count)
                write_block((destination){.values = at.values, .bias = at.bias}, stride, from,
                            pitch, LANES, LANES);
            else
                write_block(at, stride, from, pitch, min_i64(columns - column, LANES),
                            count - pixel);
        }
    }
}

static bool transposes_results(const conv_view *phase) {
    return is_channels_last(&phase->target) && phase->columns > LANES / 4;
}

static void write_sums(const tile_state *tile, int64_t first_summed) {
    const image_plan *plan = tile->plan;
    const tile_step *step = &tile->step;
    const image_view *target = &step->phase.target;
    const int64_t *size = step->pixels.size;
    range columns = image_plan_columns(plan, step->panels);
    bool transposes = transposes_results(&step->phase);
    int64_t together = transposes ? columns.end - first_summed : 1;
    for (int64_t column = first_summed; column < columns.end; column += together) {
        for (row_cursor row = {0}; row_within(&row, size); row_advance(&row, size)) {
            destination to = destination_at(
                &step->to, column * target->channel + dims_dot(row.index, target->dim), column);
            const real *sums = tile->buffers.sums + (column - columns.begin) * plan->sums_pitch +
                               dims_dot(row.index, plan->patch.pixel_pitch);
            if (transposes)
                write_pixels(to, target->dim[DIM_W], sums, plan->sums_pitch, together, size[DIM_W]);
            else
                write_row(to, target->dim[DIM_W], sums, size[DIM_W]);
        }
    }
}

static bool writes_from_registers(const image_plan *plan, const int64_t size[DIMS]) {
    return lies_like_target(plan, size) && dims_volume(size) >= plan->pixel_unit;
}

static void expect_target(const tile_state *tile) {
    const tile_step *step = &tile->step;
    range columns = image_plan_columns(tile->plan, step->panels);
    const image_view *target = &step->phase.target;
    lookahead_add_image(tile->buffers.ahead, step->to.values + columns.begin * target->channel,
                        sizeof(real), target, step->pixels.size, range_size(columns));
}

static void multiply(const tile_state *tile) {
    bool direct = tile->step.last && writes_from_registers(tile->plan, tile->step.pixels.size);
    if (tile->step.last && !direct)
        expect_target(tile);
    int64_t first_summed = strips_multiply(tile, direct);
    if (tile->step.last)
        write_sums(tile, first_summed);
}

static bool supports(const conv_problem *problem) {
    if (problem->pass == PASS_WEIGHT_GRAD)
        return false;
    image_plan plan = plan_for(problem);
    return weights_bytes(&plan) <= MAX_SCRATCH_WEIGHTS && image_plan_depth(&plan) <= MAX_DEPTH;
}

static double result_cycles(const image_plan *plan) {
    double per_row = lies_like_target(plan, plan->boxes.step) ? 0 : CYCLES_RESULT_ROW;
    double of_row = per_row / (double)plan->boxes.step[DIM_W];
    if (transposes_results(&plan->largest))
        return (of_row + CYCLES_RESULT_TRANSPOSED) * PER_LANE;
    bool by_vectors = plan->largest.target.dim[DIM_W] == 1;
    return of_row + (by_vectors ? CYCLES_RESULT * PER_LANE : CYCLES_RESULT_VALUE);
}

static double plan_cycles(const image_plan *plan) {
    double results =
        (double)dims_volume(plan->boxes.size) * (double)(plan->view.columns * plan->slices);
    double slowdown = image_plan_spills_patches(plan) ? SPILLED_STRIP_SLOWDOWN : 1;
    return slowdown * strips_cycles(plan) + results * (result_cycles(plan) + CYCLES_TRAFFIC) +
           image_plan_cycles(plan) + weights_pack_cycles(plan);
}

static image_plan plan_within_images(const conv_view *view, tile_needs needs) {
    conv_view phase = view_largest_phase(view);
    int64_t run = phase.dim[DIM_W].out * phase.dim[DIM_H].out;
    if ((needs.patch == PATCH_DENSE_ROWS || view_tap_count(view) == 1) &&
        phase.target.dim[DIM_W] == 1 && run >= LONG_RUN_STRIPS * needs.pixel_unit) {
        needs.max_pixels = min_i64(needs.max_pixels, run);
        /* The results of one chunk bypass the sums, which then needn't fit the cache. */
        if (chunk_count(&phase, &needs.chunk) == 1)
            needs.max_sums *= 4;
    }
    return image_plan_for(view, &needs);
}

static image_plan plan_for(const conv_problem *problem) {
    conv_view view = view_of_image_pass(problem), phase = view_largest_phase(&view);
    patch_kind kind = stages_dense_rows(&phase) ? PATCH_DENSE_ROWS : PATCH_PIXEL_RUNS;
    image_plan plain = plan_within_images(&view, strips_needs(&view, kind));
    if (!strips_may_pack(&view))
        return plain;
    image_plan packed = plan_within_images(&view, strips_packed_needs(&view, kind));
    return plan_cycles(&packed) < plan_cycles(&plain) ? packed : plain;
}

static double cost(const conv_problem *problem) {
    image_plan plan = plan_for(problem);
    return plan_cycles(&plan);
}

const conv_kernel SIMD_NAME(direct_by_pixels) = {.name = "direct_by_pixels",
                                                 .algorithm = ALGORITHM_DIRECT,
                                                 .supports = supports,
                                                 .cost = cost,
                                                 .scratch = scratch,
                                                 .run_problem = run};
