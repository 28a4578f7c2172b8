#include "device/work.h"

#include "device/heap.h"

/* Enough threads for one channel to fill a GPU, and few enough for one to sum what they found. */
enum { MAX_CHANNEL_SHARES = 1024 };

void *device_placeholder(void) {
    static _Alignas(CACHE_LINE) char anywhere; /* Aligned, as any tensor on the device is. */
    return &anywhere;
}

void *work_take_bytes(device_work *work, size_t bytes) {
    void *region = arena_take(&work->scratch, heap_cost(bytes));
    work->unsupported |= work->queue && work->scratch.used > work->scratch_bytes;
    work->most_scratch = max_size(work->most_scratch, work->scratch.used);
    return region ? region : device_placeholder();
}

tensor_view work_take(device_work *work, dtype type, const shape *tensor) {
    work->unsupported |= !device_can_hold(tensor);
    return view_dense(work_take_bytes(work, shape_bytes(tensor, type)), tensor);
}

void work_compute(device_work *work, dtype type, element_task task) {
    task.is_float64 = type == DTYPE_F64;
    work->unsupported |= !device_can_hold(&task.grid);
    if (work_runs(work))
        gpu_driver->compute(work->queue, &task);
}

tensor_view view_dense(const void *values, const shape *tensor) {
    return (tensor_view){(void *)values, strides_dense(tensor, ROW_MAJOR)};
}

tensor_view view_image(const void *values, const image_strides *strides) {
    const int64_t *axis = strides->axis;
    return (tensor_view){
        (void *)values,
        {{strides->batch, strides->channel, axis[AXIS_D], axis[AXIS_H], axis[AXIS_W]}}};
}

shape windows_input_grid(int64_t batch, int64_t channels, const window_axis axis[AXES]) {
    return (shape){IMAGE_RANK,
                   {batch, channels, axis[AXIS_D].in, axis[AXIS_H].in, axis[AXIS_W].in}};
}

shape windows_output_grid(int64_t batch, int64_t channels, const window_axis axis[AXES]) {
    return (shape){IMAGE_RANK,
                   {batch, channels, axis[AXIS_D].out, axis[AXIS_H].out, axis[AXIS_W].out}};
}

void work_copy(device_work *work, dtype type, const shape *grid, tensor_view target,
               tensor_view source) {
    work_compute(
        work, type,
        (element_task){ELEMENT_SUM, .grid = *grid, target, {source}, .sum = {.scale = {1}}});
}

void work_lines(device_work *work, dtype type, element_task task, const shape *source, int first,
                int end) {
    int64_t sizes[] = {1, 1, 1};
    for (int axis = 0; axis < source->rank; axis++)
        sizes[(axis >= first) + (axis >= end)] *= source->dim[axis];
    task.grid = (shape){2, {sizes[0], sizes[2]}};
    task.line.count = sizes[1];
    task.line.step = sizes[2];
    task.source[0].strides = (tensor_strides){{sizes[1] * sizes[2], 1}};
    task.target.strides = strides_dense(&task.grid, ROW_MAJOR);
    work_compute(work, type, task);
}

static void run_padding(device_work *work, element_op op, const pad_problem *problem,
                        const void *from, void *to) {
    element_task task = {op, .padding = {.mode = problem->mode, .value = problem->value}};
    shape padded = pad_padded_shape(problem), input = {.rank = problem->rank};
    for (int axis = 0; axis < problem->rank; axis++) {
        task.padding.axis[axis] = problem->axis[axis];
        input.dim[axis] = problem->axis[axis].size;
    }
    task.grid = op == ELEMENT_PAD ? padded : input;
    task.target = view_dense(to, &task.grid);
    task.source[0] = view_dense(from, op == ELEMENT_PAD ? &input : &padded);
    work_compute(work, problem->dtype, task);
}

void work_pad(device_work *work, const pad_problem *problem, const void *input, void *padded) {
    run_padding(work, ELEMENT_PAD, problem, input, padded);
}

void work_fold(device_work *work, const pad_problem *problem, const void *padded, void *input) {
    run_padding(work, ELEMENT_FOLD, problem, padded, input);
}

static void sum_in_shares(device_work *work, const channel_sum_problem *problem, const void *image,
                          const shape *shares, void *sums) {
    work_compute(work, problem->dtype,
                 (element_task){ELEMENT_CHANNEL_SUM,
                                .grid = *shares,
                                view_dense(sums, shares),
                                {{.values = (void *)image}},
                                .channel_sum = {problem->outer, problem->inner}});
}

void work_channel_sum(device_work *work, const channel_sum_problem *problem, const void *image,
                      void *sums) {
    int64_t count = min_i64(problem->outer * problem->inner, MAX_CHANNEL_SHARES);
    shape shares = {2, {problem->channels, count}}, whole = {2, {problem->channels, 1}};
    void *partial = work_take(work, problem->dtype, &shares).values;
    sum_in_shares(work, problem, image, &shares, partial);
    sum_in_shares(work, &(channel_sum_problem){problem->dtype, 1, problem->channels, count},
                  partial, &whole, sums);
}
