#include <stdlib.h>
#include <string.h>

#include "store/internal.h"

#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

store *store_open(const store_options *options, error *err) {
    store *bundles = calloc(1, sizeof *bundles);
    if (!bundles) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    bundles->max_bytes = options->max_bytes;
    pthread_mutex_init(&bundles->changing, NULL);
    pthread_mutex_init(&bundles->lock, NULL);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&bundles->room_freed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    if (!options->folder)
        return bundles;

    bundles->folder = strdup(options->folder);
    if ((bundles->folder || FAIL_OUT_OF_MEMORY(err)) && folder_prepare(bundles->folder, err) &&
        store_refresh_all(bundles, err))
        return bundles;
    store_close(bundles);
    return NULL;
}

void store_close(store *bundles) {
    if (!bundles)
        return;
    for (size_t i = 0; i < bundles->shelf_count; i++)
        bundle_release(bundles->shelves[i].current);
    pthread_cond_destroy(&bundles->room_freed);
    pthread_mutex_destroy(&bundles->lock);
    pthread_mutex_destroy(&bundles->changing);
    free(bundles->shelves);
    free(bundles->folder);
    free(bundles);
}

size_t store_bytes_in_use(store *bundles) {
    pthread_mutex_lock(&bundles->lock);
    size_t bytes = bundles->version_bytes + bundles->packed_bytes;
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

bundle *store_get(store *bundles, const char *name, error *err) {
    if (store_check_name(name, err))
        return store_refresh(bundles, name, err);
    error_set(err, ERR_NOT_FOUND, NULL, "there is no bundle \"%.200s\"", name);
    return NULL;
}

static bool name_is_taken(store *bundles, const char *name) {
    if (bundles->folder) {
        file_path path = folder_path(bundles->folder, name);
        struct stat status;
        return lstat(path.text, &status) == 0;
    }
    pthread_mutex_lock(&bundles->lock);
    bool taken = shelf_current(bundles, name) != NULL;
    pthread_mutex_unlock(&bundles->lock);
    return taken;
}

/* The shelf gets no stamp: another daemon may replace the file at once, so the next lookup
 * compares the two. */
static bool install(store *bundles, bundle *version, bool *replaced, error *err) {
    draft written;
    if (bundles->folder && !draft_write(&written, bundles->folder, bundle_file(version), err))
        return false;
    pthread_mutex_lock(&bundles->changing);
    *replaced = name_is_taken(bundles, version->name);
    bool installed = shelves_reserve(bundles, err);
    if (bundles->folder && installed)
        installed = draft_publish(&written, version->name, err);
    else if (bundles->folder)
        draft_discard(&written);
    if (installed)
        shelf_set(bundles, version->name, version, NULL);
    pthread_mutex_unlock(&bundles->changing);
    return installed;
}

bundle *store_put(store *bundles, const char *name, const message *parsed, span body,
                  bool *replaced, error *err) {
    if (!store_check_name(name, err))
        return NULL;
    bundle *version = bundle_compose(bundles, name, parsed, body, err);
    /* The budget may still be counting files that someone else has deleted. */
    if (!version && err->code == ERR_STORE_FULL && bundles->folder &&
        store_refresh_all(bundles, err))
        version = bundle_compose(bundles, name, parsed, body, err);
    if (version && install(bundles, version, replaced, err))
        return version;
    bundle_release(version);
    return NULL;
}

bool store_delete(store *bundles, const char *name, error *err) {
    if (!store_check_name(name, err))
        return false;
    pthread_mutex_lock(&bundles->changing);
    bool deleted = (name_is_taken(bundles, name) ||
                    FAIL(err, ERR_NOT_FOUND, NULL, "there is no bundle \"%s\"", name)) &&
                   (!bundles->folder || folder_remove(bundles->folder, name, err));
    if (deleted || err->code == ERR_NOT_FOUND)
        shelf_set(bundles, name, NULL, NULL);
    pthread_mutex_unlock(&bundles->changing);
    return deleted;
}

bool store_list(store *bundles, bundle_list *out, error *err) {
    *out = (bundle_list){0};
    if (!store_refresh_all(bundles, err))
        return false;
    pthread_mutex_lock(&bundles->lock);
    out->items = calloc(bundles->shelf_count + 1, sizeof(bundle *));
    for (size_t i = 0; out->items && i < bundles->shelf_count; i++) {
        if (bundles->shelves[i].current)
            out->items[out->count++] = bundle_hold(bundles->shelves[i].current);
    }
    pthread_mutex_unlock(&bundles->lock);
    return out->items || FAIL_OUT_OF_MEMORY(err);
}

void bundle_list_free(bundle_list *list) {
    for (size_t i = 0; i < list->count; i++)
        bundle_release(list->items[i]);
    free(list->items);
    *list = (bundle_list){0};
}
