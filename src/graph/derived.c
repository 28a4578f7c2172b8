#include "graph/derived.h"

#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

struct derived {
    span key;
    derived_table *table;
    uint64_t serial;
    size_t bytes;
    size_t holders; /* Under the table's lock. */
    atomic_bool claimed;
    void *memory; /* Its claimant's. */
    const void *_Atomic data;
    char key_bytes[];
};

int compare_keys(const void *left, const void *right) {
    const span *a = left, *b = right;
    return a->size != b->size ? (a->size > b->size) - (a->size < b->size)
                              : memcmp(a->data, b->data, a->size);
}

static derived *insert(derived_table *table, span key, size_t bytes) {
    derived *added = calloc(1, sizeof *added + key.size);
    if (!added)
        return NULL;
    added->key = (span){memcpy(added->key_bytes, key.data, key.size), key.size};
    added->table = table;
    added->serial = ++table->serials;
    added->bytes = max_size(bytes, 1);
    if (tsearch(added, &table->by_key, compare_keys))
        return added;
    free(added);
    return NULL;
}

derived *derived_get(derived_table *table, span key, size_t bytes, error *err) {
    pthread_mutex_lock(&table->lock);
    derived **found = tfind(&key, &table->by_key, compare_keys);
    derived *held = found ? *found : insert(table, key, bytes);
    if (held)
        held->holders++;
    pthread_mutex_unlock(&table->lock);
    if (!held)
        (void)FAIL_OUT_OF_MEMORY(err);
    return held;
}

static void free_memory(derived *self) {
    free(self->memory);
    self->memory = NULL;
    store_return_spare(self->table->store, self->bytes);
}

void derived_release(derived *held) {
    if (!held)
        return;
    derived_table *table = held->table;
    pthread_mutex_lock(&table->lock);
    bool last = --held->holders == 0;
    if (last)
        tdelete(held, &table->by_key, compare_keys);
    pthread_mutex_unlock(&table->lock);
    if (!last)
        return;
    if (held->memory)
        free_memory(held);
    free(held);
}

uint64_t derived_serial(const derived *held) {
    return held ? held->serial : 0;
}

const void *derived_data(const derived *held) {
    return held ? held->data : NULL;
}

void *derived_begin(derived *held) {
    if (!held || atomic_exchange(&held->claimed, true))
        return NULL;
    if (!store_take_spare(held->table->store, held->bytes)) {
        held->claimed = false;
        return NULL;
    }
    void *memory = held->memory = allocate_lasting(held->bytes);
    if (!memory)
        derived_finish(held, false);
    return memory;
}

void derived_finish(derived *begun, bool made) {
    if (made) {
        begun->data = begun->memory;
        return;
    }
    free_memory(begun);
    begun->claimed = false;
}
