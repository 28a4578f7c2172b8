#include "kernels/filter/polyphase.h"

#include "kernels/filter/rows.h"
#include "kernels/simd/vec.h"

enum { PERIODS_AT_ONCE = 8 };

/* Gives a probe of the results. A block that passes its period's end gives the next one's first. */
SPECIALIZED vec resample_periods(const polyphase_run *run, int64_t first, int periods) {
    const int64_t outputs = min_i64(run->period, run->count - first * run->period);
    const vec *weights = run->blocks;
    vec probe = vec_zero();
    for (int64_t block = 0; block * LANES < outputs; block++) {
        const real *input = (const real *)run->input + first * run->advance + run->starts[block];
        vec sums[PERIODS_AT_ONCE];
        UNROLL
        for (int i = 0; i < periods; i++)
            sums[i] = vec_zero();
        for (int64_t column = 0; column < run->band; column++, weights++) {
            UNROLL
            for (int i = 0; i < periods; i++)
                sums[i] = vec_fma(vec_splat(input[i * run->advance + column]), *weights, sums[i]);
        }
        UNROLL
        for (int i = 0; i < periods; i++) {
            vec_store((real *)run->output + (first + i) * run->period + block * LANES, sums[i]);
            probe = vec_probe(probe, sums[i]);
        }
    }
    return probe;
}

bool SIMD_NAME(polyphase)(const polyphase_run *given) {
    const polyphase_run run = *given;
    vec probe = vec_zero();
    int64_t done = 0;
    for (; (done + PERIODS_AT_ONCE) * run.period <= run.count; done += PERIODS_AT_ONCE)
        probe += resample_periods(&run, done, PERIODS_AT_ONCE);
    for (; done * run.period < run.count; done++)
        probe += resample_periods(&run, done, 1);
    return vec_probe_finite(probe);
}
