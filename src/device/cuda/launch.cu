/* Gives each element of a task a thread. */
#include "device/cuda/launch.h"
#include "device/elements/compute.h"

constexpr uint32_t THREADS_IN_BLOCK = 256;

/* As a grid constant, the task is read where it lies, and not copied for each thread. */
__global__ void __launch_bounds__(THREADS_IN_BLOCK)
    compute_elements(const __grid_constant__ element_task task, uint32_t count) {
    uint32_t number = blockIdx.x * THREADS_IN_BLOCK + threadIdx.x;
    if (number < count)
        element_compute(&task, number);
}

cudaError_t launch_elements(cudaStream_t stream, const element_task *task, uint32_t count) {
    void *arguments[] = {const_cast<element_task *>(task), &count};
    uint32_t blocks = (count + THREADS_IN_BLOCK - 1) / THREADS_IN_BLOCK;
    return cudaLaunchKernel(compute_elements, blocks, THREADS_IN_BLOCK, arguments, 0, stream);
}
