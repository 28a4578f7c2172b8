#include "kernels/conv/direct/image_pass.h"

#include "kernels/conv/direct/fill.h"

/* Sums are set aside after this many chunks, so that no chain of additions grows long. */
enum { CHUNKS_IN_CHAIN = 256 };

typedef struct {
    const image_plan *plan;
    step_function *multiply;
    const real *source, *weight, *packed;
    destination target;
    const workspace *space;
} image_job;

static int64_t sums_elements(const image_plan *plan) {
    return plan->sums_pitch * plan->tile_panels * plan->width;
}

static real *take_reals(arena *memory, int64_t count) {
    return arena_take(memory, (size_t)count * sizeof(real));
}

static tile_buffers lay_out(const image_plan *plan, arena *memory) {
    bool long_chain = chunk_count(&plan->largest, &plan->chunk) > CHUNKS_IN_CHAIN;
    size_t table = (size_t)dims_volume(plan->boxes.step) * sizeof(int64_t);
    tile_buffers buffers;
    /* A register tile that overhangs the last pixel reads on past the patch. */
    buffers.patch = take_reals(memory, plan->patch.elements + plan->pixel_unit);
    /* Folding reads up to a vector past either end of the sums, into their neighbours. */
    buffers.sums = take_reals(memory, sums_elements(plan));
    buffers.panel = take_reals(
        memory, max_i64(MAX_CHUNK_TERMS * max_i64(plan->width, plan->pixel_unit), BAND_ELEMENTS));
    buffers.earlier_sums = take_reals(memory, long_chain ? sums_elements(plan) : 0);
    buffers.pixel_offsets = arena_take(memory, table);
    buffers.target_offsets = arena_take(memory, table);
    buffers.ahead = arena_take(memory, sizeof(lookahead));
    return buffers;
}

scratch_size image_pass_scratch(const image_plan *plan, bool pack_ahead) {
    arena memory = {0};
    lay_out(plan, &memory);
    return (scratch_size){.shared = pack_ahead ? weights_bytes(plan) : 0, .per_seat = memory.used};
}

static void move_sums(real *to, real *from, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        to[i] += from[i];
        from[i] = 0;
    }
}

/* Comes before each chunk of a long sum. */
static void break_chain(const tile_state *tile) {
    real *sums = tile->buffers.sums, *earlier = tile->buffers.earlier_sums;
    int64_t count = sums_elements(tile->plan);
    if (tile->step.first)
        memset(earlier, 0, (size_t)count * sizeof(real));
    else if (tile->step.last)
        move_sums(sums, earlier, count);
    else if (tile->step.index % CHUNKS_IN_CHAIN == 0)
        move_sums(earlier, sums, count);
}

/* A phase can have a pixel fewer than the largest along each axis. False if none is left. */
static bool clip_to_phase(box *pixels, const conv_view *phase) {
    for (int dim = 0; dim < DIMS; dim++) {
        pixels->size[dim] = min_i64(pixels->size[dim], phase->dim[dim].out - pixels->begin[dim]);
        if (pixels->size[dim] <= 0)
            return false;
    }
    return true;
}

/* False if the unit has no pixels. */
static bool enter_unit(const image_job *job, tile_step *step) {
    const image_plan *plan = job->plan;
    const conv_view *phase = &step->phase;
    int64_t slice = step->unit % plan->slices, group = slice / (plan->slices / plan->view.groups);
    step->phase = view_slice(&plan->view, slice);
    step->pixels = grid_box(&plan->boxes, step->unit / plan->slices);
    if (!clip_to_phase(&step->pixels, phase))
        return false;
    step->overlap = min_i64(view_folded_reach(phase), step->pixels.begin[DIM_W]);
    step->pixels.begin[DIM_W] -= step->overlap;
    step->pixels.size[DIM_W] += step->overlap;
    step->to = destination_at(&job->target,
                              phase->target.start + dims_dot(step->pixels.begin, phase->target.dim),
                              group * phase->columns);
    step->place = weights_of_slice(plan, slice, phase);
    step->chunks = chunk_count(phase, &plan->chunk);
    step->index = 0;
    return true;
}

/* False when that was the last step before `end_unit`. */
static bool advance(const image_job *job, tile_step *step, int64_t end_unit) {
    if (++step->index >= step->chunks) {
        do {
            if (++step->unit == end_unit)
                return false;
        } while (!enter_unit(job, step));
    }
    step->part = chunk_at(&step->phase, &job->plan->chunk, step->index);
    step->first = step->index == 0;
    step->last = step->index == step->chunks - 1;
    return true;
}

static void run_step(const image_job *job, tile_state *tile) {
    const tile_step *step = &tile->step, *next = &tile->next;
    const patch_layout *layout = &job->plan->patch;
    tile->patch = patch_stage(layout, &step->phase, job->source, &step->pixels, &step->part,
                              tile->buffers.patch);
    if (!chunk_same_shape(&step->part, &tile->tabulated)) {
        patch_term_offsets(layout, &step->part, tile->term_offsets);
        tile->tabulated = step->part;
    }
    if (step->chunks > CHUNKS_IN_CHAIN)
        break_chain(tile);
    lookahead_clear(tile->buffers.ahead);
    if (tile->has_next)
        lookahead_add_source(tile->buffers.ahead, job->source, sizeof(real), &next->phase,
                             &next->pixels, &next->part.taps, next->part.channels);
    job->multiply(tile);
}

static void run_tile(const void *context, int64_t index, int seat) {
    const image_job *job = context;
    const image_plan *plan = job->plan;
    arena memory = {.base = workspace_seat(job->space, seat)};
    range units = range_piece(index / plan->block_count, plan->tile_units, plan->units);
    tile_state tile = {.plan = plan,
                       .buffers = lay_out(plan, &memory),
                       .panels =
                           range_piece(index % plan->block_count, plan->tile_panels, plan->panels),
                       .weight = job->weight,
                       .packed = job->packed,
                       .next = {.unit = units.begin - 1, .new_shape = true}};
    tile.has_next = advance(job, &tile.next, units.end);
    while (tile.has_next) {
        tile.step = tile.next;
        tile.has_next = advance(job, &tile.next, units.end);
        tile.next.new_shape = !dims_equal(tile.next.pixels.size, tile.step.pixels.size);
        run_step(job, &tile);
    }
}

void image_pass_run(const image_plan *plan, bool pack_ahead, step_function *multiply,
                    const conv_operands *operands, const workspace *space) {
    bool adjoint = plan->view.adjoint;
    image_job job = {
        .plan = plan,
        .multiply = multiply,
        .source = adjoint ? operands->output : operands->input,
        .weight = operands->weight,
        .packed = operands->packed,
        .target = destination_of(adjoint ? operands->input : operands->output, &operands->epilogue),
        .space = space};
    if (!job.packed && pack_ahead) {
        weights_pack(plan, job.weight, (real *)space->shared, space->team);
        job.packed = (const real *)space->shared;
    }
    if (view_has_gaps(&plan->view))
        fill_target(&plan->view, &job.target, space->team);
    team_run(space->team, plan->tiles, run_tile, &job);
}
