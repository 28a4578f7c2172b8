/* The input gradient, with the taps along a row as more columns of the product. Each source pixel
 * gets a sum for every channel and tap, and those are then folded into the target's row. So few
 * channels still fill a register tile, and a strided row is written whole, not phase by phase. */
#include "kernels/conv/direct/image_kernel.h"
#include "kernels/conv/direct/strips.h"
#include "kernels/simd/shuffle.h"

enum { MAX_TAPS = 32, MAX_STRIDE = 32, MAX_DILATION = 8 };

static image_plan plan_for(const conv_problem *problem) {
    conv_view whole = view_of_image_pass(problem), folded = view_folded(&whole);
    conv_view view = view_stacked(&folded), phase = view_largest_phase(&view);
    bool packs = strips_may_pack(&view) && view_tap_count(&phase) == 1;
    tile_needs needs = (packs ? strips_packed_needs : strips_needs)(&view, PATCH_PIXEL_RUNS);
    return image_plan_for(&view, &needs);
}

/* Target pixels come in groups of `stride`, one for each phase. Through a tap, pixel p of the box
 * meets that tap's phase of group p + shift. */
typedef struct {
    int64_t stride, pixels, target_stride;
    range groups; /* Those for which the box has every sum. */
    int64_t end;  /* Of the target pixels in them. */
    /* Whole groups that meet the box through every tap, and are written by vectors. */
    range inside;
    struct {
        int64_t offset, shift;
    } tap[MAX_TAPS]; /* Phase after phase. */
    int64_t phase_end[MAX_STRIDE];
} row_fold;

static bool writes_vectors(int64_t stride, int64_t target_stride) {
    return target_stride == 1 && (stride & (stride - 1)) == 0;
}

static row_fold row_fold_of(const tile_state *tile) {
    const tile_step *step = &tile->step;
    const window_axis *axis = &step->phase.folded;
    int64_t begin = step->pixels.begin[DIM_W], end = begin + step->pixels.size[DIM_W];
    int64_t all_groups = ceil_div(axis->in, axis->stride), count = 0;
    int64_t least_shift = floor_div(-axis->pad, axis->stride), own = begin + step->overlap;
    row_fold fold = {
        .stride = axis->stride,
        .pixels = end - begin,
        .target_stride = step->phase.folded_stride,
        .groups = {own == 0 ? 0 : clamp_i64(own + least_shift, 0, all_groups),
                   end == axis->out ? all_groups : clamp_i64(end + least_shift, 0, all_groups)}};
    fold.end = min_i64(fold.groups.end * axis->stride, axis->in);
    if (writes_vectors(fold.stride, fold.target_stride))
        fold.inside =
            (range){floor_div(window_position(axis, begin, axis->kernel - 1), axis->stride),
                    min_i64(end + least_shift, fold.end / axis->stride)};
    int64_t phases[MAX_TAPS];
    for (int64_t tap = 0; tap < axis->kernel; tap++)
        phases[tap] = floor_mod(window_position(axis, begin, tap), axis->stride);
    for (int64_t phase = 0; phase < axis->stride; phase++) {
        for (int64_t tap = 0; tap < axis->kernel; tap++) {
            if (phases[tap] != phase)
                continue;
            fold.tap[count].offset = tap * tile->plan->sums_pitch;
            fold.tap[count++].shift = floor_div(window_position(axis, begin, tap), axis->stride);
        }
        fold.phase_end[phase] = count;
    }
    return fold;
}

/* Lanes outside the row are zero. */
SPECIALIZED vec load_within(const real *row, int64_t first, int64_t length) {
    if (first >= 0 && first + LANES <= length)
        return vec_load(row + first);
    first = clamp_i64(first, -LANES, length);
    vec_int places = vec_lane_numbers() + (lane_int)first;
    return (vec)((vec_int)vec_load(row + first) & (places >= 0) & (places < (lane_int)length));
}

/* Turns a vector for each phase into the pixels in order. `stride` is a power of two. */
SPECIALIZED void interleave(vec phases[], int64_t stride) {
    UNROLL_FEW
    for (int64_t done = 1; done < stride; done *= 2) {
        vec zipped[MAX_STRIDE];
        UNROLL_FEW
        for (int64_t i = 0; i < stride / 2; i++) {
            zipped[2 * i] = vec_zip_low(phases[i], phases[i + stride / 2]);
            zipped[2 * i + 1] = vec_zip_high(phases[i], phases[i + stride / 2]);
        }
        UNROLL_FEW
        for (int64_t i = 0; i < stride; i++)
            phases[i] = zipped[i];
    }
}

SPECIALIZED void write_groups(const row_fold *fold, const destination *to, int64_t first,
                              vec phases[], int64_t stride) {
    int64_t end = min_i64(first + stride * LANES, fold->end);
    if (writes_vectors(stride, fold->target_stride)) {
        interleave(phases, stride);
        UNROLL_FEW
        for (int64_t i = 0; i < stride; i++)
            if (first + i * LANES < end)
                destination_store(to, first + i * LANES, phases[i],
                                  min_i64(end - first - i * LANES, LANES));
        return;
    }
    for (int64_t phase = 0; phase < stride; phase++) {
        real values[LANES], *value = values;
        vec_store(values, phases[phase]);
        for (int64_t pixel = first + phase; pixel < end; pixel += stride)
            destination_put(to, pixel * fold->target_stride, *value++);
    }
}

/* The results of LANES groups, a vector for each phase. */
SPECIALIZED void sum_phases(const row_fold *fold, const real *sums, int64_t group, vec bias,
                            bool inside, int64_t stride, vec phases[]) {
    int64_t i = 0;
    UNROLL_FEW
    for (int64_t phase = 0; phase < stride; phase++) {
        vec sum = vec_zero();
        for (; i < fold->phase_end[phase]; i++) {
            const real *row = sums + fold->tap[i].offset;
            int64_t first = group - fold->tap[i].shift;
            sum += inside ? vec_load(row + first) : load_within(row, first, fold->pixels);
        }
        phases[phase] = sum + bias;
    }
}

SPECIALIZED void fold_row(const row_fold *fold, const real *sums, destination to, int64_t stride) {
    vec bias = vec_splat(to.bias ? *to.bias : 0), phases[MAX_STRIDE];
    range inside = to.addend || to.relu ? (range){0} : fold->inside;
    for (int64_t group = fold->groups.begin; group < fold->groups.end; group += LANES) {
        if (group < inside.begin || group + LANES > inside.end) {
            sum_phases(fold, sums, group, bias, false, stride, phases);
            write_groups(fold, &to, group * stride, phases, stride);
            continue;
        }
        sum_phases(fold, sums, group, bias, true, stride, phases);
        interleave(phases, stride);
        UNROLL_FEW
        for (int64_t i = 0; i < stride; i++)
            vec_store(to.values + group * stride + i * LANES, phases[i]);
    }
}

static void fold_channel(const tile_state *tile, const row_fold *fold, const real *sums,
                         const destination *channel) {
    const int64_t *size = tile->step.pixels.size;
    for (row_cursor row = {0}; row_within(&row, size); row_advance(&row, size)) {
        const real *from = sums + dims_dot(row.index, tile->plan->patch.pixel_pitch);
        destination to =
            destination_at(channel, dims_dot(row.index, tile->step.phase.target.dim), 0);
        if (fold->stride == 1)
            fold_row(fold, from, to, 1);
        else if (fold->stride == 2)
            fold_row(fold, from, to, 2);
        else if (fold->stride == 4)
            fold_row(fold, from, to, 4);
        else
            fold_row(fold, from, to, fold->stride);
    }
}

/* Stacked rows lie side by side, so all of each channel's are fetched. */
static void expect_target(const tile_state *tile, const row_fold *fold, range columns) {
    const tile_step *step = &tile->step;
    range channels = {view_target_row(&step->phase, columns.begin).channel,
                      view_target_row(&step->phase, columns.end - 1).channel + 1};
    image_view target = step->phase.target;
    target.dim[DIM_W] = fold->target_stride;
    int64_t size[DIMS], first = fold->groups.begin * fold->stride;
    for (int dim = 0; dim < DIM_W; dim++) {
        size[dim] = step->pixels.size[dim] * step->phase.stacked[dim].count;
        target.dim[dim] /= step->phase.stacked[dim].count;
    }
    size[DIM_W] = fold->end - first;
    if (size[DIM_W] > 0)
        lookahead_add_image(tile->buffers.ahead,
                            step->to.values + channels.begin * target.channel +
                                first * fold->target_stride,
                            sizeof(real), &target, size, range_size(channels));
}

static void multiply(const tile_state *tile) {
    const image_plan *plan = tile->plan;
    const tile_step *step = &tile->step;
    if (!step->last) {
        strips_multiply(tile, false);
        return;
    }
    int64_t taps = plan->view.folded.kernel;
    range columns = image_plan_columns(plan, step->panels);
    range channels = {columns.begin / taps, columns.end / taps};
    row_fold fold = row_fold_of(tile);
    expect_target(tile, &fold, channels);
    strips_multiply(tile, false);
    const real *sums = tile->buffers.sums;
    for (int64_t channel = channels.begin; channel < channels.end; channel++) {
        target_row row = view_target_row(&step->phase, channel);
        destination to = destination_at(&step->to, row.offset, row.channel);
        fold_channel(tile, &fold, sums, &to);
        sums += taps * plan->sums_pitch;
    }
}

static bool supports(const conv_problem *problem) {
    conv_view view = view_of_image_pass(problem);
    const window_axis *row = &view.dim[DIM_W];
    if (problem->pass != PASS_INPUT_GRAD || (row->kernel == 1 && row->stride == 1) ||
        row->kernel > MAX_TAPS || row->stride > MAX_STRIDE || row->dilation > MAX_DILATION)
        return false;
    image_plan plan = plan_for(problem);
    return weights_bytes(&plan) <= MAX_SCRATCH_WEIGHTS;
}

static double cost(const conv_problem *problem) {
    image_plan plan = plan_for(problem);
    const conv_view *view = &plan.view;
    const window_axis *row = &view->folded;
    bool by_vectors = writes_vectors(row->stride, view->folded_stride);
    double vectors = (double)ceil_div(ceil_div(row->in, row->stride), LANES);
    double per_row =
        CYCLES_RESULT_ROW + vectors * (double)(row->kernel + row->stride) * CYCLES_FOLDED +
        (double)row->in *
            (CYCLES_TRAFFIC + (by_vectors ? CYCLES_RESULT * PER_LANE : CYCLES_RESULT_VALUE));
    double rows = (double)dims_volume(plan.boxes.size) / (double)row->out * (double)plan.slices;
    return strips_cycles(&plan) + rows * (double)view->columns * per_row +
           image_plan_cycles(&plan) + weights_pack_cycles(&plan);
}

const conv_kernel SIMD_NAME(direct_by_rows) = {.name = "direct_by_rows",
                                               .algorithm = ALGORITHM_DIRECT,
                                               .supports = supports,
                                               .cost = cost,
                                               .scratch = scratch,
                                               .run = run,
                                               .packing = packing,
                                               .pack = pack};
