/* Storing and deleting bundles, as one step with the writer's preconditions, even among several
 * daemons. */
#include <fcntl.h>
#include <unistd.h>

#include "store/internal.h"
#include "store/temp_file.h"

typedef struct {
    store *bundles;
    const precondition *wanted;
    bundle *version;    /* NULL to delete. */
    temp_file *written; /* Its file, if there is a folder. */
    registry_entry *entry;
    bool existed;
} change;

static bool check_claimed(store *bundles, registry_entry *entry, const precondition *wanted,
                          error *err) {
    if (!precondition_is_set(wanted))
        return true;
    error unloaded;
    bundle *current = registry_refresh(bundles, entry, &unloaded);
    if (!current && unloaded.code == ERR_OVERLOADED)
        return FAIL(err, unloaded.code, NULL, "%s", unloaded.detail);
    const char *etag = current ? current->etag : entry->file.state == BUNDLE_ABSENT ? NULL : "";
    bool holds = precondition_check(wanted, entry->name, etag, err);
    bundle_release(current);
    return holds;
}

bool store_check_precondition(store *bundles, const char *name, const precondition *wanted,
                              error *err) {
    if (!precondition_is_set(wanted))
        return true;
    registry_entry *entry = registry_claim(bundles, name, true, err);
    if (!entry)
        return false;
    bool holds = check_claimed(bundles, entry, wanted, err);
    registry_unclaim(bundles, entry);
    return holds;
}

static bool has_file(const char *folder, const char *name) {
    return lstat(folder_find(folder, name).text, &(struct stat){0}) == 0;
}

/* The file that was being served goes last, so that a crash never brings back an older one. */
static bool change_files(change *self, error *err) {
    const char *folder = self->bundles->folder, *name = self->entry->name;
    const file_path served = folder_find(folder, name);
    self->existed = has_file(folder, name);
    const file_kind kind = !self->version                 ? served.kind
                           : self->version->contents.onnx ? FILE_ONNX
                                                          : FILE_SAFETENSORS;
    const file_path own = folder_path(folder, name, kind);
    const file_path other =
        folder_path(folder, name, kind == FILE_ONNX ? FILE_SAFETENSORS : FILE_ONNX);
    if (!self->version)
        return folder_remove(&other, err) && folder_remove(&own, err);
    return temp_file_publish(self->written, &own, err) &&
           (lstat(other.text, &(struct stat){0}) != 0 ||
            (folder_sync(folder, err) && folder_remove(&other, err)));
}

/* The file is judged outside the folder's lock, since that may mean loading it. If another writer
 * has replaced it meanwhile, `*raced` is set, and nothing is done. */
static bool try_in_folder(change *self, bool *raced, error *err) {
    const char *folder = self->bundles->folder;
    file_path path = folder_find(folder, self->entry->name);
    /* While this is open, no other file can have its inode, and a large one is not yet freed. */
    int judged = open(path.text, O_PATH | O_NOFOLLOW | O_CLOEXEC), lock = -1;
    bool done = check_claimed(self->bundles, self->entry, self->wanted, err) &&
                (lock = folder_lock(folder, err)) >= 0;
    path = folder_find(folder, self->entry->name);
    *raced = done && precondition_is_set(self->wanted) && !file_is_at(judged, &path);
    done = done && !*raced && change_files(self, err);
    if (lock >= 0)
        close(lock);
    if (judged >= 0)
        close(judged);
    return done && folder_sync(folder, err);
}

static bool change_claimed(change *self, error *err) {
    enum { ATTEMPTS = 64 };
    if (!self->bundles->folder) {
        self->existed = self->entry->current != NULL;
        return check_claimed(self->bundles, self->entry, self->wanted, err);
    }
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        bool raced, done = try_in_folder(self, &raced, err);
        if (!raced)
            return done;
    }
    return FAIL(err, ERR_OVERLOADED, NULL, "other writers keep replacing the bundle; try again");
}

/* The entry gets no stamp: another daemon may replace the file at once, so the next lookup compares
 * the two. */
static bool apply(change *self, const char *name, error *err) {
    self->entry = registry_claim(self->bundles, name, true, err);
    if (!self->entry)
        return false;
    bool done = change_claimed(self, err);
    if (done)
        registry_set(self->bundles, self->entry, self->version,
                     &(file_report){.state = self->version ? BUNDLE_READY : BUNDLE_ABSENT});
    registry_unclaim(self->bundles, self->entry);
    return done;
}

static bool write_and_apply(change *self, error *err) {
    const store *bundles = self->bundles;
    const char *name = self->version->name;
    if (!bundles->folder)
        return apply(self, name, err);
    if ((bundles->on_demand && !folder_make_private(bundles->folder, err)) ||
        !temp_file_write(self->written, bundles->folder, name, bundle_file(self->version), err))
        return false;
    bool done = apply(self, name, err);
    temp_file_end(self->written);
    return done;
}

bundle *store_put(store *bundles, const char *name, const bundle_source *source, bool *replaced,
                  error *err) {
    if (!store_check_name(name, err))
        return NULL;
    if (bundles->on_demand && !bundles->folder) {
        error_set(err, ERR_READ_ONLY, NULL,
                  "there is no home folder to keep bundles in: give --data-dir a folder, or none");
        return NULL;
    }
    bundle *version = bundle_compose(bundles, name, source, err);
    /* The budget may still be counting files that someone else has deleted. */
    if (!version && err->code == ERR_STORE_FULL && store_reclaim(bundles))
        version = bundle_compose(bundles, name, source, err);
    temp_file written;
    change put = {bundles, &source->wanted, version, &written, NULL, false};
    if (version && write_and_apply(&put, err)) {
        *replaced = put.existed;
        return version;
    }
    bundle_release(version);
    return NULL;
}

static bool name_is_taken(store *bundles, const char *name) {
    if (bundles->folder)
        return has_file(bundles->folder, name);
    registry_entry known = registry_copy(bundles, name);
    bundle_release(known.current);
    return known.file.state != BUNDLE_ABSENT;
}

bool store_delete(store *bundles, const char *name, const precondition *wanted, error *err) {
    if (!store_check_name(name, err))
        return false;
    if (!name_is_taken(bundles, name)) {
        bundle_release(store_get(bundles, name, err)); /* Forgets one that someone else deleted. */
        return fail_no_bundle(name, err);
    }
    change removal = {.bundles = bundles, .wanted = wanted};
    return apply(&removal, name, err) && (removal.existed || fail_no_bundle(name, err));
}
