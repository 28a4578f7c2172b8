#include "graph/cache.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"

/* An executable that so many lookups have passed over gives its room to a newer one. */
enum { IDLE_LOOKUPS = 1024 };

typedef struct cache_entry {
    span key;
    executable *program;
    struct lru *list;
    uint64_t last_lookup;
    TAILQ_ENTRY(cache_entry) link;
    char key_bytes[];
} cache_entry;

/* Clients choose the shapes, so each list is bounded. */
typedef struct lru {
    TAILQ_HEAD(entry_list, cache_entry) entries; /* Least recently used first. */
    size_t count, most, bytes, most_bytes;
} lru;

/* Those that read no bundle are quick to compile again, and mustn't push out packed weights. */
enum { WITHOUT_BUNDLES, WITH_BUNDLES, LISTS };

struct graph_cache {
    derived_table constants;
    pthread_mutex_t lock; /* Guards all below. Nothing is released while it is held. */
    void *by_key;
    lru lists[LISTS];
    uint64_t lookups;
};

static void unlist(graph_cache *self, cache_entry *gone, struct entry_list *into) {
    tdelete(gone, &self->by_key, compare_keys);
    TAILQ_REMOVE(&gone->list->entries, gone, link);
    gone->list->count--;
    gone->list->bytes -= gone->program->store_bytes;
    TAILQ_INSERT_TAIL(into, gone, link);
}

static void unlock_and_free(graph_cache *self, struct entry_list *gone) {
    pthread_mutex_unlock(&self->lock);
    for (cache_entry *one = TAILQ_FIRST(gone), *next; one; one = next) {
        next = TAILQ_NEXT(one, link);
        executable_release(one->program);
        free(one);
    }
}

static bool evict_one(void *context, bool only_idle) {
    graph_cache *self = context;
    struct entry_list gone = TAILQ_HEAD_INITIALIZER(gone);
    pthread_mutex_lock(&self->lock);
    for (int list = 0; list < LISTS && TAILQ_EMPTY(&gone); list++) {
        cache_entry *oldest = TAILQ_FIRST(&self->lists[list].entries);
        if (oldest && (!only_idle || self->lookups - oldest->last_lookup >= IDLE_LOOKUPS))
            unlist(self, oldest, &gone);
    }
    const bool evicted = !TAILQ_EMPTY(&gone);
    unlock_and_free(self, &gone);
    return evicted;
}

static bool reads_version(const executable *program, uint64_t version) {
    const graph_bundle *read;
    SLIST_FOREACH(read, &program->graph->bundles, link) {
        if (read->version == version)
            return true;
    }
    return false;
}

static void forget_version(void *context, uint64_t version) {
    graph_cache *self = context;
    struct entry_list gone = TAILQ_HEAD_INITIALIZER(gone);
    pthread_mutex_lock(&self->lock);
    for (cache_entry *one = TAILQ_FIRST(&self->lists[WITH_BUNDLES].entries), *next; one;
         one = next) {
        next = TAILQ_NEXT(one, link);
        if (reads_version(one->program, version))
            unlist(self, one, &gone);
    }
    unlock_and_free(self, &gone);
}

graph_cache *graph_cache_create(store *bundles) {
    graph_cache *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->constants = (derived_table){bundles, .lock = PTHREAD_MUTEX_INITIALIZER};
    self->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    self->lists[WITHOUT_BUNDLES] = (lru){.most = 256, .most_bytes = 8 * MIB};
    self->lists[WITH_BUNDLES] = (lru){.most = 512, .most_bytes = SIZE_MAX};
    for (int list = 0; list < LISTS; list++)
        TAILQ_INIT(&self->lists[list].entries);
    store_set_cache(bundles, (store_cache){evict_one, forget_version, self});
    return self;
}

void graph_cache_free(graph_cache *self) {
    if (!self)
        return;
    store_set_cache(self->constants.store, (store_cache){0});
    while (evict_one(self, false))
        continue;
    free(self);
}

derived_table *graph_cache_constants(graph_cache *self) {
    return &self->constants;
}

executable *graph_cache_find(graph_cache *self, span key) {
    pthread_mutex_lock(&self->lock);
    self->lookups++;
    cache_entry **found = tfind(&key, &self->by_key, compare_keys);
    executable *program = found ? executable_hold((*found)->program) : NULL;
    if (found) {
        (*found)->last_lookup = self->lookups;
        TAILQ_REMOVE(&(*found)->list->entries, *found, link);
        TAILQ_INSERT_TAIL(&(*found)->list->entries, *found, link);
    }
    pthread_mutex_unlock(&self->lock);
    return program;
}

/* Takes over the entry. */
static void insert(graph_cache *self, cache_entry *added) {
    lru *list = added->list;
    struct entry_list gone = TAILQ_HEAD_INITIALIZER(gone);
    pthread_mutex_lock(&self->lock);
    cache_entry **same = tfind(added, &self->by_key, compare_keys);
    if (same)
        unlist(self, *same, &gone);
    const bool listed = tsearch(added, &self->by_key, compare_keys) != NULL;
    TAILQ_INSERT_TAIL(listed ? &list->entries : &gone, added, link);
    added->last_lookup = self->lookups;
    list->count += listed;
    list->bytes += listed ? added->program->store_bytes : 0;
    while (list->count > list->most || list->bytes > list->most_bytes)
        unlist(self, TAILQ_FIRST(&list->entries), &gone);
    unlock_and_free(self, &gone);
}

void graph_cache_keep(graph_cache *self, span key, executable *compiled) {
    graph *source = compiled->graph;
    store *bundles = self->constants.store;
    lru *list = &self->lists[SLIST_EMPTY(&source->bundles) ? WITHOUT_BUNDLES : WITH_BUNDLES];
    const size_t bytes = source->memory.bytes + source->shared_key_bytes + key.size;
    if (bytes > list->most_bytes || !store_take_spare(bundles, bytes))
        return;
    compiled->store = bundles;
    compiled->store_bytes = bytes;
    if (source->charged)
        budget_refund(source->charged);
    source->charged = 0;

    cache_entry *added = malloc(sizeof *added + key.size);
    if (!added)
        return;
    *added = (cache_entry){{added->key_bytes, key.size}, executable_hold(compiled), .list = list};
    memcpy(added->key_bytes, key.data, key.size);
    insert(self, added);
    /* A version that was replaced meanwhile has been forgotten already, and won't be again. */
    const graph_bundle *read;
    SLIST_FOREACH(read, &source->bundles, link) {
        if (!store_is_current(bundles, read->name, read->version))
            forget_version(self, read->version);
    }
}
