#include "kernels/conv/direct/patch.h"

/* One run for each remainder of a tap's position by the stride. */
static patch_axis split_by_stride(const window_axis *axis, int64_t pixels, int64_t taps,
                                  bool dense) {
    int64_t divisor = greatest_common_divisor(axis->stride, axis->dilation);
    patch_axis split = {.planes = min_i64(taps, axis->stride / divisor),
                        .gap = axis->stride,
                        .pixel_shift = 1,
                        .tap_shift = axis->dilation / divisor};
    if (dense || split.tap_shift >= pixels) /* Taps share no values, so each has its own run. */
        split.planes = taps;
    split.length = pixels + (ceil_div(taps, split.planes) - 1) * split.tap_shift;
    return split;
}

/* One run of everything from the first position to the last. */
static patch_axis whole_span(const window_axis *axis, int64_t pixels, int64_t taps) {
    return (patch_axis){.planes = 1,
                        .length = (pixels - 1) * axis->stride + (taps - 1) * axis->dilation + 1,
                        .gap = 1,
                        .pixel_shift = pixels > 1 ? axis->stride : 0,
                        .tap_shift = axis->dilation};
}

/* Planes are outermost, so that within one, offsets count through the pixels in order. Returns the
 * elements that they take. */
static int64_t set_pitches(patch_layout *layout, int64_t pitch, int64_t spare, int64_t alignment) {
    for (int dim = DIMS - 1; dim >= 0; dim--) {
        layout->dim[dim].pitch = pitch;
        pitch *= layout->dim[dim].length;
    }
    pitch = round_up(pitch + spare, alignment);
    for (int dim = DIMS - 1; dim >= 0; dim--) {
        layout->dim[dim].plane_pitch = pitch;
        pitch *= layout->dim[dim].planes;
    }
    return pitch;
}

patch_layout patch_layout_for(const conv_view *phase, const int64_t pixels[DIMS],
                              const chunk_size *size, patch_kind kind) {
    patch_layout layout = {.kind = kind};
    bool runs = kind == PATCH_PIXEL_RUNS || kind == PATCH_DENSE_ROWS;
    for (int dim = 0; dim < DIMS; dim++) {
        patch_axis split = split_by_stride(&phase->dim[dim], pixels[dim], size->taps[dim],
                                           kind == PATCH_DENSE_ROWS && dim == DIM_W);
        patch_axis span = whole_span(&phase->dim[dim], pixels[dim], size->taps[dim]);
        bool spans = !runs && span.length <= split.planes * split.length;
        layout.dim[dim] = spans ? span : split;
    }
    /* Staging stores whole vectors, so each channel, or else the last pixel, has one to spare.
     * So do planes that are staged together. */
    if (!runs && is_channels_last(&phase->source) && size->channels > 1) {
        int64_t pitch =
            size->channels > (int64_t)2 * LINE_VALUES ? odd_lines(size->channels) : size->channels;
        layout.channel_pitch = 1;
        layout.elements = set_pitches(&layout, pitch, 0, 1) + LANES;
    } else {
        int64_t spare = patch_transposes_taps(&layout.dim[DIM_W], phase) ? LANES : 0;
        layout.channel_pitch =
            odd_lines(set_pitches(&layout, 1, spare, runs ? LINE_VALUES : 1) + LANES);
        layout.elements = layout.channel_pitch * size->channels;
    }
    if (kind == PATCH_IN_PLACE) {
        layout.channel_pitch = phase->source.channel;
        for (int dim = 0; dim < DIMS; dim++) {
            layout.dim[dim] = whole_span(&phase->dim[dim], pixels[dim], size->taps[dim]);
            layout.dim[dim].pitch = phase->source.dim[dim];
        }
    }
    for (int dim = 0; dim < DIMS; dim++)
        layout.pixel_pitch[dim] = layout.dim[dim].pixel_shift * layout.dim[dim].pitch;
    return layout;
}

void patch_tap_offsets(const patch_layout *layout, const box *taps, int64_t *offsets) {
    int64_t filled = 1;
    offsets[0] = 0;
    for (int dim = DIMS - 1; dim >= 0; dim--) {
        const patch_axis *axis = &layout->dim[dim];
        for (int64_t tap = 1; tap < taps->size[dim]; tap++) {
            int64_t shift = tap % axis->planes * axis->plane_pitch +
                            tap / axis->planes * axis->tap_shift * axis->pitch;
            for (int64_t i = 0; i < filled; i++)
                offsets[tap * filled + i] = offsets[i] + shift;
        }
        filled *= taps->size[dim];
    }
}

void patch_term_offsets(const patch_layout *layout, const chunk *part, int64_t *offsets) {
    int64_t tap_offsets[MAX_CHUNK_TERMS];
    patch_tap_offsets(layout, &part->taps, tap_offsets);
    chunk_offsets(part, tap_offsets, layout->channel_pitch, offsets);
}

double patch_cycles(const patch_layout *layout, const conv_view *phase) {
    const patch_axis *row = &layout->dim[DIM_W];
    double values = 1;
    for (int dim = 0; dim < DIMS; dim++)
        values *= (double)(layout->dim[dim].planes * layout->dim[dim].length);
    if (layout->kind == PATCH_IN_PLACE)
        return values * CYCLES_TRAFFIC;
    double per_value;
    if (layout->channel_pitch == 1)
        per_value = CYCLES_STAGED * PER_LANE;
    else if (is_channels_last(&phase->source) ? phase->channels > LANES / 4
                                              : patch_transposes_taps(row, phase))
        per_value = CYCLES_STAGED_TRANSPOSED * PER_LANE;
    else if (row->gap > 2 || is_channels_last(&phase->source))
        per_value = CYCLES_STAGED_VALUE;
    else
        per_value = CYCLES_STAGED * (double)row->gap * PER_LANE;
    double run = (double)(row->length * row->pitch);
    return values * (CYCLES_TRAFFIC + per_value + CYCLES_STAGED_ROW / run);
}
