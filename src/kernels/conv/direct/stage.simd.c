/* Copying a patch out of the source image, row by row. Rows go in rising order and every store is a
 * whole vector, so what spills past a row is overwritten by the next. */
#include "kernels/conv/direct/patch.h"
#include "kernels/simd/shuffle.h"

enum { MAX_SHORT_ROW = 4 * LANES };
/* How far prefetching runs ahead of the copy. */
enum { PREFETCHED_VALUES = 1024 };

/* What all rows of one plane share. */
typedef struct {
    int64_t length, pitch, row_pitch, channel_pitch; /* In the patch. */
    range inside;                                    /* The values that aren't padding. */
    int64_t channels, step, row_step, channel_step;  /* In the source. */
    int64_t ahead; /* From a value to the same one of a later channel, which is prefetched. */
} row_shape;

/* Most runs are one vector or none, for which a call to memset would be slow. */
SPECIALIZED void zero_run(real *to, int64_t count) {
    if (count > LANES)
        memset(to, 0, (size_t)count * sizeof(real));
    else if (count > 0)
        vec_store(to, vec_zero());
}

SPECIALIZED void copy_run(real *to, const real *from, int64_t count) {
    if (count < LANES) {
        vec_store(to, vec_load_first(from, count));
        return;
    }
    for (int64_t i = 0; i + LANES < count; i += LANES)
        vec_store(to + i, vec_load(from + i));
    vec_store(to + count - LANES, vec_load(from + count - LANES));
}

/* These two also fetch the values that lie `ahead` of theirs. */
SPECIALIZED void copy_long_run(real *to, const real *from, int64_t count, int64_t ahead) {
    int64_t i = 0;
    for (; i + LINE_VALUES < count; i += LINE_VALUES) {
        __builtin_prefetch(from + i + ahead);
        UNROLL
        for (int lane = 0; lane < LINE_VALUES; lane += LANES)
            vec_store(to + i + lane, vec_load(from + i + lane));
    }
    __builtin_prefetch(from + i + ahead);
    __builtin_prefetch(from + count - 1 + ahead);
    copy_run(to + i, from + i, count - i);
}

SPECIALIZED void copy_every_second(real *to, const real *from, int64_t count, int64_t ahead) {
    int64_t i = 0;
    for (; i + LANES < count; i += LANES) {
        __builtin_prefetch(from + 2 * i + ahead);
        vec_store(to + i, vec_even(vec_load(from + 2 * i), vec_load(from + 2 * i + LANES)));
    }
    int64_t left = 2 * (count - i) - 1;
    vec low = vec_load_first(from + 2 * i, min_i64(left, LANES));
    vec high = left > LANES ? vec_load_first(from + 2 * i + LANES, left - LANES) : vec_zero();
    vec_store(to + i, vec_even(low, high));
}

SPECIALIZED void copy_pixels(const row_shape *row, real *to, const real *from) {
    int64_t count = range_size(row->inside);
    if (row->step == row->channels && row->pitch == row->channels) {
        copy_run(to, from, count * row->channels);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        copy_run(to + i * row->pitch, from + i * row->step, row->channels);
}

SPECIALIZED void copy_values(const row_shape *row, real *to, const real *from) {
    int64_t count = range_size(row->inside);
    if (row->step == 1)
        copy_long_run(to, from, count, row->ahead);
    else if (row->step == 2)
        copy_every_second(to, from, count, row->ahead);
    else
        for (int64_t i = 0; i < count; i++)
            to[i] = from[i * row->step];
}

SPECIALIZED void transpose_block(const row_shape *row, real *to, const real *from, int64_t pixels,
                                 int64_t channels) {
    vec block[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++) {
        const real *pixel = from + min_i64(i, pixels - 1) * row->step;
        block[i] = channels == LANES ? vec_load(pixel) : vec_load_first(pixel, channels);
    }
    vec_transpose(block);
    UNROLL
    for (int i = 0; i < LANES; i++)
        if (i < channels)
            vec_store(to + i * row->channel_pitch, block[i]);
}

static void transpose_pixels(const row_shape *shape, real *to, const real *from) {
    row_shape row = *shape;
    int64_t count = range_size(row.inside);
    for (int64_t i = 0; i < count; i += LANES) {
        for (int64_t channel = 0; channel < row.channels; channel += LANES) {
            real *runs = to + channel * row.channel_pitch + i;
            const real *pixels = from + i * row.step + channel;
            if (i + LANES <= count && channel + LANES <= row.channels)
                transpose_block(&row, runs, pixels, LANES, LANES);
            else
                transpose_block(&row, runs, pixels, min_i64(count - i, LANES),
                                min_i64(row.channels - channel, LANES));
        }
    }
}

static void zero_values(const row_shape *row, real *to, int64_t count) {
    int64_t runs = row->channel_pitch == 1 ? 1 : row->channels;
    int64_t pitch = row->channel_pitch, elements = count * row->pitch;
    for (int64_t run = 0; count > 0 && run < runs; run++)
        zero_run(to + run * pitch, elements);
}

/* These three take the first value that isn't padding. */
static void stage_pixel_rows(row_shape row, int64_t rows, real *to, const real *from) {
    for (int64_t i = 0; i < rows; i++, to += row.row_pitch) {
        zero_run(to, row.inside.begin * row.pitch);
        copy_pixels(&row, to + row.inside.begin * row.pitch, from + i * row.row_step);
        zero_run(to + row.inside.end * row.pitch, (row.length - row.inside.end) * row.pitch);
    }
}

/* Each masked load brings its own padding. One mask serves a vector of every row, and the last goes
 * first, because it spills into the next row. */
SPECIALIZED void stage_short_rows(row_shape row, int64_t rows, real *to, const real *from,
                                  int step) {
    for (int64_t i = (row.length - 1) / LANES * LANES; i >= 0; i -= LANES) {
        int begin = (int)(row.inside.begin - i) * step;
        int end = (int)(row.inside.end - 1 - i) * step + 1;
        for (int64_t channel = 0; channel < row.channels; channel++) {
            real *run = to + channel * row.channel_pitch + i;
            const real *values = from + channel * row.channel_step - begin;
            for (int64_t y = 0; y < rows; y++, run += row.row_pitch, values += row.row_step) {
                __builtin_prefetch(values + row.ahead);
                vec low = vec_load_between(values, begin, end);
                vec_store(run, step == 1
                                   ? low
                                   : vec_even(low, vec_load_between(values + LANES, begin - LANES,
                                                                    end - LANES)));
            }
        }
    }
}

static void stage_channel_rows(row_shape row, int64_t rows, real *to, const real *from) {
    if (rows > 0 && range_size(row.inside) == row.length && row.row_step == row.length * row.step) {
        row.length = row.inside.end = rows * row.length; /* They join up into one. */
        rows = 1;
    }
    if (row.length <= MAX_SHORT_ROW && row.step <= 2) {
        if (row.step == 1)
            stage_short_rows(row, rows, to, from, 1);
        else
            stage_short_rows(row, rows, to, from, 2);
        return;
    }
    for (int64_t channel = 0; channel < row.channels; channel++) {
        real *run = to + channel * row.channel_pitch;
        const real *values = from + channel * row.channel_step;
        for (int64_t i = 0; i < rows; i++, run += row.row_pitch) {
            zero_run(run, row.inside.begin);
            copy_values(&row, run + row.inside.begin, values + i * row.row_step);
            zero_run(run + row.inside.end, row.length - row.inside.end);
        }
    }
}

static void stage_transposed_rows(const row_shape *row, int64_t rows, real *to, const real *from) {
    for (int64_t i = 0; i < rows; i++, to += row->row_pitch) {
        zero_values(row, to, row->inside.begin);
        transpose_pixels(row, to + row->inside.begin, from + i * row->row_step);
        zero_values(row, to + row->inside.end, row->length - row->inside.end);
    }
}

/* A slice of `height` rows, of which those `inside` meet the source. */
static void stage_rows(const row_shape *row, int64_t height, range inside, real *to,
                       const real *from) {
    real *first = to + inside.begin * row->row_pitch;
    zero_values(row, to, inside.begin * row->length);
    if (row->channel_pitch == 1)
        stage_pixel_rows(*row, range_size(inside), first, from);
    else if (row->channel_step == 1 && row->step > 1 && row->channels > LANES / 4)
        stage_transposed_rows(row, range_size(inside), first, from);
    else
        stage_channel_rows(*row, range_size(inside), first, from);
    zero_values(row, to + inside.end * row->row_pitch, (height - inside.end) * row->length);
}

static bool range_holds(range of, int64_t index) {
    return index >= of.begin && index < of.end;
}

/* What the rows of a patch hold side by side: channels, or else the planes of one channel. */
typedef struct {
    int64_t count, source_step, patch_pitch;
} row_bundle;

/* `origin` is the source position of the plane's first value. */
static void stage_plane(const patch_layout *layout, const conv_view *phase, const real *source,
                        const int64_t origin[DIMS], row_bundle bundle, real *to) {
    const patch_axis *axes = layout->dim;
    range inside[DIMS];
    int64_t steps[DIMS];
    for (int dim = 0; dim < DIMS; dim++) {
        int64_t size = phase->dim[dim].in;
        inside[dim] = steps_inside(origin[dim], axes[dim].gap, axes[dim].length, size);
        steps[dim] = min_i64(axes[dim].gap, size) * phase->source.dim[dim];
        if (range_size(inside[dim]) > 0)
            source += (origin[dim] + inside[dim].begin * axes[dim].gap) * phase->source.dim[dim];
    }
    row_shape row = {.length = axes[DIM_W].length,
                     .pitch = axes[DIM_W].pitch,
                     .row_pitch = axes[DIM_H].pitch,
                     .channel_pitch = bundle.patch_pitch,
                     .inside = inside[DIM_W],
                     .channels = bundle.count,
                     .step = steps[DIM_W],
                     .row_step = steps[DIM_H],
                     .channel_step = bundle.source_step,
                     .ahead = ceil_div(PREFETCHED_VALUES, axes[DIM_W].length * axes[DIM_H].length) *
                              phase->source.channel};
    int64_t height = axes[DIM_H].length;
    for (int64_t n = 0; n < axes[DIM_BATCH].length; n++) {
        for (int64_t d = 0; d < axes[DIM_D].length; d++, to += axes[DIM_D].pitch) {
            if (range_holds(inside[DIM_BATCH], n) && range_holds(inside[DIM_D], d) &&
                range_size(row.inside) > 0)
                stage_rows(&row, height, inside[DIM_H], to,
                           source + n * steps[DIM_BATCH] +
                               (d - inside[DIM_D].begin) * steps[DIM_D]);
            else
                zero_values(&row, to, height * row.length);
        }
    }
}

/* Whether all planes along a row have their padding in the same places. */
static bool planes_alike(const patch_axis *row, int64_t first, int64_t size) {
    range earliest = steps_inside(first, row->gap, row->length, size);
    range latest = steps_inside(first + row->planes - 1, row->gap, row->length, size);
    return earliest.begin == latest.begin && earliest.end == latest.end && range_size(latest) > 0;
}

const real *patch_stage(const patch_layout *layout, const conv_view *phase, const real *source,
                        const box *pixels, const chunk *part, real *buffer) {
    int64_t first[DIMS], planes[DIMS];
    for (int dim = 0; dim < DIMS; dim++) {
        first[dim] = window_position(&phase->dim[dim], pixels->begin[dim], part->taps.begin[dim]);
        planes[dim] = layout->dim[dim].planes;
    }
    source += phase->source.start + part->channels.begin * phase->source.channel;
    if (layout->kind == PATCH_IN_PLACE)
        return source + dims_dot(first, phase->source.dim);

    const patch_axis *row = &layout->dim[DIM_W];
    bool together = layout->channel_pitch != 1 && patch_transposes_taps(row, phase) &&
                    planes_alike(row, first[DIM_W], phase->dim[DIM_W].in);
    row_bundle channels = {range_size(part->channels), phase->source.channel,
                           layout->channel_pitch};
    row_bundle taps = {row->planes, 1, row->plane_pitch};
    for (int64_t plane = 0; plane < dims_volume(planes); plane += together ? row->planes : 1) {
        int64_t origin[DIMS], rest = plane;
        for (int dim = DIMS - 1; dim >= 0; dim--) {
            origin[dim] = first[dim] + rest % planes[dim] * phase->dim[dim].dilation;
            rest /= planes[dim];
        }
        real *to = buffer + plane * row->plane_pitch;
        if (together)
            for (int64_t i = 0; i < channels.count; i++)
                stage_plane(layout, phase, source + i * channels.source_step, origin, taps,
                            to + i * channels.patch_pitch);
        else
            stage_plane(layout, phase, source, origin, channels, to);
    }
    return buffer;
}
