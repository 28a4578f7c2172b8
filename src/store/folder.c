#include "store/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "base/arith.h"

#define BUNDLE_SUFFIX ".safetensors"
#define DRAFT_PREFIX ".convd-draft-"

enum { DRAFT_ATTEMPTS = 8 };

/* Turns errno into an error. Clients see it, so it leaves out the folder's path. */
static bool fail_to(error *err, const char *action) {
    int number = errno;
    error_code code = ERR_INTERNAL;
    if (number == ENOSPC || number == EDQUOT || number == EFBIG)
        code = ERR_STORE_FULL;
    else if (number == EROFS || number == EACCES || number == EPERM)
        code = ERR_READ_ONLY;
    else if (number == EMFILE || number == ENFILE || number == ENOMEM)
        code = ERR_OVERLOADED;
    errno = number;
    return FAIL(err, code, NULL, "can't %s the data folder (--data-dir): %m", action);
}

static void remove_dead_drafts(const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (strncmp(entry->d_name, DRAFT_PREFIX, strlen(DRAFT_PREFIX)) != 0)
            continue;
        int descriptor =
            openat(dirfd(listing), entry->d_name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (descriptor < 0)
            continue;
        if (flock(descriptor, LOCK_EX | LOCK_NB) == 0)
            unlinkat(dirfd(listing), entry->d_name, 0);
        close(descriptor);
    }
    closedir(listing);
}

static bool sync_folder(const char *folder, error *err) {
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return fail_to(err, "open");
    /* EINVAL comes from file systems that have nothing to sync. */
    bool synced = fsync(descriptor) == 0 || errno == EINVAL || fail_to(err, "sync");
    close(descriptor);
    return synced;
}

/* Syncs the parent of each folder that it makes, or a crash could take the folder away again. */
static bool make_folders(const char *folder, error *err) {
    for (size_t end = 1; end <= strlen(folder); end++) {
        if (folder[end] != '/' && folder[end] != '\0')
            continue;
        file_path path;
        snprintf(path.text, sizeof path.text, "%.*s", (int)end, folder);
        if (access(path.text, F_OK) == 0)
            continue;
        if (mkdir(path.text, 0777) != 0 && errno != EEXIST)
            return fail_to(err, "make");
        snprintf(path.text, sizeof path.text, "%.*s/..", (int)end, folder);
        if (!sync_folder(path.text, err))
            return false;
    }
    return true;
}

bool folder_prepare(const char *folder, error *err) {
    if (strlen(folder) + 1 + NAME_MAX >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return fail_to(err, "use");
    }
    if (!make_folders(folder, err))
        return false;
    remove_dead_drafts(folder);
    return true;
}

file_path folder_path(const char *folder, const char *name) {
    file_path path;
    snprintf(path.text, sizeof path.text, "%s/%s" BUNDLE_SUFFIX, folder, name);
    return path;
}

bool folder_scan(const char *folder, void (*visit)(void *context, const char *name), void *context,
                 error *err) {
    DIR *listing = opendir(folder);
    if (!listing) {
        fail_to(err, "list");
        err->code = err->code == ERR_READ_ONLY ? ERR_INTERNAL : err->code;
        return false;
    }
    for (const struct dirent *entry; (entry = readdir(listing));) {
        const char *suffix = strrchr(entry->d_name, '.');
        if (!suffix || strcmp(suffix, BUNDLE_SUFFIX) != 0)
            continue;
        char name[NAME_MAX + 1];
        snprintf(name, sizeof name, "%.*s", (int)(suffix - entry->d_name), entry->d_name);
        visit(context, name);
    }
    closedir(listing);
    return true;
}

bool folder_remove(const char *folder, const char *name, error *err) {
    file_path path = folder_path(folder, name);
    if (unlink(path.text) == 0)
        return sync_folder(folder, err);
    if (errno == ENOENT)
        return FAIL(err, ERR_NOT_FOUND, NULL, "there is no bundle \"%s\"", name);
    return fail_to(err, "delete from");
}

static double seconds_of(struct timespec time) {
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

bool file_stamp_take(int descriptor, file_stamp *out) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (fstat(descriptor, &out->status) != 0)
        return false;
    /* Linux stamps files from a clock that ticks every 10 ms at worst; FAT keeps even seconds. */
    double tick = out->status.st_ctim.tv_nsec ? 0.02 : 2.0;
    out->settled = fabs(seconds_of(now) - seconds_of(out->status.st_ctim)) > tick;
    return true;
}

static bool same_time(struct timespec a, struct timespec b) {
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

bool file_unchanged(const struct stat *before, const struct stat *now) {
    return before->st_dev == now->st_dev && before->st_ino == now->st_ino &&
           before->st_size == now->st_size && same_time(before->st_mtim, now->st_mtim) &&
           same_time(before->st_ctim, now->st_ctim);
}

bool file_read(int descriptor, char *target, size_t size, size_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(descriptor, target + done, size - done, (off_t)(offset + done));
        if (count == 0)
            errno = ENODATA;
        if (count > 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

bool file_equals(int descriptor, span bytes) {
    char block[32 * KIB];
    for (size_t offset = 0; offset < bytes.size; offset += sizeof block) {
        size_t size = min_size(sizeof block, bytes.size - offset);
        if (!file_read(descriptor, block, size, offset) ||
            memcmp(block, bytes.data + offset, size) != 0)
            return false;
    }
    return true;
}

static bool write_all(int descriptor, span bytes) {
    for (size_t done = 0; done < bytes.size;) {
        ssize_t count = write(descriptor, bytes.data + done, bytes.size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

static bool draft_create(draft *out, const char *folder) {
    out->folder = folder;
    for (int attempt = 0; attempt < DRAFT_ATTEMPTS; attempt++) {
        uint64_t number;
        if (getrandom(&number, sizeof number, 0) != sizeof number)
            return false;
        snprintf(out->path.text, sizeof out->path.text, "%s/" DRAFT_PREFIX "%016" PRIx64, folder,
                 number);
        out->descriptor = open(out->path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (out->descriptor < 0)
            return false;
        /* Until it is locked, another daemon may take it for dead. Where there are no locks, no
         * one does. */
        flock(out->descriptor, LOCK_EX);
        if (access(out->path.text, F_OK) == 0)
            return true;
        draft_discard(out);
    }
    return false;
}

static bool draft_try(draft *out, const char *folder, span bytes, error *err) {
    if (!draft_create(out, folder))
        return fail_to(err, "write to");
    if (write_all(out->descriptor, bytes) && fsync(out->descriptor) == 0)
        return true;
    fail_to(err, "write to");
    draft_discard(out);
    return false;
}

bool draft_write(draft *out, const char *folder, span bytes, error *err) {
    if (draft_try(out, folder, bytes, err))
        return true;
    if (err->code != ERR_STORE_FULL)
        return false;
    remove_dead_drafts(folder);
    return draft_try(out, folder, bytes, err);
}

bool draft_publish(draft *written, const char *name, error *err) {
    file_path path = folder_path(written->folder, name);
    if (rename(written->path.text, path.text) != 0) {
        fail_to(err, "replace a file in");
        draft_discard(written);
        return false;
    }
    close(written->descriptor);
    return sync_folder(written->folder, err);
}

void draft_discard(draft *written) {
    unlink(written->path.text);
    close(written->descriptor);
}
