/* Max unpooling, which scatters values to their indices, and its gradient, which gathers them. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/pool/pooling.h"
#include "kernels/tensor/copy.h"
#include "kernels/tensor/row.h"
#include "ops/family/ports.h"
#include "ops/family/window.h"
#include "ops/gradient.h"

static const param_def pooled_padding_param = {.name = "padding",
                                               .type = PARAM_PER_AXIS,
                                               .about = "What the pooling added on each side.",
                                               .default_json = "0"};

static const param_def unpooled_size_param = {
    .name = "output_size",
    .type = PARAM_PER_AXIS,
    .about = "The spatial size, or the whole shape, of what was pooled. By default it is the "
             "smallest that fits.",
    .least = 1};

static const param_def convention_param = CONVENTION_PARAM(
    "`pytorch` needs `output_size` to be less than a stride from the default. `onnx` takes any.");

enum { VALUES, INDICES, FORWARD_INPUT };

typedef struct {
    image pooled, unpooled;
    bool gathers;
    bool adds; /* Where indices repeat. Only the gradient of a gather does. */
} unpool_step;

static bool read_output_size(const step *self, int64_t size[AXES], error *err) {
    const param_value *given = param_find(&self->params, &unpooled_size_param);
    const int axes = self->op->axes;
    if (!given || given->count != axes + 2)
        return read_per_axis(self, &unpooled_size_param, axes, size, err);
    for (int i = 0; i < axes; i++)
        size[AXES - axes + i] = given->items[(step_is_channels_last(self) ? 1 : 2) + i];
    return true;
}

static bool read_images(step *self, const named_shape *pooled, error *err) {
    unpool_step *plan = self->state;
    const int axes = self->op->axes;
    int64_t kernel[AXES] = {1, 1, 1}, stride[AXES], padding[AXES] = {0}, stated[AXES] = {0};
    if (!image_read(self, pooled, axes, &plan->pooled, err) ||
        !read_per_axis(self, &kernel_size_param, axes, kernel, err))
        return false;
    memcpy(stride, kernel, sizeof stride);
    if (!read_per_axis(self, &pool_stride_param, axes, stride, err) ||
        !read_per_axis(self, &pooled_padding_param, axes, padding, err) ||
        !read_output_size(self, stated, err))
        return false;
    plan->unpooled = plan->pooled;
    for (int axis = AXES - axes; axis < AXES; axis++) {
        const int64_t reach = count_mul(plan->pooled.size[axis] - 1, stride[axis]);
        const int64_t usual = min_i64(reach, 4 * MAX_POSITION) + kernel[axis] - 2 * padding[axis];
        const int64_t size = plan->unpooled.size[axis] = stated[axis] ? stated[axis] : usual;
        if (size < 1)
            return FAIL_PARAM(err, &pooled_padding_param,
                              "padding leaves no output on spatial axis %d; give output_size",
                              axis - (AXES - axes));
        if (llabs(size - usual) >= stride[axis] && !param_flag(&self->params, &convention_param))
            return FAIL_PARAM(err, &unpooled_size_param,
                              "output_size must be from %" PRId64 " to %" PRId64 " on spatial axis "
                              "%d, to pool to %s %s, but is %" PRId64,
                              max_i64(usual - stride[axis] + 1, 1), usual + stride[axis] - 1,
                              axis - (AXES - axes), pooled->name, shape_text(&pooled->shape).text,
                              size);
    }
    self->channel_axis = image_channel_axis(&plan->pooled);
    self->flops = (double)shape_count(&pooled->shape);
    return true;
}

static bool infer_forward(step *self, error *err) {
    const named_shape input = shape_of_input(self, VALUES);
    if (!read_images(self, &input, err))
        return false;
    const shape output = image_shape(&((const unpool_step *)self->state)->unpooled);
    return check_input_shape(self, INDICES, &input.shape, "as input has", err) &&
           step_set_output(self, 0, &output, err);
}

static bool infer_backward(step *self, error *err) {
    unpool_step *plan = self->state;
    named_shape input;
    plan->gathers = true;
    if (!shape_or_stand_in(self, FORWARD_INPUT, &input_shape_param, &input, err))
        return false;
    if (!input.given)
        input = shape_of_input(self, INDICES);
    if (!read_images(self, &input, err))
        return false;
    const shape output = image_shape(&plan->unpooled);
    return check_input_shape(self, INDICES, &input.shape, "as input has", err) &&
           check_input_shape(self, VALUES, &output, "which the forward op gives", err) &&
           step_set_output(self, 0, &input.shape, err);
}

static bool check_indices(const step *self, const int64_t *indices, team *crew, error *err) {
    const int64_t pixels = image_pixels(&((const unpool_step *)self->state)->unpooled);
    const int64_t stray =
        pooling_stray_index(crew, indices, shape_count(&self->inputs[INDICES].shape), pixels);
    if (stray >= 0)
        return FAIL(err, ERR_INVALID_INPUT, "inputs.indices",
                    "an index is -1 or an offset within one channel of the unpooled image, from 0 "
                    "to %" PRId64 ", but one is %" PRId64 "; output_size gives that image's size",
                    pixels - 1, indices[stray]);
    return team_check(crew, err);
}

/* A tile has its own channels of one item, so it meets repeated indices in their order. */
typedef struct {
    const step *step;
    const step_operands *operands;
    image_strides pooled, indices, unpooled;
    int64_t channels_in_tile, tiles_in_item;
    range pixels;
} unpooling;

static void move_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const unpooling *task = context;
    const unpool_step *plan = task->step->state;
    const dtype type = task->step->compute;
    const void *from = task->operands->inputs[VALUES];
    const int64_t *indices = task->operands->inputs[INDICES], item = tile / task->tiles_in_item;
    void *to = task->operands->outputs[0];
    const range channels =
        range_piece(tile % task->tiles_in_item, task->channels_in_tile, plan->pooled.channels);
    for (int64_t pixel = task->pixels.begin; pixel < task->pixels.end; pixel++) {
        for (int64_t c = channels.begin; c < channels.end; c++) {
            const int64_t index = indices[image_offset(&task->indices, item, c, 0, 0, pixel)];
            const int64_t small = image_offset(&task->pooled, item, c, 0, 0, pixel);
            const int64_t large = image_offset(&task->unpooled, item, c, 0, 0, index);
            if (plan->gathers)
                scalar_store(to, type, small, index < 0 ? 0 : scalar_load(from, type, large));
            else if (index >= 0)
                scalar_store(to, type, large,
                             scalar_load(from, type, small) +
                                 (plan->adds ? scalar_load(to, type, large) : -0.0));
        }
    }
}

static bool run_unpool(const step *self, const step_operands *operands, const workspace *space,
                       error *err) {
    enum { TILE_VALUES = 1 << 16, LINE_CHANNELS = 16 };
    const unpool_step *plan = self->state;
    if (!check_indices(self, operands->inputs[INDICES], space->team, err))
        return false;
    const tensor_strides *read = &self->inputs[VALUES].strides,
                         *written = &self->outputs[0].strides;
    unpooling task = {self, operands,
                      image_strides_of(plan->pooled, plan->gathers ? written : read),
                      image_strides_of(plan->pooled, &self->inputs[INDICES].strides),
                      .unpooled = image_strides_of(plan->unpooled, plan->gathers ? read : written)};
    task.channels_in_tile = task.unpooled.channel == 1 ? LINE_CHANNELS : 1;
    task.tiles_in_item = ceil_div(plan->pooled.channels, task.channels_in_tile);
    if (!plan->gathers)
        zero_on_team(space->team, operands->outputs[0], self->compute,
                     shape_count(&self->outputs[0].shape));
    const int64_t pixels = image_pixels(&plan->pooled),
                  at_once = TILE_VALUES / task.channels_in_tile;
    for (int64_t stage = 0; stage * at_once < pixels; stage++) {
        task.pixels = range_piece(stage, at_once, pixels);
        parallel_for(space->team, plan->pooled.batch * task.tiles_in_item, move_tile, &task);
    }
    return true;
}

static void backward_gradient(backprop *self) {
    graph_value *spread = grad_apply(
        self, &(grad_call){"max_unpool%dd", {self->grad, self->inputs[INDICES]}, .inherits = true});
    step *scatter = grad_step_of(spread);
    if (scatter)
        ((unpool_step *)scatter->state)->adds = true;
    grad_give(self, VALUES, spread);
}

#define INDICES_INPUT                                                                    \
    {                                                                                    \
        "indices", "From max pooling: where each value goes within its channel, or -1.", \
            .is_index = true, .layouts = LAYOUT_CHANNELS_LAST, .example = "+1 1 2*"      \
    }
#define UNPOOL_PARAMS                                                                    \
    &kernel_size_param, &pool_stride_param, &pooled_padding_param, &unpooled_size_param, \
        &layout_param, &convention_param
#define UNPOOL_FAMILY                                                            \
    .example_params = "{\"kernel_size\": 4}", .state_size = sizeof(unpool_step), \
    .traits.keeps_order = true, .run = run_unpool

const op_family max_unpool_family = {
    .summary = "Puts each value back where max pooling found it, with zeros elsewhere. Where "
               "indices repeat, the last value stays.",
    .inputs = {DENSE_IMAGE("input", ABOUT_IMAGE, "1 1 2*"), INDICES_INPUT},
    .params = {UNPOOL_PARAMS},
    .outputs = {DENSE_IMAGE("output", "In the input's layout.", NULL)},
    .infer = infer_forward,
    .gradient = gradient_by_backward_op,
    UNPOOL_FAMILY};

const op_family max_unpool_backward_family = {
    .summary = "The gradient of max unpooling.",
    .inputs = {DENSE_IMAGE("grad_output", ABOUT_GRAD_OUTPUT, "1 1 8*"), INDICES_INPUT,
               FORWARD_INPUT_AGAIN(NULL)},
    .params = {UNPOOL_PARAMS, &input_shape_param},
    .outputs = {DENSE_IMAGE("grad_input", ABOUT_GRAD_INPUT, NULL)},
    .infer = infer_backward,
    .gradient = backward_gradient,
    UNPOOL_FAMILY};
