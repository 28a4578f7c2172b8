#ifndef CONVD_DEVICE_CUDA_LAUNCH_H
#define CONVD_DEVICE_CUDA_LAUNCH_H

#include <cuda_runtime_api.h>

#include "device/elements/task.h"

#ifdef __cplusplus
extern "C"
#endif
    cudaError_t
    launch_elements(cudaStream_t stream, const element_task *task, uint32_t count);

#endif
