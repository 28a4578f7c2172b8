#include "device/heap.h"

#include <pthread.h>
#include <stdlib.h>

struct heap_block {
    heap_block *next; /* In order of offset. */
    size_t offset, bytes;
    size_t holders;
    uint64_t key;
    bool filled;
};

static struct {
    pthread_mutex_t lock;
    char *memory;
    size_t capacity, in_use;
    heap_block *first;
} heap = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Frees the blocks that nobody holds: all of them, or only those that hold nothing of use. */
static void sweep(bool keep_filled) {
    for (heap_block **link = &heap.first; *link;) {
        heap_block *block = *link;
        if (block->holders > 0 || (keep_filled && block->filled)) {
            link = &block->next;
            continue;
        }
        *link = block->next;
        free(block);
    }
}

void heap_open(void *memory, size_t bytes) {
    heap.memory = memory;
    heap.capacity = bytes;
}

void heap_close(void) {
    sweep(false);
    heap.capacity = 0;
}

size_t heap_capacity(void) {
    return heap.capacity;
}

size_t heap_in_use(void) {
    pthread_mutex_lock(&heap.lock);
    size_t bytes = heap.in_use;
    pthread_mutex_unlock(&heap.lock);
    return bytes;
}

size_t heap_cost(size_t bytes) {
    return size_round_up(max_size(bytes, 1), DEVICE_ALIGNMENT);
}

static heap_block *find_filled(uint64_t key) {
    for (heap_block *block = heap.first; block && key; block = block->next)
        if (block->filled && block->key == key)
            return block;
    return NULL;
}

static heap_block *take_first_gap(const heap_claim *claim) {
    size_t offset = 0, bytes = heap_cost(claim->bytes);
    heap_block **link = &heap.first;
    for (; *link && (*link)->offset - offset < bytes; link = &(*link)->next)
        offset = (*link)->offset + (*link)->bytes;
    heap_block *block = heap.capacity - offset < bytes ? NULL : malloc(sizeof *block);
    if (block) {
        *block = (heap_block){.next = *link, .offset = offset, .bytes = bytes, .key = claim->key};
        *link = block;
    }
    return block;
}

static void let_go(heap_claim *claims, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (claims[i].block && --claims[i].block->holders == 0)
            heap.in_use -= claims[i].block->bytes;
        claims[i].block = NULL;
    }
}

static bool grant(heap_claim *claims, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (claims[i].bytes == 0)
            continue;
        heap_block *block = find_filled(claims[i].key);
        if (!block && !(block = take_first_gap(&claims[i]))) {
            let_go(claims, i);
            sweep(false);
            return false;
        }
        if (block->holders++ == 0)
            heap.in_use += block->bytes;
        claims[i].block = block;
        claims[i].address = heap.memory + block->offset;
        claims[i].filled = block->filled;
    }
    return true;
}

bool heap_acquire(heap_claim *claims, size_t count) {
    pthread_mutex_lock(&heap.lock);
    bool granted = grant(claims, count);
    if (!granted) /* The constants that lay idle have now made way. */
        granted = grant(claims, count);
    pthread_mutex_unlock(&heap.lock);
    return granted;
}

void heap_mark_filled(const heap_claim *claim) {
    pthread_mutex_lock(&heap.lock);
    claim->block->filled = claim->key != 0;
    pthread_mutex_unlock(&heap.lock);
}

void heap_release(heap_claim *claims, size_t count) {
    pthread_mutex_lock(&heap.lock);
    let_go(claims, count);
    sweep(true);
    pthread_mutex_unlock(&heap.lock);
}
