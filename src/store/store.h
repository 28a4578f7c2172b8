/* Bundles: named, immutable sets of tensors that stay in the daemon. All of it is thread-safe. */
#ifndef CONVD_STORE_STORE_H
#define CONVD_STORE_STORE_H

#include <limits.h>

#include "codec/message.h"
#include "store/precondition.h"
#include "store/usage.h"

enum { MAX_BUNDLE_NAME = 128, MAX_STATE_DETAIL = 320 };

typedef struct store store;

/* One version of a bundle. Holding it keeps it alive when it is replaced or deleted. */
typedef struct bundle bundle;

typedef struct {
    const char *folder; /* NULL keeps bundles in memory only. */
    size_t max_bytes;
    /* The folder is a default: it is made at the first PUT, and need not be usable until then.
     * Without one, PUTs are refused. */
    bool on_demand;
    /* Reads an ONNX file of the folder, and refuses one that can't run. `out` is freed either way.
     */
    bool (*read_onnx)(message *out, span file, error *err);
} store_options;

/* Loads what the folder holds. NULL on failure. */
store *store_open(const store_options *options, error *err);
/* Every bundle must have been released. Takes NULL. */
void store_close(store *bundles);

/* The cache's included. */
size_t store_bytes_in_use(store *bundles);

/* A cache of what is made from bundles may take the part of the budget that they leave free. The
 * store calls these with no lock held. */
typedef struct {
    /* Gives back some room. False if it has none, or with `only_idle` none that is out of use. */
    bool (*evict)(void *context, bool only_idle);
    /* The version with this serial is no longer current. */
    void (*forget)(void *context, uint64_t serial);
    void *context;
} store_cache;

/* Call it while no other thread uses the store. */
void store_set_cache(store *bundles, store_cache cache);

/* False if there is no room. */
bool store_take_spare(store *bundles, size_t bytes);
void store_return_spare(store *bundles, size_t bytes);

bool store_is_current(store *bundles, const char *name, uint64_t serial);

/* For free(). Aligned to CACHE_LINE, and on huge pages if it is large. */
void *allocate_lasting(size_t bytes);

/* Where a file's metadata may give the version of the stored format. */
#define FORMAT_KEY "convd_format"

/* Refuses a version that this release can't read. NULL is the first. */
bool check_stored_format(const char *version, error *err);

/* ERR_INVALID_PARAM unless a bundle may have this name. */
bool store_check_name(const char *name, error *err);

/* The current version, held until bundle_release. NULL, with ERR_NOT_FOUND, if there is none. */
bundle *store_get(store *bundles, const char *name, error *err);

typedef struct {
    const message *parsed;
    message *onnx; /* The same if it is an ONNX model, which a new version takes over. */
    precondition wanted;
} bundle_source;

/* Returns the new version, held. On failure it returns NULL, and the old version is intact. */
bundle *store_put(store *bundles, const char *name, const bundle_source *source, bool *replaced,
                  error *err);

bool store_delete(store *bundles, const char *name, const precondition *wanted, error *err);

/* For refusing a PUT before its upload. The name must be valid. */
bool store_check_precondition(store *bundles, const char *name, const precondition *wanted,
                              error *err);

/* Of a name's file. */
typedef enum {
    BUNDLE_ABSENT,
    BUNDLE_READY,
    BUNDLE_LOADING,
    BUNDLE_BEING_WRITTEN,
    BUNDLE_DAMAGED,
    BUNDLE_UNREADABLE,
    BUNDLE_NO_ROOM,
    BUNDLE_BAD_NAME,
    BUNDLE_STATE_COUNT
} bundle_state;

extern const char *const bundle_state_names[BUNDLE_STATE_COUNT];

/* Its texts are valid UTF-8. */
typedef struct {
    char name[NAME_MAX + 1];
    bundle_state state;
    char detail[MAX_STATE_DETAIL]; /* Why the file is not loaded, or empty. */
    size_t file_bytes;
    bundle *version; /* The last good one, held; or NULL. */
} bundle_entry;

typedef struct {
    bundle_entry *items; /* In order of name. */
    size_t count;
} bundle_list;

bool store_list(store *bundles, bundle_list *out, error *err);
void bundle_list_free(bundle_list *list);

/* Both take NULL. */
bundle *bundle_hold(const bundle *held);
void bundle_release(bundle *held);

const char *bundle_name(const bundle *held);

/* No two versions in a process share one, and none is 0. */
uint64_t bundle_serial(const bundle *held);

/* Of this version. */
model_usage *bundle_usage(bundle *held);

/* Its tensors, metadata and graph. A bundle with a graph is a model. */
const message *bundle_contents(const bundle *held);

/* NULL if it has no such tensor. The values are VALUES_BINARY or VALUES_OPAQUE. */
const wire_tensor *bundle_tensor(const bundle *held, const char *name);
/* The same, with an ERR_NOT_FOUND that names the nearest tensor. */
const wire_tensor *bundle_need(const bundle *held, const char *name, error *err);

/* The bundle's safetensors or ONNX file, and a tag, in quotes, that depends on those bytes alone.
 */
span bundle_file(const bundle *held);
const char *bundle_etag(const bundle *held);

#endif
