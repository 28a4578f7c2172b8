/* The files of a data folder, which other processes may be reading and writing too. */
#ifndef CONVD_STORE_FOLDER_H
#define CONVD_STORE_FOLDER_H

#include <limits.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/span.h"

typedef enum { FILE_SAFETENSORS, FILE_ONNX, FILE_KINDS } file_kind;

typedef struct {
    char text[PATH_MAX];
    file_kind kind;
} file_path;

/* Tells one state of a file from another. */
typedef struct {
    struct stat status;
    /* File times are coarse, so a file that was written just now can change again unseen. Only a
     * stamp taken well after the last change vouches for the contents. */
    bool settled;
} file_stamp;

/* Turns errno into an error, and gives false. Clients see it, so it leaves out the folder's path.
 */
bool folder_fail_to(error *err, const char *action);

/* Both make the folder and its parents if need be. The second makes them for their owner alone, and
 * fails with ERR_READ_ONLY wherever that can't be done. */
bool folder_make(const char *folder, error *err);
bool folder_make_private(const char *folder, error *err);

bool folder_is_readable(const char *folder);
bool folder_sync(const char *folder, error *err);

/* Keeps other daemons from renaming or removing a bundle's file until the descriptor that it gives
 * is closed. -1 on failure. */
int folder_lock(const char *folder, error *err);

/* `name` must be a valid bundle name, or come from folder_scan. */
file_path folder_path(const char *folder, const char *name, file_kind kind);
/* The name's file: the newer of two, and with neither, a path that names nothing. */
file_path folder_find(const char *folder, const char *name);

typedef bool name_visitor(void *context, const char *name, error *err);

/* Calls `visit` with the NAME of each NAME.safetensors and NAME.onnx, valid or not, in order, until
 * it fails. */
bool folder_scan(const char *folder, name_visitor *visit, void *context, error *err);

/* Logs the files that folder_scan leaves out, but for hidden ones. */
void folder_log_other_files(const char *folder);

bool folder_remove(const file_path *path, error *err);

/* These two set errno when they fail. */
bool file_stamp_take(int descriptor, file_stamp *out);
bool file_read(int descriptor, char *target, size_t size, size_t offset);

bool file_unchanged(const struct stat *before, const struct stat *now);
bool file_equals(int descriptor, span bytes, size_t start);

/* Whether the path still names the open file; or with -1, still names none. */
bool file_is_at(int descriptor, const file_path *path);

/* Whether a process has it open for writing. Linux tells that only of local files, to their owner
 * or with CAP_LEASE, and may send SIGIO meanwhile, which the process must ignore. */
bool file_has_writer(int descriptor);

#endif
