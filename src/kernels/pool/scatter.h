/* Adding gradients at their indices, for those that point into some of an image's pixels. */
#ifndef CONVD_KERNELS_POOL_SCATTER_H
#define CONVD_KERNELS_POOL_SCATTER_H

#include "kernels/pool/errand.h"

enum {
    /* Indices that are loaded before any is used, since a load may have to wait for the address of
     * every store before it. */
    INDICES_AT_ONCE = 4,
    /* A cache line of indices. Each half has a step of the errand. */
    LINE_INDICES = 2 * INDICES_AT_ONCE
};

/* Some adjacent outputs of a plane or of a pixel, and the same of those that follow it. */
typedef struct {
    const int64_t *indices;
    const real *gradients;
    real *sums; /* At the first pixel. */
    int64_t first, pixels, pixel_step;
    int64_t count, repeats;
    int64_t output_step, sums_step; /* From one repeat to the next. */
    int64_t outputs_ahead;          /* How far to prefetch. */
} scatter_run;

typedef struct {
    bool channels_last, streams;
    int64_t pace; /* Of the errand. */
} scatter_style;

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

SPECIALIZED int64_t scatter_lines(scatter_run *run, int64_t lines, errand *task,
                                  scatter_style style) {
    const int64_t *const end = run->indices + lines * LINE_INDICES;
    int64_t missed = 0;
    while (run->indices < end) {
        __builtin_prefetch(
            bytes_after(run->indices, run->outputs_ahead * (int64_t)sizeof(int64_t)));
        __builtin_prefetch(bytes_after(run->gradients, run->outputs_ahead * (int64_t)sizeof(real)));
        UNROLL
        for (int half = 0; half < 2; half++) {
            missed += scatter_some(run, INDICES_AT_ONCE, style.channels_last);
            errand_step(task, style.pace, style.streams);
        }
    }
    return missed;
}

/* Fewer than a line. */
SPECIALIZED int64_t scatter_rest(scatter_run *run, int64_t count, bool channels_last) {
    int64_t missed = 0;
    if (count & INDICES_AT_ONCE)
        missed += scatter_some(run, INDICES_AT_ONCE, channels_last);
    if (count & 2)
        missed += scatter_some(run, 2, channels_last);
    if (count & 1)
        missed += scatter_some(run, 1, channels_last);
    return missed;
}

SPECIALIZED int64_t scatter_as(const scatter_run *all, errand *meanwhile, scatter_style style) {
    const scatter_style idle = {.channels_last = style.channels_last};
    const int64_t lines = all->count / LINE_INDICES, rest = all->count % LINE_INDICES;
    int64_t taken = all->count * all->repeats, steps_left = errand_steps_left(meanwhile);
    scatter_run run = *all;
    errand task = *meanwhile;
    for (int64_t repeat = 0; repeat < all->repeats; repeat++) {
        run.indices = all->indices + repeat * all->output_step;
        run.gradients = all->gradients + repeat * all->output_step;
        run.sums = all->sums + repeat * all->sums_step;
        if (lines > 0) {
            const int64_t busy = min_i64(lines, steps_left / 2);
            steps_left -= 2 * busy;
            taken -= scatter_lines(&run, busy, &task, style);
            taken -= scatter_lines(&run, lines - busy, &task, idle);
        }
        taken -= scatter_rest(&run, rest, style.channels_last);
        if (rest > 0 && steps_left > 0) {
            steps_left--;
            errand_step(&task, style.pace, style.streams);
        }
    }
    meanwhile->done = task.done;
    return taken;
}

SPECIALIZED int64_t scatter_beside(const scatter_run *run, errand *task, bool channels_last) {
    const bool streams = task->sums != NULL;
    if (task->pace != 1) /* Rare: none to do, or windows that step over many inputs. */
        return scatter_as(run, task, (scatter_style){channels_last, streams, task->pace});
    return streams ? scatter_as(run, task, (scatter_style){channels_last, true, 1})
                   : scatter_as(run, task, (scatter_style){channels_last, false, 1});
}

/* These return how many pointed into the pixels. Being apart keeps their loops in registers. */
static __attribute__((noinline)) int64_t scatter_planes(const scatter_run *run, errand *task) {
    return scatter_beside(run, task, false);
}

static __attribute__((noinline)) int64_t scatter_pixels(const scatter_run *run, errand *task) {
    return scatter_beside(run, task, true);
}

#endif
