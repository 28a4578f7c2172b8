/* Large buffers, reused because touching fresh memory often costs more than a kernel does, and the
 * process-wide budget that they count against. All of it is thread-safe. */
#ifndef CONVD_BASE_BUFFER_H
#define CONVD_BASE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    char *data;      /* Aligned to CACHE_LINE. Its contents start out as someone else's. */
    size_t capacity; /* What the budget is charged. */
} buffer;

/* There is no limit until one is set. */
void budget_set_limit(size_t bytes);
size_t budget_limit(void);
size_t budget_in_use(void);

/* Released buffers that are kept for reuse. They give way whenever the budget needs the room. */
size_t budget_cached(void);

/* Counts memory that is not a buffer. False when it doesn't fit now. */
bool budget_charge(size_t bytes);
void budget_refund(size_t bytes);

/* The capacity of a buffer that is asked to hold `bytes`. */
size_t buffer_cost(size_t bytes);

/* False when the budget or the system has no room now. */
bool buffer_acquire(buffer *out, size_t bytes);

/* Makes `held`, which may be zeroed, hold `bytes`, and keeps its first `keep` bytes. A large buffer
 * changes size without a copy and is charged only the difference. On failure it is unchanged. */
bool buffer_resize(buffer *held, size_t bytes, size_t keep);

/* Zeroes `held`. A zeroed buffer may be released again. */
void buffer_release(buffer *held);

/* Gives the system back the cached buffers that have lain unused for `seconds`. */
void buffer_trim(double seconds);

#endif
