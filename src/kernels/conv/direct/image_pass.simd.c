#include "kernels/conv/direct/image_pass.h"

#include "kernels/conv/direct/fill.h"
#include "kernels/conv/direct/strip_pack.h"

/* Sums are set aside after this many chunks, so that no chain of additions grows long. */
enum { CHUNKS_IN_CHAIN = 256 };
enum { NO_UNIT = -1 };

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

/* A register tile that overhangs the last pixel reads on past the patch. */
static int64_t patch_room(const image_plan *plan) {
    return round_up(plan->patch_elements + plan->pixel_unit, LINE_VALUES);
}

static tile_buffers lay_out(const image_plan *plan, arena *memory) {
    int64_t chunks = chunk_count(&plan->largest, &plan->chunk);
    bool long_chain = chunks > CHUNKS_IN_CHAIN;
    size_t table = (size_t)dims_volume(plan->boxes.step) * sizeof(int64_t);
    tile_buffers buffers;
    arena_take(memory, sizeof(tile_state)); /* Comes first in a seat. */
    buffers.patch = take_reals(memory, patch_room(plan) * (plan->keeps_patches ? chunks : 1));
    bool stages_to_pack = plan->packs_strips && plan->patch.kind != PATCH_IN_PLACE;
    buffers.unpacked = take_reals(memory, stages_to_pack ? plan->patch.elements : 0);
    /* Folding reads up to a vector past either end of the sums, into their neighbours. */
    buffers.sums = take_reals(memory, sums_elements(plan));
    buffers.panel = take_reals(memory, MAX_CHUNK_TERMS * max_i64(plan->width, plan->most_loose));
    buffers.earlier_sums = take_reals(memory, long_chain ? sums_elements(plan) : 0);
    buffers.pixel_offsets = arena_take(memory, table);
    buffers.target_offsets = arena_take(memory, table);
    buffers.ahead = arena_take(memory, sizeof(lookahead));
    return buffers;
}

scratch_size image_pass_scratch(const image_plan *plan) {
    arena memory = {0};
    lay_out(plan, &memory);
    bool pack_ahead = plan->weights == WEIGHTS_PACKED_AHEAD;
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

static void enter_tile(const image_plan *plan, int64_t tile, tile_step *step) {
    step->tile = tile;
    step->units = range_piece(tile / plan->block_count, plan->tile_units, plan->units);
    step->panels = image_plan_panels(plan, tile % plan->block_count);
    step->unit = step->units.begin - 1;
    step->index = step->chunks = 0;
}

/* False if there is no step left up to the end of `last_tile`. */
static bool advance(const image_job *job, tile_step *step, int64_t last_tile) {
    for (bool found = ++step->index < step->chunks; !found;) {
        if (++step->unit < step->units.end)
            found = enter_unit(job, step);
        else if (step->tile < last_tile)
            enter_tile(job->plan, step->tile + 1, step);
        else
            return false;
    }
    step->part = chunk_at(&step->phase, &job->plan->chunk, step->index);
    step->staged = step->part;
    step->staged.channels.end *= step->phase.joined;
    step->first = step->index == 0;
    step->last = step->index == step->chunks - 1;
    return true;
}

static const real *patch_for_step(const image_job *job, tile_state *tile) {
    const image_plan *plan = job->plan;
    const tile_step *step = &tile->step;
    real *room = tile->buffers.patch;
    if (plan->keeps_patches) {
        room += step->index * patch_room(plan);
        if (tile->kept_unit == step->unit)
            return room;
        tile->kept_unit = step->last ? step->unit : NO_UNIT;
    }
    if (!plan->packs_strips)
        return patch_stage(&plan->patch, &step->phase, job->source, &step->pixels, &step->staged,
                           room);
    strip_pack(tile, job->source, room);
    return room;
}

static void tabulate_terms(tile_state *tile) {
    tile->tabulated = tile->step.part;
    if (tile->plan->packs_strips)
        for (int64_t term = 0; term < tile->tabulated.terms; term++)
            tile->term_offsets[term] = term * PACKED_STRIP;
    else
        patch_term_offsets(&tile->plan->patch, &tile->tabulated, tile->term_offsets);
    for (int64_t term = 0; tile->plan->by_strips && term < tile->tabulated.terms; term++)
        tile->term_offsets[term] *= (int64_t)sizeof(real);
}

/* Several kept patches may not all have stayed in the cache. */
static void expect_patch(const image_job *job, const tile_state *tile) {
    const tile_step *next = &tile->next;
    int64_t room = patch_room(job->plan), size = sizeof(real);
    if (next->unit != tile->kept_unit)
        lookahead_add_source(tile->buffers.ahead, job->source, size, &next->phase, &next->pixels,
                             &next->staged.taps, next->staged.channels);
    else if (next->chunks > 1)
        lookahead_add_bytes(tile->buffers.ahead, tile->buffers.patch + next->index * room,
                            room * size);
}

static void run_step(const image_job *job, tile_state *tile) {
    const tile_step *step = &tile->step;
    tile->patch = patch_for_step(job, tile);
    if (!chunk_same_shape(&step->part, &tile->tabulated))
        tabulate_terms(tile);
    if (step->chunks > CHUNKS_IN_CHAIN)
        break_chain(tile);
    lookahead_clear(tile->buffers.ahead);
    if (tile->has_next)
        expect_patch(job, tile);
    job->multiply(tile);
}

static void take_seat(const image_job *job, tile_state *tile) {
    tile->plan = job->plan;
    tile->buffers = lay_out(job->plan, &(arena){.base = (char *)tile});
    tile->weight = job->weight;
    tile->packed = job->packed;
    tile->step = (tile_step){0};
    tile->has_next = false;
    tile->kept_unit = NO_UNIT;
    tile->tabulated = (chunk){0};
}

static void run_tile(const void *context, int64_t index, int seat) {
    const image_job *job = context;
    tile_state *tile = workspace_seat(job->space, seat);
    if (!tile->plan)
        take_seat(job, tile);
    if (!tile->has_next || tile->next.tile != index) {
        enter_tile(job->plan, index, &tile->next);
        tile->has_next = advance(job, &tile->next, index);
    }
    while (tile->has_next && tile->next.tile == index) {
        tile->next.new_shape = !dims_equal(tile->next.pixels.size, tile->step.pixels.size);
        tile->step = tile->next;
        tile->has_next = advance(job, &tile->next, min_i64(index + 1, job->plan->tiles - 1));
        run_step(job, tile);
    }
}

void image_pass_run(const image_plan *plan, step_function *multiply, const conv_operands *operands,
                    const workspace *space) {
    bool adjoint = plan->view.adjoint;
    image_job job = {
        .plan = plan,
        .multiply = multiply,
        .source = adjoint ? operands->output : operands->input,
        .weight = operands->weight,
        .packed = operands->packed,
        .target = destination_of(adjoint ? operands->input : operands->output, &operands->epilogue),
        .space = space};
    if (!job.packed && plan->weights == WEIGHTS_PACKED_AHEAD) {
        weights_pack(plan, job.weight, (real *)space->shared, space->team);
        job.packed = (const real *)space->shared;
    }
    if (view_has_gaps(&plan->view))
        fill_target(&plan->view, &job.target, space->team);
    for (int seat = 0; seat < team_seats(space->team); seat++)
        ((tile_state *)workspace_seat(space, seat))->plan = NULL;
    parallel_for(space->team, plan->tiles, run_tile, &job);
}
