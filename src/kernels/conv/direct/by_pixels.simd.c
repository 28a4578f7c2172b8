/* Implicit GEMM with vectors along the pixels of a row. It wastes no lanes on few channels, and
 * writes channels first without transposing, so it suits 1x1 layers, narrow groups and the input
 * gradient of a network's first layer. */
#include "kernels/conv/direct/direct.h"
#include "kernels/conv/direct/image_pass.h"

enum { MAX_PIXELS = 2048 };

/* The register tile is a panel's columns by a strip of vectors: as many as leave room for the
 * operands, up to the eight that hide the latency of a multiply-add. */
enum { MAX_WIDTH = VEC_REGISTERS > 16 ? 8 : 6, MAX_SUMS = VEC_REGISTERS * 3 / 4, MAX_VECTORS = 8 };

SPECIALIZED int strip_vectors(int width) {
    return width == 1 ? MAX_VECTORS : (int)min_i64(MAX_SUMS / width, 6);
}

/* Two multiply-adds a cycle, or two loads, where an unaligned vector counts as one and a half. */
static double step_cycles(int width) {
    double vectors = strip_vectors(width);
    double products = 0.52 * width * vectors + 0.2, loads = 0.5 * (width + 1.5 * vectors + 1);
    return products > loads ? products : loads;
}

static double vector_cycles(int64_t columns, int width) {
    return (double)ceil_div(columns, width) * step_cycles(width) / strip_vectors(width);
}

static int best_width(int64_t columns) {
    int best = MAX_WIDTH;
    for (int width = MAX_WIDTH - 1; width > 0; width--)
        if (width != 7 && vector_cycles(columns, width) < vector_cycles(columns, best))
            best = width;
    return best;
}

static image_plan plan_for(const conv_problem *problem) {
    conv_view view = view_of(problem, problem->pass == PASS_INPUT_GRAD);
    int width = best_width(view.columns);
    tile_needs needs = {.patch = PATCH_PIXEL_RUNS,
                        .width = width,
                        .pixel_unit = (int64_t)strip_vectors(width) * LANES,
                        .max_pixels = MAX_PIXELS};
    return image_plan_for(&view, &needs);
}

SPECIALIZED void multiply_tile(const tile_step *step, const real *strip, const real *weights,
                               real *sums, int width) {
    const int vectors = strip_vectors(width);
    vec tile[MAX_WIDTH][MAX_VECTORS];
    UNROLL
    for (int column = 0; column < width; column++) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            tile[column][v] = vec_zero();
    }
    const int64_t *offset = step->term_offsets, *end = offset + step->part.terms;
    do {
        const real *values = strip + *offset;
        /* The shorter side stays in registers while the longer goes by. */
        UNROLL
        for (int i = 0; i < width * vectors; i++) {
            int column = width > vectors ? i / vectors : i % width;
            int v = width > vectors ? i % vectors : i / width;
            tile[column][v] = vec_fma(vec_splat(weights[column]),
                                      vec_load(values + (int64_t)v * LANES), tile[column][v]);
        }
        weights += width;
    } while (++offset < end);

    int64_t pitch = step->plan->sums_pitch;
    bool resume = !step->first;
    UNROLL
    for (int column = 0; column < width; column++) {
        UNROLL
        for (int v = 0; v < vectors; v++) {
            real *at = sums + column * pitch + (int64_t)v * LANES;
            vec_store(at, resume ? tile[column][v] + vec_load(at) : tile[column][v]);
        }
    }
}

SPECIALIZED void multiply_strips(const tile_step *step, int width) {
    const image_plan *plan = step->plan;
    int64_t span = 1;
    for (int dim = 0; dim < DIMS; dim++)
        span += (step->pixels.size[dim] - 1) * plan->patch.pixel_pitch[dim];
    for (int64_t pixel = 0; pixel < span; pixel += plan->pixel_unit) {
        real *sums = step->buffers.sums + pixel;
        for (int64_t panel = step->panels.begin; panel < step->panels.end; panel++) {
            multiply_tile(step, step->patch + pixel, step->packed + panel * step->panel_stride,
                          sums, width);
            sums += width * plan->sums_pitch;
        }
    }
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

static void write_sums(const tile_step *step) {
    const image_plan *plan = step->plan;
    const image_view *target = &step->phase.target;
    const int64_t *size = step->pixels.size;
    const real *sums = step->buffers.sums;
    int64_t end = min_i64(step->panels.end * plan->width, step->phase.columns);
    for (int64_t column = step->panels.begin * plan->width; column < end; column++) {
        for (row_cursor row = {0}; row_within(&row, size); row_advance(&row, size)) {
            int64_t offset = column * target->channel + dims_dot(row.index, target->dim);
            write_row(destination_at(&step->to, offset, column), target->dim[DIM_W],
                      sums + dims_dot(row.index, plan->patch.pixel_pitch), size[DIM_W]);
        }
        sums += plan->sums_pitch;
    }
}

static void multiply(const tile_step *step) {
    switch (step->plan->width) {
    case 1:
        multiply_strips(step, 1);
        break;
    case 2:
        multiply_strips(step, 2);
        break;
    case 3:
        multiply_strips(step, 3);
        break;
    case 4:
        multiply_strips(step, 4);
        break;
    case 5:
        multiply_strips(step, 5);
        break;
    case 6:
        multiply_strips(step, 6);
        break;
    default:
        multiply_strips(step, MAX_WIDTH);
    }
    if (step->last)
        write_sums(step);
}

static bool supports(const conv_problem *problem) {
    if (problem->pass == PASS_WEIGHT_GRAD)
        return false;
    image_plan plan = plan_for(problem);
    return weights_bytes(&plan) <= MAX_SCRATCH_WEIGHTS;
}

static double cost(const conv_problem *problem) {
    image_plan plan = plan_for(problem);
    const conv_view *view = &plan.view;
    double vectors = (double)plan.sums_pitch / LANES * (double)plan.box_count;
    double depth = (double)(view->channels * view_tap_count(view)) / (double)view_phases(view);
    double products = vectors * (depth + 10) * vector_cycles(view->columns, (int)plan.width);
    double per_result = (plan.largest.target.dim[DIM_W] == 1 ? 3.0 / LANES : 2.0) +
                        20.0 / (double)plan.boxes.step[DIM_W];
    double results = (double)dims_volume(plan.boxes.size) * (double)view->columns;
    return (double)plan.slices * (products + results * per_result) + image_plan_cycles(&plan) +
           weights_pack_cycles(&plan);
}

static scratch_size scratch(const conv_problem *problem) {
    image_plan plan = plan_for(problem);
    return image_pass_scratch(&plan, true);
}

static void run(const conv_problem *problem, const conv_operands *operands,
                const workspace *space) {
    image_plan plan = plan_for(problem);
    image_pass_run(&plan, true, multiply, operands, space);
}

static conv_packing packing(const conv_problem *problem) {
    image_plan plan = plan_for(problem);
    return (conv_packing){.bytes = weights_bytes(&plan)};
}

static void pack(const conv_problem *problem, const void *weight, void *packed,
                 const workspace *space) {
    image_plan plan = plan_for(problem);
    weights_pack(&plan, weight, packed, space->team);
}

const conv_kernel SIMD_NAME(direct_by_pixels) = {.name = "direct_by_pixels",
                                                 .algorithm = ALGORITHM_DIRECT,
                                                 .supports = supports,
                                                 .cost = cost,
                                                 .scratch = scratch,
                                                 .run = run,
                                                 .packing = packing,
                                                 .pack = pack};
