#include "sched/stage.h"

#include <stdlib.h>

bool stage_create(stage *self, int worker_slots) {
    self->ranges = aligned_alloc(_Alignof(tile_range), (size_t)worker_slots * sizeof *self->ranges);
    if (!self->ranges)
        return false;
    self->worker_slots = worker_slots;
    pthread_mutex_init(&self->moving, NULL);
    for (int worker_slot = 0; worker_slot < worker_slots; worker_slot++)
        pthread_mutex_init(&self->ranges[worker_slot].lock, NULL);
    return true;
}

void stage_destroy(stage *self) {
    for (int worker_slot = 0; worker_slot < self->worker_slots; worker_slot++)
        pthread_mutex_destroy(&self->ranges[worker_slot].lock);
    pthread_mutex_destroy(&self->moving);
    free(self->ranges);
}

void stage_partition(stage *self, int64_t tiles) {
    int64_t dealt = 0, each = tiles / self->worker_slots, spare = tiles % self->worker_slots;
    for (int worker_slot = 0; worker_slot < self->worker_slots; worker_slot++) {
        atomic_store_explicit(&self->ranges[worker_slot].next, dealt, memory_order_relaxed);
        dealt += each + (worker_slot < spare);
        self->ranges[worker_slot].end = dealt;
    }
    self->all_taken = false;
}

static bool take_first(tile_range *range, int64_t *tile) {
    pthread_mutex_lock(&range->lock);
    bool any = range->next < range->end;
    if (any)
        *tile = range->next++;
    pthread_mutex_unlock(&range->lock);
    return any;
}

/* NULL if all are empty. Other worker slots wait meanwhile, so it doesn't stop to lock each range:
 * while no tiles move, a range can only shrink. */
static tile_range *largest_range(stage *self) {
    tile_range *largest = NULL;
    int64_t most = 0;
    for (tile_range *range = self->ranges; range < self->ranges + self->worker_slots; range++) {
        int64_t left = range->end - range->next;
        if (left > most) {
            most = left;
            largest = range;
        }
    }
    return largest;
}

static void move_later_half(tile_range *from, tile_range *to) {
    pthread_mutex_lock(&from->lock);
    int64_t end = from->end, middle = from->next + (end - from->next) / 2;
    from->end = middle;
    pthread_mutex_unlock(&from->lock);
    pthread_mutex_lock(&to->lock);
    to->next = middle;
    to->end = end;
    pthread_mutex_unlock(&to->lock);
}

bool stage_take_tile(stage *self, int worker_slot, int64_t *tile) {
    tile_range *own = &self->ranges[worker_slot];
    bool taken = take_first(own, tile);
    if (taken || self->all_taken)
        return taken;
    pthread_mutex_lock(&self->moving);
    for (tile_range *other; !taken && (other = largest_range(self)); taken = take_first(own, tile))
        move_later_half(other, own);
    self->all_taken = !taken;
    pthread_mutex_unlock(&self->moving);
    return taken;
}
