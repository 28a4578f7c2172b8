/* The budget of device memory. It is allocated once, at start, and handed out here, so a job that
 * is admitted can't run out. Stored tensors stay in whatever room jobs leave. Thread-safe. */
#ifndef CONVD_DEVICE_HEAP_H
#define CONVD_DEVICE_HEAP_H

#include "base/arith.h"

/* Libraries choose kernels by alignment up to this, so no block's address may change a result. */
enum { DEVICE_ALIGNMENT = 256 };

typedef struct heap_block heap_block;

/* What a block holds: one tensor of one bundle version, in one dtype. */
typedef struct {
    uint64_t version; /* 0 for contents that are not worth keeping. */
    const void *tensor;
    int dtype;
} heap_key;

typedef struct {
    size_t bytes;
    heap_key key;

    heap_block *block;
    void *address;
    bool filled; /* An earlier job left the key's values there, so it must not be written. */
} heap_claim;

void heap_open(void *memory, size_t bytes);
/* Every claim must have been released. */
void heap_close(void);

size_t heap_capacity(void);
/* What claims hold. */
size_t heap_in_use(void);

/* What a claim of this size takes from the capacity. Saturates. */
size_t heap_cost(size_t bytes);

/* Grants all the claims or none. While no others are held, it grants any that fit the capacity. */
bool heap_acquire(heap_claim *claims, size_t count);

/* Says that the block now holds its key's values. */
void heap_mark_filled(const heap_claim *claim);

/* Takes claims that were never granted too. */
void heap_release(heap_claim *claims, size_t count);

#endif
