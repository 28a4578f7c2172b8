/* Keeps the versions in memory in step with the folder. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "store/internal.h"

bool fail_no_bundle(const char *name, error *err) {
    return FAIL(err, ERR_NOT_FOUND, NULL, "there is no bundle \"%.200s\"", name);
}

/* Takes over the hold on the last good version, if there is one. */
static bundle *last_good(bundle *version, const char *name, bundle_state state, error *err) {
    if (version)
        return version;
    if (state == BUNDLE_ABSENT)
        fail_no_bundle(name, err);
    else if (state == BUNDLE_BEING_WRITTEN)
        error_set(err, ERR_NOT_FOUND, NULL, "the file of bundle \"%s\" is still being written",
                  name);
    else
        error_set(err, ERR_NOT_FOUND, NULL,
                  "the file of bundle \"%s\" is damaged or unreadable; the log says how", name);
    return NULL;
}

typedef enum { FILE_MISSING, FILE_DANGLING, FILE_AS_KNOWN, FILE_CHANGED } file_change;

static file_change examine(const store *bundles, const char *name, const file_report *known,
                           struct stat *seen) {
    /* A PUT may replace a file with one of the other kind between the two calls. */
    file_path path = folder_find(bundles->folder, name);
    if (stat(path.text, seen) == 0 ||
        stat((path = folder_find(bundles->folder, name)).text, seen) == 0)
        return known->stamp.settled && file_unchanged(&known->stamp.status, seen) ? FILE_AS_KNOWN
                                                                                  : FILE_CHANGED;
    bool gone = errno == ENOENT || errno == ENOTDIR;
    if (lstat(path.text, seen) == 0)
        return gone ? FILE_DANGLING : FILE_CHANGED;
    *seen = (struct stat){0};
    return gone || known->state == BUNDLE_ABSENT ? FILE_MISSING : FILE_CHANGED;
}

static void log_if_news(const store *bundles, const registry_entry *entry, const file_report *now) {
    bool same_file = file_unchanged(&entry->file.stamp.status, &now->stamp.status);
    if (now->state == entry->file.state && (same_file || now->state == BUNDLE_BEING_WRITTEN))
        return;
    log_message(LEVEL_WARN, "can't load %s: %s", folder_find(bundles->folder, entry->name).text,
                now->detail);
}

static bundle *reload(store *bundles, registry_entry *entry, const struct stat *seen, error *err) {
    file_report report = {.stamp.status = *seen};
    bundle *version = NULL;
    if (store_check_name(entry->name, err)) {
        version = bundle_load(bundles, entry->name, entry->current, &report, err);
    } else {
        report.state = BUNDLE_BAD_NAME;
        snprintf(report.detail, sizeof report.detail, "%.200s", err->detail);
    }
    if (!version)
        log_if_news(bundles, entry, &report);
    registry_set(bundles, entry, version ? version : entry->current, &report);
    if (version || report.state == BUNDLE_NO_ROOM)
        return version;
    return last_good(bundle_hold(entry->current), entry->name, report.state, err);
}

bundle *registry_refresh(store *bundles, registry_entry *entry, error *err) {
    struct stat seen;
    file_change change =
        bundles->folder ? examine(bundles, entry->name, &entry->file, &seen) : FILE_AS_KNOWN;
    if (change == FILE_MISSING || change == FILE_DANGLING)
        registry_set(bundles, entry, NULL,
                     change == FILE_MISSING ? &(file_report){0} : &entry->file);
    if (change == FILE_CHANGED || change == FILE_DANGLING)
        return reload(bundles, entry, &seen, err);
    return last_good(bundle_hold(entry->current), entry->name, entry->file.state, err);
}

/* Without `wait`, a name that another thread is loading gives NULL and ERR_NONE. */
static bundle *refresh(store *bundles, const char *name, bool wait, error *err) {
    /* The usual answers need no claim. */
    registry_entry known = registry_copy(bundles, name);
    struct stat seen;
    file_change change =
        bundles->folder ? examine(bundles, name, &known.file, &seen) : FILE_AS_KNOWN;
    if (change == FILE_AS_KNOWN || (change == FILE_MISSING && known.file.state == BUNDLE_ABSENT))
        return last_good(known.current, name, known.file.state, err);
    bundle_release(known.current);

    registry_entry *entry = registry_claim(bundles, name, wait, err);
    if (!entry)
        return NULL;
    bundle *version = registry_refresh(bundles, entry, err);
    registry_unclaim(bundles, entry);
    return version;
}

bool store_reclaim(store *bundles) {
    size_t count = 0;
    registry_entry *known = bundles->folder ? registry_copy_all(bundles, &count) : NULL;
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        size_t held = known[i].current ? known[i].current->sizes.total : 0;
        bundle_release(known[i].current);
        struct stat seen;
        file_change change = examine(bundles, known[i].name, &known[i].file, &seen);
        if (change == FILE_MISSING || (change != FILE_AS_KNOWN && (size_t)seen.st_size < held)) {
            error ignored;
            bundle_release(refresh(bundles, known[i].name, false, &ignored));
            any = true;
        }
    }
    free(known);
    return any;
}

bundle *store_get(store *bundles, const char *name, error *err) {
    if (!store_check_name(name, err)) {
        fail_no_bundle(name, err);
        return NULL;
    }
    bundle *version = refresh(bundles, name, true, err);
    if (!version && err->code == ERR_STORE_FULL && store_reclaim(bundles))
        version = refresh(bundles, name, true, err);
    return version;
}

static bool refresh_found(void *context, const char *name, error *err) {
    bundle *version = refresh(context, name, false, err);
    bundle_release(version);
    return version || err->code != ERR_OVERLOADED;
}

bool store_refresh_all(store *bundles, error *err) {
    if (!bundles->folder)
        return true;
    store_reclaim(bundles);
    return folder_scan(bundles->folder, refresh_found, bundles, err) ||
           (bundles->on_demand && err->code != ERR_OVERLOADED &&
            !folder_is_readable(bundles->folder));
}
