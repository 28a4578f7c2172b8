/* Executables that are kept for the next request like the one they were compiled for. They, and
 * their constants, take room that the store has to spare: one goes when a bundle that it reads is
 * replaced, and the least recently used go when a bundle needs the room. Thread-safe. */
#ifndef CONVD_GRAPH_CACHE_H
#define CONVD_GRAPH_CACHE_H

#include "graph/executable.h"

typedef struct graph_cache graph_cache;

/* A store has at most one. NULL if out of memory. */
graph_cache *graph_cache_create(store *bundles);
/* Every executable must have been released, and the store still be open. Takes NULL. */
void graph_cache_free(graph_cache *self);

/* For graph_options. */
derived_table *graph_cache_constants(graph_cache *self);

/* Held; or NULL. */
executable *graph_cache_find(graph_cache *self, span key);

/* Keeps a new executable in place of any other of that key, if there is room. */
void graph_cache_keep(graph_cache *self, span key, executable *compiled);

#endif
