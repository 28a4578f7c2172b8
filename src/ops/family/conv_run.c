/* Picks the kernels and the scratch for a convolution's slabs, and runs them. */
#include <math.h>
#include <string.h>

#include "kernels/tensor/elementwise.h"
#include "kernels/tensor/row.h"
#include "ops/family/conv.h"

/* Planning looks at every slab of a result of usual size, and at this many of a larger one. */
enum { MAX_SLABS_MEASURED = 2048, MAX_PIECES_MEASURED = SIDES * SIDES * SIDES };

/* The start of the shared scratch, ahead of the kernel's own. */
typedef struct {
    void *padded;
    void *filters, *biases; /* Where conv_repeats_filter. */
    size_t bytes;
} staging;

static staging lay_out_staging(const conv_step *plan, const conv_output_plan *output, char *base) {
    arena memory = {.base = base};
    size_t copies = conv_repeats_filter(plan) ? (size_t)plan->problem.groups : 0;
    size_t bias_bytes = copies * dtype_size(plan->problem.dtype);
    staging staged;
    staged.padded = arena_take(&memory, output->padded_bytes);
    staged.filters = arena_take(&memory, bias_bytes * (size_t)conv_taps(&plan->problem));
    staged.biases = arena_take(&memory, bias_bytes);
    staged.bytes = memory.used;
    return staged;
}

channel_sum_problem conv_bias_sum(const step *self) {
    const conv_step *plan = self->state;
    const image *gradient = plan->filter.transposed ? &plan->input : &plan->output;
    int64_t pixels = gradient->size[AXIS_D] * gradient->size[AXIS_H] * gradient->size[AXIS_W];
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

/* A piece can be a shape that a named transform lacks, though the whole is not. */
static void plan_piece(const step *self, const conv_problem *problem, conv_plan *plan) {
    if (!conv_plan_make(plan, problem, self->requested))
        conv_plan_make(plan, problem, ALGORITHM_DIRECT);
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

static void need(conv_output_plan *output, scratch_size size) {
    output->kernel_scratch = scratch_max(output->kernel_scratch, size);
}

/* Most pieces repeat the `last` that was planned. */
static void measure_piece(const step *self, conv_output_plan *output, const conv_problem *problem,
                          int64_t copies, conv_plan *last) {
    if (memcmp(&last->problem, problem, sizeof *problem) != 0)
        plan_piece(self, problem, last);
    if (!output->first.kernel)
        output->first = *last;
    need(output, last->scratch);
    output->textbook_flops += conv_flops(problem) * (double)copies;
    output->planned_flops += last->flops * (double)copies;
}

/* The slab stands for `copies` like it. */
static void measure_slab(const step *self, conv_output_plan *output, const slab_cut *slabs,
                         int64_t index, int64_t copies, conv_plan *last) {
    const conv_step *plan = self->state;
    slab part = slab_at(slabs, index);
    int64_t pieces = min_i64(conv_piece_count(plan, output->pass, &part), MAX_PIECES_MEASURED);
    for (int64_t i = 0; i < pieces; i++) {
        conv_piece piece;
        if (!conv_piece_at(plan, output->pass, &part, i, &piece))
            continue;
        measure_piece(self, output, &piece.part.problem, copies, last);
        if (plan->mode != PAD_CONSTANT)
            output->padded_bytes = max_size(output->padded_bytes, padded_bytes(plan, &piece));
    }
    if (output->pass == PASS_WEIGHT_GRAD && conv_repeats_filter(plan)) {
        channel_sum_problem sum = filter_sum(plan, &part);
        need(output, channel_sum_scratch(&sum));
    }
}

static scratch_size settle_output(step *self, int slot) {
    conv_step *plan = self->state;
    conv_output_plan *output = &plan->outputs[slot];
    *output = (conv_output_plan){.pass = output->pass};
    shape grid = conv_grid(plan, output->pass);
    const image *written = output->pass == PASS_FORWARD ? &plan->output : &plan->input;
    step_cut_output(self, slot, &grid, output->pass != PASS_WEIGHT_GRAD && !written->channels_last);
    if (plan->problem.batch == 0)
        return (scratch_size){0};

    const slab_cut *slabs = &self->outputs[slot].slabs;
    /* Along the first axis, only the last slab differs from the others. */
    int64_t stride = slabs->axis == 0 && output->pass != PASS_WEIGHT_GRAD
                         ? slabs->count
                         : ceil_div(slabs->count, MAX_SLABS_MEASURED);
    conv_plan last = {0};
    for (int64_t index = 0; index < slabs->count - 1; index += stride)
        measure_slab(self, output, slabs, index, min_i64(stride, slabs->count - 1 - index), &last);
    measure_slab(self, output, slabs, slabs->count - 1, 1, &last);
    self->saved_flops +=
        conv_flops(&plan->problem) * (1 - output->planned_flops / output->textbook_flops);
    scratch_size size = output->kernel_scratch;
    size.shared = size_add(size.shared, lay_out_staging(plan, output, NULL).bytes);
    return size;
}

static scratch_size settle_bias(step *self) {
    /* One slab: it is no larger than grad_output, unless the batch is empty. */
    channel_sum_problem sum = conv_bias_sum(self);
    if (sum.outer == 0)
        return (scratch_size){0};
    slab_cut *slabs = &self->outputs[GRAD_BIAS].slabs;
    *slabs =
        (slab_cut){.grid = slabs->grid, .piece = sum.channels, .count = 1, .largest = sum.channels};
    return channel_sum_scratch(&sum);
}

void conv_settle(step *self) {
    conv_step *plan = self->state;
    image padded = plan->input;
    for (int axis = 0; axis < AXES && plan->mode != PAD_CONSTANT; axis++)
        padded.size[axis] = plan->problem.axis[axis].in;
    plan->problem.input = image_whole_strides(&padded);
    plan->problem.output = image_whole_strides(&plan->output);

    self->saved_flops = 0;
    self->scratch = self->outputs[GRAD_BIAS].wanted ? settle_bias(self) : (scratch_size){0};
    conv_algorithm named = self->requested == ALGORITHM_AUTO ? ALGORITHM_DIRECT : self->requested;
    /* Backwards, so that the first output names the algorithm. */
    for (int slot = GRAD_WEIGHT; slot >= 0; slot--) {
        if (!self->outputs[slot].wanted)
            continue;
        self->scratch = scratch_max(self->scratch, settle_output(self, slot));
        if (plan->outputs[slot].first.kernel)
            named = plan->outputs[slot].first.kernel->algorithm;
    }
    self->algorithm = conv_algorithm_names[named];
}

bool conv_check_algorithm(const step *self, error *err) {
    const conv_step *plan = self->state;
    for (int slot = 0; slot < GRAD_BIAS && self->requested != ALGORITHM_AUTO; slot++) {
        conv_problem problem = plan->problem;
        problem.pass = plan->outputs[slot].pass;
        problem.batch = max_i64(problem.batch, 1);
        conv_plan whole;
        if (self->outputs[slot].wanted && !conv_plan_make(&whole, &problem, self->requested))
            return FAIL_PARAM(
                err, &algorithm_param,
                "the algorithm %s can't compute %s of %s with these shapes and params; "
                "auto, direct, gemm and reference can",
                conv_algorithm_names[self->requested], self->op->family->outputs[slot].name,
                self->op->name);
    }
    return true;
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
    conv_operands whole = {
        .input = plan->filter.transposed ? gradient : source,
        .output = plan->filter.transposed ? source : gradient,
        .weight = (void *)given->inputs[plan->backward ? BACKWARD_WEIGHT : FORWARD_WEIGHT]};
    if (!plan->backward)
        whole.epilogue =
            (epilogue){given->inputs[FORWARD_BIAS], given->addend, given->relu, .high = INFINITY};
    return whole;
}

static conv_operands whole_operands(const conv_step *plan, const slab_task *task,
                                    const staging *staged) {
    conv_operands whole = conv_read_operands(plan, task->operands);
    if (conv_repeats_filter(plan) && task->output != GRAD_WEIGHT) {
        team *crew = task->space->team;
        whole.weight = repeat(plan, whole.weight, conv_taps(&plan->problem), staged->filters, crew);
        if (whole.epilogue.bias)
            whole.epilogue.bias = repeat(plan, whole.epilogue.bias, 1, staged->biases, crew);
    }
    return whole;
}

/* One slab as it runs. */
typedef struct {
    const step *step;
    const slab_task *task;
    staging staged;
    conv_operands whole;
    void *target;
    workspace space; /* The kernel's. */
} slab_run;

static const conv_plan *plan_for(const slab_run *run, const conv_problem *problem,
                                 conv_plan *room) {
    const conv_step *plan = run->step->state;
    const conv_output_plan *output = &plan->outputs[run->task->output];
    if (memcmp(problem, &output->first.problem, sizeof *problem) == 0)
        return &output->first;
    plan_piece(run->step, problem, room);
    /* Only a slab that planning skipped can need more. */
    if (room->scratch.shared > output->kernel_scratch.shared ||
        room->scratch.per_seat > output->kernel_scratch.per_seat)
        conv_plan_make(room, problem, ALGORITHM_REFERENCE);
    return room;
}

static conv_operands piece_operands(const slab_run *run, const conv_piece *piece) {
    const conv_step *plan = run->step->state;
    conv_part part = piece->part;
    dtype type = part.problem.dtype;
    part.weight += plan->weight_start;
    conv_operands whole = run->whole;
    if (plan->mode != PAD_CONSTANT) {
        whole.input = run->staged.padded;
        part.input = 0;
    }
    conv_operands operands = conv_part_operands(&part, &whole);
    int64_t start = run->task->slab.offset;
    if (part.problem.pass == PASS_FORWARD)
        operands.output = element_at(run->target, type, part.output - start);
    else if (part.problem.pass == PASS_WEIGHT_GRAD)
        operands.weight = element_at(run->target, type, part.weight - start);
    else if (plan->mode == PAD_CONSTANT)
        operands.input = element_at(run->target, type, part.input - start);
    return operands;
}

static void run_kernel(const slab_run *run, const conv_plan *kernel, const conv_part *part,
                       conv_operands operands) {
    const conv_step *plan = run->step->state;
    weight_origin origin =
        conv_repeats_filter(plan) ? (weight_origin){0} : run->task->operands->origin;
    origin.job_dtype = run->step->dtype;
    origin.offset = plan->weight_start + part->weight;
    packed_weights *packed = packed_acquire(&origin, kernel, operands.weight, &run->space);
    operands.packed = packed_data(packed);
    conv_run(kernel, &operands, &run->space);
    packed_release(packed);
}

static void run_piece(const slab_run *run, const conv_piece *piece, int64_t index) {
    const conv_step *plan = run->step->state;
    const conv_problem *problem = &piece->part.problem;
    conv_plan room;
    const conv_plan *kernel = plan_for(run, problem, &room);
    conv_operands operands = piece_operands(run, piece);
    if (plan->mode == PAD_CONSTANT) {
        run_kernel(run, kernel, &piece->part, operands);
        return;
    }
    pad_problem padding = conv_padding(plan);
    if (problem->pass != PASS_INPUT_GRAD)
        pad_fill(run->space.team, &padding, run->whole.input, &piece->padded, operands.input);
    run_kernel(run, kernel, &piece->part, operands);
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
    run.whole = whole_operands(plan, task, &run.staged);
    run.target = sums ? run.staged.filters : task->target;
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
}

void conv_compute(const step *self, const slab_task *task) {
    const conv_step *plan = self->state;
    if (plan->input.batch == 0) {
        zero_on_team(task->space->team, task->target, self->compute, task->slab.count);
    } else if (task->output == GRAD_BIAS) {
        channel_sum_problem sum = conv_bias_sum(self);
        channel_sum(&sum, task->operands->inputs[BACKWARD_GRADIENT], task->target, task->space);
    } else {
        run_slab(self, task);
    }
}
