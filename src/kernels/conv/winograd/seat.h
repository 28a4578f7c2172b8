/* What one seat works in, for every pass. */
#ifndef CONVD_KERNELS_CONV_WINOGRAD_SEAT_H
#define CONVD_KERNELS_CONV_WINOGRAD_SEAT_H

#include <assert.h>

#include "kernels/conv/winograd/blocks.h"
#include "kernels/conv/winograd/filter.h"
#include "kernels/conv/winograd/image.h"

typedef struct {
    vec *box, *staged, *filter, *filter_row;
    planes source; /* One block of tiles. */
    planes result; /* The same, in one panel. */
} seat_scratch;

static inline seat_scratch seat_layout(const winograd_plan *plan, arena *memory) {
    seat_scratch seat;
    seat.box = take_vectors(memory, all_box_vectors(plan));
    seat.staged = take_vectors(memory, staged_vectors(plan));
    seat.filter = take_vectors(memory, winograd_filter_vectors(plan));
    seat.filter_row = take_vectors(memory, plan->axis[AXIS_W].points * filter_plane_stride(plan));
    seat.result = take_planes(memory, plan, strip_layers(&plan->result) * PANEL_VECTORS);
    seat.source = take_planes(memory, plan, side_vectors(&plan->source));
    return seat;
}

static inline seat_scratch seat_at(const winograd_plan *plan, char *memory) {
    assert(memory);
    return seat_layout(plan, &(arena){.base = memory});
}

static inline size_t seat_bytes(const winograd_plan *plan) {
    arena seat = {.used = BLOCK_WORK_BYTES};
    seat_layout(plan, &seat);
    return seat.used;
}

#endif
