/* Adding gradients at their indices, for those that point into some of an image's pixels. */
#ifndef CONVD_KERNELS_POOL_SCATTER_H
#define CONVD_KERNELS_POOL_SCATTER_H

#include "kernels/simd/vec.h"

/* Indices that are loaded before any is used, since a load may have to wait for the address of
 * every store before it. */
enum { INDICES_AT_ONCE = 4 };

/* Some adjacent outputs of a plane or of a pixel, and the same of those that follow it. */
typedef struct {
    const int64_t *indices;
    const real *gradients;
    real *sums; /* At the first pixel. */
    int64_t first, pixels, pixel_step;
    int64_t count, repeats;
    int64_t output_step, sums_step; /* From one repeat to the next. */
} scatter_run;

/* Moves the run on by this many outputs, and returns how many of them pointed elsewhere. */
SPECIALIZED int64_t scatter_some(scatter_run *run, int count, bool channels_last) {
    const volatile int64_t *indices = run->indices; /* This keeps the loads where they are. */
    uint64_t pixels[INDICES_AT_ONCE];
    int64_t missed = 0;
    UNROLL
    for (int i = 0; i < count; i++)
        pixels[i] = (uint64_t)indices[i] - (uint64_t)run->first;
    UNROLL
    for (int i = 0; i < count; i++) {
        const int64_t pixel = (int64_t)pixels[i];
        if (__builtin_expect(pixels[i] < (uint64_t)run->pixels, true))
            run->sums[channels_last ? pixel * run->pixel_step + i : pixel] += run->gradients[i];
        else
            missed++;
    }
    run->indices += count;
    run->gradients += count;
    run->sums += channels_last ? count : 0;
    return missed;
}

SPECIALIZED int64_t scatter_as(const scatter_run *all, bool channels_last) {
    int64_t taken = all->count * all->repeats;
    scatter_run run = *all;
    for (int64_t repeat = 0; repeat < all->repeats; repeat++) {
        run.indices = all->indices + repeat * all->output_step;
        run.gradients = all->gradients + repeat * all->output_step;
        run.sums = all->sums + repeat * all->sums_step;
        const int64_t *const end = run.indices + run.count;
#pragma GCC unroll 2
        for (int64_t left = run.count / INDICES_AT_ONCE; left > 0; left--)
            taken -= scatter_some(&run, INDICES_AT_ONCE, channels_last);
        while (run.indices < end)
            taken -= scatter_some(&run, 1, channels_last);
    }
    return taken;
}

/* These return how many pointed into the pixels. Being apart keeps their loops in registers. */
static __attribute__((noinline)) int64_t scatter_planes(const scatter_run *run) {
    return scatter_as(run, false);
}

static __attribute__((noinline)) int64_t scatter_pixels(const scatter_run *run) {
    return scatter_as(run, true);
}

#endif
