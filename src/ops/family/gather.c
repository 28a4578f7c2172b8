/* Ops that pick positions along an axis by a tensor of indices. */
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "kernels/tensor/copy.h"
#include "kernels/tensor/row.h"
#include "ops/family/shape_ops.h"

enum { VALUES, INDEX };

static const param_def dim_param =
    REQUIRED_PARAM("dim", PARAM_INTEGER, "The axis to index; from the end if negative.");

/* The state of both ops, and of their gradient. */
typedef struct {
    int axis;
    shape whole, picked;
    tensor_strides index_strides; /* Over `picked`. */
} selection_rule;

static bool read_axis(step *self, error *err) {
    selection_rule *rule = self->state;
    rule->whole = self->inputs[VALUES].shape;
    if (rule->whole.rank == 0)
        return FAIL_SHAPE(err, self, VALUES,
                          "%s needs a tensor with an axis, but input is a scalar", self->op->name);
    return axis_from_param(self, &dim_param, rule->whole.rank, &rule->axis, err);
}

static bool set_picked(step *self, error *err) {
    const selection_rule *rule = self->state;
    self->flops = (double)shape_count(&rule->picked);
    return step_set_output(self, 0, &rule->picked, err);
}

static bool infer_index_select(step *self, error *err) {
    selection_rule *rule = self->state;
    const shape *index = &self->inputs[INDEX].shape;
    if (!read_axis(self, err))
        return false;
    if (index->rank > 1)
        return FAIL_SHAPE(err, self, INDEX, "index must be a vector, but has the shape %s",
                          shape_text(index).text);
    rule->picked = rule->whole;
    rule->picked.dim[rule->axis] = shape_count(index);
    rule->index_strides.of[rule->axis] = 1;
    return set_picked(self, err);
}

static bool infer_gather(step *self, error *err) {
    selection_rule *rule = self->state;
    if (!read_axis(self, err))
        return false;
    rule->picked = self->inputs[INDEX].shape;
    bool fits = rule->picked.rank == rule->whole.rank;
    for (int axis = 0; fits && axis < rule->whole.rank; axis++)
        fits = axis == rule->axis || rule->picked.dim[axis] <= rule->whole.dim[axis];
    if (!fits)
        return FAIL_SHAPE(err, self, INDEX,
                          "index %s must have the rank of input %s, and be no larger on any axis "
                          "but dim, which is %d",
                          shape_text(&rule->picked).text, shape_text(&rule->whole).text,
                          rule->axis);
    rule->index_strides = strides_dense(&rule->picked, ROW_MAJOR);
    return set_picked(self, err);
}

typedef struct {
    const int64_t *index;
    int64_t size;
    atomic_bool *found;
} index_check;

/* Negative for an index outside the axis. It has no comparison, so it needs no branch. */
static int64_t stray_sign(int64_t index, int64_t size) {
    const uint64_t shifted = (uint64_t)index + (uint64_t)size;
    return (int64_t)(shifted | (2 * (uint64_t)size - 1 - shifted));
}

static void check_run(const void *context, const box_run *run) {
    const index_check *check = context;
    int64_t signs = 0;
    for (int64_t i = 0; i < run->count; i++)
        signs |= stray_sign(check->index[run->offset + i], check->size);
    if (signs < 0)
        *check->found = true;
}

static bool check_indices(const step *self, const step_operands *operands, team *crew, error *err) {
    const selection_rule *rule = self->state;
    const int64_t *index = operands->inputs[INDEX], size = rule->whole.dim[rule->axis];
    const int64_t count = shape_count(&self->inputs[INDEX].shape);
    atomic_bool found = false;
    if (count > 0)
        box_walk(crew, &(box){1, {{0, count}}}, 1, check_run, &(index_check){index, size, &found});
    for (int64_t i = 0; found && i < count; i++)
        if (stray_sign(index[i], size) < 0)
            return FAIL(err, ERR_INVALID_INPUT, "inputs.index",
                        "index has %" PRId64 " at offset %" PRId64
                        ", but axis %d of input has the size %" PRId64,
                        index[i], i, rule->axis, size);
    return true;
}

typedef struct {
    const selection_rule *rule;
    dtype type;
    const int64_t *index;
    tensor_view whole;
    void *picked;
} selection_task;

/* Where the elements of one run of `picked` lie in `whole`. */
typedef struct {
    const int64_t *index;
    int64_t index_step;
    int64_t start, step; /* Leaving out the indexed axis. */
    int64_t axis_size, axis_stride;
} run_places;

static run_places places_from(const selection_task *task, const int64_t *at) {
    const selection_rule *rule = task->rule;
    const int64_t *strides = task->whole.strides.of;
    const int rank = rule->whole.rank, axis = rule->axis;
    return (run_places){task->index + strided_offset(at, rule->index_strides.of, rank),
                        rule->index_strides.of[rank - 1],
                        strided_offset(at, strides, rank) - at[axis] * strides[axis],
                        axis == rank - 1 ? 0 : strides[rank - 1],
                        rule->whole.dim[axis],
                        strides[axis]};
}

static inline int64_t place_of(run_places places, int64_t i) {
    const int64_t index = places.index[i * places.index_step];
    return places.start + i * places.step +
           (index < 0 ? index + places.axis_size : index) * places.axis_stride;
}

/* With a constant size, each memcpy is one move. */
static inline void pick(char *target, const char *whole, run_places places, int64_t count,
                        int64_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(target + i * size, whole + place_of(places, i) * size, (size_t)size);
}

static void gather_run(const void *context, const box_run *run) {
    const selection_task *task = context;
    const run_places places = places_from(task, run->at);
    const size_t size = dtype_size(task->type);
    void *target = element_at(task->picked, task->type, run->offset), *whole = task->whole.values;
    if (places.index_step == 0)
        copy_block(
            1, run->count, task->type, (block_view){target, 0, 1},
            (block_view){element_at(whole, task->type, place_of(places, 0)), 0, places.step});
    else if (size == sizeof(float))
        pick(target, whole, places, run->count, sizeof(float));
    else if (size == sizeof(double))
        pick(target, whole, places, run->count, sizeof(double));
    else
        pick(target, whole, places, run->count, (int64_t)size);
}

static void run_gather(const step *self, const slab_task *task) {
    const selection_rule *rule = self->state;
    box_walk(task->space->team, &task->slab.box, 4, gather_run,
             &(selection_task){rule, self->compute, task->operands->inputs[INDEX],
                               step_input_view(self, task->operands, VALUES, rule->whole.rank),
                               task->target});
}

/* A run takes every position along the axis, in order, so no other adds to the same elements. */
static void scatter_run(const void *context, const box_run *run) {
    const selection_task *task = context;
    const selection_rule *rule = task->rule;
    const tensor_strides dense = strides_dense(&rule->picked, ROW_MAJOR);
    box_run next = *run;
    for (int64_t along = 0; along < rule->picked.dim[rule->axis]; along++) {
        next.at[rule->axis] = along;
        const run_places places = places_from(task, next.at);
        const int64_t from = strided_offset(next.at, dense.of, rule->whole.rank);
        for (int64_t i = 0; i < run->count; i++) {
            const int64_t to = place_of(places, i);
            scalar_store(task->whole.values, task->type, to,
                         scalar_load(task->whole.values, task->type, to) +
                             scalar_load(task->picked, task->type, from + i));
        }
    }
}

static bool run_scatter(const step *self, const step_operands *operands, const workspace *space,
                        error *err) {
    const selection_rule *rule = self->state;
    if (!check_indices(self, operands, space->team, err))
        return false;
    zero_on_team(space->team, operands->outputs[0], self->compute, shape_count(&rule->whole));
    if (shape_count(&rule->picked) == 0)
        return true;
    box across = box_whole(&rule->picked);
    across.axis[rule->axis].end = 1;
    box_walk(space->team, &across, 4 * rule->picked.dim[rule->axis], scatter_run,
             &(selection_task){rule,
                               self->compute,
                               operands->inputs[INDEX],
                               {operands->outputs[0], self->outputs[0].strides},
                               (void *)operands->inputs[VALUES]});
    return true;
}

static const param_def whole_shape_param = {.name = "input_shape", .type = PARAM_INTEGERS};

static bool infer_scatter(step *self, error *err) {
    selection_rule *rule = self->state;
    const shape *index = &self->inputs[INDEX].shape;
    rule->picked = self->inputs[VALUES].shape;
    if (!shape_from_param(param_find(&self->params, &whole_shape_param), &rule->whole, err) ||
        !axis_from_param(self, &dim_param, rule->whole.rank, &rule->axis, err))
        return false;
    if (index->rank > 1)
        rule->index_strides = strides_dense(index, ROW_MAJOR);
    else
        rule->index_strides.of[rule->axis] = 1;
    self->flops = (double)shape_count(&rule->picked);
    return step_set_output(self, 0, &rule->whole, err);
}

static const op_family scatter_family = {
    .inputs = {{.name = "grad_output"}, {"index", .is_index = true}},
    .params = {&dim_param, &whole_shape_param},
    .outputs = {{.name = "grad_input"}},
    .state_size = sizeof(selection_rule),
    .infer = infer_scatter,
    .run = run_scatter};

static void gather_gradient(backprop *self) {
    static const op_def scatter_op = {"gather_backward", &scatter_family, 0};
    grad_give(self, VALUES,
              grad_apply(self, &(grad_call){.unlisted = &scatter_op,
                                            .inputs = {self->grad, self->inputs[INDEX]},
                                            .params = {GRAD_SHAPE(
                                                "input_shape", &self->step->inputs[VALUES].shape)},
                                            .inherits = true}));
}

#define GATHERS(about_index, index_shape, about_output)                                   \
    .inputs = {ANY_TENSOR("2 7"),                                                         \
               {"index", (about_index), .is_index = true, .example = (index_shape)}},     \
    .params = {&dim_param}, .outputs = {{.name = "output", .about = (about_output)}},     \
    .example_params = "{\"dim\": 1}", .state_size = sizeof(selection_rule),               \
    .traits.any_slabs = true, .check_values = check_indices, .gradient = gather_gradient, \
    .run_slab = run_gather

const op_family index_select_family = {
    GATHERS("A vector of positions; from the end if negative.", "3",
            "As `input`, with one position on `dim` for each index."),
    .summary = "The slices at some positions along an axis.", .infer = infer_index_select};

const op_family gather_family = {
    GATHERS("Positions on `dim`, with the input's rank; from the end if negative.", "2 2",
            "Of the shape of `index`."),
    .summary = "For each element of `index`, the input's at that position along an axis.",
    .infer = infer_gather};
