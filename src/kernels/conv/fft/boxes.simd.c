/* Finds boxes on the grid, and fills signals from them. */
#include "kernels/conv/fft/overlap_save.h"
#include "kernels/simd/planes.h"

grid_place fft_place(const fft_plan *plan, int64_t place) {
    grid_place found;
    for (int axis = AXES - 1; axis >= 0; axis--) {
        found.start[axis] = place % plan->boxes[axis] * plan->useful[axis];
        place /= plan->boxes[axis];
    }
    found.item = place;
    return found;
}

box_overlap fft_overlap(const fft_plan *plan, const lattice *of, const grid_place *place,
                        const int64_t extent[AXES]) {
    box_overlap overlap = {.tensor = of->first + place->item * of->batch};
    int64_t pitch = 1;
    for (int index = AXES - 1; index >= 0; index--) {
        const lattice_axis *axis = &of->axis[index];
        int64_t origin = axis->origin - place->start[index];
        range inside = steps_inside(origin, axis->spacing, axis->count, extent[index]);
        if (range_size(inside) == 0)
            return (box_overlap){0};
        overlap.elements[index] = inside;
        overlap.tensor += inside.begin * axis->stride;
        overlap.tensor_step[index] = axis->stride;
        overlap.box += (origin + inside.begin * axis->spacing) * pitch;
        overlap.box_step[index] = count_mul(axis->spacing, pitch);
        pitch *= plan->box[index];
    }
    return overlap;
}

static void gather_row(real *to, int64_t spacing, const real *from, int64_t tensor_step,
                       int64_t width) {
    int64_t done = 0;
    if (spacing == 1 && tensor_step == 1) {
        memcpy(to, from, (size_t)width * sizeof(real));
        return;
    }
    for (; spacing == 1 && done + LANES <= width; done += LANES) {
        const real *first = from + done * tensor_step;
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            to[done + lane] = first[lane * tensor_step];
    }
    for (; done < width; done++)
        to[done * spacing] = from[done * tensor_step];
}

/* All that gathering will leave out. */
static void clear_around(const fft_plan *plan, real *to, const box_overlap *overlap) {
    int64_t points = plan->box[AXIS_D] * plan->box[AXIS_H] * plan->box[AXIS_W];
    int64_t values = overlap_rows(overlap) * range_size(overlap->elements[AXIS_W]);
    int64_t covered = values == points ? points : 0;
    memset(to + covered, 0, (size_t)(plan->size - covered) * sizeof(real));
}

void fft_gather(const fft_plan *plan, real *to, const real *tensor, const box_overlap *overlap) {
    const int64_t rows = overlap_rows(overlap), width = range_size(overlap->elements[AXIS_W]);
    const int64_t spacing = overlap->box_step[AXIS_W], tensor_step = overlap->tensor_step[AXIS_W];
    clear_around(plan, to, overlap);
    for (int64_t row = 0; row < rows; row++) {
        row_start start = overlap_row(overlap, row);
        gather_row(to + start.box, spacing, tensor + start.tensor, tensor_step, width);
    }
}

/* LANES channels, into the same half of as many signals. */
static void gather_channels(const fft_plan *plan, real *to, const real *tensor,
                            const box_overlap *overlap) {
    const image_strides signals = {.channel = fft_signal_values(plan->size), .axis = {0, 0, 1}};
    const range pixels[AXES] = {{0, 1}, {0, 1}, overlap->elements[AXIS_W]};
    const plane_box part = {
        .box = pixels, .strides = &signals, .planes = LANES, .depth = overlap->tensor_step[AXIS_W]};
    for (int64_t lane = 0; lane < LANES; lane++)
        clear_around(plan, to + lane * signals.channel, overlap);
    for (int64_t row = 0; row < overlap_rows(overlap); row++) {
        row_start start = overlap_row(overlap, row);
        lanes_to_planes(to + start.box, tensor + start.tensor, &part);
    }
}

box_overlap fft_half_overlap(const fft_plan *plan, const lattice *image, int64_t pair,
                             int64_t half) {
    const range places = places_of_pair(plan, pair);
    if (half >= range_size(places))
        return (box_overlap){0};
    const grid_place place = fft_place(plan, places.begin + half);
    return fft_overlap(plan, image, &place, image == &plan->source ? plan->box : plan->useful);
}

void fft_gather_pair(const fft_plan *plan, fft_signal to, const lattice *image, const real *channel,
                     int64_t pair) {
    for (int64_t half = 0; half < 2; half++) {
        const box_overlap overlap = fft_half_overlap(plan, image, pair, half);
        fft_gather(plan, half ? to.im : to.re, channel, &overlap);
    }
}

void fft_gather_pairs(const fft_plan *plan, real *signals, const lattice *image,
                      const real *channels, int64_t pair) {
    const fft_signal first = fft_signal_at(signals, plan->size, 0);
    for (int64_t half = 0; half < 2; half++) {
        const box_overlap overlap = fft_half_overlap(plan, image, pair, half);
        gather_channels(plan, half ? first.im : first.re, channels, &overlap);
    }
}
