/* Implicit GEMM with vectors along the pixels of a row. It wastes no lanes on few channels, and
 * writes channels first without transposing, so it suits 1x1 layers, narrow groups and the input
 * gradient of a network's first layer. */
#include "kernels/conv/direct/direct.h"
#include "kernels/conv/direct/image_pass.h"

enum { MAX_PIXELS = 2048 };

/* The register tile is a panel's columns by a strip of vectors: as many as leave room for the
 * operands, up to the eight that hide the latency of a multiply-add. */
enum { MAX_WIDTH = VEC_REGISTERS > 16 ? 8 : 6, MAX_SUMS = VEC_REGISTERS * 3 / 4, MAX_VECTORS = 8 };

/* Besides the widest, only the panels up to this width are compiled. */
enum { MAX_NARROW_WIDTH = 5 };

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
    for (int width = MAX_NARROW_WIDTH; width > 0; width--)
        if (vector_cycles(columns, width) < vector_cycles(columns, best))
            best = width;
    return best;
}

/* The long rows of a 1x1 layer need no patch: each strip is copied straight to the L1 cache. */
static bool has_long_plain_rows(const conv_view *view, int64_t strip) {
    const window_axis *row = &view->dim[DIM_W];
    return view_tap_count(view) == 1 && !view_has_padding(view) && row->stride == 1 &&
           view->source.dim[DIM_W] == 1 && row->out >= 16 * strip;
}

static image_plan plan_for(const conv_problem *problem) {
    conv_view view = view_of(problem, problem->pass == PASS_INPUT_GRAD);
    int width = best_width(view.columns);
    tile_needs needs = {.patch = PATCH_PIXEL_RUNS,
                        .width = width,
                        .pixel_unit = (int64_t)strip_vectors(width) * LANES,
                        .max_pixels = MAX_PIXELS,
                        .spans_rows = true};
    if (has_long_plain_rows(&view, needs.pixel_unit)) {
        needs.patch = PATCH_IN_PLACE;
        needs.max_pixels = min_i64(MAX_PIXELS, view_largest_phase(&view).dim[DIM_W].out);
    }
    return image_plan_for(&view, &needs);
}

/* The values of one register tile's pixels: those of a term start at its offset. */
typedef struct {
    const real *values;
    const int64_t *offsets;
} strip_view;

SPECIALIZED void copy_strip(const tile_state *tile, const real *from, int64_t pixels, int vectors) {
    real *to = tile->buffers.panel;
    int64_t terms = tile->step.part.terms, stride = tile->plan->patch.channel_pitch;
    for (int64_t term = 0; term < terms; term++, to += (int64_t)vectors * LANES) {
        UNROLL
        for (int i = 0; i < vectors * LANES; i += LANES)
            vec_store(to + i, load_some(from + term * stride + i, pixels - i));
    }
}

typedef struct {
    vec at[MAX_WIDTH][MAX_VECTORS];
} register_tile;

/* The shorter side of the tile stays in registers while the longer goes by. */
SPECIALIZED void multiply_step(const real *values, const real *weights, int width,
                               register_tile *sums) {
    const int vectors = strip_vectors(width);
    UNROLL
    for (int i = 0; i < width * vectors; i++) {
        int column = width > vectors ? i / vectors : i % width;
        int v = width > vectors ? i % vectors : i / width;
        sums->at[column][v] = fma_in_place(
            vec_splat(weights[column]), vec_load(values + (int64_t)v * LANES), sums->at[column][v]);
    }
}

/* With no register to spare, GCC spills sums as soon as steps are unrolled. */
SPECIALIZED bool fills_registers(int width) {
    int vectors = strip_vectors(width);
    return width * vectors + min_i64(width, vectors) + 1 >= VEC_REGISTERS;
}

SPECIALIZED void multiply_chunk(const tile_state *tile, strip_view strip, const real *weights,
                                int width, register_tile *sums) {
    UNROLL
    for (int i = 0; i < width * strip_vectors(width); i++)
        sums->at[i % width][i / width] = vec_zero();
    int64_t terms = tile->step.part.terms;
    const int64_t *offset = strip.offsets, *end = offset + terms;
    for (int64_t odd = terms & (STEPS_PER_FETCH - 1); odd > 0; odd--, weights += width)
        multiply_step(strip.values + *offset++, weights, width, sums);
    lookahead *ahead = tile->buffers.ahead;
    const void **next_line = ahead->top;
    while (offset < end) {
        if (fills_registers(width)) {
            const int64_t *stop = offset + STEPS_PER_FETCH;
            __asm__("" : "+r"(stop)); /* Hides the count, so that the loop stays a loop. */
            do {
                multiply_step(strip.values + *offset++, weights, width, sums);
                weights += width;
            } while (offset < stop);
        } else {
            UNROLL
            for (int step = 0; step < STEPS_PER_FETCH; step++, weights += width)
                multiply_step(strip.values + *offset++, weights, width, sums);
        }
        next_line = lookahead_fetch(ahead, next_line);
    }
    ahead->top = next_line;
}

/* Adds a chunk to the sums of one strip and panel. They go to `to`, with rows `to_pitch` apart. */
SPECIALIZED void run_register_tile(const tile_state *tile, strip_view strip, const real *weights,
                                   const real *earlier, destination to, int64_t to_pitch,
                                   int width) {
    const int vectors = strip_vectors(width);
    UNROLL
    for (int column = 0; column < width; column++) {
        UNROLL
        for (int i = 0; i < vectors * LANES; i += LINE_REALS)
            __builtin_prefetch(to.values + column * to_pitch + tile->plan->pixel_unit + i, 1);
    }
    register_tile sums;
    multiply_chunk(tile, strip, weights, width, &sums);
    if (!tile->step.first) {
        UNROLL
        for (int i = 0; i < width * vectors; i++)
            sums.at[i / vectors][i % vectors] += vec_load(
                earlier + i / vectors * tile->plan->sums_pitch + (int64_t)(i % vectors) * LANES);
    }
    if (to.bias) {
        UNROLL
        for (int i = 0; i < width * vectors; i++)
            sums.at[i / vectors][i % vectors] += to.bias[i / vectors];
    }
    UNROLL
    for (int i = 0; i < width * vectors; i++)
        vec_store(to.values + i / vectors * to_pitch + (int64_t)(i % vectors) * LANES,
                  sums.at[i / vectors][i % vectors]);
}

/* The first pixels and columns of a step, which go from registers straight to the target. */
typedef struct {
    int64_t pixels, columns;
} direct_part;

static direct_part direct_part_of(const tile_state *tile) {
    const tile_step *step = &tile->step;
    const image_plan *plan = tile->plan;
    if (!step->last || step->to.addend || step->to.relu)
        return (direct_part){0};
    int64_t pixels = 1;
    for (int dim = DIMS - 1; dim >= 0; dim--) {
        if (step->pixels.size[dim] > 1 &&
            (step->phase.target.dim[dim] != pixels || plan->patch.pixel_pitch[dim] != pixels))
            return (direct_part){0};
        pixels *= step->pixels.size[dim];
    }
    return (direct_part){pixels - pixels % plan->pixel_unit,
                         plan->view.columns - plan->view.columns % plan->width};
}

SPECIALIZED void multiply_strips(const tile_state *tile, direct_part direct, int width) {
    const image_plan *plan = tile->plan;
    const tile_step *step = &tile->step;
    int64_t span = 1, channel = step->phase.target.channel;
    for (int dim = 0; dim < DIMS; dim++)
        span += (step->pixels.size[dim] - 1) * plan->patch.pixel_pitch[dim];
    bool copies = plan->patch.kind == PATCH_IN_PLACE;
    int64_t unit = (int64_t)strip_vectors(width) * LANES, copied_offsets[MAX_CHUNK_TERMS];
    for (int64_t term = 0; copies && term < step->part.terms; term++)
        copied_offsets[term] = term * unit;
    for (int64_t pixel = 0; pixel < span; pixel += unit) {
        strip_view strip = {tile->patch + pixel, tile->term_offsets};
        if (copies) {
            if (pixel + unit <= span)
                copy_strip(tile, strip.values, unit, strip_vectors(width));
            else
                copy_strip(tile, strip.values, span - pixel, strip_vectors(width));
            strip = (strip_view){tile->buffers.panel, copied_offsets};
        }
        real *sums = tile->buffers.sums + pixel;
        for (int64_t panel = tile->panels.begin; panel < tile->panels.end; panel++) {
            int64_t column = panel * width;
            bool is_direct = pixel < direct.pixels && column < direct.columns;
            destination to = is_direct ? destination_at(&step->to, column * channel + pixel, column)
                                       : (destination){.values = sums};
            run_register_tile(tile, strip, packed_panel(tile, step, panel), sums, to,
                              is_direct ? channel : plan->sums_pitch, width);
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

static void write_sums(const tile_state *tile, direct_part direct) {
    const image_plan *plan = tile->plan;
    const tile_step *step = &tile->step;
    const image_view *target = &step->phase.target;
    const int64_t *size = step->pixels.size;
    const real *sums = tile->buffers.sums;
    int64_t end = min_i64(tile->panels.end * plan->width, plan->view.columns);
    for (int64_t column = tile->panels.begin * plan->width; column < end; column++) {
        destination to = destination_at(&step->to, column * target->channel, column);
        if (direct.columns > 0) {
            int64_t done = column < direct.columns ? direct.pixels : 0;
            write_row(destination_at(&to, done, 0), 1, sums + done, dims_volume(size) - done);
        } else {
            for (row_cursor row = {0}; row_within(&row, size); row_advance(&row, size))
                write_row(destination_at(&to, dims_dot(row.index, target->dim), 0),
                          target->dim[DIM_W], sums + dims_dot(row.index, plan->patch.pixel_pitch),
                          size[DIM_W]);
        }
        sums += plan->sums_pitch;
    }
}

static void multiply(const tile_state *tile) {
    direct_part direct = direct_part_of(tile);
    switch (tile->plan->width) {
    case 1:
        multiply_strips(tile, direct, 1);
        break;
    case 2:
        multiply_strips(tile, direct, 2);
        break;
    case 3:
        multiply_strips(tile, direct, 3);
        break;
    case 4:
        multiply_strips(tile, direct, 4);
        break;
    case 5:
        multiply_strips(tile, direct, 5);
        break;
    default:
        multiply_strips(tile, direct, MAX_WIDTH);
    }
    if (tile->step.last)
        write_sums(tile, direct);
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
    if (plan.patch.kind == PATCH_IN_PLACE)
        products += vectors * depth * (double)plan.block_count;
    double per_result = (plan.largest.target.dim[DIM_W] == 1 ? 2.0 / LANES : 2.0) +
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
