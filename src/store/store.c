#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "store/internal.h"
#include "store/temp_file.h"

#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

const char *const bundle_state_names[BUNDLE_STATE_COUNT] = {
    [BUNDLE_ABSENT] = "absent",   [BUNDLE_READY] = "ready",
    [BUNDLE_LOADING] = "loading", [BUNDLE_BEING_WRITTEN] = "being_written",
    [BUNDLE_DAMAGED] = "damaged", [BUNDLE_UNREADABLE] = "unreadable",
    [BUNDLE_NO_ROOM] = "no_room", [BUNDLE_BAD_NAME] = "bad_name",
};

static bool open_folder(store *bundles, error *err) {
    if (!bundles->on_demand && !folder_make(bundles->folder, err))
        return false;
    temp_files_remove_stale(bundles->folder);
    folder_log_other_files(bundles->folder);
    return store_refresh_all(bundles, err);
}

store *store_open(const store_options *options, error *err) {
    store *bundles = calloc(1, sizeof *bundles);
    if (!bundles) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    bundles->max_bytes = options->max_bytes;
    bundles->read_onnx = options->read_onnx;
    bundles->on_demand = options->on_demand;
    pthread_cond_init(&bundles->unclaimed, NULL);
    pthread_mutex_init(&bundles->lock, NULL);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&bundles->room_freed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    if (!options->folder)
        return bundles;

    bundles->folder = strdup(options->folder);
    if ((bundles->folder || FAIL_OUT_OF_MEMORY(err)) && open_folder(bundles, err))
        return bundles;
    store_close(bundles);
    return NULL;
}

void store_close(store *bundles) {
    if (!bundles)
        return;
    registry_clear(bundles);
    pthread_cond_destroy(&bundles->room_freed);
    pthread_mutex_destroy(&bundles->lock);
    pthread_cond_destroy(&bundles->unclaimed);
    free(bundles->folder);
    free(bundles);
}

size_t store_bytes_in_use(store *bundles) {
    pthread_mutex_lock(&bundles->lock);
    size_t bytes = bundles->version_bytes + bundles->cache_bytes;
    pthread_mutex_unlock(&bundles->lock);
    return bytes;
}

bool store_check_name(const char *name, error *err) {
    size_t length = strspn(name, LETTERS_AND_DIGITS "._-");
    if (!name[length] && length <= MAX_BUNDLE_NAME && strspn(name, LETTERS_AND_DIGITS) > 0)
        return true;
    return FAIL(err, ERR_INVALID_PARAM, "name",
                "a bundle's name is a letter or digit, then up to %d letters, digits, '.', '_' or "
                "'-', but this is \"%.200s\"",
                MAX_BUNDLE_NAME - 1, name);
}

static void describe(const registry_entry *known, bundle_entry *out) {
    /* Only a name that is being loaded or stored for the first time is in the registry without a
     * file.
     */
    *out = (bundle_entry){.state = known->file.state == BUNDLE_ABSENT ? BUNDLE_LOADING
                                                                      : known->file.state,
                          .version = known->current,
                          .file_bytes = (size_t)known->file.stamp.status.st_size};
    memcpy(out->name, known->name, sizeof out->name);
    memcpy(out->detail, known->file.detail, sizeof out->detail);
    text_repair_utf8(out->name);
    text_repair_utf8(out->detail);
}

bool store_list(store *bundles, bundle_list *out, error *err) {
    *out = (bundle_list){0};
    if (!store_refresh_all(bundles, err))
        return false;
    size_t count;
    registry_entry *known = registry_copy_all(bundles, &count);
    out->items = known ? calloc(count + 1, sizeof *out->items) : NULL;
    for (size_t i = 0; known && i < count; i++) {
        if (out->items)
            describe(&known[i], &out->items[out->count++]);
        else
            bundle_release(known[i].current);
    }
    free(known);
    return out->items || FAIL_OUT_OF_MEMORY(err);
}

void bundle_list_free(bundle_list *list) {
    for (size_t i = 0; i < list->count; i++)
        bundle_release(list->items[i].version);
    free(list->items);
    *list = (bundle_list){0};
}
