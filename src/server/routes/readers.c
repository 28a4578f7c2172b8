#include "server/routes/readers.h"

#include "base/arith.h"

/* A socket's buffers soon take a result of this size, however slow its reader. */
#define SMALL_RESULT MIB

/* A result that is larger than the whole budget takes the longest, so it gets the least. While
 * readers hold little, any job that fits may run. */
bool readers_check(const server *owner, size_t result_bytes, size_t memory_bytes, error *err) {
    size_t held = owner->reader_bytes, limit = owner->settings.max_memory;
    size_t share = result_bytes > limit ? limit / 2 : limit - limit / 4;
    if (result_bytes <= SMALL_RESULT || held <= limit / 8 || size_add(held, memory_bytes) <= share)
        return true;
    return FAIL(err, ERR_OVERLOADED, NULL,
                "the job needs %zu bytes of memory until its result is read, but results that wait "
                "on their readers hold %zu of the %zu that --max-memory allows, and the rest is "
                "kept for smaller ones",
                memory_bytes, held, limit);
}

size_t readers_add(server *owner, size_t result_bytes, size_t memory_bytes) {
    if (result_bytes <= SMALL_RESULT)
        return 0;
    owner->reader_bytes += memory_bytes;
    return memory_bytes;
}

void readers_remove(server *owner, size_t bytes) {
    if (bytes > 0)
        owner->reader_bytes -= bytes;
}
