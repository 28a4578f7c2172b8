#include "kernels/filter/ranks.h"

#include "kernels/filter/keys.h"

enum { PLACE_LANES = VEC_BYTES / sizeof(uint32_t) };

/* A bit for each lane. */
SPECIALIZED uint64_t lanes_below(vec_u32 values, uint32_t limit) {
#if defined(USE_AVX512)
    return _mm512_cmplt_epu32_mask((__m512i)values, _mm512_set1_epi32((int)limit));
#elif defined(USE_AVX2)
    return (uint64_t)_mm256_movemask_ps((__m256)(values < limit));
#else
    uint64_t bits = 0;
    UNROLL
    for (int lane = 0; lane < PLACE_LANES; lane++)
        bits |= (uint64_t)(values[lane] < limit) << lane;
    return bits;
#endif
}

SPECIALIZED int64_t count_below(const int32_t *ranks, place_set set, int32_t limit) {
    int64_t count = 0;
    for (const place_run *run = set.runs; run < set.runs + set.count; run++) {
        uint64_t below = 0;
        UNROLL
        for (int i = 0; i < RUN_PLACES; i += PLACE_LANES)
            below |= lanes_below((vec_u32)keys_load(ranks + run->offset + i), (uint32_t)limit) << i;
        count += __builtin_popcountll(below & run->mask);
    }
    return count;
}

/* The count for the window at `ranks`, from that for the one before it, unless it is the first. */
SPECIALIZED int64_t recount(const rank_window *window, const int32_t *ranks, bool is_first,
                            int64_t count, int32_t limit) {
    if (is_first)
        return count_below(ranks, window->whole, limit);
    return count + count_below(ranks - window->step, window->entering, limit) -
           count_below(ranks - window->step, window->leaving, limit);
}

/* A bit for each of PIVOT_STEP places that is in the window at `first`. A place to its left or
 * above it borrows from the next axis, and so lands past the window's end on its own. */
SPECIALIZED uint64_t places_held(const rank_window *window, const int32_t *places, uint32_t first) {
    uint64_t held = 0;
    if (window->holds) {
        for (int i = 0; i < PIVOT_STEP; i++) {
            const int64_t offset = (uint32_t)places[i] - first;
            held |= (uint64_t)window->holds[min_i64(offset, window->length)] << i;
        }
        return held;
    }
    const int64_t *pitch = window->pitch, *span = window->span;
    UNROLL
    for (int i = 0; i < PIVOT_STEP; i += PLACE_LANES) {
        const vec_u32 offsets = (vec_u32)keys_load(places + i) - first;
        held |= (lanes_below(offsets & (uint32_t)(pitch[AXIS_H] - 1), (uint32_t)span[AXIS_W]) &
                 lanes_below(offsets & (uint32_t)(pitch[AXIS_D] - 1),
                             (uint32_t)(span[AXIS_H] * pitch[AXIS_H])) &
                 lanes_below(offsets, (uint32_t)window->length))
                << i;
    }
    return held;
}

/* By halving, since a loop of varying length would be mispredicted. */
SPECIALIZED int nth_bit(uint64_t bits, int64_t n) {
    int at = 0;
    UNROLL
    for (int width = 32; width > 0; width /= 2) {
        const int64_t low = __builtin_popcountll(bits >> at & (((uint64_t)1 << width) - 1));
        const int64_t passes = -(int64_t)(n >= low);
        n -= low & passes;
        at += width & (int)passes;
    }
    return at;
}

typedef struct {
    int32_t rank;
    int64_t below; /* Of the window's ranks. */
} rank_pivot;

SPECIALIZED int32_t find_place(const rank_window *window, const int32_t *places, uint32_t first,
                               rank_pivot *pivot, int64_t wanted) {
    uint64_t held;
    if (pivot->below > wanted) {
        do {
            pivot->rank -= PIVOT_STEP;
            held = places_held(window, places + pivot->rank, first);
            pivot->below -= __builtin_popcountll(held);
        } while (pivot->below > wanted);
    } else {
        for (;; pivot->rank += PIVOT_STEP) {
            held = places_held(window, places + pivot->rank, first);
            if (pivot->below + __builtin_popcountll(held) > wanted)
                break;
            pivot->below += __builtin_popcountll(held);
        }
    }
    return places[pivot->rank + nth_bit(held, wanted - pivot->below)];
}

void SIMD_NAME(select_ranks)(const rank_block *block) {
    const rank_block line = *block;
    const rank_window window = *line.window;
    rank_pivot pivot = {*line.pivot, 0};
    int64_t present = window.taps, numbers = 0;
    for (int64_t i = 0; i < line.count; i++) {
        const int64_t first = line.first + i * window.step;
        const int32_t *ranks = line.ranks + first;
        pivot.below = recount(&window, ranks, i == 0, pivot.below, pivot.rank);
        if (line.is_partial)
            present = recount(&window, ranks, i == 0, present, NO_RANK);
        numbers = line.numbers == NO_RANK ? present
                                          : recount(&window, ranks, i == 0, numbers, line.numbers);
        line.medians[i * line.median_step] =
            present == 0 || numbers < present
                ? NO_RANK
                : find_place(&window, line.places, (uint32_t)first, &pivot, (present - 1) / 2);
        if (i == 0)
            *line.pivot = pivot.rank;
    }
}
