/* Reads a bundle's file, which anyone may be changing. Files are read, never mapped, because anyone
 * may truncate them. One that can't be used costs no more than its header. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "store/internal.h"

/* How much is read before checking again that no one is writing. */
#define CHUNK_BYTES (4 * MIB)

typedef struct {
    store *bundles;
    const char *name;
    int descriptor;
    file_kind kind;
    file_report *report;
    error *err;
} loading;

static bool fail_unreadable(const loading *self) {
    bool passing = errno == EMFILE || errno == ENFILE || errno == ENOMEM;
    self->report->state = BUNDLE_UNREADABLE;
    return FAIL(self->err, passing ? ERR_OVERLOADED : ERR_INTERNAL, NULL, "%m");
}

static bool fail_being_written(const loading *self) {
    self->report->state = BUNDLE_BEING_WRITTEN;
    return FAIL(self->err, ERR_INTERNAL, NULL, "it is being written");
}

static bool check_no_writer(const loading *self) {
    return !file_has_writer(self->descriptor) || fail_being_written(self);
}

static bool check_still(const loading *self) {
    const struct stat *before = &self->report->stamp.status;
    struct stat now;
    if (fstat(self->descriptor, &now) != 0)
        return fail_unreadable(self);
    /* Being renamed over changes a file's status time, but not its bytes. */
    now.st_ctim = before->st_ctim;
    return file_unchanged(before, &now) || fail_being_written(self);
}

static bool read_part(const loading *self, char *target, size_t size, size_t offset) {
    for (size_t done = 0; done < size; done += CHUNK_BYTES) {
        if (!file_read(self->descriptor, target + done, min_size(CHUNK_BYTES, size - done),
                       offset + done))
            return errno == ENODATA ? fail_being_written(self) : fail_unreadable(self);
        if (!check_still(self))
            return false;
    }
    return true;
}

static bool is_same(const loading *self, span known) {
    if ((size_t)self->report->stamp.status.st_size != known.size)
        return false;
    for (size_t done = 0; done < known.size; done += CHUNK_BYTES) {
        span part = {known.data + done, min_size(CHUNK_BYTES, known.size - done)};
        if (!file_equals(self->descriptor, part, done) || !check_still(self))
            return false;
    }
    return true;
}

static bool read_sizes(const loading *self, file_sizes *sizes) {
    const struct stat *status = &self->report->stamp.status;
    char start[sizeof(uint64_t)];
    if (!S_ISREG(status->st_mode) || (size_t)status->st_size < sizeof start)
        return FAIL(self->err, ERR_MALFORMED_BODY, NULL,
                    "it is not a file with a safetensors header");
    if (!read_part(self, start, sizeof start, 0))
        return false;
    *sizes = file_sizes_read(start, (size_t)status->st_size);
    if (sizes->header == 0)
        return FAIL(self->err, ERR_MALFORMED_BODY, NULL,
                    "its header would be longer than the file");
    return sizes->header - sizeof start <= MAX_SAFETENSORS_HEADER ||
           FAIL(self->err, ERR_MALFORMED_BODY, NULL, "its header is longer than 16 MiB");
}

/* The budget is asked only once the header is known to be good, or a large damaged file would hide
 * the last good version. */
static bundle *read_whole(const loading *self) {
    file_sizes sizes;
    if (!read_sizes(self, &sizes))
        return NULL;
    bundle *made = bundle_allocate(self->bundles, self->name, sizes, self->err);
    if (made && read_part(self, made->file, sizes.header, 0) &&
        bundle_parse_header(&made, self->err) && bundle_charge(made, 0, self->err) &&
        read_part(self, made->file + made->sizes.header, sizes.total - sizes.header,
                  sizes.header) &&
        check_no_writer(self)) {
        bundle_seal(made);
        return made;
    }
    bundle_release(made);
    return NULL;
}

/* It can't be judged by a header, so it is charged before it is read, and again once its tensors
 * are unpacked. */
static bundle *read_onnx(const loading *self) {
    const struct stat *status = &self->report->stamp.status;
    if (!S_ISREG(status->st_mode) || !self->bundles->read_onnx) {
        error_set(self->err, ERR_MALFORMED_BODY, NULL, "it is not an ONNX file");
        return NULL;
    }
    const file_sizes sizes = {.total = (size_t)status->st_size};
    bundle *made = bundle_allocate(self->bundles, self->name, sizes, self->err);
    if (made && bundle_charge(made, sizes.total, self->err) &&
        read_part(self, made->file, sizes.total, 0) && check_no_writer(self) &&
        self->bundles->read_onnx(&made->contents, bundle_file(made), self->err) &&
        bundle_charge(made, made->contents.held.bytes, self->err)) {
        bundle_seal(made);
        return made;
    }
    bundle_release(made);
    return NULL;
}

static bundle *read_version(const loading *self, bundle *known) {
    if (self->descriptor < 0 || !file_stamp_take(self->descriptor, &self->report->stamp)) {
        fail_unreadable(self);
        return NULL;
    }
    if (!check_no_writer(self))
        return NULL;
    if (known && is_same(self, bundle_file(known)))
        return bundle_hold(known);
    return self->kind == FILE_ONNX ? read_onnx(self) : read_whole(self);
}

bundle *bundle_load(store *bundles, const char *name, bundle *known, file_report *report,
                    error *err) {
    const int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    file_path path = folder_find(bundles->folder, name);
    int descriptor = open(path.text, flags);
    if (descriptor < 0 && errno == ENOENT) /* One of the other kind may have replaced it. */
        descriptor = open((path = folder_find(bundles->folder, name)).text, flags);
    report->state = BUNDLE_DAMAGED; /* Unless a step finds otherwise. */
    bundle *version =
        read_version(&(loading){bundles, name, descriptor, path.kind, report, err}, known);
    if (descriptor >= 0)
        close(descriptor);
    if (version) {
        report->state = BUNDLE_READY;
        return version;
    }
    if (err->code == ERR_STORE_FULL || err->code == ERR_OVERLOADED)
        report->state = BUNDLE_NO_ROOM;
    /* Only damage is the file's own fault. The rest may pass, so the next lookup tries again. */
    report->stamp.settled &= report->state == BUNDLE_DAMAGED;
    snprintf(report->detail, sizeof report->detail, "%.*s", (int)sizeof report->detail - 1,
             err->detail);
    return NULL;
}
