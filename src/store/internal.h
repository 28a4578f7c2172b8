/* What the files of the store share. */
#ifndef CONVD_STORE_INTERNAL_H
#define CONVD_STORE_INTERNAL_H

#include <pthread.h>
#include <stdatomic.h>

#include "store/folder.h"
#include "store/packed.h"

struct bundle {
    store *owner;
    atomic_size_t holders;
    uint64_t serial;
    char name[MAX_BUNDLE_NAME + 1];
    char etag[40];
    size_t cost; /* What the budget is charged. */
    void *allocation;
    char *file; /* Within `allocation`, placed so that the first tensor is aligned. */
    size_t file_size;
    message contents;
    packed_weights **packed; /* A list for each tensor, newest first. Under the store's `lock`. */
};

/* What is known of one name. */
typedef struct {
    char name[MAX_BUNDLE_NAME + 1];
    bundle *current;  /* The last good version, or NULL. */
    file_stamp stamp; /* Of the file last looked at, good or not. */
} shelf;

struct store {
    char *folder;
    size_t max_bytes;

    /* Held while a name's file or version changes, so possibly for long. Taken before `lock`. */
    pthread_mutex_t changing;

    pthread_mutex_t lock; /* Guards all below. */
    pthread_cond_t room_freed;
    shelf *shelves; /* In order of name. */
    size_t shelf_count, shelf_capacity;
    size_t current_bytes; /* Of the versions on shelves. */
    size_t version_bytes; /* Of those, those being made, and old ones that are still held. */
    size_t packed_bytes;
};

/* bundle.c */

typedef struct {
    size_t total, header; /* Bytes in a safetensors file, and how many of them precede its data. */
} file_sizes;

/* `start` is the file's first 8 bytes. `header` is 0 if they say that it passes the file's end. */
file_sizes file_sizes_read(const char *start, size_t total);

/* A version whose `file` is still to be filled in. ERR_STORE_FULL if the budget has no room. */
bundle *bundle_allocate(store *owner, const char *name, file_sizes sizes, error *err);
/* Reads the filled `file`. */
bool bundle_parse(bundle *filled, error *err);
/* Takes NULL. */
bundle *bundle_hold(bundle *version);
/* For free(). Aligned to CACHE_LINE, and on huge pages if it is large. */
void *allocate_lasting(size_t bytes);

/* compose.c */

bundle *bundle_compose(store *owner, const char *name, const message *parsed, span body,
                       error *err);

/* shelves.c. The first three need `lock`, and the last two `changing`. */

shelf *shelf_find(store *bundles, const char *name);
shelf *shelf_after(store *bundles, const char *name);
bundle *shelf_current(store *bundles, const char *name);
/* Makes sure that shelf_set has room for one more name. */
bool shelves_reserve(store *bundles, error *err);
/* Holds `version`, and releases the one before. With neither version nor stamp, the name goes. */
void shelf_set(store *bundles, const char *name, bundle *version, const file_stamp *stamp);

/* refresh.c */

/* Brings one name up to date with its file, and returns its version, held. */
bundle *store_refresh(store *bundles, const char *name, error *err);
/* The same for every name that the store or the folder knows. */
bool store_refresh_all(store *bundles, error *err);

/* packed.c. Both need `lock`. */

void packed_drop_all(bundle *version);
/* Drops packed weights until the store is within its budget, or has none left. */
void packed_make_room(store *bundles);

#endif
