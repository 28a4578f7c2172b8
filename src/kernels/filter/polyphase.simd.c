#include "kernels/filter/polyphase.h"

#include "kernels/filter/rows.h"
#include "kernels/simd/mask.h"
#include "kernels/simd/shuffle.h"

/* Longer sums are made of such parts, to stay within the error bound. */
enum { PART_VECTORS = 256 };

SPECIALIZED vec products(const real *input, const real *weights, int64_t vectors) {
    vec total = vec_zero();
    for (int64_t first = 0; first < vectors; first += PART_VECTORS) {
        vec part = vec_zero();
        for (int64_t i = first; i < min_i64(first + PART_VECTORS, vectors); i++)
            part = vec_fma(vec_load(input + i * LANES), vec_load(weights + i * LANES), part);
        total += part;
    }
    return total;
}

/* A lane without a tap is masked, since a NaN beside the window must not reach it. The first and
 * the last vector may be the same. */
SPECIALIZED void resample(const polyphase_run *given, bool has_last, int64_t inner) {
    const polyphase_run run = *given;
    const int64_t last = (inner + 1) * LANES, whole = run.down / run.up, part = run.down % run.up;
    const vec_int lanes = vec_lane_numbers(), in_first = lanes < (lane_int)min_i64(run.taps, LANES);
    const lane_mask heads[] = {lanes_where(in_first), lanes_where(in_first & (lanes > 0))};
    const lane_mask tail = lanes_where(lanes < (lane_int)(run.taps - last));
    int64_t phase = run.phase, start = 0;
    for (int64_t done = 0; done < run.count; done += LANES) {
        vec sums[LANES];
        UNROLL
        for (int i = 0; i < LANES; i++) {
            const real *input = (const real *)run.input + start,
                       *weights = (const real *)run.phases + phase * run.pitch;
            sums[i] = vec_fma(vec_load_kept(input, heads[phase >= run.long_phases]),
                              vec_load(weights), products(input + LANES, weights + LANES, inner));
            if (has_last)
                sums[i] =
                    vec_fma(vec_load_kept(input + last, tail), vec_load(weights + last), sums[i]);
            const bool wraps = phase + part >= run.up;
            phase += part - (run.up & -(int64_t)wraps);
            start += whole + wraps;
        }
        vec_totals(sums, LANES, (real *)run.output + done);
    }
}

/* It works in whole vectors of outputs, for which the input and the output have room. */
void SIMD_NAME(polyphase)(const polyphase_run *run) {
    const int64_t vectors = ceil_div(run->taps, LANES);
    if (vectors == 2)
        resample(run, true, 0);
    else
        resample(run, vectors > 1, max_i64(vectors - 2, 0));
}
