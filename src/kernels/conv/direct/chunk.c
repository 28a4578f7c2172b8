#include "kernels/conv/direct/chunk.h"

/* Whole cache lines of a channels-last image. */
enum { CHANNEL_UNIT = 16 };

chunk_size chunk_size_for(const conv_view *phase, int64_t max_terms, int64_t min_channels) {
    int64_t taps[DIMS];
    view_taps(phase, taps);
    grid cuts = grid_cut(taps, max_terms / min_i64(min_channels, phase->channels), 1);
    chunk_size size = {
        .channels = even_piece(phase->channels, max_terms / dims_volume(cuts.step), CHANNEL_UNIT)};
    for (int dim = 0; dim < DIMS; dim++)
        size.taps[dim] = cuts.step[dim];
    return size;
}

bool chunks_are_runs(const conv_view *phase, const chunk_size *size) {
    const filter_view *filter = &phase->filter;
    int64_t run = filter->channel == 1 ? size->channels : 1;
    for (int dim = DIMS - 1; dim >= 0; dim--) {
        if (size->taps[dim] > 1 && filter->dim[dim] != run)
            return false;
        run *= size->taps[dim];
    }
    /* The inner of channels and taps must be whole, or the last chunk would have gaps. */
    if (filter->channel == 1)
        return size->channels == phase->channels || dims_volume(size->taps) == 1;
    return size->channels == 1 || (filter->channel == run && run == view_tap_count(phase));
}

static grid tap_grid(const conv_view *phase, const chunk_size *size) {
    grid cuts;
    view_taps(phase, cuts.size);
    for (int dim = 0; dim < DIMS; dim++)
        cuts.step[dim] = size->taps[dim];
    return cuts;
}

int64_t chunk_count(const conv_view *phase, const chunk_size *size) {
    grid cuts = tap_grid(phase, size);
    return ceil_div(phase->channels, size->channels) * grid_count(&cuts);
}

chunk chunk_at(const conv_view *phase, const chunk_size *size, int64_t index) {
    grid cuts = tap_grid(phase, size);
    int64_t boxes = grid_count(&cuts);
    chunk part = {.channels = range_piece(index / boxes, size->channels, phase->channels),
                  .taps = grid_box(&cuts, index % boxes),
                  .channels_inner = phase->filter.channel == 1};
    int64_t taps_before = 0, inner_taps = 1;
    for (int dim = DIMS - 1; dim >= 0; dim--) {
        taps_before = part.taps.begin[dim] * inner_taps + part.taps.size[dim] * taps_before;
        inner_taps *= cuts.size[dim];
    }
    part.terms = range_size(part.channels) * dims_volume(part.taps.size);
    part.terms_before = part.channels.begin * inner_taps + range_size(part.channels) * taps_before;
    return part;
}

void chunk_offsets(const chunk *part, const int64_t *tap_offsets, int64_t channel_stride,
                   int64_t *offsets) {
    int64_t taps = dims_volume(part->taps.size), channels = range_size(part->channels);
    int64_t tap_step = part->channels_inner ? channels : 1;
    int64_t channel_step = part->channels_inner ? 1 : taps;
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t first = tap_offsets[tap];
        for (int64_t channel = 0; channel < channels; channel++)
            offsets[tap * tap_step + channel * channel_step] = first + channel * channel_stride;
    }
}

int64_t chunk_filter_offsets(const chunk *part, const filter_view *filter, int64_t *offsets) {
    int64_t tap_offsets[MAX_CHUNK_TERMS];
    grid_offsets(part->taps.size, filter->dim, tap_offsets);
    chunk_offsets(part, tap_offsets, filter->channel, offsets);
    return chunk_filter_start(part, filter);
}
