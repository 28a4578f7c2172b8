/* The bundles that a job reads. It keeps one version of each, however often it is named. */
#ifndef CONVD_JOBS_BUNDLES_H
#define CONVD_JOBS_BUNDLES_H

#include "store/store.h"

/* Starts zeroed, but for the store, which may be NULL. */
typedef struct {
    store *store;
    struct held_bundle *first;
} held_bundles;

/* NULL on failure. */
const bundle *bundles_hold(held_bundles *self, span name, error *err);
void bundles_release(held_bundles *self);

#endif
