/* The check of indices that a request brings. */
#include <stdatomic.h>

#include "kernels/pool/pooling.h"

enum { INDICES_IN_TILE = 1 << 15 };

typedef struct {
    const int64_t *indices;
    int64_t count, pixels;
    atomic_bool *found;
} index_check;

/* Negative for a stray one. It has no comparison, so it vectorises with any instruction set. */
static int64_t stray_sign(int64_t index, int64_t pixels) {
    return (int64_t)(((uint64_t)index + 1) | ((uint64_t)pixels - 1 - (uint64_t)index));
}

static void check_tile(const void *context, int64_t tile, int seat) {
    (void)seat;
    const index_check *check = context;
    range part = range_piece(tile, INDICES_IN_TILE, check->count);
    int64_t signs = 0;
#pragma GCC unroll 4
    for (int64_t i = part.begin; i < part.end; i++)
        signs |= stray_sign(check->indices[i], check->pixels);
    if (signs < 0)
        *check->found = true;
}

int64_t pooling_stray_index(team *crew, const int64_t *indices, int64_t count, int64_t pixels) {
    atomic_bool found = false;
    team_run(crew, ceil_div(count, INDICES_IN_TILE), check_tile,
             &(index_check){indices, count, pixels, &found});
    for (int64_t i = 0; found && i < count; i++)
        if (stray_sign(indices[i], pixels) < 0)
            return i;
    return -1;
}
