#include "store/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/log.h"

static const char *const suffixes[FILE_KINDS] = {".safetensors", ".onnx"};

bool folder_fail_to(error *err, const char *action) {
    int number = errno;
    error_code code = ERR_INTERNAL;
    if (number == ENOSPC || number == EDQUOT || number == EFBIG)
        code = ERR_STORE_FULL;
    else if (number == EROFS || number == EACCES || number == EPERM || number == ENOTDIR)
        code = ERR_READ_ONLY;
    else if (number == EMFILE || number == ENFILE || number == ENOMEM)
        code = ERR_OVERLOADED;
    errno = number;
    return FAIL(err, code, NULL, "can't %s the data folder (--data-dir): %m", action);
}

bool folder_sync(const char *folder, error *err) {
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return folder_fail_to(err, "open");
    /* EINVAL comes from file systems that have nothing to sync. */
    bool synced = fsync(descriptor) == 0 || errno == EINVAL || folder_fail_to(err, "sync");
    close(descriptor);
    return synced;
}

/* Syncs the parent of each folder that it makes, or a crash could take the folder away again. */
static bool make_folders(const char *folder, mode_t mode, error *err) {
    for (size_t end = 1; end <= strlen(folder); end++) {
        if (folder[end] != '/' && folder[end] != '\0')
            continue;
        file_path path;
        snprintf(path.text, sizeof path.text, "%.*s", (int)end, folder);
        if (access(path.text, F_OK) == 0)
            continue;
        if (mkdir(path.text, mode) != 0 && errno != EEXIST)
            return folder_fail_to(err, "make");
        snprintf(path.text, sizeof path.text, "%.*s/..", (int)end, folder);
        if (!folder_sync(path.text, err))
            return false;
    }
    return true;
}

static bool check_length(const char *folder, error *err) {
    errno = ENAMETOOLONG;
    return strlen(folder) + 1 + NAME_MAX < PATH_MAX || folder_fail_to(err, "use");
}

bool folder_make(const char *folder, error *err) {
    return check_length(folder, err) && make_folders(folder, ACCESSPERMS, err);
}

bool folder_make_private(const char *folder, error *err) {
    if (check_length(folder, err) && make_folders(folder, S_IRWXU, err))
        return true;
    err->code = err->code == ERR_INTERNAL ? ERR_READ_ONLY : err->code;
    return false;
}

bool folder_is_readable(const char *folder) {
    return access(folder, R_OK | X_OK) == 0;
}

int folder_lock(const char *folder, error *err) {
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        folder_fail_to(err, "open");
    else
        flock(descriptor, LOCK_EX);
    return descriptor;
}

file_path folder_path(const char *folder, const char *name, file_kind kind) {
    file_path path;
    path.kind = kind;
    snprintf(path.text, sizeof path.text, "%s/%s%s", folder, name, suffixes[kind]);
    return path;
}

static bool is_later(struct timespec a, struct timespec b) {
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* A link that leads nowhere is older than any file. */
static bool find_time(const file_path *path, struct timespec *modified) {
    struct stat status;
    if (lstat(path->text, &status) != 0)
        return false;
    const bool dangles = S_ISLNK(status.st_mode) && stat(path->text, &status) != 0;
    *modified = dangles ? (struct timespec){0} : status.st_mtim;
    return true;
}

/* A file that is missing at first may have just replaced the other, so it is the one to try. */
file_path folder_find(const char *folder, const char *name) {
    const file_path tensors = folder_path(folder, name, FILE_SAFETENSORS);
    const file_path model = folder_path(folder, name, FILE_ONNX);
    struct timespec tensors_time, model_time;
    const bool has_tensors = find_time(&tensors, &tensors_time);
    if (!find_time(&model, &model_time))
        return tensors;
    return has_tensors && is_later(tensors_time, model_time) ? tensors : model;
}

/* The length of NAME in a bundle's file name; 0 for any other file, and for a hidden one. */
static int name_length(const struct dirent *entry) {
    const char *suffix = strrchr(entry->d_name, '.');
    bool named = suffix && entry->d_name[0] != '.' &&
                 (strcmp(suffix, suffixes[FILE_SAFETENSORS]) == 0 ||
                  strcmp(suffix, suffixes[FILE_ONNX]) == 0);
    return named ? (int)(suffix - entry->d_name) : 0;
}

bool folder_scan(const char *folder, name_visitor *visit, void *context, error *err) {
    struct dirent **entries;
    int count = scandir(folder, &entries, name_length, alphasort);
    if (count < 0) {
        folder_fail_to(err, "list");
        err->code = err->code == ERR_READ_ONLY ? ERR_INTERNAL : err->code;
        return false;
    }
    bool going = true;
    for (int i = 0; i < count; i++) {
        entries[i]->d_name[name_length(entries[i])] = '\0';
        going = going && visit(context, entries[i]->d_name, err);
        free(entries[i]);
    }
    free(entries);
    return going;
}

void folder_log_other_files(const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_name[0] != '.' && entry->d_type != DT_DIR && name_length(entry) == 0)
            log_message(LEVEL_INFO,
                        "passed over %s/%s: a bundle's file is NAME.safetensors or NAME.onnx",
                        folder, entry->d_name);
    closedir(listing);
}

bool folder_remove(const file_path *path, error *err) {
    return unlink(path->text) == 0 || errno == ENOENT || folder_fail_to(err, "delete from");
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

bool file_is_at(int descriptor, const file_path *path) {
    struct stat held, named;
    if (lstat(path->text, &named) != 0)
        return descriptor < 0;
    return descriptor >= 0 && fstat(descriptor, &held) == 0 && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino;
}

/* These refuse a lease whenever their server has not delegated the file, writer or not. */
static bool is_remote(int descriptor) {
    /* Headers before Linux 5.17 lack the last two. */
    static const uint32_t types[] = {NFS_SUPER_MAGIC, 0xFF534D42 /* CIFS */, 0xFE534D42 /* SMB2 */};
    struct statfs system;
    bool remote = false;
    for (size_t i = 0; i < COUNT_OF(types) && fstatfs(descriptor, &system) == 0; i++)
        remote |= (uint32_t)system.f_type == types[i];
    return remote;
}

bool file_has_writer(int descriptor) {
    if (fcntl(descriptor, F_SETLEASE, F_RDLCK) != 0)
        return errno == EAGAIN && !is_remote(descriptor);
    fcntl(descriptor, F_SETLEASE, F_UNLCK);
    return false;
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

bool file_equals(int descriptor, span bytes, size_t start) {
    char block[32 * KIB];
    for (size_t offset = 0; offset < bytes.size; offset += sizeof block) {
        size_t size = min_size(sizeof block, bytes.size - offset);
        if (!file_read(descriptor, block, size, start + offset) ||
            memcmp(block, bytes.data + offset, size) != 0)
            return false;
    }
    return true;
}
