/* A run ends with a square that overlaps the one before, so only the shortest need masks. */
#include "kernels/simd/planes.h"

#include "kernels/simd/shuffle.h"

/* Adjacent pixels of up to LANES planes. Distances are in values. */
typedef struct {
    int64_t planes, plane_step;
    int64_t pixels, staged_step;
    int64_t ahead; /* From a value in the planes to one that is prefetched with it; 0 for none. */
} plane_run;

/* Whole planes that follow each other are asked for in the order of memory, which streams best. */
SPECIALIZED void prefetch_for_square(const real *planes, const plane_run *run, int64_t pixel) {
    const bool gapless = run->pixels == run->plane_step;
    if (run->ahead == 0 || (uint64_t)pixel / LANES % LINE_VECTORS != 0)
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

static void stage_run(real *staged, const real *planes, const plane_run *given) {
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

static void emit_run(real *planes, const real *staged, const plane_run *given) {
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

static inline void transpose(real *staged, real *planes, const plane_box *part, bool staging) {
    const image_strides staged_steps = staged_strides(part);
    int64_t runs[AXES];
    box_runs(part->box, part->strides, runs);
    plane_run run = {
        .plane_step = part->strides->channel, .pixels = runs[AXIS_W], .staged_step = part->depth};
    if (part->prefetches)
        run.ahead = part->depth * run.plane_step;
    for (int64_t plane = 0; plane < part->planes; plane += LANES) {
        run.planes = min_i64(part->planes - plane, LANES);
        for (int64_t z = 0; z < runs[AXIS_D]; z++) {
            for (int64_t y = 0; y < runs[AXIS_H]; y++) {
                real *in_planes = planes + image_offset(part->strides, 0, plane, z, y, 0);
                real *in_lanes = staged + image_offset(&staged_steps, 0, plane, z, y, 0);
                if (staging)
                    stage_run(in_lanes, in_planes, &run);
                else
                    emit_run(in_planes, in_lanes, &run);
            }
        }
    }
}

void planes_to_lanes(real *staged, const real *planes, const plane_box *part) {
    transpose(staged, (real *)planes, part, true);
}

void lanes_to_planes(real *planes, const real *staged, const plane_box *part) {
    transpose((real *)staged, planes, part, false);
}
