#include "base/buffer.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/arena.h"
#include "base/clock.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(data, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(data, size) ((void)0)
#endif

/* Smaller buffers come from malloc, which has caches of its own. The rest are mappings, whose sizes
 * are multiples of every page size in use. */
#define MAPPING_UNIT (64 * KIB)
#define HUGE_PAGE (2 * MIB)

enum { CLASSES_PER_DOUBLING = 16, CACHE_SLOTS = 256 };

typedef struct {
    buffer mapping;
    double since;
} cache_entry;

static struct {
    pthread_mutex_t lock;
    size_t limit, in_use, cached;
    cache_entry cache[CACHE_SLOTS]; /* Oldest first. */
    size_t cache_count;
} budget = {.lock = PTHREAD_MUTEX_INITIALIZER, .limit = SIZE_MAX};

static bool is_mapping(size_t capacity) {
    return capacity >= MAPPING_UNIT;
}

size_t buffer_cost(size_t bytes) {
    size_t small = size_round_up(max_size(bytes, 1), CACHE_LINE);
    if (!is_mapping(small))
        return small;
    size_t step = MAPPING_UNIT;
    while (bytes / step / 2 >= CLASSES_PER_DOUBLING)
        step *= 2;
    return size_round_up(bytes, step);
}

/* A mapping that can hold a huge page starts on one. */
static char *map_pages(size_t size) {
    size_t slack = size >= HUGE_PAGE ? HUGE_PAGE : 0;
    char *start = mmap(NULL, size_add(size, slack), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    if (slack == 0)
        return start;
    size_t head = -(uintptr_t)start % HUGE_PAGE;
    if (head > 0)
        munmap(start, head);
    munmap(start + head + size, slack - head);
    madvise(start + head, size, MADV_HUGEPAGE);
    return start + head;
}

/* Test builds make stale contents, which could be another client's, show up as NaN. */
static void poison(char *data, size_t size) {
#ifdef CONVD_POISON
    memset(data, 0xFF, size);
#else
    (void)data, (void)size;
#endif
}

/* The functions from here to charge_locked need the lock. */
static buffer cache_remove(size_t index) {
    buffer mapping = budget.cache[index].mapping;
    budget.cache_count--;
    memmove(&budget.cache[index], &budget.cache[index + 1],
            (budget.cache_count - index) * sizeof budget.cache[0]);
    budget.cached -= mapping.capacity;
    ASAN_UNPOISON_MEMORY_REGION(mapping.data, mapping.capacity);
    return mapping;
}

/* Unmapping is slow, so it lets go of the lock meanwhile. */
static void evict_oldest(void) {
    buffer mapping = cache_remove(0);
    pthread_mutex_unlock(&budget.lock);
    munmap(mapping.data, mapping.capacity);
    pthread_mutex_lock(&budget.lock);
}

/* The newest is the likeliest to be in the processor's cache. */
static char *reuse_cached(size_t capacity) {
    for (size_t i = budget.cache_count; i-- > 0;) {
        if (budget.cache[i].mapping.capacity == capacity) {
            budget.in_use += capacity;
            return cache_remove(i).data;
        }
    }
    return NULL;
}

static bool fits(size_t bytes) {
    size_t total = size_add(budget.in_use, bytes);
    return total <= budget.limit && total < SIZE_MAX;
}

static bool charge_locked(size_t bytes) {
    if (!fits(bytes))
        return false;
    budget.in_use += bytes;
    while (budget.cache_count > 0 && !fits(budget.cached))
        evict_oldest();
    return true;
}

static size_t read_locked(const size_t *field) {
    pthread_mutex_lock(&budget.lock);
    size_t value = *field;
    pthread_mutex_unlock(&budget.lock);
    return value;
}

void budget_set_limit(size_t bytes) {
    pthread_mutex_lock(&budget.lock);
    budget.limit = bytes;
    charge_locked(0);
    pthread_mutex_unlock(&budget.lock);
}

size_t budget_limit(void) {
    return read_locked(&budget.limit);
}

size_t budget_in_use(void) {
    return read_locked(&budget.in_use);
}

size_t budget_cached(void) {
    return read_locked(&budget.cached);
}

bool budget_charge(size_t bytes) {
    pthread_mutex_lock(&budget.lock);
    bool charged = charge_locked(bytes);
    pthread_mutex_unlock(&budget.lock);
    return charged;
}

void budget_refund(size_t bytes) {
    pthread_mutex_lock(&budget.lock);
    budget.in_use -= bytes;
    pthread_mutex_unlock(&budget.lock);
}

bool buffer_acquire(buffer *out, size_t bytes) {
    *out = (buffer){0};
    size_t capacity = buffer_cost(bytes);
    pthread_mutex_lock(&budget.lock);
    char *data = is_mapping(capacity) && fits(capacity) ? reuse_cached(capacity) : NULL;
    bool charged = data || charge_locked(capacity);
    pthread_mutex_unlock(&budget.lock);
    if (!charged)
        return false;

    if (!data)
        data = is_mapping(capacity) ? map_pages(capacity) : aligned_alloc(CACHE_LINE, capacity);
    if (!data) {
        budget_refund(capacity);
        return false;
    }
    poison(data, bytes);
    *out = (buffer){data, capacity};
    return true;
}

static void shrink_mapping(buffer *held, size_t capacity) {
    munmap(held->data + capacity, held->capacity - capacity);
    budget_refund(held->capacity - capacity);
    held->capacity = capacity;
}

/* Moves the pages onto a new mapping, because mremap alone would not align them. */
static bool grow_mapping(buffer *held, size_t capacity) {
    size_t extra = capacity - held->capacity;
    if (!budget_charge(extra))
        return false;
    char *data = map_pages(capacity);
    if (!data) {
        budget_refund(extra);
        return false;
    }
    if (mremap(held->data, held->capacity, capacity, MREMAP_MAYMOVE | MREMAP_FIXED, data) != data) {
        munmap(data, capacity);
        budget_refund(extra);
        return false;
    }
    if (capacity >= HUGE_PAGE)
        madvise(data, capacity, MADV_HUGEPAGE);
    *held = (buffer){data, capacity};
    return true;
}

bool buffer_resize(buffer *held, size_t bytes, size_t keep) {
    size_t capacity = buffer_cost(bytes);
    if (capacity == held->capacity)
        return true;
    if (is_mapping(capacity) && is_mapping(held->capacity)) {
        if (capacity > held->capacity)
            return grow_mapping(held, capacity);
        shrink_mapping(held, capacity);
        return true;
    }
    buffer moved;
    if (!buffer_acquire(&moved, bytes))
        return false;
    if (keep > 0)
        memcpy(moved.data, held->data, keep);
    buffer_release(held);
    *held = moved;
    return true;
}

void buffer_release(buffer *held) {
    if (is_mapping(held->capacity)) {
        ASAN_POISON_MEMORY_REGION(held->data, held->capacity);
        pthread_mutex_lock(&budget.lock);
        while (budget.cache_count == CACHE_SLOTS)
            evict_oldest();
        budget.cache[budget.cache_count++] = (cache_entry){*held, clock_now()};
        budget.cached += held->capacity;
        budget.in_use -= held->capacity;
        pthread_mutex_unlock(&budget.lock);
    } else if (held->data) {
        free(held->data);
        budget_refund(held->capacity);
    }
    *held = (buffer){0};
}

void buffer_trim(double seconds) {
    double cutoff = clock_now() - seconds;
    pthread_mutex_lock(&budget.lock);
    while (budget.cache_count > 0 && budget.cache[0].since <= cutoff)
        evict_oldest();
    pthread_mutex_unlock(&budget.lock);
}
