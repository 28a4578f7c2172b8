/* Keeps the versions in memory in step with the folder. Files are read, never mapped, because
 * anyone may truncate them. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "store/internal.h"

/* A copy of the name's shelf, with its version held; or zeroes. */
static shelf look_up(store *bundles, const char *name) {
    pthread_mutex_lock(&bundles->lock);
    const shelf *found = shelf_find(bundles, name);
    shelf copy = found ? *found : (shelf){0};
    bundle_hold(copy.current);
    pthread_mutex_unlock(&bundles->lock);
    return copy;
}

static bundle *fail_missing(const char *name, error *err) {
    error_set(err, ERR_NOT_FOUND, NULL, "there is no bundle \"%s\"", name);
    return NULL;
}

static bundle *last_good(bundle *version, const char *name, error *err) {
    if (!version)
        error_set(err, ERR_NOT_FOUND, NULL,
                  "the file of bundle \"%s\" is damaged or unreadable; the log says how", name);
    return version;
}

static bool fail_unreadable(error *err) {
    return FAIL(err, ERR_INTERNAL, NULL, "%m");
}

static bool check_still(int descriptor, const file_stamp *stamp, error *err) {
    struct stat now;
    if (fstat(descriptor, &now) != 0)
        return fail_unreadable(err);
    /* Being renamed over changes a file's status time, but not its bytes. */
    now.st_ctim = stamp->status.st_ctim;
    return file_unchanged(&stamp->status, &now) ||
           FAIL(err, ERR_INTERNAL, NULL, "it is being written");
}

static bundle *load(store *bundles, const char *name, int descriptor, const file_stamp *stamp,
                    error *err) {
    size_t size = (size_t)stamp->status.st_size;
    char start[sizeof(uint64_t)];
    if (!S_ISREG(stamp->status.st_mode) || !file_read(descriptor, start, sizeof start, 0)) {
        error_set(err, ERR_INTERNAL, NULL, "it is not a file with a safetensors header");
        return NULL;
    }
    /* Before the budget is asked, or a large damaged file would hide the last good version. */
    file_sizes sizes = file_sizes_read(start, size);
    if (sizes.header == 0) {
        error_set(err, ERR_MALFORMED_BODY, NULL, "its header would be longer than the file");
        return NULL;
    }
    bundle *loaded = bundle_allocate(bundles, name, sizes, err);
    if (loaded && (file_read(descriptor, loaded->file, size, 0) || fail_unreadable(err)) &&
        check_still(descriptor, stamp, err) && bundle_parse(loaded, err))
        return loaded;
    bundle_release(loaded);
    return NULL;
}

/* The version that the file holds, which may be the known one. */
static bundle *read_version(store *bundles, const char *name, bundle *known, file_stamp *stamp,
                            error *err) {
    file_path path = folder_path(bundles->folder, name);
    int descriptor = open(path.text, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    bundle *version = NULL;
    if (descriptor < 0 || !file_stamp_take(descriptor, stamp))
        fail_unreadable(err);
    else if (known && (size_t)stamp->status.st_size == known->file_size &&
             file_equals(descriptor, bundle_file(known)))
        version = bundle_hold(known);
    else
        version = load(bundles, name, descriptor, stamp, err);
    if (descriptor >= 0)
        close(descriptor);
    return version;
}

static bundle *reload(store *bundles, const char *name, const shelf *known, file_stamp stamp,
                      error *err) {
    if (!shelves_reserve(bundles, err))
        return NULL;
    bundle *version = read_version(bundles, name, known->current, &stamp, err);
    if (version) {
        shelf_set(bundles, name, version, &stamp);
        return version;
    }
    if (!known->name[0] || !file_unchanged(&known->stamp.status, &stamp.status))
        log_message(LEVEL_WARN, "can't load %s/%s.safetensors: %s", bundles->folder, name,
                    err->detail);
    /* Only damage is the file's own fault. The rest may pass, so the next lookup tries again. */
    bool no_room = err->code == ERR_STORE_FULL || err->code == ERR_OVERLOADED;
    if (no_room || err->code == ERR_INTERNAL)
        stamp.settled = false;
    shelf_set(bundles, name, known->current, &stamp);
    return no_room ? NULL : last_good(bundle_hold(known->current), name, err);
}

typedef enum { FILE_MISSING, FILE_AS_KNOWN, FILE_CHANGED } file_state;

static file_state examine(const store *bundles, const char *name, const shelf *known,
                          file_stamp *seen) {
    file_path path = folder_path(bundles->folder, name);
    *seen = (file_stamp){0};
    if (stat(path.text, &seen->status) != 0)
        return errno == ENOENT ? FILE_MISSING : FILE_CHANGED;
    bool vouched = known->stamp.settled && file_unchanged(&known->stamp.status, &seen->status);
    return vouched ? FILE_AS_KNOWN : FILE_CHANGED;
}

/* Replaces `name` with the next that the store knows. */
static bool next_name(store *bundles, char name[MAX_BUNDLE_NAME + 1]) {
    pthread_mutex_lock(&bundles->lock);
    const shelf *next = shelf_after(bundles, name);
    if (next)
        memcpy(name, next->name, sizeof next->name);
    pthread_mutex_unlock(&bundles->lock);
    return next != NULL;
}

/* Gives back the room of bundles whose files are gone, and says if any were. Needs `changing`. */
static bool forget_deleted(store *bundles) {
    bool any = false;
    for (char name[MAX_BUNDLE_NAME + 1] = ""; bundles->folder && next_name(bundles, name);) {
        file_stamp seen;
        if (examine(bundles, name, &(shelf){0}, &seen) == FILE_MISSING) {
            shelf_set(bundles, name, NULL, NULL);
            any = true;
        }
    }
    return any;
}

static bundle *catch_up(store *bundles, const char *name, error *err) {
    shelf known = look_up(bundles, name);
    file_stamp seen;
    file_state state = examine(bundles, name, &known, &seen);
    if (state == FILE_AS_KNOWN)
        return last_good(known.current, name, err);
    if (state == FILE_MISSING)
        shelf_set(bundles, name, NULL, NULL);
    bundle *version =
        state == FILE_MISSING ? fail_missing(name, err) : reload(bundles, name, &known, seen, err);
    bundle_release(known.current);
    return version;
}

bundle *store_refresh(store *bundles, const char *name, error *err) {
    shelf known = look_up(bundles, name);
    if (!bundles->folder)
        return known.current ? known.current : fail_missing(name, err);

    /* The usual answers need no wait behind someone else's load. */
    file_stamp seen;
    file_state state = examine(bundles, name, &known, &seen);
    if (state == FILE_AS_KNOWN)
        return last_good(known.current, name, err);
    bundle_release(known.current);
    if (state == FILE_MISSING && !known.name[0])
        return fail_missing(name, err);

    pthread_mutex_lock(&bundles->changing);
    bundle *version = catch_up(bundles, name, err);
    if (!version && err->code == ERR_STORE_FULL && forget_deleted(bundles))
        version = catch_up(bundles, name, err);
    pthread_mutex_unlock(&bundles->changing);
    return version;
}

static void refresh_quietly(void *context, const char *name) {
    error ignored;
    if (store_check_name(name, &ignored))
        bundle_release(store_refresh(context, name, &ignored));
}

bool store_refresh_all(store *bundles, error *err) {
    if (!bundles->folder)
        return true;
    pthread_mutex_lock(&bundles->changing);
    forget_deleted(bundles);
    pthread_mutex_unlock(&bundles->changing);
    return folder_scan(bundles->folder, refresh_quietly, bundles, err);
}
