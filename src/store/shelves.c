/* The table from names to current versions. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "store/internal.h"

/* Where the name is, or would go. */
static size_t position_of(const store *bundles, const char *name) {
    size_t low = 0, high = bundles->shelf_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(bundles->shelves[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

shelf *shelf_find(store *bundles, const char *name) {
    size_t position = position_of(bundles, name);
    if (position == bundles->shelf_count || strcmp(bundles->shelves[position].name, name) != 0)
        return NULL;
    return &bundles->shelves[position];
}

shelf *shelf_after(store *bundles, const char *name) {
    size_t position = position_of(bundles, name) + (shelf_find(bundles, name) != NULL);
    return position < bundles->shelf_count ? &bundles->shelves[position] : NULL;
}

bundle *shelf_current(store *bundles, const char *name) {
    const shelf *found = shelf_find(bundles, name);
    return found ? found->current : NULL;
}

bool shelves_reserve(store *bundles, error *err) {
    if (bundles->shelf_count < bundles->shelf_capacity)
        return true;
    size_t capacity = max_size(16, 2 * bundles->shelf_capacity);
    pthread_mutex_lock(&bundles->lock);
    shelf *grown = reallocarray(bundles->shelves, capacity, sizeof *grown);
    if (grown) {
        bundles->shelves = grown;
        bundles->shelf_capacity = capacity;
    }
    pthread_mutex_unlock(&bundles->lock);
    return grown || FAIL_OUT_OF_MEMORY(err);
}

static shelf *shelf_insert(store *bundles, const char *name) {
    size_t position = position_of(bundles, name);
    shelf *place = &bundles->shelves[position];
    memmove(place + 1, place, (bundles->shelf_count++ - position) * sizeof *place);
    *place = (shelf){0};
    snprintf(place->name, sizeof place->name, "%s", name);
    return place;
}

static void shelf_remove(store *bundles, shelf *place) {
    size_t position = (size_t)(place - bundles->shelves);
    memmove(place, place + 1, (--bundles->shelf_count - position) * sizeof *place);
}

void shelf_set(store *bundles, const char *name, bundle *version, const file_stamp *stamp) {
    pthread_mutex_lock(&bundles->lock);
    shelf *place = shelf_find(bundles, name);
    bundle *before = place ? place->current : NULL;
    if (version || stamp) {
        place = place ? place : shelf_insert(bundles, name);
        place->current = bundle_hold(version);
        place->stamp = stamp ? *stamp : (file_stamp){0};
    } else if (place) {
        shelf_remove(bundles, place);
    }
    bundles->current_bytes += version ? version->cost : 0;
    if (before) {
        bundles->current_bytes -= before->cost;
        if (before != version)
            packed_drop_all(before);
    }
    pthread_mutex_unlock(&bundles->lock);
    bundle_release(before);
}
