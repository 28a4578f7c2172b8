/* The ops that bring a file's samples to a job's dtype, and a result to the dtype that was asked
 * for. They round to the nearest value, and saturate. */
#include "codec/media/levels.h"
#include "codec/media/strided.h"
#include "kernels/tensor/halves.h"
#include "kernels/tensor/row.h"
#include "ops/op.h"
#include "sched/media_workers.h"

static const param_def to_param = {.name = "to", .type = PARAM_INTEGER, .required = true};

static bool infer_convert(step *self, error *err) {
    if (!step_set_output(self, 0, &self->inputs[0].shape, err))
        return false;
    self->outputs[0].dtype = (dtype)param_integer(&self->params, &to_param);
    step_cut_output(self, 0, &self->inputs[0].shape, false);
    return true;
}

typedef struct {
    tensor_view source;
    int rank;
    dtype from, to;
    void *target;
    saturation map;
    atomic_size_t *clipped;
} conversion;

static void convert_run(const void *context, const box_run *run) {
    const conversion *task = context;
    const int64_t *strides = task->source.strides.of, size = (int64_t)dtype_size(task->from);
    const void *source =
        element_at(task->source.values, task->from, strided_offset(run->at, strides, task->rank));
    double gathered[MAX_RUN];
    if (strides[task->rank - 1] != 1) {
        copy_strided(gathered, size, source, strides[task->rank - 1] * size, size, run->count);
        source = gathered;
    }
    const dtype held = dtype_held(task->to);
    void *target = element_at(task->target, held, run->offset);
    uint16_t narrow[MAX_RUN];
    const size_t clipped = saturate_values(held == task->to ? target : narrow, task->to, source,
                                           task->from, (size_t)run->count, &task->map);
    if (task->clipped && clipped > 0)
        *task->clipped += clipped;
    if (held != task->to)
        halves_widen(target, narrow, task->to, run->count);
}

static void convert_slab(const step *self, const slab_task *task, saturation map) {
    const step_input *input = &self->inputs[0];
    conversion work = {step_input_view(self, task->operands, 0, input->shape.rank),
                       input->shape.rank,
                       self->compute,
                       self->outputs[0].dtype,
                       task->target,
                       map,
                       task->operands->clipped};
    box part = task->slab.box;
    const tensor_strides row_major = strides_dense(&input->shape, ROW_MAJOR);
    if (strides_equal(&input->shape, &input->strides, &row_major)) { /* Its rows may be short. */
        part = (box){1, {{task->slab.offset, task->slab.offset + task->slab.count}}};
        work.rank = 1;
        work.source.strides.of[0] = 1;
    }
    box_walk(task->space->team, &part, 2, convert_run, &work);
}

static void run_convert(const step *self, const slab_task *task) {
    convert_slab(self, task, saturation_to(self->outputs[0].dtype));
}

static bool run_stretch(const step *self, const step_operands *operands, const workspace *space,
                        error *err) {
    const slab whole = {.count = shape_count(&self->inputs[0].shape)};
    checkpoint point;
    const media_workers workers = team_as_workers(space->team, &point);
    value_range found;
    if (!find_range(operands->inputs[0], self->compute, (size_t)whole.count, &workers, &found, err))
        return false;
    convert_slab(self, &(slab_task){0, whole, operands->outputs[0], operands, space},
                 stretch_to(self->outputs[0].dtype, found));
    return true;
}

static const op_family convert_family = {
    .inputs = {{"input", .any_dtype = true, .layouts = LAYOUT_ANY}},
    .params = {&to_param},
    .outputs = {{.name = "output"}},
    .traits.any_slabs = true,
    .infer = infer_convert,
    .run_slab = run_convert};

static const op_family stretch_family = {.inputs = {{.name = "input"}},
                                         .params = {&to_param},
                                         .outputs = {{.name = "output"}},
                                         .infer = infer_convert,
                                         .run = run_stretch};

const op_def convert_op = {"convert", &convert_family, 0};
const op_def stretch_op = {"stretch", &stretch_family, 0};
