/* A running maximum in each lane, by pooling's rules. */
#ifndef CONVD_KERNELS_POOL_MAXIMUM_H
#define CONVD_KERNELS_POOL_MAXIMUM_H

#include <math.h>

#include "kernels/simd/vec.h"

typedef struct {
    vec value;
    vec_int tag; /* Says which candidate `value` is. */
} lane_maximum;

SPECIALIZED lane_maximum maximum_start(lane_int tag) {
    return (lane_maximum){vec_splat(-INFINITY), (vec_int){0} + tag};
}

/* A tie keeps the earlier value, and a NaN always wins. */
SPECIALIZED lane_maximum maximum_with(lane_maximum best, vec value, lane_int tag) {
    // NOLINTNEXTLINE(misc-redundant-expression): true for NaN alone.
    vec_int wins = (vec_int)(value > best.value) | (vec_int)(value != value);
    return (lane_maximum){vec_select(wins, value, best.value), (wins & tag) | (~wins & best.tag)};
}

SPECIALIZED void store_indices(int64_t *to, vec_int indices, int64_t count) {
    lane_int lanes[LANES];
    memcpy(lanes, &indices, sizeof lanes);
    if (count == LANES)
        for (int lane = 0; lane < LANES; lane++)
            to[lane] = lanes[lane];
    else
        for (int lane = 0; lane < count; lane++)
            to[lane] = lanes[lane];
}

#endif
