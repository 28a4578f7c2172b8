/* The weight gradient as an implicit GEMM: a filter's terms by its columns, summed over pixels. */
#include "kernels/conv/direct/direct.h"
#include "kernels/conv/direct/product.h"
#include "kernels/conv/direct/weight_plan.h"
#include "kernels/simd/finite.h"

typedef struct {
    weight_plan plan;
    const real *source, *target;
    real *weight;
    const workspace *space;
    int64_t first_block, round;
} weight_job;

typedef struct {
    real *patch, *panel, *sums;
    lookahead *ahead;
} seat_buffers;

/* Its sums are panel after panel, with a row for each term. */
typedef struct {
    conv_view group;
    chunk part;
    range panels;
    int64_t elements;
} block;

static seat_buffers lay_out(const weight_plan *plan, arena *memory) {
    _Static_assert((int)MAX_CHUNK_TERMS >= (int)MAX_BOX_PIXELS,
                   "the panel holds a row for each pixel, and later for each term");
    seat_buffers buffers;
    buffers.patch = arena_take(memory, (size_t)plan->patch.elements * sizeof(real));
    buffers.panel = arena_take(memory, (size_t)plan->width * MAX_CHUNK_TERMS * sizeof(real));
    buffers.sums = arena_take(memory, (size_t)plan->block_elements * sizeof(real));
    buffers.ahead = arena_take(memory, sizeof(lookahead));
    return buffers;
}

static block block_at(const weight_plan *plan, int64_t index) {
    int64_t across = ceil_div(plan->panels, plan->block_panels);
    block found = {.group = view_slice(&plan->view, index / across / plan->chunks),
                   .panels = range_piece(index % across, plan->block_panels, plan->panels)};
    found.part = chunk_at(&found.group, &plan->chunk, index / across % plan->chunks);
    found.part.channels_inner = plan->channels_inner;
    found.elements = range_size(found.panels) * found.part.terms * plan->width;
    return found;
}

static void expect_panels(const weight_job *job, const block *whole, const box *pixels,
                          range panels, lookahead *ahead) {
    const image_view *target = &whole->group.target;
    range columns = {panels.begin * job->plan.width,
                     min_i64(panels.end * job->plan.width, whole->group.columns)};
    int64_t first =
        target->start + dims_dot(pixels->begin, target->dim) + columns.begin * target->channel;
    lookahead_add_image(ahead, job->target + first, sizeof(real), target, pixels->size,
                        range_size(columns));
}

/* Channels last, a panel has one line of each pixel, so all of a box's are fetched together. */
static bool fetches_panels_together(const block *whole) {
    return is_channels_last(&whole->group.target);
}

static void expect_box(const weight_job *job, const block *whole, int64_t index, lookahead *ahead) {
    box pixels = grid_box(&job->plan.boxes, index);
    range first = {whole->panels.begin, whole->panels.begin + 1};
    expect_panels(job, whole, &pixels, fetches_panels_together(whole) ? whole->panels : first,
                  ahead);
    lookahead_add_source(ahead, job->source, sizeof(real), &whole->group, &pixels,
                         &whole->part.taps, whole->part.channels);
}

/* Adds a box of pixels to the sums of `part`, whose rows are `row_step` apart from `first_row` on.
 */
static void add_box(const weight_job *job, const block *whole, const chunk *part, const box *pixels,
                    int64_t first_row, int64_t row_step, const seat_buffers *buffers) {
    const weight_plan *plan = &job->plan;
    const image_view *target = &whole->group.target;
    int64_t term_offsets[MAX_CHUNK_TERMS];
    int64_t pixel_offsets[MAX_BOX_PIXELS], target_offsets[MAX_BOX_PIXELS];
    patch_term_offsets(&plan->patch, part, term_offsets);
    grid_offsets(pixels->size, plan->patch.pixel_pitch, pixel_offsets);
    grid_offsets(pixels->size, target->dim, target_offsets);

    const real *values = job->target + target->start + dims_dot(pixels->begin, target->dim);
    product sum = {.matrix = patch_stage(&plan->patch, &whole->group, job->source, pixels, part,
                                         buffers->patch),
                   .row_offsets = term_offsets,
                   .depth_offsets = pixel_offsets,
                   .rows = part->terms,
                   .depth = dims_volume(pixels->size),
                   .panel = buffers->panel,
                   .width = plan->width,
                   .ahead = buffers->ahead,
                   .sums = buffers->sums + first_row * plan->width,
                   .sums_pitch = row_step * plan->width,
                   .resume = true};
    for (int64_t panel = whole->panels.begin; panel < whole->panels.end; panel++) {
        range columns = range_piece(panel, plan->width, plan->view.columns);
        sum.columns = range_size(columns);
        panel_map map = {target_offsets, sum.depth, sum.columns, target->channel, plan->width};
        panel_gather(&map, values + columns.begin * target->channel, buffers->panel);
        if (panel + 1 < whole->panels.end && !fetches_panels_together(whole))
            expect_panels(job, whole, pixels, (range){panel + 1, panel + 2}, buffers->ahead);
        product_run(&sum);
        sum.sums += whole->part.terms * plan->width;
    }
}

/* Narrows a box to the pixels at which one tap meets the source. False if there are none. */
static bool clip_to_tap(box *pixels, const conv_view *view, const int64_t tap[DIMS]) {
    for (int dim = 0; dim < DIMS; dim++) {
        range met = window_outputs(&view->dim[dim], tap[dim]);
        int64_t end = min_i64(pixels->begin[dim] + pixels->size[dim], met.end);
        pixels->begin[dim] = max_i64(pixels->begin[dim], met.begin);
        pixels->size[dim] = end - pixels->begin[dim];
        if (pixels->size[dim] <= 0)
            return false;
    }
    return true;
}

/* Slower, but never multiplies by padding, which would turn an infinity into NaN. */
static void add_box_by_taps(const weight_job *job, const block *whole, const box *pixels,
                            const seat_buffers *buffers) {
    const chunk *all = &whole->part;
    grid taps = {.step = {1, 1, 1, 1}};
    memcpy(taps.size, all->taps.size, sizeof taps.size);
    int64_t count = grid_count(&taps), channels = range_size(all->channels);
    for (int64_t tap = 0; tap < count; tap++) {
        chunk part = {.channels = all->channels, .taps = grid_box(&taps, tap), .terms = channels};
        for (int dim = 0; dim < DIMS; dim++)
            part.taps.begin[dim] += all->taps.begin[dim];
        box met = *pixels;
        if (clip_to_tap(&met, &whole->group, part.taps.begin))
            add_box(job, whole, &part, &met, all->channels_inner ? tap * channels : tap,
                    all->channels_inner ? 1 : count, buffers);
    }
}

static void sum_boxes(const weight_job *job, const block *whole, range boxes, bool by_taps,
                      const seat_buffers *buffers) {
    memset(buffers->sums, 0, (size_t)whole->elements * sizeof(real));
    for (int64_t index = boxes.begin; index < boxes.end; index++) {
        box pixels = grid_box(&job->plan.boxes, index);
        lookahead_clear(buffers->ahead);
        if (index + 1 < boxes.end)
            expect_box(job, whole, index + 1, buffers->ahead);
        if (by_taps)
            add_box_by_taps(job, whole, &pixels, buffers);
        else
            add_box(job, whole, &whole->part, &pixels, 0, 1, buffers);
    }
}

/* Turns a panel's rows from channels within taps into taps within channels. */
static const real *with_taps_inner(const chunk *part, int64_t width, const real *sums, real *room) {
    const int64_t taps = dims_volume(part->taps.size), channels = range_size(part->channels);
    for (int64_t tap = 0; tap < taps; tap++)
        for (int64_t channel = 0; channel < channels; channel++)
            for (int64_t i = 0; i < width; i += LANES, sums += LANES)
                vec_store(room + (channel * taps + tap) * width + i, vec_load(sums));
    return room;
}

/* Rows go out in the filter's order, in which they can be stored as whole vectors. */
static void write_panels(const weight_job *job, const block *whole, range panels, const real *sums,
                         real *room) {
    const filter_view *filter = &whole->group.filter;
    chunk part = whole->part;
    const bool reorders =
        part.channels_inner && filter->channel != 1 && dims_volume(part.taps.size) > 1;
    part.channels_inner &= !reorders;
    int64_t width = job->plan.width, offsets[MAX_CHUNK_TERMS];
    real *first = job->weight + chunk_filter_offsets(&part, filter, offsets);
    for (int64_t panel = panels.begin; panel < panels.end; panel++) {
        range columns = range_piece(panel, width, whole->group.columns);
        panel_map map = {offsets, part.terms, range_size(columns), filter->column, width};
        panel_scatter(&map, reorders ? with_taps_inner(&part, width, sums, room) : sums,
                      &(destination){.values = first + columns.begin * filter->column});
        sums += part.terms * width;
    }
}

static void add_values(real *to, const real *from, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES)
        vec_store(to + i, vec_load(to + i) + vec_load(from + i));
}

/* For a block of the current wave. */
static real *partial_sums(const weight_job *job, int64_t index, int64_t segment) {
    return (real *)job->space->shared +
           (index * job->plan.segments + segment) * job->plan.block_elements;
}

static void sum_tile(const void *context, int64_t tile, int seat) {
    const weight_job *job = context;
    const weight_plan *plan = &job->plan;
    int64_t index = tile / plan->segments, segment = tile % plan->segments;
    block whole = block_at(plan, job->first_block + index);
    range boxes = even_share(job->round * plan->segments + segment, plan->rounds * plan->segments,
                             plan->box_count);
    arena memory = {.base = workspace_seat(job->space, seat)};
    seat_buffers buffers = lay_out(plan, &memory);
    if (plan->wave_blocks > 0 && job->round == 0)
        buffers.sums = partial_sums(job, index, segment);

    sum_boxes(job, &whole, boxes, false, &buffers);
    if (plan->padded && !all_finite(buffers.sums, whole.elements))
        sum_boxes(job, &whole, boxes, true, &buffers);

    if (plan->wave_blocks == 0)
        write_panels(job, &whole, whole.panels, buffers.sums, buffers.panel);
    else if (job->round > 0)
        add_values(partial_sums(job, index, segment), buffers.sums, whole.elements);
}

/* Adds up the segments of one panel of a block, in order. */
static void finish_tile(const void *context, int64_t tile, int seat) {
    const weight_job *job = context;
    const weight_plan *plan = &job->plan;
    int64_t index = tile / plan->block_panels, place = tile % plan->block_panels;
    block whole = block_at(plan, job->first_block + index);
    int64_t panel = whole.panels.begin + place, count = whole.part.terms * plan->width;
    if (panel >= whole.panels.end)
        return;
    real *sums = partial_sums(job, index, 0) + place * count;
    for (int64_t segment = 1; segment < plan->segments; segment++)
        add_values(sums, partial_sums(job, index, segment) + place * count, count);
    seat_buffers buffers = lay_out(plan, &(arena){.base = workspace_seat(job->space, seat)});
    write_panels(job, &whole, (range){panel, panel + 1}, sums, buffers.panel);
}

static void run_job(weight_job *job) {
    const weight_plan *plan = &job->plan;
    team *crew = job->space->team;
    if (plan->wave_blocks == 0) {
        parallel_for(crew, plan->blocks, sum_tile, job);
        return;
    }
    for (; job->first_block < plan->blocks; job->first_block += plan->wave_blocks) {
        int64_t blocks = min_i64(plan->wave_blocks, plan->blocks - job->first_block);
        for (job->round = 0; job->round < plan->rounds; job->round++)
            parallel_for(crew, blocks * plan->segments, sum_tile, job);
        parallel_for(crew, blocks * plan->block_panels, finish_tile, job);
    }
}

/* Vectors run along the output's channels. At stride 1 the two images can swap roles, which puts
 * them along the input's, for layers with few outputs. */
static weight_plan plan_in_roles(const conv_problem *problem, bool swapped) {
    conv_view view = view_of(problem, swapped);
    conv_view plain = view_slice(&view, 0);
    plain.groups = view.groups;
    return weight_plan_for(&plain);
}

static bool can_swap(const conv_problem *problem) {
    for (int axis = 0; axis < AXES; axis++)
        if (problem->axis[axis].stride != 1)
            return false;
    return true;
}

static bool swaps_roles(const conv_problem *problem) {
    if (!can_swap(problem))
        return false;
    weight_plan plain = plan_in_roles(problem, false), swapped = plan_in_roles(problem, true);
    return weight_plan_cycles(&swapped) < weight_plan_cycles(&plain);
}

static bool supports(const conv_problem *problem) {
    return problem->pass == PASS_WEIGHT_GRAD;
}

static double cost(const conv_problem *problem) {
    weight_plan plan = plan_in_roles(problem, swaps_roles(problem));
    return weight_plan_cycles(&plan);
}

static scratch_size scratch(const conv_problem *problem) {
    weight_plan plan = plan_in_roles(problem, swaps_roles(problem));
    arena memory = {0};
    lay_out(&plan, &memory);
    int64_t partial = plan.wave_blocks * plan.segments * plan.block_elements;
    return (scratch_size){.shared = (size_t)partial * sizeof(real), .per_seat = memory.used};
}

static void run(const conv_problem *problem, const conv_operands *operands,
                const workspace *space) {
    bool swapped = swaps_roles(problem);
    weight_job job = {.plan = plan_in_roles(problem, swapped),
                      .source = swapped ? operands->output : operands->input,
                      .target = swapped ? operands->input : operands->output,
                      .weight = operands->weight,
                      .space = space};
    run_job(&job);
}

const conv_kernel SIMD_NAME(direct_weight_grad) = {.name = "direct_weight_grad",
                                                   .algorithm = ALGORITHM_DIRECT,
                                                   .supports = supports,
                                                   .cost = cost,
                                                   .scratch = scratch,
                                                   .run_problem = run};
