/* The ops that passes add to move a tensor: to other strides, to the GPU, and back. */
#include "device/device.h"
#include "kernels/tensor/copy.h"
#include "kernels/tensor/row.h"
#include "ops/op.h"

static bool infer_transfer(step *self, error *err) {
    return step_set_output(self, 0, &self->inputs[0].shape, err);
}

static void run_copy(const step *self, const slab_task *task) {
    const step_output *output = &self->outputs[0];
    const shape size = box_shape(&task->slab.box);
    tensor_view source = step_input_view(self, task->operands, 0, output->shape.rank);
    copy_on_team(task->space->team, &size, self->compute,
                 (tensor_view){task->target, output->strides},
                 view_of_box(source, self->compute, &task->slab.box));
}

static const op_family copy_family = {
    .inputs = {{"input", .any_dtype = true, .layouts = LAYOUT_ANY}},
    .outputs = {{"output", .layouts = LAYOUT_ANY}},
    .traits.any_slabs = true,
    .infer = infer_transfer,
    .run_slab = run_copy};

static void transfer(const step *self, const slab_task *task,
                     void (*copy)(team *crew, void *to, const void *from, size_t bytes)) {
    copy(task->space->team, task->target,
         element_at(task->operands->inputs[0], self->compute, task->slab.offset),
         (size_t)task->slab.count * dtype_size(self->compute));
}

static void run_upload(const step *self, const slab_task *task) {
    transfer(self, task, device_upload);
}

static void run_download(const step *self, const slab_task *task) {
    transfer(self, task, device_download);
}

#define TRANSFER(run)                                                              \
    {                                                                              \
        .inputs = {{"input", .any_dtype = true}}, .outputs = {{.name = "output"}}, \
        .infer = infer_transfer, .run_slab = (run)                                 \
    }

static const op_family upload_family = TRANSFER(run_upload);
static const op_family download_family = TRANSFER(run_download);

const op_def copy_op = {"copy", &copy_family, 0};
const op_def upload_op = {"upload", &upload_family, 0};
const op_def download_op = {"download", &download_family, 0};
