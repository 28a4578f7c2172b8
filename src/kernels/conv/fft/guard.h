/* The guard of the forward pass and the input gradient, which works on each pair of boxes while it
 * is in the cache. Ordinary data passes two quick checks, one on either side of the transforms. */
#ifndef CONVD_KERNELS_CONV_FFT_GUARD_H
#define CONVD_KERNELS_CONV_FFT_GUARD_H

#include "kernels/conv/fft/bitmap.h"
#include "kernels/conv/fft/overlap_save.h"
#include "kernels/conv/guard/guard.h"

typedef struct {
    const fft_plan *plan;
    const fft_tables *tables;
    const filter_summary *filter;
    box_overlap taps;
    range live[AXES]; /* The filter's, in the grid's order. */
    double noise;
    double least_ratio; /* Of a window's largest magnitude to its pair's. */
    magnitude_range allowed;
    atomic_bool fractional_filter;
} fft_guard;

/* False if no transform can take this filter. */
#define fft_guard_init SIMD_NAME(fft_guard_init)
bool fft_guard_init(fft_guard *guard, const fft_plan *plan, const fft_tables *tables,
                    const filter_summary *filter);

/* Sees each filter's box, before any pair meets it. */
#define fft_guard_watch_filter SIMD_NAME(fft_guard_watch_filter)
void fft_guard_watch_filter(fft_guard *guard, const real *box);

typedef struct {
    fft_signal source, spare;
    bitmap wanted, pending, loud, chosen;
} fft_guard_slot;

#define fft_guard_slot_take SIMD_NAME(fft_guard_slot_take)
fft_guard_slot fft_guard_slot_take(arena *from, const fft_plan *plan);

/* Notes which points of the two boxes are results. */
#define fft_guard_begin_pair SIMD_NAME(fft_guard_begin_pair)
void fft_guard_begin_pair(const fft_plan *plan, fft_guard_slot *worker_slot,
                          const box_overlap results[2]);

/* Of a pair, in all its source channels. */
typedef struct {
    real peak;            /* Infinite if a value isn't finite. */
    bool whole, positive; /* The filter is too, so the promise for such data applies. */
} fft_levels;

/* One pair of one result channel. All three point at the first source channel's. */
typedef struct {
    int64_t pair;
    const real *source, *weight;
    real *spectra;
} fft_convolution;

/* Sees each source channel in turn, before its transform. False if the results will be wrong. */
#define fft_guard_admit SIMD_NAME(fft_guard_admit)
bool fft_guard_admit(const fft_guard *guard, fft_guard_slot *worker_slot, fft_signal source,
                     int64_t read, fft_levels *levels);

/* Sees the results of a pair that was admitted, and rounds whole ones. False if some are wrong. */
#define fft_guard_accept SIMD_NAME(fft_guard_accept)
bool fft_guard_accept(const fft_guard *guard, fft_guard_slot *worker_slot,
                      const fft_convolution *one, const fft_levels *levels, fft_signal results);

/* The careful way to the results. False if the direct kernels would be quicker. */
#define fft_guard_recompute SIMD_NAME(fft_guard_recompute)
bool fft_guard_recompute(const fft_guard *guard, fft_guard_slot *worker_slot,
                         const fft_convolution *one, fft_signal results);

#endif
