#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "device/cuda/launch.h"
#include "device/elements/compute.h"
#include "gpu/mock/mock.h"

enum { GPUS = 2, MAX_COMMANDS = 1 << 15, MAX_PINNED = 16 };
#define FREE_BYTES (4 * GIB)

struct CUstream_st {
    int count;
    mock_command *commands[MAX_COMMANDS];
    void *arguments[MAX_COMMANDS];
};

static struct {
    char *addresses, *contents; /* The first can't be read or written. */
    size_t bytes;
    void *pinned[MAX_PINNED];
    int pinned_count;
    bool blocks;
    atomic_bool lost;
    atomic_size_t uploaded, copies_done;
} gpu;

static _Thread_local bool selected;

bool mock_fault(const char *name) {
    const char *fault = getenv("MOCK_FAULT");
    return fault && strcmp(fault, name) == 0;
}

void mock_lose_context(void) {
    gpu.lost = true;
}

void mock_wait_for_copy(void) {
    size_t before = gpu.copies_done;
    fputs("mock: a kernel is running\n", stderr);
    while (gpu.copies_done == before)
        usleep(1000);
}

void *mock_reach(const void *device, size_t bytes) {
    if (!device)
        return NULL;
    size_t offset = (uintptr_t)device - (uintptr_t)gpu.addresses;
    assert(offset <= gpu.bytes && bytes <= gpu.bytes - offset);
    return gpu.contents + offset;
}

void mock_enqueue(cudaStream_t stream, mock_command *command, const void *arguments, size_t size) {
    assert(selected && stream && stream->count < MAX_COMMANDS);
    void *copy = malloc(size);
    assert(copy);
    stream->arguments[stream->count] = memcpy(copy, arguments, size);
    stream->commands[stream->count++] = command;
}

static cudaError_t context_status(void) {
    return gpu.lost ? cudaErrorIllegalAddress : cudaSuccess;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): `error` is a type here.
const char *cudaGetErrorString(cudaError_t status) {
    return status == cudaErrorMemoryAllocation ? "out of memory" : "a mock error";
}

cudaError_t cudaGetLastError(void) {
    return context_status();
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
    *driverVersion = mock_fault("no-driver") ? 0 : CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
    if (mock_fault("no-gpu"))
        return cudaErrorNoDevice;
    *count = GPUS;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    selected = device < GPUS;
    return selected ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaSetDeviceFlags(unsigned flags) {
    gpu.blocks = selected && flags == cudaDeviceScheduleBlockingSync;
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    *free = *total = FREE_BYTES;
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
    if (size > FREE_BYTES)
        return cudaErrorMemoryAllocation;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    assert(!gpu.bytes);
    gpu.bytes = size;
    *devPtr = gpu.addresses = mmap(NULL, size, PROT_NONE, flags, -1, 0);
    gpu.contents = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    assert(gpu.addresses != MAP_FAILED && gpu.contents != MAP_FAILED);
    return cudaSuccess;
}

cudaError_t cudaFree(void *devPtr) {
    assert(devPtr == gpu.addresses);
    fprintf(stderr, "mock: uploaded %zu bytes\n", gpu.uploaded);
    return cudaSuccess;
}

cudaError_t cudaMallocHost(void **ptr, size_t size) {
    assert(gpu.pinned_count < MAX_PINNED);
    *ptr = gpu.pinned[gpu.pinned_count++] = malloc(size);
    return cudaSuccess;
}

cudaError_t cudaFreeHost(void *ptr) {
    free(ptr);
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags) {
    assert(flags == cudaStreamNonBlocking);
    *pStream = calloc(1, sizeof **pStream);
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    assert(stream->count == 0);
    free(stream);
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    assert(gpu.blocks);
    for (int i = 0; i < stream->count; i++) {
        stream->commands[i](stream->arguments[i]);
        free(stream->arguments[i]);
    }
    stream->count = 0;
    return context_status();
}

typedef struct {
    void *to;
    const void *from;
    size_t bytes;
} copy;

static void run_copy(void *arguments) {
    const copy *asked = arguments;
    memcpy(asked->to, asked->from, asked->bytes);
    gpu.copies_done++;
}

static bool is_pinned(const void *host) {
    for (int i = 0; i < gpu.pinned_count; i++)
        if (gpu.pinned[i] == host)
            return true;
    return false;
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    bool uploads = kind == cudaMemcpyHostToDevice;
    assert(is_pinned(uploads ? src : dst));
    gpu.uploaded += uploads ? count : 0;
    copy asked = {uploads ? mock_reach(dst, count) : dst, uploads ? src : mock_reach(src, count),
                  count};
    mock_enqueue(stream, run_copy, &asked, sizeof asked);
    return context_status();
}

/* Backwards, since threads come in no order. */
static void run_elements(void *arguments) {
    const element_task *task = arguments;
    for (int64_t number = shape_count(&task->grid) - 1; number >= 0; number--)
        element_compute(task, (uint32_t)number);
}

cudaError_t launch_elements(cudaStream_t stream, const element_task *task, uint32_t count) {
    assert(count > 0 && count == shape_count(&task->grid));
    element_task reached = *task;
    reached.target.values = mock_reach(task->target.values, 0);
    reached.indices.values = mock_reach(task->indices.values, 0);
    for (int i = 0; i < ELEMENT_SOURCES; i++)
        reached.source[i].values = mock_reach(task->source[i].values, 0);
    mock_enqueue(stream, run_elements, &reached, sizeof reached);
    return context_status();
}
