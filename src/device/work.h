/* The kernels' problems, as commands for a GPU. Run the same code twice, as with an arena: without
 * a lane, to learn whether the GPU can do it and in how much scratch, and then on a lane. Every
 * pointer is to device memory, and every tensor is whole. */
#ifndef CONVD_DEVICE_WORK_H
#define CONVD_DEVICE_WORK_H

#include "device/driver.h"
#include "kernels/conv/channel_sum.h"
#include "kernels/pool/pooling.h"
#include "kernels/tensor/matmul.h"
#include "kernels/tensor/padding.h"

/* On dense tensors, whatever the problem's strides say. */
typedef struct {
    conv_problem problem;
    conv_operands operands;
} refused_conv;

typedef struct {
    lane *queue; /* NULL only measures. */
    arena scratch;
    size_t scratch_bytes; /* On a lane: what was measured. */
    /* Commands stop at a convolution that the library declines. Once the host has done it, they
     * are written again, and start after that many convolutions. */
    int64_t convolutions, starts_after;
    bool is_refused;
    refused_conv refused;
    /* What was found. */
    size_t most_scratch;
    bool unsupported;
    conv_algorithm algorithm; /* Unless it only sums products. */
} device_work;

/* The library is asked again on a lane, and after an error of its own it may answer otherwise. The
 * work is then `unsupported`, and its commands stop there. */
static inline bool work_runs(const device_work *work) {
    return work->queue && !work->unsupported && !work->is_refused &&
           work->convolutions >= work->starts_after;
}

/* Stands for any address while measuring. */
void *device_placeholder(void);

/* Libraries and our own kernels count elements in 32 bits, and take no empty tensor. */
static inline bool device_can_hold(const shape *tensor) {
    return shape_count(tensor) > 0 && shape_count(tensor) <= INT32_MAX;
}

void *work_take_bytes(device_work *work, size_t bytes);
/* Scratch for a dense tensor. */
tensor_view work_take(device_work *work, dtype type, const shape *tensor);

/* Fills in the task's dtype, and runs it. */
void work_compute(device_work *work, dtype type, element_task task);

tensor_view view_dense(const void *values, const shape *tensor);
tensor_view view_image(const void *values, const image_strides *strides);

/* With a source that has no values, it writes zeros. */
void work_copy(device_work *work, dtype type, const shape *grid, tensor_view target,
               tensor_view source);

void work_pad(device_work *work, const pad_problem *problem, const void *input, void *padded);
void work_fold(device_work *work, const pad_problem *problem, const void *padded, void *input);
void work_channel_sum(device_work *work, const channel_sum_problem *problem, const void *image,
                      void *sums);

/* The problem's three views are set, for a result of this shape. */
void work_matmul(device_work *work, const matmul_problem *problem, const shape *result,
                 void *target);

/* Leaves the epilogue to the caller. */
void work_convolve(device_work *work, const conv_problem *problem, const conv_operands *operands);

/* The same in one call of the library, for sums of up to this many terms. */
void work_convolve_whole(device_work *work, const conv_problem *problem,
                         const conv_operands *operands);
int64_t longest_library_sum(dtype type);

/* The tensor that the pass writes, and its grid. */
tensor_view conv_result_view(const conv_problem *problem, const conv_operands *operands,
                             shape *grid);

/* Between team_enter and team_leave, and outside any tile. */
bool host_convolve(team *crew, const refused_conv *refused, error *err);

/* Runs a task on lines of a dense source, each through the axes from `first` up to `end`. */
void work_lines(device_work *work, dtype type, element_task task, const shape *source, int first,
                int end);

/* The grid of an image on either side of these windows. */
shape windows_input_grid(int64_t batch, int64_t channels, const window_axis axis[AXES]);
shape windows_output_grid(int64_t batch, int64_t channels, const window_axis axis[AXES]);

/* Ignores `part`. Indices that are read must be in range. */
void work_pool(device_work *work, const pooling_problem *problem, const pooling_operands *operands);

/* Leaves in `*found` the place, counted from 1, of an index that is out of range; or 0. */
void work_find_stray_index(device_work *work, const pooling_problem *problem,
                           const int64_t *indices, int64_t *found);

#endif
