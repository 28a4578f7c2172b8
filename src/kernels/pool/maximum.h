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

SPECIALIZED vec_int select_tag(vec_int condition, vec_int if_true, vec_int if_false) {
#if defined(USE_AVX2)
    return (vec_int)X86(_mm256_blendv)((vec)if_false, (vec)if_true, (vec)condition);
#else
    return (condition & if_true) | (~condition & if_false);
#endif
}

/* `a` where it is less, else `b`. */
SPECIALIZED vec vec_min(vec a, vec b) {
#if defined(USE_AVX512)
    return X86(_mm512_min)(a, b);
#elif defined(USE_AVX2)
    return X86(_mm256_min)(a, b);
#else
    return vec_select((vec_int)(a < b), a, b);
#endif
}

/* A tie keeps the earlier value, and a NaN always wins. */
SPECIALIZED vec_int beats(vec later, vec earlier) {
    // NOLINTNEXTLINE(misc-redundant-expression): true for NaN alone.
    return (vec_int)(later > earlier) | (vec_int)(later != later);
}

SPECIALIZED lane_maximum maximum_with(lane_maximum best, vec value, lane_int tag) {
    vec_int wins = beats(value, best.value);
    return (lane_maximum){vec_select(wins, value, best.value),
                          select_tag(wins, (vec_int){0} + tag, best.tag)};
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
    if (keep == KEEP_EXACT) {
        vec_int wins = beats(later.value, earlier.value) | (earlier.tag < 0);
        return (lane_maximum){vec_select(wins, later.value, earlier.value),
                              select_tag(wins, later.tag, earlier.tag)};
    }
    if (keep == KEEP_MAXIMUM)
        return (lane_maximum){.value = vec_max(later.value, earlier.value)};
    vec_int wins = (vec_int)(later.value > earlier.value);
    return (lane_maximum){vec_max(later.value, earlier.value),
                          select_tag(wins, later.tag, earlier.tag)};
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
