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
    buffers.sums = take_reals(memory, sums_elements(plan));
    buffers.earlier_sums = take_reals(memory, long_chain ? sums_elements(plan) : 0);
    buffers.panel = take_reals(memory, MAX_CHUNK_TERMS * plan->width);
    buffers.pixel_offsets = arena_take(memory, table);
    buffers.target_offsets = arena_take(memory, table);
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

/* Comes before chunk `index` of a long sum. */
static void break_chain(const tile_step *step, int64_t index) {
    real *sums = step->buffers.sums, *earlier = step->buffers.earlier_sums;
    int64_t count = sums_elements(step->plan);
    if (step->first)
        memset(earlier, 0, (size_t)count * sizeof(real));
    else if (step->last)
        move_sums(sums, earlier, count);
    else if (index % CHUNKS_IN_CHAIN == 0)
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

static void run_slice(const image_job *job, int64_t slice, tile_step *step) {
    const image_plan *plan = job->plan;
    const conv_view *phase = &step->phase;
    int64_t group = slice / (plan->slices / plan->view.groups);
    step->to = destination_at(&job->target,
                              phase->target.start + dims_dot(step->pixels.begin, phase->target.dim),
                              group * phase->columns);
    packed_slice place = weights_of_slice(plan, slice, phase);
    step->panel_stride = place.panel_stride;

    int64_t chunks = chunk_count(phase, &plan->chunk);
    for (int64_t index = 0; index < chunks; index++) {
        step->part = chunk_at(phase, &plan->chunk, index);
        step->first = index == 0;
        step->last = index == chunks - 1;
        step->packed =
            job->packed ? job->packed + place.start + step->part.terms_before * plan->width : NULL;
        step->patch = patch_stage(&plan->patch, phase, job->source, &step->pixels, &step->part,
                                  step->buffers.patch);
        patch_term_offsets(&plan->patch, &step->part, step->term_offsets);
        if (chunks > CHUNKS_IN_CHAIN)
            break_chain(step, index);
        job->multiply(step);
    }
}

static void run_tile(const void *context, int64_t tile, int seat) {
    const image_job *job = context;
    const image_plan *plan = job->plan;
    arena memory = {.base = workspace_seat(job->space, seat)};
    tile_step step = {.plan = plan,
                      .buffers = lay_out(plan, &memory),
                      .panels =
                          range_piece(tile % plan->block_count, plan->tile_panels, plan->panels),
                      .weight = job->weight};
    tile /= plan->block_count;
    box pixels = grid_box(&plan->boxes, tile % plan->box_count);
    range slices = range_piece(tile / plan->box_count, plan->tile_slices, plan->slices);
    for (int64_t slice = slices.begin; slice < slices.end; slice++) {
        step.phase = view_slice(&plan->view, slice);
        step.pixels = pixels;
        if (clip_to_phase(&step.pixels, &step.phase))
            run_slice(job, slice, &step);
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
