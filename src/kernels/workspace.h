/* What a kernel runs with: a team and scratch that the caller owns. */
#ifndef CONVD_KERNELS_WORKSPACE_H
#define CONVD_KERNELS_WORKSPACE_H

#include "base/arena.h"
#include "kernels/parallel.h"

/* Both saturate. */
typedef struct {
    size_t shared;   /* Bytes that all tiles see. */
    size_t per_slot; /* Bytes that one tile has to itself while it runs. */
} scratch_size;

/* Scratch is aligned to CACHE_LINE and starts out as garbage. */
typedef struct {
    team *team;
    char *shared;
    char *worker_slots;
    size_t slot_bytes;
} workspace;

static inline size_t scratch_bytes(scratch_size size, int worker_slots) {
    return size_add(size_round_up(size.shared, CACHE_LINE),
                    size_mul(size_round_up(size.per_slot, CACHE_LINE), (size_t)worker_slots));
}

/* Enough for either, run one after the other. */
static inline scratch_size scratch_max(scratch_size a, scratch_size b) {
    return (scratch_size){max_size(a.shared, b.shared), max_size(a.per_slot, b.per_slot)};
}

/* `memory` holds scratch_bytes(size, team_slots(crew)). */
static inline workspace workspace_over(char *memory, scratch_size size, team *crew) {
    return (workspace){.team = crew,
                       .shared = memory,
                       .worker_slots = memory + size_round_up(size.shared, CACHE_LINE),
                       .slot_bytes = size_round_up(size.per_slot, CACHE_LINE)};
}

/* Without the first bytes of the shared scratch, which are whole cache lines. */
static inline workspace workspace_after(const workspace *space, size_t bytes) {
    workspace rest = *space;
    rest.shared += bytes;
    return rest;
}

static inline void *workspace_slot(const workspace *space, int worker_slot) {
    char *memory = space->worker_slots + (size_t)worker_slot * space->slot_bytes;
    if (!memory) /* Tells static analysis that an arena over it isn't one that only measures. */
        __builtin_unreachable();
    return memory;
}

#endif
