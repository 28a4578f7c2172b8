/* im2col and col2im. */
#include "kernels/tensor/columns.h"

#include <inttypes.h>

#include "ops/family/window.h"
#include "ops/gradient.h"

static const param_def image_size_param = {
    .name = "output_size",
    .type = PARAM_INTEGERS,
    .about = "The image's spatial size, whose length is the number of spatial axes.",
    .required = true,
    .least = 1};

/* Gives the shape of the image's columns. */
static shape describe_columns(step *self, const window *made, const image *of) {
    columns_problem *problem = self->state;
    *problem = (columns_problem){.dtype = self->compute, .planes = of->batch * of->channels};
    int64_t rows = of->channels, windows = 1;
    for (int axis = 0; axis < AXES; axis++) {
        problem->axis[axis] = made->axis[axis];
        rows = count_mul(rows, made->axis[axis].kernel);
        windows = count_mul(windows, made->axis[axis].out);
    }
    shape columns =
        of->has_batch ? (shape){3, {of->batch, rows, windows}} : (shape){2, {rows, windows}};
    self->flops = (double)shape_count(&columns);
    return columns;
}

/* A list among the params settles it. Otherwise the input has batch and channels, if it can. */
static int spatial_axes(const step *self) {
    const param_def *const per_axis[] = {&kernel_size_param, &stride_param, &padding_param,
                                         &dilation_param};
    int rank = self->inputs[0].shape.rank;
    for (size_t i = 0; i < COUNT_OF(per_axis); i++) {
        const param_value *value = param_find(&self->params, per_axis[i]);
        if (value && value->count >= max_i64(rank - 2, 1) && value->count <= min_i64(rank, AXES))
            return value->count;
        if (value && value->count != PARAM_SCALAR)
            break;
    }
    return (int)clamp_i64(rank - 2, 1, AXES);
}

static bool infer_im2col(step *self, error *err) {
    named_shape input = shape_of_input(self, 0);
    int axes = spatial_axes(self);
    image read;
    window made;
    if (!image_read(self, &input, axes, &read, err) || !window_read(self, axes, NULL, &made, err) ||
        !window_slide(self, &made, &read, &input, err))
        return false;
    shape columns = describe_columns(self, &made, &read);
    if (!step_set_output(self, 0, &columns, err))
        return false;
    shape grid = columns_shape(self->state);
    step_cut_output(self, 0, &grid, false);
    return true;
}

static void run_im2col(const step *self, const slab_task *task) {
    columns_gather(task->space->team, self->state, task->operands->inputs[0], &task->slab.box,
                   task->target);
}

static bool read_image_size(const step *self, named_shape *size, error *err) {
    const param_value *value = param_find(&self->params, &image_size_param);
    *size = (named_shape){.given = true, .section = "params", .name = image_size_param.name};
    if (value->count < 1 || value->count > AXES)
        return FAIL_PARAM(err, &image_size_param,
                          "output_size must list 1 to 3 spatial sizes, but has %d", value->count);
    return shape_from_param(value, &size->shape, err);
}

/* Takes the batch and the channels from the columns. */
static bool read_planes(const step *self, const window *made, image *of, error *err) {
    const shape *given = &self->inputs[0].shape;
    if (given->rank != 2 && given->rank != 3)
        return FAIL_SHAPE(err, self, 0,
                          "col2im needs input of rank 3, [batch, channels * kernel elements, "
                          "windows], or 2 without the batch, but %s has rank %d",
                          shape_text(given).text, given->rank);
    int64_t rows = given->dim[given->rank - 2], taps = 1;
    for (int axis = 0; axis < AXES; axis++)
        taps = count_mul(taps, made->axis[axis].kernel);
    if (rows == 0 || rows % taps != 0)
        return FAIL_SHAPE(err, self, 0,
                          "input %s must have a row for each of the kernel's %" PRId64
                          " elements in each channel, but has %" PRId64 " rows",
                          shape_text(given).text, taps, rows);
    of->has_channels = true;
    of->has_batch = given->rank == 3;
    of->channels = rows / taps;
    of->batch = of->has_batch ? given->dim[0] : 1;
    return true;
}

static bool infer_col2im(step *self, error *err) {
    named_shape size;
    image written;
    window made;
    if (!read_image_size(self, &size, err) ||
        !image_read(self, &size, size.shape.rank, &written, err) ||
        !window_read(self, written.axes, NULL, &made, err) ||
        !window_slide(self, &made, &written, &size, err) ||
        !read_planes(self, &made, &written, err))
        return false;
    shape columns = describe_columns(self, &made, &written);
    shape output = image_shape(&written), grid = columns_image_shape(self->state);
    if (!check_input_shape(self, 0, &columns, "with a column for each window over output_size",
                           err) ||
        !step_set_output(self, 0, &output, err))
        return false;
    step_cut_output(self, 0, &grid, false);
    return true;
}

static void run_col2im(const step *self, const slab_task *task) {
    columns_sum(task->space->team, self->state, task->operands->inputs[0], &task->slab.box,
                task->target);
}

static void im2col_gradient(backprop *self) {
    const shape *input = &self->step->inputs[0].shape;
    const int axes = spatial_axes(self->step);
    const grad_param size = {"output_size", .items = input->dim + input->rank - axes,
                             .count = axes};
    grad_give(self, 0,
              grad_apply(self, &(grad_call){"col2im", {self->grad}, {size}, .inherits = true}));
}

/* With a batch axis, the image's rank tells im2col how many spatial axes it has. */
static void col2im_gradient(backprop *self) {
    const shape *given = &self->step->outputs[0].shape;
    shape batch = {self->step->inputs[0].shape.rank == 2, {1}};
    for (int axis = 0; axis < given->rank; axis++)
        batch.dim[batch.rank++] = given->dim[axis];
    graph_value *images = grad_reshape(self, self->grad, &batch);
    grad_give(self, 0, grad_apply(self, &(grad_call){"im2col", {images}, .inherits = true}));
}

const op_family im2col_family = {
    .summary = "Copies each window of an image into a column, as `unfold` does.",
    .inputs = {{"input", "[batch, channels, 1 to 3 spatial axes].", .example = "1 1 3 3"}},
    .params = {&kernel_size_param, &stride_param, &padding_param, &dilation_param},
    .outputs = {{.name = "output", .about = "[batch, channels * kernel elements, windows]."}},
    .example_params = "{\"kernel_size\": 2}",
    .state_size = sizeof(columns_problem),
    .traits.any_slabs = true,
    .infer = infer_im2col,
    .gradient = im2col_gradient,
    .run_slab = run_im2col};

const op_family col2im_family = {
    .summary = "Sums columns back into the windows of an image, as `fold` does.",
    .inputs = {{"input", "[batch, channels * kernel elements, windows].", .example = "1 4 4"}},
    .params = {&image_size_param, &kernel_size_param, &stride_param, &padding_param,
               &dilation_param},
    .outputs = {{.name = "output", .about = "[batch, channels, `output_size`...]."}},
    .example_params = "{\"output_size\": [3, 3], \"kernel_size\": 2}",
    .state_size = sizeof(columns_problem),
    .infer = infer_col2im,
    .gradient = col2im_gradient,
    .run_slab = run_col2im};
