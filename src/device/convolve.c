/* One pass of a convolution, through the library. A tensor that the library can't take as it is
 * passes through a dense copy. */
#include <string.h>

#include "device/device.h"
#include "device/library_conv.h"
#include "device/work.h"

enum { INPUT, WEIGHT, OUTPUT, TENSORS };
enum { LIBRARY_ALIGNMENT = 16 };

typedef struct {
    shape grid, staged_grid;
    tensor_view given;
    element_padding padding; /* From the given tensor to the library's. */
    void *staged;            /* The given values, where they need no copy. */
} operand;

static operand operand_of(shape grid, tensor_view given) {
    operand made = {grid, grid, given, .padding = {.mode = PAD_CONSTANT}};
    for (int axis = 0; axis < IMAGE_RANK; axis++)
        made.padding.axis[axis].size = grid.dim[axis];
    return made;
}

static void list_operands(const conv_problem *problem, const conv_operands *given,
                          operand out[TENSORS]) {
    const window_axis *axis = problem->axis;
    const filter_strides *strides = &problem->weight;
    int64_t in_channels = problem->groups * problem->in_channels;
    int64_t out_channels = problem->groups * problem->out_channels;
    out[INPUT] = operand_of(windows_input_grid(problem->batch, in_channels, axis),
                            view_image(given->input, &problem->input));
    out[OUTPUT] = operand_of(windows_output_grid(problem->batch, out_channels, axis),
                             view_image(given->output, &problem->output));
    out[WEIGHT] =
        operand_of((shape){IMAGE_RANK,
                           {out_channels, problem->in_channels, axis[AXIS_D].kernel,
                            axis[AXIS_H].kernel, axis[AXIS_W].kernel}},
                   (tensor_view){given->weight,
                                 {{strides->out_channel, strides->in_channel, strides->axis[AXIS_D],
                                   strides->axis[AXIS_H], strides->axis[AXIS_W]}}});
}

static bool needs_copy(const operand *tensor) {
    tensor_view dense = view_dense(NULL, &tensor->grid);
    bool differs = (uintptr_t)tensor->given.values % LIBRARY_ALIGNMENT != 0;
    for (int axis = 0; axis < IMAGE_RANK; axis++) {
        const pad_axis *padding = &tensor->padding.axis[axis];
        differs |= padding->before != 0 || padding->after != 0;
        differs |=
            tensor->grid.dim[axis] > 1 && tensor->given.strides.of[axis] != dense.strides.of[axis];
    }
    return differs;
}

static void stage(device_work *work, dtype type, operand *tensor, bool is_read) {
    tensor->staged = tensor->given.values;
    if (!needs_copy(tensor))
        return;
    tensor_view copy = work_take(work, type, &tensor->staged_grid);
    tensor->staged = copy.values;
    if (is_read)
        work_compute(work, type,
                     (element_task){ELEMENT_PAD,
                                    .grid = tensor->staged_grid,
                                    copy,
                                    {tensor->given},
                                    .padding = tensor->padding});
}

static void unstage(device_work *work, dtype type, const operand *tensor) {
    if (needs_copy(tensor))
        work_compute(work, type,
                     (element_task){ELEMENT_FOLD,
                                    .grid = tensor->grid,
                                    tensor->given,
                                    {view_dense(tensor->staged, &tensor->staged_grid)},
                                    .padding = tensor->padding});
}

/* For a weight gradient, the filter is the output's gradient. Padding shows only where it isn't
 * finite, and the library may skip only the padding that `split` leaves to it. */
static tensor_view sum_filters(device_work *work, const conv_problem *split,
                               const operand tensors[TENSORS]) {
    const window_axis *axis = split->axis;
    if (split->pass == PASS_INPUT_GRAD ||
        !(axis[AXIS_D].pad || axis[AXIS_H].pad || axis[AXIS_W].pad))
        return (tensor_view){0};
    bool forward = split->pass == PASS_FORWARD;
    const operand *filter = &tensors[forward ? WEIGHT : OUTPUT];
    int64_t items = forward ? 1 : split->batch, channels = split->groups * split->out_channels;
    tensor_view sums = {.values = work_take(work, split->dtype, &(shape){1, {channels}}).values};
    sums.strides.of[forward ? IMAGE_CHANNEL : IMAGE_ITEM] = 1;
    channel_sum_problem sum = {split->dtype, items, channels,
                               shape_count(&filter->grid) / items / channels};
    work_channel_sum(work, &sum, filter->staged, sums.values);
    return sums;
}

static void repair(device_work *work, const conv_problem *problem, const operand tensors[TENSORS],
                   int written, tensor_view filter_sums) {
    static const element_op ops[TENSORS] = {ELEMENT_REPAIR_INPUT, ELEMENT_REPAIR_WEIGHT,
                                            ELEMENT_REPAIR_OUTPUT};
    element_task task = {ops[written],
                         .grid = tensors[written].grid,
                         tensors[written].given,
                         {tensors[written == INPUT ? WEIGHT : INPUT].given,
                          tensors[written == OUTPUT ? WEIGHT : OUTPUT].given, filter_sums},
                         .convolution = {.batch = problem->batch,
                                         .in_channels = problem->in_channels,
                                         .out_channels = problem->out_channels}};
    memcpy(task.convolution.axis, problem->axis, sizeof problem->axis);
    work_compute(work, problem->dtype, task);
}

static void call_library(device_work *work, const conv_problem *split,
                         const operand tensors[TENSORS]) {
    library_conv conv;
    library_choice choice = {0};
    if (!work->unsupported && library_conv_describe(split, &conv))
        choice = device_choose(&conv);
    work->unsupported |= choice.count == 0;
    void *scratch = work_take_bytes(work, choice.workspace_bytes);
    conv_operands staged = {tensors[INPUT].staged, tensors[WEIGHT].staged,
                            .output = tensors[OUTPUT].staged};
    if (work_runs(work) && !gpu_driver->convolve(work->queue, &conv, &choice, &staged, scratch)) {
        work->is_refused = true;
        work->refused = (refused_conv){*split, staged};
        work->starts_after = work->convolutions + 1;
    }
    work->convolutions++;
}

static const int written_by[] = {
    [PASS_FORWARD] = OUTPUT, [PASS_INPUT_GRAD] = INPUT, [PASS_WEIGHT_GRAD] = WEIGHT};

tensor_view conv_result_view(const conv_problem *problem, const conv_operands *operands,
                             shape *grid) {
    operand tensors[TENSORS];
    list_operands(problem, operands, tensors);
    *grid = tensors[written_by[problem->pass]].grid;
    return tensors[written_by[problem->pass]].given;
}

void work_convolve_whole(device_work *work, const conv_problem *problem,
                         const conv_operands *operands) {
    int written = written_by[problem->pass];
    operand tensors[TENSORS];
    list_operands(problem, operands, tensors);
    conv_problem split = *problem;
    for (int axis = 0; axis < AXES; axis++) {
        tensors[INPUT].padding.axis[IMAGE_SPACE + axis] = split_padding(&split.axis[axis]);
        tensors[INPUT].staged_grid.dim[IMAGE_SPACE + axis] = split.axis[axis].in;
    }
    for (int tensor = 0; tensor < TENSORS; tensor++)
        stage(work, problem->dtype, &tensors[tensor], tensor != written);
    call_library(work, &split, tensors);
    unstage(work, problem->dtype, &tensors[written]);
    repair(work, problem, tensors, written, sum_filters(work, &split, tensors));
}
