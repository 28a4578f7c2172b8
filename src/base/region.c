#include "base/region.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

/* One for each allocation, so that a sanitizer sees its bounds. */
struct region_block {
    struct region_block *next;
    max_align_t contents[];
};

void *region_take(memory_region *from, size_t count, size_t size, error *err) {
    size_t bytes = size_add(sizeof(struct region_block), size_mul(count, size));
    struct region_block *block = calloc(1, bytes);
    if (!block) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    block->next = from->blocks;
    from->blocks = block;
    from->bytes += bytes;
    return block->contents;
}

const char *region_copy_text(memory_region *into, const char *text, error *err) {
    size_t size = strlen(text) + 1;
    char *copy = region_take(into, size, 1, err);
    return copy ? memcpy(copy, text, size) : NULL;
}

void region_free(memory_region *all) {
    while (all->blocks) {
        struct region_block *block = all->blocks;
        all->blocks = block->next;
        free(block);
    }
    all->bytes = 0;
}
