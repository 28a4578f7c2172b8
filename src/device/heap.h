/* The budget of device memory. It is allocated once, at start, and handed out here, so a job that
 * is admitted can't run out. Constants stay in whatever room jobs leave. Thread-safe. */
#ifndef CONVD_DEVICE_HEAP_H
#define CONVD_DEVICE_HEAP_H

#include "base/arith.h"

/* Libraries choose kernels by alignment up to this, so no block's address may change a result. */
enum { DEVICE_ALIGNMENT = 256 };

typedef struct heap_block heap_block;

typedef struct {
    size_t bytes; /* With 0, it is passed over. */
    uint64_t key; /* Names contents that are worth keeping; or 0. */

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
