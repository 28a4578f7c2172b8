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

/* GCC doesn't see that a condition fills its lanes, which lets AVX2 blend in one instruction. */
SPECIALIZED vec blend(vec_int condition, vec if_true, vec if_false) {
#if defined(USE_AVX2)
    return X86(_mm256_blendv)(if_false, if_true, (vec)condition);
#else
    return vec_select(condition, if_true, if_false);
#endif
}

SPECIALIZED lane_maximum later_if(vec_int wins, lane_maximum earlier, lane_maximum later) {
    return (lane_maximum){blend(wins, later.value, earlier.value),
                          (vec_int)blend(wins, (vec)later.tag, (vec)earlier.tag)};
}

SPECIALIZED vec_int is_nan(vec value) {
    return (vec_int)(value != value); // NOLINT(misc-redundant-expression)
}

/* A tie keeps the earlier value, and a NaN always wins. */
SPECIALIZED vec_int beats(vec later, vec earlier) {
    return (vec_int)(later > earlier) | is_nan(later);
}

SPECIALIZED lane_maximum maximum_with(lane_maximum best, vec value, lane_int tag) {
    return later_if(beats(value, best.value), best, (lane_maximum){value, (vec_int){0} + tag});
}

/* Only KEEP_EXACT is right where some value isn't finite. It is the slowest, so it is kept for
 * that. */
typedef enum { KEEP_SUM, KEEP_MAXIMUM, KEEP_INDEX, KEEP_EXACT } keeping;

SPECIALIZED lane_maximum nothing_kept(keeping keep) {
    return keep == KEEP_SUM ? (lane_maximum){0} : maximum_start(-1);
}

/* A sum is kept in `value`. */
SPECIALIZED lane_maximum combined(lane_maximum earlier, lane_maximum later, keeping keep) {
    if (keep == KEEP_SUM)
        return (lane_maximum){.value = earlier.value + later.value};
    if (keep == KEEP_EXACT)
        return later_if(beats(later.value, earlier.value) | (earlier.tag < 0), earlier, later);
    if (keep == KEEP_MAXIMUM)
        return (lane_maximum){.value = vec_max(later.value, earlier.value)};
    vec_int wins = (vec_int)(later.value > earlier.value);
    return (lane_maximum){vec_max(later.value, earlier.value), later_if(wins, earlier, later).tag};
}

SPECIALIZED void store_indices(int64_t *to, vec_int indices, int64_t count) {
    typedef int64_t wide_indices
        __attribute__((vector_size(LANES * sizeof(int64_t)), aligned(sizeof(int64_t))));
    if (count == LANES)
        *(wide_indices *)to = __builtin_convertvector(indices, wide_indices);
    else
        for (int lane = 0; lane < count; lane++)
            to[lane] = indices[lane];
}

#endif
