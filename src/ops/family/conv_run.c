/* Picks the kernels and the scratch for a convolution's slabs, and runs them. */
#include "kernels/tensor/copy.h"
#include "kernels/tensor/row.h"
#include "ops/family/conv.h"

/* Planning looks at every slab of a result of usual size, and at this many of a larger one. */
enum { MAX_SLABS_MEASURED = 2048, MAX_PIECES_MEASURED = SIDES * SIDES * SIDES };

/* The start of the shared scratch, ahead of the kernel's own. */
typedef struct {
    void *padded, *wide;
    void *filters, *biases; /* Where conv_repeats_filter. */
    size_t bytes;
} staging;

static staging lay_out_staging(const conv_step *plan, const conv_output_plan *output, char *base) {
    arena memory = {.base = base};
    size_t copies = conv_repeats_filter(plan) ? (size_t)plan->problem.groups : 0;
    size_t bias_bytes = copies * dtype_size(plan->problem.dtype);
    staging staged;
    staged.padded = arena_take(&memory, output->padded_bytes);
    staged.wide = arena_take(&memory, output->wide_bytes);
    staged.filters = arena_take(&memory, bias_bytes * (size_t)conv_taps(&plan->problem));
    staged.biases = arena_take(&memory, bias_bytes);
    staged.bytes = memory.used;
    return staged;
}

channel_sum_problem conv_bias_sum(const step *self) {
    const conv_step *plan = self->state;
    const image *gradient = plan->filter.transposed ? &plan->input : &plan->output;
    int64_t pixels = image_pixels(gradient);
    if (plan->filter.bare)
        return (channel_sum_problem){self->compute, gradient->batch, 1,
                                     gradient->channels * pixels};
    if (gradient->channels_last)
        return (channel_sum_problem){self->compute, gradient->batch * pixels, gradient->channels,
                                     1};
    return (channel_sum_problem){self->compute, gradient->batch, gradient->channels, pixels};
}

static channel_sum_problem filter_sum(const conv_step *plan, const slab *of) {
    return (channel_sum_problem){plan->problem.dtype, plan->problem.groups, of->count, 1};
}

/* Enough for this piece in any slab: one at an edge may fold a whole side's padding. */
static size_t padded_bytes(const conv_step *plan, const conv_piece *piece) {
    box most = piece->padded;
    for (int axis = 0; axis < AXES && piece->part.problem.pass == PASS_INPUT_GRAD; axis++) {
        range *along = &most.axis[image_grid_axis(plan->input.channels_last, axis)];
        int64_t side = max_i64(plan->padding[axis].before, plan->padding[axis].after);
        along->end = max_i64(along->end, along->begin + (plan->mode == PAD_REPLICATE ? side : 0));
    }
    return size_mul((size_t)box_count(&most), dtype_size(plan->problem.dtype));
}

/* The slab stands for `copies` like it. */
static bool plan_slab(step *self, int slot, int64_t index, int64_t copies, error *err) {
    conv_step *plan = self->state;
    conv_output_plan *output = &plan->outputs[slot];
    slab part = slab_at(&self->outputs[slot].slabs, index);
    int64_t pieces = min_i64(conv_piece_count(plan, output->pass, &part), MAX_PIECES_MEASURED);
    for (int64_t i = 0; i < pieces; i++) {
        conv_piece piece;
        if (!conv_piece_at(plan, output->pass, &part, i, &piece))
            continue;
        if (!conv_plans_add(&output->pieces, self->memory, &piece.part, copies, err))
            return false;
        if (conv_stages_input(plan))
            output->padded_bytes = max_size(output->padded_bytes, padded_bytes(plan, &piece));
        if (plan->widens)
            self->scratch = scratch_max(self->scratch, conv_widening_scratch(self, &piece));
    }
    if (output->pass == PASS_WEIGHT_GRAD && conv_repeats_filter(plan)) {
        channel_sum_problem sum = filter_sum(plan, &part);
        output->pieces.scratch = scratch_max(output->pieces.scratch, channel_sum_scratch(&sum));
    }
    return true;
}

static bool plan_output(step *self, int slot, error *err) {
    conv_step *plan = self->state;
    conv_output_plan *output = &plan->outputs[slot];
    output->pieces.algorithm = self->requested;
    shape grid = conv_grid(plan, output->pass);
    const image *written = output->pass == PASS_FORWARD ? &plan->output : &plan->input;
    step_cut_output(self, slot, &grid, output->pass != PASS_WEIGHT_GRAD && !written->channels_last);
    if (plan->widens || plan->narrows) /* Each slab is staged in floats. */
        self->outputs[slot].slabs = slab_cut_make(&grid, dtype_size(self->compute), false);
    if (plan->narrows)
        output->wide_bytes = (size_t)self->outputs[slot].slabs.largest * dtype_size(self->compute);
    if (plan->problem.batch == 0)
        return true;

    const slab_cut *slabs = &self->outputs[slot].slabs;
    const int64_t last = slabs->count - 1;
    /* Along the first axis, only the last slab differs from the others. */
    int64_t stride = slabs->axis == 0 && output->pass != PASS_WEIGHT_GRAD
                         ? slabs->count
                         : ceil_div(slabs->count, MAX_SLABS_MEASURED);
    for (int64_t index = 0; index < last; index += stride)
        if (!plan_slab(self, slot, index, min_i64(stride, last - index), err))
            return false;
    if (!plan_slab(self, slot, last, 1, err))
        return false;
    scratch_size size = output->pieces.scratch;
    size.shared = size_add(size.shared, lay_out_staging(plan, output, NULL).bytes);
    self->scratch = scratch_max(self->scratch, size);
    conv_plans_report(&output->pieces, conv_flops(&plan->problem), self);
    return true;
}

static scratch_size plan_bias(step *self) {
    /* One slab: it is no larger than grad_output, unless the batch is empty. */
    channel_sum_problem sum = conv_bias_sum(self);
    if (sum.outer == 0)
        return (scratch_size){0};
    slab_cut *slabs = &self->outputs[GRAD_BIAS].slabs;
    *slabs =
        (slab_cut){.grid = slabs->grid, .piece = sum.channels, .count = 1, .largest = sum.channels};
    return channel_sum_scratch(&sum);
}

void conv_set_whole_strides(conv_step *plan) {
    image padded = plan->input;
    for (int axis = 0; axis < AXES && plan->mode != PAD_CONSTANT; axis++)
        padded.size[axis] = plan->problem.axis[axis].in;
    plan->problem.input = image_whole_strides(&padded);
    plan->problem.output = image_whole_strides(&plan->output);
}

/* Input 0 is one of the two images. The other is the result, or a weight gradient's input. */
static void take_strides(step *self) {
    conv_step *plan = self->state;
    const bool first_is_output = plan->filter.transposed != plan->backward;
    image *first = first_is_output ? &plan->output : &plan->input;
    image *second = first_is_output ? &plan->input : &plan->output;
    const bool chains = self->epilogue->chain.link_count > 0;
    const image_strides of_first =
        image_take_strides(first, &self->inputs[0].strides, first->channels_last);
    const image_strides of_second = image_take_strides(
        second,
        step_wants(self, 0) ? &self->outputs[0].strides : &self->inputs[BACKWARD_INPUT].strides,
        first->channels_last || chains);
    conv_set_whole_strides(plan);
    plan->given_input = first_is_output ? of_second : of_first;
    if (!conv_stages_input(plan))
        plan->problem.input = plan->given_input;
    plan->problem.output = first_is_output ? of_first : of_second;
}

bool plan_conv(step *self, error *err) {
    conv_step *plan = self->state;
    plan->problem.hints = self->hints | (self->hints && plan->backward ? HINT_UNEVEN : 0);
    plan->widens = dtype_is_sample(self->inputs[0].dtype);
    plan->narrows = dtype_is_sample(self->outputs[0].dtype);
    if (self->inputs[0].layouts && plan->problem.batch > 0)
        take_strides(self);
    if (step_wants(self, GRAD_BIAS))
        self->scratch = plan_bias(self);
    /* Backwards, so that the first output names the kernel. */
    for (int slot = GRAD_WEIGHT; slot >= 0; slot--)
        if (step_wants(self, slot) && !plan_output(self, slot, err))
            return false;
    if (!conv_plan_filters(self, err))
        return false;
    if (!conv_repeats_filter(plan) && !plan->only_filters)
        self->packing = conv_plans_packing(&plan->outputs[0].pieces,
                                           plan->backward ? BACKWARD_WEIGHT : FORWARD_WEIGHT);
    return true;
}

void pack_conv(const step *self, const void *weight, void *packed, const workspace *space) {
    const conv_step *plan = self->state;
    conv_plans_pack(&plan->outputs[0].pieces, element_at(weight, self->compute, plan->weight_start),
                    packed, space);
}

static void *repeat(const conv_step *plan, const void *values, int64_t count, void *copies,
                    team *crew) {
    pad_problem rows = {.dtype = plan->problem.dtype,
                        .mode = PAD_REPLICATE,
                        .rank = 2,
                        .axis = {{.size = 1, .after = plan->problem.groups - 1}, {.size = count}}};
    shape size = pad_padded_shape(&rows);
    box whole = box_whole(&size);
    pad_fill(crew, &rows, values, &whole, copies);
    return copies;
}

conv_operands conv_read_operands(const conv_step *plan, const step_operands *given) {
    void *source = (void *)given->inputs[plan->backward ? BACKWARD_INPUT : FORWARD_INPUT];
    void *gradient = plan->backward ? (void *)given->inputs[BACKWARD_GRADIENT] : NULL;
    return (conv_operands){
        .input = plan->filter.transposed ? gradient : source,
        .output = plan->filter.transposed ? source : gradient,
        .weight = (void *)given->inputs[plan->backward ? BACKWARD_WEIGHT : FORWARD_WEIGHT]};
}

/* One slab as it runs. */
typedef struct {
    const step *step;
    const slab_task *task;
    staging staged;
    conv_operands whole;
    elementwise_epilogue chain;
    void *target;
    workspace space; /* The kernel's. */
} slab_run;

static void read_whole_operands(slab_run *run) {
    const conv_step *plan = run->step->state;
    conv_operands *whole = &run->whole;
    *whole = conv_read_operands(plan, run->task->operands);
    whole->epilogue = step_bind_epilogue(run->step, run->task->operands, &run->chain);
    if (!conv_repeats_filter(plan) || run->task->output == GRAD_WEIGHT)
        return;
    team *crew = run->space.team;
    whole->weight =
        repeat(plan, whole->weight, conv_taps(&plan->problem), run->staged.filters, crew);
    if (whole->epilogue.bias && run->step->epilogue->bias == FORWARD_BIAS)
        whole->epilogue.bias = repeat(plan, whole->epilogue.bias, 1, run->staged.biases, crew);
}

static conv_operands piece_operands(const slab_run *run, const conv_piece *piece) {
    const conv_step *plan = run->step->state;
    conv_part part = piece->part;
    dtype type = part.problem.dtype;
    part.weight += plan->weight_start;
    conv_operands whole = run->whole;
    if (conv_stages_input(plan)) {
        whole.input = run->staged.padded;
        part.input = 0;
    }
    conv_operands operands = conv_part_operands(&part, &whole);
    operands.packed = run->task->output == 0 ? run->task->operands->packed : NULL;
    int64_t start = step_slab_start(run->step, run->task->output, &run->task->slab);
    if (part.problem.pass == PASS_FORWARD)
        operands.output = element_at(run->target, type, part.output - start);
    else if (part.problem.pass == PASS_WEIGHT_GRAD)
        operands.weight = element_at(run->target, type, part.weight - start);
    else if (plan->mode == PAD_CONSTANT)
        operands.input = element_at(run->target, type, part.input - start);
    return operands;
}

static void run_piece(const slab_run *run, const conv_piece *piece, int64_t index) {
    const conv_step *plan = run->step->state;
    const conv_problem *problem = &piece->part.problem;
    const conv_plans *plans = &plan->outputs[run->task->output].pieces;
    conv_operands operands = piece_operands(run, piece);
    if (!conv_stages_input(plan)) {
        conv_plans_run(plans, &piece->part, operands, &run->space);
        return;
    }
    pad_problem padding = conv_padding(plan);
    if (plan->widens)
        conv_widen_piece(run->step, piece, run->whole.input, operands.input, &run->space);
    else if (problem->pass != PASS_INPUT_GRAD)
        pad_fill(run->space.team, &padding, run->whole.input, &piece->padded, operands.input);
    conv_plans_run(plans, &piece->part, operands, &run->space);
    if (problem->pass == PASS_INPUT_GRAD)
        pad_fold(run->space.team, &padding,
                 &(pad_folding){.source_part = piece->padded,
                                .target_part = piece->folded,
                                .source = operands.input,
                                .target = run->target,
                                .accumulate = index > 0});
}

static void run_slab(const step *self, const slab_task *task) {
    const conv_step *plan = self->state;
    const conv_output_plan *output = &plan->outputs[task->output];
    bool sums = output->pass == PASS_WEIGHT_GRAD && conv_repeats_filter(plan);
    slab_run run = {.step = self,
                    .task = task,
                    .staged = lay_out_staging(plan, output, task->space->shared),
                    .space = *task->space};
    read_whole_operands(&run);
    run.target = sums ? run.staged.filters : plan->narrows ? run.staged.wide : task->target;
    run.space.shared += run.staged.bytes;

    int64_t pieces = conv_piece_count(plan, output->pass, &task->slab);
    for (int64_t index = 0; index < pieces && !team_stopped(run.space.team); index++) {
        conv_piece piece;
        if (conv_piece_at(plan, output->pass, &task->slab, index, &piece))
            run_piece(&run, &piece, index);
    }
    if (sums) {
        channel_sum_problem sum = filter_sum(plan, &task->slab);
        channel_sum(&sum, run.target, task->target, &run.space);
    }
    if (plan->narrows)
        filter_narrow(run.space.team, task->target, self->outputs[0].dtype, run.target,
                      self->compute, task->slab.count, task->operands->clipped);
}

void run_conv(const step *self, const slab_task *task) {
    const conv_step *plan = self->state;
    if (plan->input.batch == 0) {
        zero_on_team(task->space->team, task->target, self->compute, task->slab.count);
    } else if (task->output == GRAD_BIAS) {
        channel_sum_problem sum = conv_bias_sum(self);
        channel_sum(&sum, task->operands->inputs[BACKWARD_GRADIENT], task->target, task->space);
    } else if (!conv_run_as_filter(self, task)) {
        run_slab(self, task);
    }
}
