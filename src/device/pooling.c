/* Pooling, all in our own kernels: cuDNN's has no indices, dilation, `ceil_mode` or uneven padding.
 */
#include <string.h>

#include "device/work.h"

static shape input_grid(const pooling_problem *problem) {
    return windows_input_grid(problem->batch, problem->channels, problem->axis);
}

static shape output_grid(const pooling_problem *problem) {
    return windows_output_grid(problem->batch, problem->channels, problem->axis);
}

static element_task task_of(element_op op, const pooling_problem *problem, const int64_t *indices) {
    element_task task = {op, .indices = view_image(indices, &problem->output),
                         .pooling = {.divisor_override = problem->divisor_override,
                                     .adaptive = problem->adaptive,
                                     .count_include_pad = problem->count_include_pad}};
    memcpy(task.pooling.axis, problem->axis, sizeof problem->axis);
    memcpy(task.pooling.pad_after, problem->pad_after, sizeof problem->pad_after);
    return task;
}

static void write_output(device_work *work, element_op op, const pooling_problem *problem,
                         const pooling_operands *operands) {
    element_task task = task_of(op, problem, operands->indices);
    task.grid = output_grid(problem);
    task.target = view_image(operands->output, &problem->output);
    task.source[0] = view_image(operands->input, &problem->input);
    work_compute(work, problem->dtype, task);
}

static void write_input(device_work *work, element_op op, const pooling_problem *problem,
                        const pooling_operands *operands) {
    element_task task = task_of(op, problem, operands->indices);
    task.grid = input_grid(problem);
    task.target = view_image(operands->input, &problem->input);
    task.source[0] = view_image(operands->output, &problem->output);
    if (op == ELEMENT_MAX_SCATTER) {
        work_copy(work, problem->dtype, &task.grid, task.target, (tensor_view){0});
        task.grid.rank = IMAGE_SPACE;
    }
    work_compute(work, problem->dtype, task);
}

static pooling_operands with_indices(device_work *work, const pooling_problem *problem,
                                     pooling_operands operands) {
    if (operands.indices)
        return operands;
    shape grid = output_grid(problem);
    operands.indices = work_take(work, DTYPE_I64, &grid).values;
    write_output(work, ELEMENT_MAX, problem,
                 &(pooling_operands){(void *)operands.selector, .indices = operands.indices});
    return operands;
}

void work_pool(device_work *work, const pooling_problem *problem,
               const pooling_operands *operands) {
    if (problem->pass == POOLING_MAX) {
        write_output(work, ELEMENT_MAX, problem, operands);
    } else if (problem->pass == POOLING_AVERAGE) {
        write_output(work, ELEMENT_AVERAGE, problem, operands);
    } else if (problem->pass == POOLING_AVERAGE_GRAD) {
        write_input(work, ELEMENT_AVERAGE_GRAD, problem, operands);
    } else {
        pooling_operands indexed = with_indices(work, problem, *operands);
        if (problem->pass == POOLING_MAX_GATHER)
            write_output(work, ELEMENT_MAX_GATHER, problem, &indexed);
        else
            write_input(work, operands->indices ? ELEMENT_MAX_SCATTER : ELEMENT_MAX_GRAD, problem,
                        &indexed);
    }
}

void work_find_stray_index(device_work *work, const pooling_problem *problem,
                           const int64_t *indices, int64_t *found) {
    shape grid = output_grid(problem), one = {1, {1}};
    element_task task = task_of(ELEMENT_STRAY_INDEX, problem, indices);
    task.grid = (shape){1, {shape_count(&grid)}};
    task.target = view_dense(found, &one);
    work_copy(work, DTYPE_F64, &one, task.target, (tensor_view){0}); /* The same bits as 0. */
    work_compute(work, problem->dtype, task);
}
