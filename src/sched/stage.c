#include "sched/stage.h"

#include <stdlib.h>

bool stage_create(stage *self, int seats) {
    self->shares = aligned_alloc(_Alignof(tile_share), (size_t)seats * sizeof *self->shares);
    if (!self->shares)
        return false;
    self->seats = seats;
    pthread_mutex_init(&self->moving, NULL);
    for (int seat = 0; seat < seats; seat++)
        pthread_mutex_init(&self->shares[seat].lock, NULL);
    return true;
}

void stage_destroy(stage *self) {
    for (int seat = 0; seat < self->seats; seat++)
        pthread_mutex_destroy(&self->shares[seat].lock);
    pthread_mutex_destroy(&self->moving);
    free(self->shares);
}

void stage_deal(stage *self, int64_t tiles) {
    int64_t dealt = 0, each = tiles / self->seats, spare = tiles % self->seats;
    for (int seat = 0; seat < self->seats; seat++) {
        atomic_store_explicit(&self->shares[seat].next, dealt, memory_order_relaxed);
        dealt += each + (seat < spare);
        self->shares[seat].end = dealt;
    }
    self->all_taken = false;
}

static bool take_first(tile_share *share, int64_t *tile) {
    pthread_mutex_lock(&share->lock);
    bool any = share->next < share->end;
    if (any)
        *tile = share->next++;
    pthread_mutex_unlock(&share->lock);
    return any;
}

/* NULL if all are empty. Other seats wait meanwhile, so it doesn't stop to lock each share: while
 * no tiles move, a share can only shrink. */
static tile_share *largest_share(stage *self) {
    tile_share *largest = NULL;
    int64_t most = 0;
    for (tile_share *share = self->shares; share < self->shares + self->seats; share++) {
        int64_t left = share->end - share->next;
        if (left > most) {
            most = left;
            largest = share;
        }
    }
    return largest;
}

static void move_later_half(tile_share *from, tile_share *to) {
    pthread_mutex_lock(&from->lock);
    int64_t end = from->end, middle = from->next + (end - from->next) / 2;
    from->end = middle;
    pthread_mutex_unlock(&from->lock);
    pthread_mutex_lock(&to->lock);
    to->next = middle;
    to->end = end;
    pthread_mutex_unlock(&to->lock);
}

bool stage_take_tile(stage *self, int seat, int64_t *tile) {
    tile_share *own = &self->shares[seat];
    bool taken = take_first(own, tile);
    if (taken || self->all_taken)
        return taken;
    pthread_mutex_lock(&self->moving);
    for (tile_share *other; !taken && (other = largest_share(self)); taken = take_first(own, tile))
        move_later_half(other, own);
    self->all_taken = !taken;
    pthread_mutex_unlock(&self->moving);
    return taken;
}
