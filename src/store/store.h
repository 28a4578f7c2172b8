/* Bundles: named, immutable sets of tensors that stay in the daemon. All of it is thread-safe. */
#ifndef CONVD_STORE_STORE_H
#define CONVD_STORE_STORE_H

#include "codec/message.h"

enum { MAX_BUNDLE_NAME = 128 };

typedef struct store store;

/* One version of a bundle. Holding it keeps it alive when it is replaced or deleted. */
typedef struct bundle bundle;

typedef struct {
    const char *folder; /* NULL keeps bundles in memory only. */
    size_t max_bytes;
} store_options;

/* Makes the folder if it is missing, and loads what it holds. NULL on failure. */
store *store_open(const store_options *options, error *err);
/* Every bundle must have been released. Takes NULL. */
void store_close(store *bundles);

size_t store_bytes_in_use(store *bundles);

/* ERR_INVALID_PARAM unless a bundle may have this name. */
bool store_check_name(const char *name, error *err);

/* The current version, held until bundle_release. NULL, with ERR_NOT_FOUND, if there is none. */
bundle *store_get(store *bundles, const char *name, error *err);

/* Stores `parsed`, which was read from `body`, and returns the new version, held. On failure it
 * returns NULL, and the old version is intact. */
bundle *store_put(store *bundles, const char *name, const message *parsed, span body,
                  bool *replaced, error *err);

bool store_delete(store *bundles, const char *name, error *err);

typedef struct {
    bundle **items; /* In order of name, each held. */
    size_t count;
} bundle_list;

bool store_list(store *bundles, bundle_list *out, error *err);
void bundle_list_free(bundle_list *list);

/* Takes NULL. */
void bundle_release(bundle *held);

const char *bundle_name(const bundle *held);

/* No two versions in a process share one, and none is 0. */
uint64_t bundle_serial(const bundle *held);

/* Its tensors, metadata and graph. A bundle with a graph is a model. */
const message *bundle_contents(const bundle *held);

/* NULL if it has no such tensor. The values are VALUES_BINARY. */
const wire_tensor *bundle_tensor(const bundle *held, const char *name);
/* The same, with an ERR_NOT_FOUND that names the nearest tensor. */
const wire_tensor *bundle_need(const bundle *held, const char *name, error *err);

/* The bundle as a safetensors file, and a tag, in quotes, that depends on those bytes alone. */
span bundle_file(const bundle *held);
const char *bundle_etag(const bundle *held);

#endif
