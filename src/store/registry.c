/* The table from names to what is known of them. */
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "store/internal.h"

/* An entry starts with its name, so a name serves as a key. */
static int compare_names(const void *a, const void *b) {
    return strcmp(a, b);
}

static registry_entry *registry_find(store *bundles, const char *name) {
    registry_entry **found = tfind(name, &bundles->by_name, compare_names);
    return found ? *found : NULL;
}

bundle *registry_current(store *bundles, const char *name) {
    const registry_entry *found = registry_find(bundles, name);
    return found ? found->current : NULL;
}

registry_entry registry_copy(store *bundles, const char *name) {
    pthread_mutex_lock(&bundles->lock);
    const registry_entry *found = registry_find(bundles, name);
    registry_entry copy = found ? *found : (registry_entry){0};
    bundle_hold(copy.current);
    pthread_mutex_unlock(&bundles->lock);
    return copy;
}

registry_entry *registry_copy_all(store *bundles, size_t *count) {
    *count = 0;
    pthread_mutex_lock(&bundles->lock);
    registry_entry *copies = calloc(bundles->entry_count + 1, sizeof *copies);
    for (registry_entry *one = LIST_FIRST(&bundles->registry); one && copies;
         one = LIST_NEXT(one, siblings)) {
        copies[(*count)++] = *one;
        bundle_hold(one->current);
    }
    pthread_mutex_unlock(&bundles->lock);
    if (copies)
        qsort(copies, *count, sizeof *copies, compare_names);
    return copies;
}

static registry_entry *registry_insert(store *bundles, const char *name) {
    registry_entry *made = calloc(1, sizeof *made);
    if (!made)
        return NULL;
    snprintf(made->name, sizeof made->name, "%s", name);
    if (!tsearch(made, &bundles->by_name, compare_names)) {
        free(made);
        return NULL;
    }
    LIST_INSERT_HEAD(&bundles->registry, made, siblings);
    bundles->entry_count++;
    return made;
}

registry_entry *registry_claim(store *bundles, const char *name, bool wait, error *err) {
    pthread_mutex_lock(&bundles->lock);
    registry_entry *entry;
    while ((entry = registry_find(bundles, name)) && entry->claimed && wait)
        pthread_cond_wait(&bundles->unclaimed, &bundles->lock);
    if (!entry && !(entry = registry_insert(bundles, name))) {
        (void)FAIL_OUT_OF_MEMORY(err);
    } else if (entry->claimed) {
        error_set(err, ERR_NONE, NULL, "it is being loaded");
        entry = NULL;
    } else {
        entry->claimed = true;
    }
    pthread_mutex_unlock(&bundles->lock);
    return entry;
}

void registry_unclaim(store *bundles, registry_entry *entry) {
    pthread_mutex_lock(&bundles->lock);
    entry->claimed = false;
    if (entry->file.state == BUNDLE_ABSENT) {
        tdelete(entry, &bundles->by_name, compare_names);
        LIST_REMOVE(entry, siblings);
        bundles->entry_count--;
        free(entry);
    }
    pthread_cond_broadcast(&bundles->unclaimed);
    pthread_mutex_unlock(&bundles->lock);
}

void registry_set(store *bundles, registry_entry *entry, bundle *version, const file_report *file) {
    pthread_mutex_lock(&bundles->lock);
    bundle *before = entry->current;
    entry->current = bundle_hold(version);
    entry->file = *file;
    bundles->current_bytes += version ? version->cost : 0;
    bundles->current_bytes -= before ? before->cost : 0;
    pthread_mutex_unlock(&bundles->lock);
    if (before && before != version)
        spare_forget(bundles, before);
    bundle_release(before);
}

void registry_clear(store *bundles) {
    while (!LIST_EMPTY(&bundles->registry)) {
        registry_entry *entry = LIST_FIRST(&bundles->registry);
        registry_set(bundles, entry, NULL, &(file_report){.state = BUNDLE_ABSENT});
        registry_unclaim(bundles, entry);
    }
}
