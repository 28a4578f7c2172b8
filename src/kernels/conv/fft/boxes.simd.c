/* Finds boxes on the grid, and fills signals from them. */
#include "kernels/conv/fft/overlap_save.h"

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

static void gather_row(real *to, int64_t box_step, const real *from, int64_t tensor_step,
                       int64_t width) {
    int64_t done = 0;
    if (box_step == 1 && tensor_step == 1) {
        memcpy(to, from, (size_t)width * sizeof(real));
        return;
    }
    for (; box_step == 1 && done + LANES <= width; done += LANES) {
        const real *first = from + done * tensor_step;
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            to[done + lane] = first[lane * tensor_step];
    }
    for (; done < width; done++)
        to[done * box_step] = from[done * tensor_step];
}

void fft_gather(const fft_plan *plan, real *to, const real *tensor, const box_overlap *overlap) {
    const int64_t rows = overlap_rows(overlap), width = range_size(overlap->elements[AXIS_W]);
    const int64_t box_step = overlap->box_step[AXIS_W], tensor_step = overlap->tensor_step[AXIS_W];
    int64_t points = plan->box[AXIS_D] * plan->box[AXIS_H] * plan->box[AXIS_W];
    int64_t covered = rows * width == points ? points : 0;
    memset(to + covered, 0, (size_t)(plan->size - covered) * sizeof(real));
    for (int64_t row = 0; row < rows; row++) {
        row_start start = overlap_row(overlap, row);
        gather_row(to + start.box, box_step, tensor + start.tensor, tensor_step, width);
    }
}

void fft_pair_spectrum(const fft_plan *plan, const fft_tables *tables, fft_signal to,
                       const lattice *image, const real *channel, int64_t pair) {
    const int64_t *extent = image == &plan->source ? plan->box : plan->useful;
    for (int64_t half = 0; half < 2; half++) {
        box_overlap overlap = {0};
        if (2 * pair + half < plan->places) {
            grid_place place = fft_place(plan, 2 * pair + half);
            overlap = fft_overlap(plan, image, &place, extent);
        }
        fft_gather(plan, half ? to.im : to.re, channel, &overlap);
    }
    fft_forward(tables, to);
}
