#include "base/region.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

/* Small allocations share a block, unless a sanitizer is to see their bounds. */
#ifdef CONVD_POISON
enum { SHARED_BLOCK = 0 };
#else
enum { SHARED_BLOCK = 4096 };
#endif

struct region_block {
    struct region_block *next;
    max_align_t contents[];
};

static void *add_block(memory_region *to, size_t bytes, error *err) {
    bytes = size_add(sizeof(struct region_block), bytes);
    struct region_block *block = calloc(1, bytes);
    if (!block) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    block->next = to->blocks;
    to->blocks = block;
    to->bytes += bytes;
    return block->contents;
}

void *region_take(memory_region *from, size_t count, size_t size, error *err) {
    const size_t bytes = size_mul(count, size);
    if (!SHARED_BLOCK || bytes > SHARED_BLOCK / 4)
        return add_block(from, bytes, err);
    const size_t aligned = size_round_up(max_size(bytes, 1), _Alignof(max_align_t));
    if (aligned > from->room) {
        from->next = add_block(from, SHARED_BLOCK, err);
        from->room = from->next ? SHARED_BLOCK : 0;
        if (!from->next)
            return NULL;
    }
    from->next += aligned;
    from->room -= aligned;
    return from->next - aligned;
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
    *all = (memory_region){0};
}
