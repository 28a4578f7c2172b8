/* The files of a data folder, which other processes may be reading and writing too. */
#ifndef CONVD_STORE_FOLDER_H
#define CONVD_STORE_FOLDER_H

#include <limits.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/span.h"

typedef struct {
    char text[PATH_MAX];
} file_path;

/* Tells one state of a file from another. */
typedef struct {
    struct stat status;
    /* File times are coarse, so a file that was written just now can change again unseen. Only a
     * stamp taken well after the last change vouches for the contents. */
    bool settled;
} file_stamp;

/* Makes the folder if need be, and removes the drafts of writers that died. */
bool folder_prepare(const char *folder, error *err);

/* `name` must be a valid bundle name. */
file_path folder_path(const char *folder, const char *name);

/* Calls `visit` with the NAME of each NAME.safetensors, valid or not. */
bool folder_scan(const char *folder, void (*visit)(void *context, const char *name), void *context,
                 error *err);

bool folder_remove(const char *folder, const char *name, error *err);

/* These two set errno when they fail. */
bool file_stamp_take(int descriptor, file_stamp *out);
bool file_read(int descriptor, char *target, size_t size, size_t offset);

bool file_unchanged(const struct stat *before, const struct stat *now);
bool file_equals(int descriptor, span bytes);

/* A complete, durable file under a hidden name, locked for as long as its writer lives. */
typedef struct {
    const char *folder;
    file_path path;
    int descriptor;
} draft;

bool draft_write(draft *out, const char *folder, span bytes, error *err);
/* Either of these ends the draft. Publishing replaces the bundle's file, atomically and durably. */
bool draft_publish(draft *written, const char *name, error *err);
void draft_discard(draft *written);

#endif
