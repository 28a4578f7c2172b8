#include "store/temp_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <unistd.h>

#define TEMP_FILE_PREFIX ".convd-draft-"

enum { TEMP_FILE_ATTEMPTS = 8 };

void temp_files_remove_stale(const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (strncmp(entry->d_name, TEMP_FILE_PREFIX, strlen(TEMP_FILE_PREFIX)) != 0)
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

/* Gives the descriptor to write to, or -1. */
static int create(temp_file *out, const char *folder, mode_t mode) {
    for (int attempt = 0; attempt < TEMP_FILE_ATTEMPTS; attempt++) {
        uint64_t number;
        if (getrandom(&number, sizeof number, 0) != sizeof number)
            return -1;
        *out = (temp_file){0};
        snprintf(out->path.text, sizeof out->path.text, "%s/" TEMP_FILE_PREFIX "%016" PRIx64,
                 folder, number);
        int writer = open(out->path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (writer < 0)
            return -1;
        /* Until it is locked, another daemon may take it for dead. Where there are no locks, no
         * one does. */
        out->lock = open(out->path.text, O_RDONLY | O_CLOEXEC);
        if (out->lock >= 0) {
            flock(out->lock, LOCK_SH);
            if (access(out->path.text, F_OK) == 0)
                return writer;
        }
        int reason = errno;
        close(writer);
        temp_file_end(out);
        errno = reason;
    }
    return -1;
}

/* Only root can keep the owner, and only a member the group. Another group gets no more than
 * everyone had. */
static bool copy_permissions(int descriptor, const struct stat *old) {
    struct stat own;
    if (fstat(descriptor, &own) != 0)
        return false;
    uid_t owner = own.st_uid == 0 ? old->st_uid : own.st_uid;
    mode_t mode = old->st_mode & ACCESSPERMS;
    if ((owner != own.st_uid || old->st_gid != own.st_gid) &&
        fchown(descriptor, owner, old->st_gid) != 0 && old->st_gid != own.st_gid)
        mode = (mode & ~(mode_t)S_IRWXG) | (mode & S_IRWXO) << 3;
    return (own.st_mode & ACCESSPERMS) == mode || fchmod(descriptor, mode) == 0;
}

static bool try_write(temp_file *out, const char *folder, const char *name, span bytes,
                      error *err) {
    struct stat old;
    bool replaces = stat(folder_find(folder, name).text, &old) == 0 && S_ISREG(old.st_mode);
    int writer = create(out, folder, replaces ? S_IRUSR | S_IWUSR : DEFFILEMODE);
    if (writer < 0)
        return folder_fail_to(err, "write to");
    bool written = (write_all(writer, bytes) && (!replaces || copy_permissions(writer, &old)) &&
                    fsync(writer) == 0) ||
                   folder_fail_to(err, "write to");
    close(writer);
    if (!written)
        temp_file_end(out);
    return written;
}

bool temp_file_write(temp_file *out, const char *folder, const char *name, span bytes, error *err) {
    if (try_write(out, folder, name, bytes, err))
        return true;
    if (err->code != ERR_STORE_FULL)
        return false;
    temp_files_remove_stale(folder);
    return try_write(out, folder, name, bytes, err);
}

bool temp_file_publish(temp_file *written, const file_path *target, error *err) {
    written->published = rename(written->path.text, target->text) == 0;
    return written->published || folder_fail_to(err, "replace a file in");
}

void temp_file_end(temp_file *written) {
    if (!written->published)
        unlink(written->path.text);
    if (written->lock >= 0)
        close(written->lock);
}
