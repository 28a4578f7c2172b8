#include "ops/results.h"

#include "kernels/tensor/elementwise.h"
#include "kernels/tensor/row.h"
#include "ops/op.h"

/* Below this, a second thread would cost more than it saves. */
#define LARGEST_UNSTREAMED (32 * MIB)
/* A stream may wait on its reader for hours, so where it costs nothing its slabs are this small. */
#define SMALL_SLAB_BYTES MIB

static bool is_rounded(const tensor_info *info) {
    return info->dtype == DTYPE_F16 || info->dtype == DTYPE_BF16;
}

static slab_cut slabs_of(const results *self, size_t output) {
    const program_output *source = &self->program->outputs[output];
    const slab_cut *usual = &source->step->outputs[source->slot].slabs;
    if (!self->streams || !source->step->op->family->any_slabs)
        return *usual;
    size_t element_size = dtype_size(step_compute_dtype(source->step, source->slot));
    return slab_cut_within(&usual->grid, (int64_t)(SMALL_SLAB_BYTES / element_size));
}

static bool is_streamed(const results *self, size_t output) {
    return self->streams && self->program->outputs[output].step;
}

static bool is_held(const results *self, size_t output) {
    if (self->program->outputs[output].step)
        return !self->streams;
    return is_rounded(&self->program->output_infos[output]);
}

static size_t held_size(const results *self, size_t output) {
    const tensor_info *info = &self->program->output_infos[output];
    return is_held(self, output) ? size_round_up(shape_bytes(&info->shape, info->dtype), CACHE_LINE)
                                 : 0;
}

static bool is_worth_streaming(const results *self) {
    size_t bytes = 0;
    int64_t slabs = 0;
    for (size_t i = 0; i < self->program->output_count; i++) {
        const tensor_info *info = &self->program->output_infos[i];
        if (!self->program->outputs[i].step)
            continue;
        bytes = size_add(bytes, shape_bytes(&info->shape, info->dtype));
        slabs = count_add(slabs, slabs_of(self, i).count);
    }
    return bytes > LARGEST_UNSTREAMED && slabs > 1;
}

void results_plan(results *self, const program *source, bool may_stream) {
    self->program = source;
    self->streams = may_stream && is_worth_streaming(self);
    for (size_t i = 0; i < source->output_count; i++) {
        const tensor_info *info = &source->output_infos[i];
        self->bytes = size_add(self->bytes, shape_bytes(&info->shape, info->dtype));
        self->held_bytes = size_add(self->held_bytes, held_size(self, i));
        if (!source->outputs[i].step)
            continue;
        slab_cut slabs = slabs_of(self, i);
        size_t largest = (size_t)slabs.largest;
        self->ring.slabs = count_add(self->ring.slabs, slabs.count);
        self->slot_bytes = max_size(self->slot_bytes, largest * dtype_size(info->dtype));
        if (is_rounded(info))
            self->wide_bytes = max_size(self->wide_bytes, largest * sizeof(float));
    }
}

void results_lay_out(results *self, arena *memory) {
    self->held = arena_take(memory, self->held_bytes);
    self->wide = arena_take(memory, self->wide_bytes);
    for (int slot = 0; slot < RING_SLOTS && self->streams; slot++)
        self->slots[slot] = arena_take(memory, self->slot_bytes);
}

static void next_output(const results *self, result_cursor *cursor) {
    cursor->held += held_size(self, cursor->output++);
    cursor->slab = 0;
}

static bool compute_slab(const results *self, size_t output, const slab *part, void *target,
                         error *err) {
    const program_output *source = &self->program->outputs[output];
    const tensor_info *info = &self->program->output_infos[output];
    step_compute(source->step, &(slab_task){.output = source->slot,
                                            .slab = *part,
                                            .target = is_rounded(info) ? self->wide : target,
                                            .operands = source->operands,
                                            .space = &self->space});
    if (is_rounded(info))
        convert_on_team(self->space.team, target, info->dtype, self->wide, DTYPE_F32, part->count);
    return team_check(self->space.team, err);
}

static bool hold_by_slabs(const results *self, const result_cursor *at, error *err) {
    const program_output *source = &self->program->outputs[at->output];
    const tensor_info *info = &self->program->output_infos[at->output];
    if (!source->step) {
        convert_on_team(self->space.team, at->held, info->dtype, source->values, DTYPE_F32,
                        shape_count(&info->shape));
        return true;
    }
    slab_cut slabs = slabs_of(self, at->output);
    for (int64_t index = 0; index < slabs.count; index++) {
        slab part = slab_at(&slabs, index);
        if (!compute_slab(self, at->output, &part, element_at(at->held, info->dtype, part.offset),
                          err))
            return false;
    }
    return true;
}

/* Moves past all of one step's outputs, which it can then compute together. */
static bool hold_step(const results *self, result_cursor *at, error *err) {
    const program_output *outputs = self->program->outputs, *first = &outputs[at->output];
    void *targets[STEP_OUTPUTS] = {0};
    while (at->output < self->program->output_count && outputs[at->output].step == first->step) {
        targets[outputs[at->output].slot] = at->held;
        next_output(self, at);
    }
    return step_run(first->step, first->operands, targets, &self->space, err);
}

static bool hold_all(const results *self, error *err) {
    result_cursor at = {.held = self->held};
    while (at.output < self->program->output_count) {
        const program_output *source = &self->program->outputs[at.output];
        bool held = is_held(self, at.output);
        if (held && source->step && source->step->dtype == source->step->compute) {
            if (!hold_step(self, &at, err))
                return false;
            continue;
        }
        if (source->step &&
            !step_check_values(source->step, source->operands, self->space.team, err))
            return false;
        if (held && !hold_by_slabs(self, &at, err))
            return false;
        next_output(self, &at);
    }
    return team_check(self->space.team, err);
}

static bool produce_slab(void *context, int slot, span *made, error *err) {
    results *self = context;
    result_cursor *at = &self->producer;
    const program_output *outputs = self->program->outputs;
    while (!outputs[at->output].step || at->slab == slabs_of(self, at->output).count)
        next_output(self, at);
    slab_cut slabs = slabs_of(self, at->output);
    slab part = slab_at(&slabs, at->slab++);
    dtype type = self->program->output_infos[at->output].dtype;
    *made = (span){self->slots[slot], (size_t)part.count * dtype_size(type)};
    return compute_slab(self, at->output, &part, self->slots[slot], err);
}

bool results_begin(results *self, const workspace *space, span *first, error *err) {
    self->space = *space;
    self->producer = self->reader = (result_cursor){.held = self->held};
    return hold_all(self, err) && (!self->streams || produce_slab(self, 0, first, err));
}

bool results_continue(results *self, span first, error *err) {
    if (!self->streams)
        return true;
    self->ring.crew = self->space.team;
    self->ring.produce = produce_slab;
    self->ring.context = self;
    return ring_start(&self->ring, first, err);
}

/* The runs in which an output is handed out. */
static int64_t run_count(const results *self, size_t output) {
    if (is_streamed(self, output))
        return slabs_of(self, output).count;
    return shape_count(&self->program->output_infos[output].shape) > 0;
}

bool results_next(results *self, span *values, error *err) {
    const program *source = self->program;
    result_cursor *at = &self->reader;
    while (at->output < source->output_count && at->slab == run_count(self, at->output))
        next_output(self, at);
    if (at->output == source->output_count)
        return FAIL(err, ERR_INTERNAL, NULL, "values were asked for past the end of the result");

    at->slab++;
    if (is_streamed(self, at->output))
        return ring_take(&self->ring, values, err);
    const tensor_info *info = &source->output_infos[at->output];
    *values = (span){is_held(self, at->output) ? at->held : source->outputs[at->output].values,
                     shape_bytes(&info->shape, info->dtype)};
    return true;
}

void results_stop(results *self) {
    ring_stop(&self->ring);
}
