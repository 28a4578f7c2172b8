/* The two reductions of separable pooling: along a row, and down the rows of a window. */
#include "kernels/pool/separable.h"
#include "kernels/simd/shuffle.h"
#include "kernels/simd/stream.h"

/* Vectors reduced together, which hides the latency of each one's chain. */
enum { GROUP = 4 };

/* Some spots with equally many taps, on their way through a window. */
typedef struct {
    const separable_spot *spots;
    lane_maximum reduced[GROUP];
    vec probe; /* Shows any NaN that a maximum has met. */
} spot_group;

typedef struct {
    const real *read;
    real *written;
    int64_t *indices;
    int64_t rows; /* Of its windows. */
    real divisor;
} written_row;

static inline bool starts_group(const separable_tile *tile, int64_t first) {
    const separable_spot *spots = tile->spots + first;
    return tile->lanes == LANES && first + GROUP <= tile->spot_count &&
           spots[1].taps == spots->taps && spots[2].taps == spots->taps &&
           spots[3].taps == spots->taps;
}

SPECIALIZED spot_group group_at(const separable_tile *tile, int64_t first, keeping keep) {
    spot_group group = {.spots = tile->spots + first, .probe = vec_zero()};
    UNROLL
    for (int i = 0; i < GROUP; i++)
        group.reduced[i] = nothing_kept(keep);
    return group;
}

/* Pixels are read a piece of each at a time, an order that the processor can't follow. */
SPECIALIZED void prefetch_in_order(const separable_tile *tile, const real *row, int64_t spot) {
    const uintptr_t start = (uintptr_t)row + (uintptr_t)(tile->ahead + spot * tile->ahead_step);
    for (int64_t bytes = 0; bytes < GROUP * tile->ahead_step; bytes += CACHE_LINE)
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        __builtin_prefetch((const void *)(start + (uintptr_t)bytes), 0, 2);
}

/* Takes in the taps of one row, whose first column has this index. */
SPECIALIZED void take_taps(spot_group *group, const separable_tile *tile, const real *row,
                           lane_int index, int count, keeping keep) {
    if (count == GROUP && tile->ahead_step)
        prefetch_in_order(tile, row, group->spots - tile->spots);
    for (int64_t tap = 0; tap < group->spots->taps; tap++) {
        vec values[GROUP];
        UNROLL
        for (int i = 0; i < count; i++) {
            const separable_spot *spot = &group->spots[i];
            values[i] = vec_load_up_to(row + tap * tile->tap_step + spot->read,
                                       count == GROUP ? LANES : tile->lanes);
            lane_int tag =
                keep == KEEP_EXACT ? index + spot->column + (lane_int)(tap * tile->tap_columns) : 0;
            group->reduced[i] =
                combined(group->reduced[i], (lane_maximum){values[i], (vec_int){0} + tag}, keep);
        }
        if (keep == KEEP_MAXIMUM)
            group->probe +=
                count == GROUP ? vec_fma(values[0], values[1], values[2] * values[3]) : values[0];
    }
}

SPECIALIZED vec keep_spots(const separable_tile *tile, const real *row, window_row kept,
                           int64_t first, int count, keeping keep) {
    spot_group group = group_at(tile, first, keep);
    take_taps(&group, tile, row, kept.index, count, keep);
    UNROLL
    for (int i = 0; i < count; i++) {
        tile->values[kept.start + first + i] = group.reduced[i].value;
        if (keep == KEEP_EXACT)
            tile->tags[kept.start + first + i] = group.reduced[i].tag;
    }
    return group.probe;
}

/* A copy of a row of outputs, in which each is divided by its divisor. */
static const real *shares_of(const separable_tile *tile, const real *row, real row_divisor) {
    vec *share = tile->shares;
    for (int64_t x = 0; x < range_size(tile->read_box[AXIS_W]);
         x++, row += tile->read.axis[AXIS_W]) {
        const real divisor = row_divisor * tile->divisors[AXIS_W][x];
        for (int64_t channel = 0; channel < tile->channels; channel += LANES)
            *share++ =
                vec_load_up_to(row + min_i64(channel, tile->channels - tile->lanes), tile->lanes) /
                divisor;
    }
    return (const real *)tile->shares;
}

SPECIALIZED vec keep_row(const separable_tile *tile, const real *row, window_row kept,
                         keeping keep) {
    vec probe = vec_zero();
    for (int64_t spot = 0; spot < tile->spot_count;) {
        if (starts_group(tile, spot)) {
            probe += keep_spots(tile, row, kept, spot, GROUP, keep);
            spot += GROUP;
        } else {
            probe += keep_spots(tile, row, kept, spot++, 1, keep);
        }
    }
    return probe;
}

/* Lists the rows of a window. Where rows are kept, it reduces those that aren't there yet. */
SPECIALIZED vec list_window(const separable_tile *tile, const real *read, progression slices,
                            progression rows, keeping keep) {
    vec probe = vec_zero();
    window_row *next = tile->window;
    for (int64_t i = 0; i < slices.count; i++) {
        for (int64_t j = 0; j < rows.count; j++, next++) {
            const int64_t z = progression_at(slices, i), y = progression_at(rows, j);
            const int64_t slice = z - tile->read_box[AXIS_D].begin,
                          line = y - tile->read_box[AXIS_H].begin;
            const int64_t start = image_offset(&tile->read, 0, 0, slice, line, 0);
            *next = (window_row){
                start, keep == KEEP_EXACT ? (lane_int)pooling_index(tile->problem, z, y, 0) : 0};
            if (!tile->values)
                continue;
            const int64_t slot =
                i * tile->row_slots + (rows.step == 1 ? y & (tile->row_slots - 1) : j);
            next->start = slot * tile->spot_count;
            if (tile->held[slot] == start)
                continue;
            tile->held[slot] = start;
            const real *row = read + start;
            if (keep == KEEP_SUM && tile->shares)
                row = shares_of(tile, row,
                                tile->divisors[AXIS_D][slice] * tile->divisors[AXIS_H][line]);
            probe += keep_row(tile, row, *next, keep);
        }
    }
    return probe;
}

SPECIALIZED void take_kept(spot_group *group, const separable_tile *tile, int64_t at, int count,
                           keeping keep) {
    UNROLL
    for (int i = 0; i < count; i++) {
        vec_int tags = keep == KEEP_EXACT ? tile->tags[at + i] : (vec_int){0};
        group->reduced[i] =
            combined(group->reduced[i], (lane_maximum){tile->values[at + i], tags}, keep);
    }
}

SPECIALIZED vec write_spots(const separable_tile *tile, const written_row *row, int64_t first,
                            int count, keeping keep) {
    const window_row *const end = tile->window + row->rows;
    const int64_t lanes = count == GROUP ? LANES : tile->lanes;
    spot_group group = group_at(tile, first, keep);
    if (tile->values)
        for (const window_row *term = tile->window; term < end; term++)
            take_kept(&group, tile, term->start + first, count, keep);
    else
        for (const window_row *term = tile->window; term < end; term++)
            take_taps(&group, tile, row->read + term->start, term->index, count, keep);
    UNROLL
    for (int i = 0; i < count; i++) {
        const separable_spot *spot = &group.spots[i];
        if (keep == KEEP_SUM && !tile->shares)
            group.reduced[i].value /= row->divisor * spot->divisor;
        if (keep == KEEP_SUM && tile->streams)
            vec_stream(row->written + spot->written, group.reduced[i].value);
        else if (keep != KEEP_EXACT || row->written)
            vec_store_up_to(row->written + spot->written, group.reduced[i].value, lanes);
        if (keep == KEEP_EXACT && row->indices)
            store_indices(row->indices + spot->written, group.reduced[i].tag, lanes);
    }
    return group.probe;
}

SPECIALIZED vec write_row(const separable_tile *tile, const written_row *row, keeping keep) {
    vec probe = vec_zero();
    for (int64_t spot = 0; spot < tile->spot_count;) {
        if (starts_group(tile, spot)) {
            probe += write_spots(tile, row, spot, GROUP, keep);
            spot += GROUP;
        } else {
            probe += write_spots(tile, row, spot++, 1, keep);
        }
    }
    return probe;
}

/* False if some maximum must be found again. */
SPECIALIZED bool run_as(const separable_tile *listed, const separable_operands *operands,
                        keeping keep) {
    const separable_tile tile = *listed; /* A copy that the stores can't change. */
    vec probe = vec_zero();
    for (int64_t slot = 0; slot < tile.slots; slot++)
        tile.held[slot] = -1;
    for (int64_t z = 0; z < tile.size[AXIS_D]; z++) {
        for (int64_t y = 0; y < tile.size[AXIS_H]; y++) {
            const pooling_window *d = &tile.windows[AXIS_D][z], *h = &tile.windows[AXIS_H][y];
            const int64_t start = image_offset(&tile.written, 0, 0, z, y, 0);
            written_row row = {.read = operands->read,
                               .written = operands->written ? operands->written + start : NULL,
                               .indices = operands->indices ? operands->indices + start : NULL,
                               .rows = d->inputs.count * h->inputs.count,
                               .divisor = (real)(d->divisor * h->divisor)};
            probe += list_window(&tile, operands->read, d->inputs, h->inputs, keep);
            probe += write_row(&tile, &row, keep);
        }
    }
    return keep != KEEP_MAXIMUM || isfinite(vec_total(probe));
}

void separable_run(const separable_tile *tile, const separable_operands *operands) {
    if (tile->problem->pass != POOLING_MAX)
        run_as(tile, operands, KEEP_SUM);
    else if (operands->indices || !run_as(tile, operands, KEEP_MAXIMUM))
        run_as(tile, operands, KEEP_EXACT);
}
