#include "jobs/bundles.h"

#include <stdlib.h>
#include <string.h>

typedef struct held_bundle {
    bundle *bundle;
    struct held_bundle *next;
    char name[];
} held_bundle;

const bundle *bundles_hold(held_bundles *self, span name, error *err) {
    for (const held_bundle *held = self->first; held; held = held->next)
        if (strncmp(held->name, name.data, name.size) == 0 && !held->name[name.size])
            return held->bundle;

    held_bundle *held = calloc(1, sizeof *held + name.size + 1);
    if (!held) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    memcpy(held->name, name.data, name.size);
    if (self->store)
        held->bundle = store_get(self->store, held->name, err);
    else
        error_set(err, ERR_NOT_FOUND, NULL, "there is no bundle \"%.128s\"", held->name);
    if (!held->bundle) {
        free(held);
        return NULL;
    }
    held->next = self->first;
    self->first = held;
    return held->bundle;
}

void bundles_release(held_bundles *self) {
    while (self->first) {
        held_bundle *held = self->first;
        self->first = held->next;
        bundle_release(held->bundle);
        free(held);
    }
}
