/* Many allocations that are freed together. */
#ifndef CONVD_BASE_REGION_H
#define CONVD_BASE_REGION_H

#include <stddef.h>

#include "base/error.h"

/* Starts zeroed. */
typedef struct {
    struct region_block *blocks;
    char *next; /* In the newest block that is shared, with this much room left. */
    size_t room;
    size_t bytes; /* Of all blocks. */
} memory_region;

/* Zeroed. NULL, with ERR_OVERLOADED, on failure. */
void *region_take(memory_region *from, size_t count, size_t size, error *err);
const char *region_copy_text(memory_region *into, const char *text, error *err);

void region_free(memory_region *all);

#endif
