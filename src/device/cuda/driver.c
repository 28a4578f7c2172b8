/* The device, its lanes and its copies, on the CUDA runtime. */
#include <stdlib.h>
#include <string.h>

#include "device/cuda/lane.h"
#include "device/cuda/launch.h"

static int gpu_index;

bool lane_fail(lane *queue, const char *what, const char *reason) {
    if (queue->failure.code == ERR_NONE)
        error_set(&queue->failure, ERR_INTERNAL, NULL, "could not %s: %s", what, reason);
    return false;
}

bool runtime_did(lane *queue, const char *what, cudaError_t status) {
    return status == cudaSuccess || lane_fail(queue, what, cudaGetErrorString(status));
}

bool cublas_did(lane *queue, const char *what, cublasStatus_t status) {
    return status == CUBLAS_STATUS_SUCCESS || lane_fail(queue, what, cublasGetStatusString(status));
}

bool lane_ready(lane *queue) {
    return queue->failure.code == ERR_NONE &&
           runtime_did(queue, "select the GPU", cudaSetDevice(gpu_index));
}

static bool open_device(int index, size_t *free_bytes, error *err) {
    int version = 0, count = 0;
    if (cudaDriverGetVersion(&version) != cudaSuccess || version == 0)
        return FAIL(err, ERR_INTERNAL, NULL, "no NVIDIA driver is installed");
    cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaErrorNoDevice || (status == cudaSuccess && index >= count))
        return FAIL(err, ERR_INTERNAL, NULL, "there is no GPU number %d: the driver finds %d",
                    index, count);
    size_t total_bytes;
    if (status != cudaSuccess || (status = cudaSetDevice(index)) != cudaSuccess ||
        /* By default, a thread that waits for the GPU spins. */
        (status = cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync)) != cudaSuccess ||
        (status = cudaMemGetInfo(free_bytes, &total_bytes)) != cudaSuccess)
        return FAIL(err, ERR_INTERNAL, NULL, "the NVIDIA driver can't be used: %s",
                    cudaGetErrorString(status));
    gpu_index = index;
    return true;
}

static void *allocate(size_t bytes, error *err) {
    void *memory = NULL;
    cudaError_t status = cudaMalloc(&memory, bytes);
    if (status == cudaSuccess)
        return memory;
    error_set(err, ERR_INTERNAL, NULL, "%s", cudaGetErrorString(status));
    return NULL;
}

static void release(void *memory) {
    cudaFree(memory);
}

static void close_lane(lane *queue) {
    stop_cudnn(queue);
    if (queue->cublas)
        cublasDestroy(queue->cublas);
    if (queue->pinned)
        cudaFreeHost(queue->pinned);
    if (queue->stream)
        cudaStreamDestroy(queue->stream);
    free(queue);
}

/* A handle for each stream keeps cuBLAS's bits the same from run to run. Pedantic math rules out
 * TF32 and emulation, whatever the environment asks for. */
static bool start_cublas(lane *queue) {
    const char *what = "start cuBLAS";
    return cublas_did(queue, what, cublasCreate(&queue->cublas)) &&
           cublas_did(queue, what, cublasSetStream(queue->cublas, queue->stream)) &&
           cublas_did(queue, what, cublasSetMathMode(queue->cublas, CUBLAS_PEDANTIC_MATH));
}

static lane *open_lane(error *err) {
    lane *queue = calloc(1, sizeof *queue);
    if (!queue) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    if (runtime_did(queue, "make a stream",
                    cudaStreamCreateWithFlags(&queue->stream, cudaStreamNonBlocking)) &&
        runtime_did(queue, "pin memory", cudaMallocHost(&queue->pinned, LANE_COPY_BYTES)) &&
        start_cudnn(queue) && start_cublas(queue))
        return queue;
    *err = queue->failure;
    close_lane(queue);
    return NULL;
}

static bool copy(lane *queue, void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind) {
    return lane_ready(queue) &&
           runtime_did(queue, "copy", cudaMemcpyAsync(to, from, bytes, kind, queue->stream)) &&
           runtime_did(queue, "copy", cudaStreamSynchronize(queue->stream));
}

static void upload(lane *queue, void *device, const void *host, size_t bytes) {
    memcpy(queue->pinned, host, bytes);
    copy(queue, device, queue->pinned, bytes, cudaMemcpyHostToDevice);
}

static void download(lane *queue, void *host, const void *device, size_t bytes) {
    if (copy(queue, queue->pinned, device, bytes, cudaMemcpyDeviceToHost))
        memcpy(host, queue->pinned, bytes);
}

static void compute(lane *queue, const element_task *task) {
    if (lane_ready(queue))
        runtime_did(queue, "launch a kernel",
                    launch_elements(queue->stream, task, (uint32_t)shape_count(&task->grid)));
}

/* An error that ends the context comes back from every later call, so this wait shows it. */
static lane_outcome finish(lane *queue, error *err) {
    bool alive = runtime_did(queue, "select the GPU", cudaSetDevice(gpu_index)) &&
                 runtime_did(queue, "run a kernel", cudaStreamSynchronize(queue->stream));
    if (queue->failure.code == ERR_NONE)
        return LANE_DONE;
    *err = queue->failure;
    queue->failure.code = ERR_NONE;
    cudaGetLastError(); /* Or a library would take this error for its own next one. */
    return alive ? LANE_REFUSED : LANE_LOST;
}

static const device_driver cuda_driver = {.open = open_device,
                                          .allocate = allocate,
                                          .release = release,
                                          .open_lane = open_lane,
                                          .close_lane = close_lane,
                                          .choose = choose_with_cudnn,
                                          .upload = upload,
                                          .download = download,
                                          .compute = compute,
                                          .convolve = convolve_with_cudnn,
                                          .multiply = multiply_with_cublas,
                                          .finish = finish};

const device_driver *const gpu_driver = &cuda_driver;
