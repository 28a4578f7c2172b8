/* A wave is the blocks of a weight gradient that run at once, each adding to taps of its own. */
#ifndef CONVD_KERNELS_CONV_WINOGRAD_WAVE_H
#define CONVD_KERNELS_CONV_WINOGRAD_WAVE_H

#include "kernels/conv/winograd/filter.h"

/* Enough to keep many cores busy, and few enough that their taps stay in a share of L3. */
enum { WAVE_BLOCKS = 32, WAVE_VECTORS = 4 * MIB / VEC_BYTES };

typedef struct {
    int64_t groups, blocks;
} wave_size;

static inline int64_t group_vectors(const winograd_plan *plan) {
    return count_mul(count_mul(plan->panels, plan->chunks), staged_vectors(plan));
}

static inline wave_size wave_size_of(const winograd_plan *plan) {
    if (plan->blocks == 1)
        return (wave_size){plan->groups, 1};
    int64_t room = clamp_i64(WAVE_VECTORS / group_vectors(plan) & -2, 1, WAVE_BLOCKS);
    int64_t blocks = min_i64(plan->blocks, room);
    return (wave_size){min_i64(plan->groups, room / blocks), blocks};
}

#endif
