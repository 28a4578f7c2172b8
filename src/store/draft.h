/* A complete, durable file under a hidden name, locked for as long as its writer lives. */
#ifndef CONVD_STORE_DRAFT_H
#define CONVD_STORE_DRAFT_H

#include "store/folder.h"

typedef struct {
    file_path path;
    int lock; /* Open only for reading, so that other daemons may load the file once it is there. */
    bool published;
} draft;

/* It gets the permissions of the file of the bundle `name`, if there is one. */
bool draft_write(draft *out, const char *folder, const char *name, span bytes, error *err);

/* Replaces `target` atomically. */
bool draft_publish(draft *written, const file_path *target, error *err);

/* Removes it, unless it was published. */
void draft_end(draft *written);

/* Removes those whose writers have died. */
void drafts_remove_dead(const char *folder);

#endif
