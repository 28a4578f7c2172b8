/* A run ends with a square that overlaps the one before, so only the shortest need masks. */
#include "kernels/simd/planes.h"

#include "base/arena.h"
#include "kernels/simd/shuffle.h"

enum { SQUARES_IN_LINE = CACHE_LINE / VEC_BYTES };

/* Whole planes that follow each other are asked for in the order of memory, which streams best. */
SPECIALIZED void prefetch_for_square(const real *planes, const plane_run *run, int64_t pixel) {
    const bool gapless = run->pixels == run->plane_step;
    if (run->ahead == 0 || (uint64_t)pixel / LANES % SQUARES_IN_LINE != 0)
        return;
    uintptr_t line =
        (uintptr_t)planes + (uintptr_t)(run->ahead + pixel * (gapless ? LANES : 1)) * sizeof(real);
    const uintptr_t step = gapless ? CACHE_LINE : (uintptr_t)run->plane_step * sizeof(real);
    UNROLL
    for (int plane = 0; plane < LANES; plane++, line += step)
        __builtin_prefetch((const void *)line, 0, 2); // NOLINT(performance-no-int-to-ptr)
}

SPECIALIZED void stage_square(real *staged, const real *planes, const plane_run *run,
                              int64_t plane_count, int64_t pixels) {
    vec square[LANES];
    UNROLL
    for (int plane = 0; plane < LANES; plane++) {
        square[plane] = pixels == LANES ? vec_load(planes) : vec_load_first(planes, pixels);
        planes += plane + 1 < plane_count ? run->plane_step : 0;
    }
    vec_transpose(square);
    UNROLL
    for (int pixel = 0; pixel < LANES; pixel++)
        if (pixel < pixels)
            vec_store(staged + pixel * run->staged_step, square[pixel]);
}

void planes_to_lanes(real *staged, const real *planes, const plane_run *given) {
    const plane_run run = *given;
    if (run.planes < LANES || run.pixels < LANES) {
        for (int64_t pixel = 0; pixel < run.pixels; pixel += LANES)
            stage_square(staged + pixel * run.staged_step, planes + pixel, &run, run.planes,
                         min_i64(run.pixels - pixel, LANES));
        return;
    }
    for (int64_t next = 0; next < run.pixels; next += LANES) {
        int64_t pixel = min_i64(next, run.pixels - LANES);
        prefetch_for_square(planes, &run, next);
        stage_square(staged + pixel * run.staged_step, planes + pixel, &run, LANES, LANES);
    }
}

SPECIALIZED void load_square(vec square[LANES], const real *staged, const plane_run *run,
                             int64_t pixels) {
    UNROLL
    for (int pixel = 0; pixel < LANES; pixel++)
        square[pixel] = vec_load(staged + min_i64(pixel, pixels - 1) * run->staged_step);
    vec_transpose(square);
}

void lanes_to_planes(real *planes, const real *staged, const plane_run *given) {
    const plane_run run = *given;
    if (run.planes < LANES || run.pixels < LANES) {
        for (int64_t pixel = 0; pixel < run.pixels; pixel += LANES) {
            vec square[LANES];
            int64_t pixels = min_i64(run.pixels - pixel, LANES);
            load_square(square, staged + pixel * run.staged_step, &run, pixels);
            for (int64_t plane = 0; plane < run.planes; plane++)
                vec_store_first(planes + plane * run.plane_step + pixel, square[plane], pixels);
        }
        return;
    }
    for (int64_t next = 0; next < run.pixels; next += LANES) {
        vec square[LANES];
        int64_t pixel = min_i64(next, run.pixels - LANES);
        prefetch_for_square(planes, &run, next);
        load_square(square, staged + pixel * run.staged_step, &run, LANES);
        UNROLL
        for (int plane = 0; plane < LANES; plane++)
            vec_store(planes + plane * run.plane_step + pixel, square[plane]);
    }
}
