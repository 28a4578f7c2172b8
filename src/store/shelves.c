/* The table from names to what is known of them. */
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "store/internal.h"

/* A shelf starts with its name, so a name serves as a key. */
static int compare_names(const void *a, const void *b) {
    return strcmp(a, b);
}

static shelf *shelf_find(store *bundles, const char *name) {
    shelf **found = tfind(name, &bundles->by_name, compare_names);
    return found ? *found : NULL;
}

bundle *shelf_current(store *bundles, const char *name) {
    const shelf *found = shelf_find(bundles, name);
    return found ? found->current : NULL;
}

shelf shelf_copy(store *bundles, const char *name) {
    pthread_mutex_lock(&bundles->lock);
    const shelf *found = shelf_find(bundles, name);
    shelf copy = found ? *found : (shelf){0};
    bundle_hold(copy.current);
    pthread_mutex_unlock(&bundles->lock);
    return copy;
}

shelf *shelves_copy(store *bundles, size_t *count) {
    *count = 0;
    pthread_mutex_lock(&bundles->lock);
    shelf *copies = calloc(bundles->shelf_count + 1, sizeof *copies);
    for (shelf *one = LIST_FIRST(&bundles->shelves); one && copies;
         one = LIST_NEXT(one, siblings)) {
        copies[(*count)++] = *one;
        bundle_hold(one->current);
    }
    pthread_mutex_unlock(&bundles->lock);
    if (copies)
        qsort(copies, *count, sizeof *copies, compare_names);
    return copies;
}

static shelf *shelf_insert(store *bundles, const char *name) {
    shelf *made = calloc(1, sizeof *made);
    if (!made)
        return NULL;
    snprintf(made->name, sizeof made->name, "%s", name);
    if (!tsearch(made, &bundles->by_name, compare_names)) {
        free(made);
        return NULL;
    }
    LIST_INSERT_HEAD(&bundles->shelves, made, siblings);
    bundles->shelf_count++;
    return made;
}

shelf *shelf_claim(store *bundles, const char *name, bool wait, error *err) {
    pthread_mutex_lock(&bundles->lock);
    shelf *place;
    while ((place = shelf_find(bundles, name)) && place->claimed && wait)
        pthread_cond_wait(&bundles->unclaimed, &bundles->lock);
    if (!place && !(place = shelf_insert(bundles, name))) {
        (void)FAIL_OUT_OF_MEMORY(err);
    } else if (place->claimed) {
        error_set(err, ERR_NONE, NULL, "it is being loaded");
        place = NULL;
    } else {
        place->claimed = true;
    }
    pthread_mutex_unlock(&bundles->lock);
    return place;
}

void shelf_unclaim(store *bundles, shelf *place) {
    pthread_mutex_lock(&bundles->lock);
    place->claimed = false;
    if (place->file.state == BUNDLE_ABSENT) {
        tdelete(place, &bundles->by_name, compare_names);
        LIST_REMOVE(place, siblings);
        bundles->shelf_count--;
        free(place);
    }
    pthread_cond_broadcast(&bundles->unclaimed);
    pthread_mutex_unlock(&bundles->lock);
}

void shelf_set(store *bundles, shelf *place, bundle *version, const file_report *file) {
    pthread_mutex_lock(&bundles->lock);
    bundle *before = place->current;
    place->current = bundle_hold(version);
    place->file = *file;
    bundles->current_bytes += version ? version->cost : 0;
    if (before) {
        bundles->current_bytes -= before->cost;
        if (before != version)
            packed_drop_all(before);
    }
    pthread_mutex_unlock(&bundles->lock);
    bundle_release(before);
}

void shelves_clear(store *bundles) {
    while (!LIST_EMPTY(&bundles->shelves)) {
        shelf *place = LIST_FIRST(&bundles->shelves);
        shelf_set(bundles, place, NULL, &(file_report){.state = BUNDLE_ABSENT});
        shelf_unclaim(bundles, place);
    }
}
