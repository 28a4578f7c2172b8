/* A complete, durable file under a hidden name, locked for as long as its writer lives. */
#ifndef CONVD_STORE_TEMP_FILE_H
#define CONVD_STORE_TEMP_FILE_H

#include "store/folder.h"

typedef struct {
    file_path path;
    int lock; /* Open only for reading, so that other daemons may load the file once it is there. */
    bool published;
} temp_file;

/* It gets the permissions of the file of the bundle `name`, if there is one. */
bool temp_file_write(temp_file *out, const char *folder, const char *name, span bytes, error *err);

/* Replaces `target` atomically. */
bool temp_file_publish(temp_file *written, const file_path *target, error *err);

/* Removes it, unless it was published. */
void temp_file_end(temp_file *written);

/* Removes those whose writers have died. */
void temp_files_remove_stale(const char *folder);

#endif
