/* A mock of the CUDA runtime, cuDNN and cuBLAS that computes on the CPU, behind their real headers.
 * It is as strict as their documentation: it aborts on a call that they would refuse, or that would
 * be inexact or not deterministic. The host can't touch its device memory, and a stream does
 * nothing until it is waited for.
 *
 * MOCK_FAULT makes it misbehave: see mock_fault's callers. */
#ifndef CONVD_TESTS_GPU_MOCK_MOCK_H
#define CONVD_TESTS_GPU_MOCK_MOCK_H

#undef NDEBUG
#include <assert.h>
#include <cuda_runtime_api.h>
#include <stdbool.h>

bool mock_fault(const char *name);

/* In one chain, any more terms of this size could pass the error bound. */
static inline long mock_longest_sum(size_t value_bytes) {
    return (long)(value_bytes == sizeof(double) ? 1e-12 / 0x1p-53 : 1e-4 / 0x1p-24);
}

/* Where the mock itself reaches these bytes of device memory. Takes NULL. */
void *mock_reach(const void *device, size_t bytes);

typedef void mock_command(void *arguments);

/* Copies the arguments. */
void mock_enqueue(cudaStream_t stream, mock_command *command, const void *arguments, size_t size);

/* Holds up the calling stream until another has finished a copy. */
void mock_wait_for_copy(void);

/* As after an illegal access: every later call fails. */
void mock_lose_context(void);

#endif
