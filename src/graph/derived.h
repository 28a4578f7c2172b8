/* Constants that are made from stored tensors: converted, folded or packed weights. Executables
 * that would make the same one share it, and it lasts as long as any of them. Its bytes take room
 * that the store has to spare. All of it is thread-safe, and takes NULL for a constant. */
#ifndef CONVD_GRAPH_DERIVED_H
#define CONVD_GRAPH_DERIVED_H

#include <pthread.h>

#include "store/store.h"

typedef struct derived derived;

typedef struct {
    store *store;
    pthread_mutex_t lock;
    void *by_key; /* For tsearch. */
    uint64_t serials;
} derived_table;

/* The constant that `key` describes, held. NULL if out of memory. */
derived *derived_get(derived_table *table, span key, size_t bytes, error *err);
void derived_release(derived *held);

/* No two share one, and only NULL's is 0. */
uint64_t derived_serial(const derived *held);

/* NULL until it has been made, and the same from then on. It takes no lock. */
const void *derived_data(const derived *held);

/* Memory in which the caller alone is to make it. NULL if it is made or being made, or if there is
 * no room: the job then does without, rather than wait. */
void *derived_begin(derived *held);
void derived_finish(derived *begun, bool made);

/* Orders things that start with a span by its bytes, for tsearch. */
int compare_keys(const void *left, const void *right);

#endif
