/* Bundles: named, immutable sets of tensors that stay in the daemon. All of it is thread-safe. */
#ifndef CONVD_STORE_STORE_H
#define CONVD_STORE_STORE_H

#include "codec/message.h"

typedef struct store store;

/* One version of a bundle. Holding it keeps it alive when it is replaced or deleted. */
typedef struct bundle bundle;

typedef struct {
    const char *folder; /* NULL keeps bundles in memory only. */
    size_t max_bytes;
} store_options;

/* NULL on failure. */
store *store_open(const store_options *options, error *err);
void store_close(store *bundles);

size_t store_bytes_in_use(store *bundles);

/* The current version, held until bundle_release. NULL, with ERR_NOT_FOUND, if there is none. */
bundle *store_get(store *bundles, const char *name, error *err);
void bundle_release(bundle *held);

/* NULL if it has no such tensor. The values are VALUES_BINARY. */
const wire_tensor *bundle_tensor(const bundle *held, const char *name);

#endif
