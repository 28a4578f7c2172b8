/* What the files of the store share. */
#ifndef CONVD_STORE_INTERNAL_H
#define CONVD_STORE_INTERNAL_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "base/arena.h"
#include "store/folder.h"
#include "store/store.h"

typedef struct {
    size_t total, header; /* Bytes in a safetensors file, and how many of them precede its data. An
                             ONNX file has no header. */
} file_sizes;

struct bundle {
    store *owner;
    atomic_size_t holders;
    uint64_t serial;
    char name[MAX_BUNDLE_NAME + 1];
    char etag[40];
    size_t cost; /* What the budget is charged; 0 until bundle_charge. */
    void *allocation;
    char *file; /* Within `allocation`, placed so that the first tensor is aligned. */
    file_sizes sizes;
    message contents;
    model_usage usage;
};

/* What came of the last look at a name's file. */
typedef struct {
    bundle_state state;
    file_stamp stamp;
    char detail[MAX_STATE_DETAIL];
} file_report;

/* What is known of one name. Only the thread that has claimed it changes it, and that thread may
 * read it without the store's `lock`. */
typedef struct registry_entry {
    char name[NAME_MAX + 1];
    bundle *current; /* The last good version, or NULL. */
    file_report file;
    bool claimed;
    LIST_ENTRY(registry_entry) siblings;
} registry_entry;

struct store {
    char *folder;
    bool on_demand;
    size_t max_bytes;
    bool (*read_onnx)(message *out, span file, error *err);
    store_cache cache;

    pthread_mutex_t lock; /* Guards all below, and is never held while a file is touched. */
    pthread_cond_t room_freed, unclaimed;
    LIST_HEAD(, registry_entry) registry;
    void *by_name; /* The same, for tsearch. */
    size_t entry_count;
    size_t current_bytes; /* Of the versions in the registry. */
    size_t version_bytes; /* Of those, those being made, and old ones that are still held. */
    size_t cache_bytes;
};

/* bundle.c. A version is allocated, given its header, parsed, charged, given its data and sealed.
 */

/* `start` is the file's first 8 bytes. `header` is 0 if they say that it passes the file's end. */
file_sizes file_sizes_read(const char *start, size_t total);

bundle *bundle_allocate(store *owner, const char *name, file_sizes sizes, error *err);
/* If the safetensors library would refuse the header's spelling, it replaces `*made` with a version
 * whose header is rewritten. */
bool bundle_parse_header(bundle **made, error *err);
/* For its file and `more` bytes, in place of any earlier charge. ERR_STORE_FULL if the budget has
 * no room. */
bool bundle_charge(bundle *made, size_t more, error *err);
void bundle_seal(bundle *filled);

/* compose.c */

bundle *bundle_compose(store *owner, const char *name, const bundle_source *source, error *err);

/* load.c */

/* The version that the name's file holds, which may be `known`; or NULL. Fills in `report`. */
bundle *bundle_load(store *bundles, const char *name, bundle *known, file_report *report,
                    error *err);

/* registry.c. Only the first needs `lock`. */

bundle *registry_current(store *bundles, const char *name);
/* With its version held; or zeroes. */
registry_entry registry_copy(store *bundles, const char *name);
/* The same of each, in order of name, for the caller to free. NULL if out of memory. */
registry_entry *registry_copy_all(store *bundles, size_t *count);
/* Gives the caller alone the right to change the name, for as long as that takes. NULL on failure,
 * which without `wait` includes ERR_NONE if another thread has it. */
registry_entry *registry_claim(store *bundles, const char *name, bool wait, error *err);
/* Holds `version`, and releases the one before. */
void registry_set(store *bundles, registry_entry *entry, bundle *version, const file_report *file);
/* A name that is BUNDLE_ABSENT goes. */
void registry_unclaim(store *bundles, registry_entry *entry);
void registry_clear(store *bundles);

/* refresh.c */

/* Brings a claimed name up to date with its file, and returns its version, held. */
bundle *registry_refresh(store *bundles, registry_entry *entry, error *err);
/* The same for every name that the store or the folder knows, unless another thread has it. */
bool store_refresh_all(store *bundles, error *err);
/* Gives back the room of bundles whose files have gone or shrunk, and says if any had. */
bool store_reclaim(store *bundles);
bool fail_no_bundle(const char *name, error *err);

/* spare.c. Call them without `lock`. */

/* Has the cache give way until the store is within its budget, or the cache has nothing left. */
void spare_make_room(store *bundles);
void spare_forget(store *bundles, const bundle *replaced);

#endif
