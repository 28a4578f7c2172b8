/* A convolution that gives every channel the same filter may run as one of kernels/filter: one axis
 * at a time if the filter has rank 1, or whole if it is small. The first depends on the weight's
 * values, so each run looks at them, and the usual kernels stand by. */
#include "kernels/filter/factor.h"
#include "kernels/scalar.h"
#include "ops/family/conv.h"

enum { MAX_COLOURS = 4 };

static bool is_per_channel(const conv_step *plan) {
    const conv_problem *problem = &plan->problem;
    return problem->in_channels == 1 && problem->out_channels == 1 &&
           (plan->filter.bare || problem->groups <= MAX_COLOURS);
}

bool conv_takes_samples(const conv_step *plan) {
    return !plan->filter.transposed && (plan->filter.bare || plan->output.channels <= MAX_COLOURS);
}

/* The padded input, in the job's dtype, as a filter of one tap. */
static filter_problem padding_filter(const step *self) {
    const conv_step *plan = self->state;
    filter_problem problem = {.kind = FILTER_SEPARABLE,
                              .dtype = self->compute,
                              .input_dtype = dtype_held(self->inputs[FORWARD_INPUT].dtype),
                              .output_dtype = self->compute,
                              .batch = plan->input.batch,
                              .channels = plan->input.channels,
                              .input = plan->given_input,
                              .has_mode = true,
                              .mode = plan->mode};
    for (int axis = 0; axis < AXES; axis++) {
        const pad_axis *padding = &plan->padding[axis];
        problem.axis[axis] =
            (window_axis){padding->size, plan->problem.axis[axis].in, 1, 1, 1, padding->before};
        problem.pad_after[axis] = padding->after;
    }
    return problem;
}

static filter_plan plan_widening(const step *self, const image_strides *staged) {
    filter_problem problem = padding_filter(self);
    problem.output = *staged;
    filter_plan planned;
    filter_plan_make(&planned, &problem);
    return planned;
}

void conv_widen_piece(const step *self, const conv_piece *piece, const void *input, void *staged,
                      const workspace *space) {
    const filter_plan planned = plan_widening(self, &piece->part.problem.input);
    const image_box part =
        image_box_of_grid(&piece->padded, ((const conv_step *)self->state)->input.channels_last);
    filter_run(&planned, &part, &(filter_operands){input, .output = staged}, space);
}

scratch_size conv_widening_scratch(const step *self, const conv_piece *piece) {
    return plan_widening(self, &piece->part.problem.input).scratch;
}

typedef struct {
    double *weights, *factors[AXES];
    size_t bytes;
} filter_room;

static filter_room lay_out(const conv_step *plan, char *base) {
    arena memory = {.base = base};
    filter_room room;
    room.weights = arena_take(&memory, (size_t)conv_taps(&plan->problem) * sizeof(double));
    for (int axis = 0; axis < AXES; axis++)
        room.factors[axis] = arena_take(&memory, (size_t)plan->filter.size[axis] * sizeof(double));
    room.bytes = memory.used;
    return room;
}

static bool may_filter(const step *self) {
    const conv_step *plan = self->state;
    const step_epilogue *after = self->epilogue;
    return !plan->backward && !plan->filter.transposed && self->requested == ALGORITHM_AUTO &&
           is_per_channel(plan) && plan->problem.batch > 0 && !after->clamps &&
           after->chain.link_count == 0 && !step_has_input(self, after->addend) &&
           (after->bias == FORWARD_BIAS || !step_has_input(self, after->bias));
}

/* What the usual kernels spend on copies: to pad or widen the input, and to narrow the output. */
static double staging_cycles(const step *self) {
    const conv_step *plan = self->state;
    const double cycles_a_byte = 0.25;
    const int copies = conv_stages_input(plan) + plan->narrows;
    return cycles_a_byte * copies * (double)shape_bytes(&self->outputs[0].shape, self->compute);
}

static const filter_plan *plan_if_quicker(step *self, filter_plan *room, filter_problem problem,
                                          filter_kind kind, double cycles) {
    problem.kind = kind;
    if (!filter_plan_make(room, &problem) || room->cycles >= cycles)
        return NULL;
    scratch_size size = room->scratch;
    size.shared = size_add(size.shared, lay_out(self->state, NULL).bytes);
    self->scratch = scratch_max(self->scratch, size);
    return room;
}

bool conv_plan_filters(step *self, error *err) {
    conv_step *plan = self->state;
    const bool is_large = self->flops >= MIN_TRANSFORM_FLOPS;
    if (!may_filter(self) || !(is_large || plan->widens))
        return true;
    filter_plan *room = region_take(self->memory, 2, sizeof *room, err);
    if (!room)
        return false;
    filter_problem problem = padding_filter(self);
    problem.output_dtype = dtype_held(self->outputs[0].dtype);
    problem.output = plan->problem.output;
    for (int axis = 0; axis < AXES; axis++) {
        problem.axis[axis] = plan->problem.axis[axis];
        problem.axis[axis].in = plan->padding[axis].size;
        problem.axis[axis].pad += plan->padding[axis].before;
    }
    const scratch_size usual = self->scratch;
    const double cycles = self->cycles + staging_cycles(self);
    self->scratch = (scratch_size){0};
    plan->dense = plan_if_quicker(self, &room[0], problem, FILTER_DENSE, cycles);
    if (is_large)
        plan->separable = plan_if_quicker(self, &room[1], problem, FILTER_SEPARABLE,
                                          plan->dense ? plan->dense->cycles : cycles);
    /* Several filters may prove to differ. */
    if (!plan->dense || !(plan->filter.bare || plan->problem.groups == 1)) {
        self->scratch = scratch_max(self->scratch, usual);
        return true;
    }
    plan->only_filters = true;
    self->algorithm = conv_algorithm_names[ALGORITHM_DIRECT];
    self->kernel = "filter";
    self->saved_flops = 0;
    self->cycles = plan->dense->cycles;
    return true;
}

/* False if the channels have different filters or biases. */
static bool read_weights(const step *self, const step_operands *given, double *weights,
                         double *bias) {
    const conv_step *plan = self->state;
    const void *biases = given->inputs[FORWARD_BIAS];
    const int64_t *size = plan->filter.size;
    const image_box taps = {{0, 1}, {0, 1}, {{0, size[0]}, {0, size[1]}, {0, size[2]}}};
    *bias = biases ? scalar_load(biases, self->compute, 0) : 0;
    for (int64_t group = 0; group < (plan->filter.bare ? 1 : plan->problem.groups); group++) {
        if (group > 0 && biases && scalar_load(biases, self->compute, group) != *bias)
            return false;
        image_point tap = box_first(&taps);
        double *next = weights;
        do {
            const double weight = scalar_load(
                given->inputs[FORWARD_WEIGHT], self->compute,
                plan->weight_start + filter_offset(&plan->problem.weight, group, 0, tap.at[AXIS_D],
                                                   tap.at[AXIS_H], tap.at[AXIS_W]));
            if (group > 0 && weight != *next)
                return false;
            *next++ = weight;
        } while (box_next(&taps, &tap, BY_VALUE));
    }
    return true;
}

bool conv_run_as_filter(const step *self, const slab_task *task) {
    const conv_step *plan = self->state;
    if (!plan->dense && !plan->separable)
        return false;
    const filter_room room = lay_out(plan, filter_shared_arena(task->space).base);
    filter_operands operands = {task->operands->inputs[FORWARD_INPUT], task->target,
                                .weights = {room.weights}, .clipped = task->operands->clipped};
    if (!read_weights(self, task->operands, room.weights, &operands.bias))
        return false;
    const bool factors = plan->separable && filter_factor(room.weights, plan->filter.size,
                                                          self->compute, room.factors);
    if (!factors && !plan->dense)
        return false;
    for (int axis = 0; axis < AXES && factors; axis++)
        operands.weights[axis] = room.factors[axis];
    const image_box part = conv_slab_box(plan, &task->slab);
    const workspace rest = workspace_after(task->space, room.bytes);
    /* Sums between the passes can be far smaller than the products that they stand for. */
    const float_mode before = flush_subnormals(factors ? DTYPE_F64 : self->compute);
    filter_run(factors ? plan->separable : plan->dense, &part, &operands, &rest);
    float_mode_restore(before);
    return true;
}
