/* The forward pass and the input gradient. This walks through the tiles, slices and chunks of a
 * plan and stages each patch; a step function multiplies it by the weights. */
#ifndef CONVD_KERNELS_CONV_DIRECT_IMAGE_PASS_H
#define CONVD_KERNELS_CONV_DIRECT_IMAGE_PASS_H

#include "kernels/conv/direct/lookahead.h"
#include "kernels/conv/direct/panel.h"
#include "kernels/conv/direct/weights.h"

#define image_pass_scratch SIMD_NAME(direct_image_pass_scratch)
#define image_pass_run SIMD_NAME(direct_image_pass_run)

typedef struct {
    real *patch, *sums, *earlier_sums;
    real *unpacked; /* A few channels on their way into packed strips. */
    real *panel;    /* Room for one chunk of a panel of weights, or of the loose pixels. */
    int64_t *pixel_offsets, *target_offsets; /* Of the box, in the patch and in the target. */
    lookahead *ahead;
} tile_buffers;

/* One chunk of one unit. */
typedef struct {
    int64_t tile, unit, index, chunks;
    range units, panels; /* Of the tile. */
    conv_view phase;
    box pixels;
    int64_t overlap; /* Pixels at the start of each row that the box before has too. */
    destination to;  /* At the box's first pixel and the slice's first column. */
    packed_slice place;

    chunk part, staged; /* The second has the channels of all joined groups. */
    bool new_shape;     /* The box differs in size from that of the step before, if any. */
    bool first, last;   /* The first starts the sums, and the last writes them out. */
} tile_step;

/* Lies in a seat's scratch, and carries over from one tile to the next. */
typedef struct {
    const image_plan *plan; /* NULL before the seat's first tile. */
    tile_buffers buffers;
    const real *weight, *packed; /* The second may be NULL. */

    /* The next may be the first step of the next tile, which the same seat mostly runs. */
    tile_step step, next;
    bool has_next;
    const real *patch;
    int64_t kept_unit;                     /* Whose patches the buffer holds. */
    int64_t term_offsets[MAX_CHUNK_TERMS]; /* For strips in bytes, which saves an instruction. */
    chunk tabulated;                       /* What those offsets were made for. */
} tile_state;

static inline const real *patch_of_column(const tile_state *tile, int64_t column) {
    const image_plan *plan = tile->plan;
    return tile->patch + view_first_channel(&plan->view, column) * plan->patch.channel_pitch;
}

static inline const real *packed_panel(const tile_state *tile, const tile_step *step,
                                       int64_t panel) {
    return tile->packed + step->place.start +
           (panel * step->place.terms + step->part.terms_before) * tile->plan->width;
}

/* Strips cover a box up to its loose pixels, which are few enough to be summed one by one. The last
 * strip overlaps the one before, if there is one. */
typedef struct {
    int64_t last_start;
    range loose;
} strip_cut;

static inline strip_cut strip_cut_of(int64_t pixels, int64_t unit, int64_t most_loose) {
    int64_t end = pixels % unit <= most_loose ? pixels - pixels % unit : pixels;
    return (strip_cut){max_i64(end - unit, 0), {end, pixels}};
}

static inline strip_cut tile_strips(const tile_state *tile) {
    const image_plan *plan = tile->plan;
    return strip_cut_of(patch_span(&plan->patch, tile->step.pixels.size), plan->pixel_unit,
                        plan->most_loose);
}

typedef void step_function(const tile_state *tile);

scratch_size image_pass_scratch(const image_plan *plan);
void image_pass_run(const image_plan *plan, step_function *multiply, const conv_operands *operands,
                    const workspace *space);

#endif
