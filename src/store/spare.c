/* Lends a cache the part of the store's budget that bundles leave free. */
#include "store/internal.h"

void store_set_cache(store *bundles, store_cache cache) {
    bundles->cache = cache;
}

static bool try_to_take(store *bundles, size_t bytes) {
    pthread_mutex_lock(&bundles->lock);
    bool fits =
        size_add(bundles->version_bytes + bundles->cache_bytes, bytes) <= bundles->max_bytes;
    bundles->cache_bytes += fits ? bytes : 0;
    pthread_mutex_unlock(&bundles->lock);
    return fits;
}

static bool evict(store *bundles, bool only_idle) {
    return bundles->cache.evict && bundles->cache.evict(bundles->cache.context, only_idle);
}

bool store_take_spare(store *bundles, size_t bytes) {
    while (!try_to_take(bundles, bytes))
        if (!evict(bundles, true))
            return false;
    return true;
}

void store_return_spare(store *bundles, size_t bytes) {
    pthread_mutex_lock(&bundles->lock);
    bundles->cache_bytes -= bytes;
    pthread_mutex_unlock(&bundles->lock);
}

bool store_is_current(store *bundles, const char *name, uint64_t serial) {
    pthread_mutex_lock(&bundles->lock);
    const bundle *current = registry_current(bundles, name);
    bool same = current && current->serial == serial;
    pthread_mutex_unlock(&bundles->lock);
    return same;
}

void spare_make_room(store *bundles) {
    while (!try_to_take(bundles, 0) && evict(bundles, false))
        continue;
}

void spare_forget(store *bundles, const bundle *replaced) {
    if (bundles->cache.forget)
        bundles->cache.forget(bundles->cache.context, replaced->serial);
}
