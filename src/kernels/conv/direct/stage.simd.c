/* Copying a patch out of the source image, row by row. Rows go in rising order and every store is a
 * whole vector, so what spills past a row is overwritten by the next. */
#include "kernels/conv/direct/patch.h"
#include "kernels/simd/shuffle.h"

/* What all rows of one plane share. */
typedef struct {
    int64_t length, pitch, channel_pitch; /* In the patch. */
    range inside;                         /* The values that aren't padding. */
    int64_t channels, step, channel_step; /* In the source. */
} row_shape;

SPECIALIZED void zero_run(real *to, int64_t count) {
    vec zero = vec_zero();
    /* Hides the value, or the compiler would call memset for these few vectors. */
    __asm__("" : "+m"(zero));
    for (int64_t i = 0; i < count; i += LANES)
        vec_store(to + i, zero);
}

SPECIALIZED void copy_run(real *to, const real *from, int64_t count) {
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vec_store(to + i, vec_load(from + i));
    if (i < count)
        vec_store(to + i, vec_load_first(from + i, count - i));
}

SPECIALIZED void copy_every_second(real *to, const real *from, int64_t count) {
    int64_t i = 0;
    for (; i + LANES < count; i += LANES)
        vec_store(to + i, vec_even(vec_load(from + 2 * i), vec_load(from + 2 * i + LANES)));
    int64_t left = 2 * (count - i) - 1;
    vec low = vec_load_first(from + 2 * i, min_i64(left, LANES));
    vec high = left > LANES ? vec_load_first(from + 2 * i + LANES, left - LANES) : vec_zero();
    vec_store(to + i, vec_even(low, high));
}

static void copy_pixels(const row_shape *row, real *to, const real *from) {
    int64_t count = range_size(row->inside), channels = row->channels;
    int64_t pitch = row->pitch, step = row->step;
    if (step == channels && pitch == channels) {
        copy_run(to, from, count * channels);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        copy_run(to + i * pitch, from + i * step, channels);
}

static void copy_channels(const row_shape *shape, real *to, const real *from) {
    row_shape row = *shape;
    int64_t count = range_size(row.inside);
    for (int64_t channel = 0; channel < row.channels; channel++) {
        real *run = to + channel * row.channel_pitch;
        const real *values = from + channel * row.channel_step;
        if (row.step == 1)
            copy_run(run, values, count);
        else if (row.step == 2)
            copy_every_second(run, values, count);
        else
            for (int64_t i = 0; i < count; i++)
                run[i] = values[i * row.step];
    }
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

/* `from` is the row's first value that isn't padding. */
static void stage_row(const row_shape *row, real *to, const real *from) {
    real *inside = to + row->inside.begin * row->pitch;
    zero_values(row, to, row->inside.begin);
    if (row->channel_pitch == 1)
        copy_pixels(row, inside, from);
    else if (row->channel_step == 1 && row->step > 1 && row->channels > LANES / 4)
        transpose_pixels(row, inside, from);
    else
        copy_channels(row, inside, from);
    zero_values(row, to + row->inside.end * row->pitch, row->length - row->inside.end);
}

static bool range_holds(range of, int64_t index) {
    return index >= of.begin && index < of.end;
}

/* `origin` is the source position of the plane's first value. */
static void stage_plane(const patch_layout *layout, const conv_view *phase, const real *source,
                        const int64_t origin[DIMS], int64_t channels, real *to) {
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
                     .channel_pitch = layout->channel_pitch,
                     .inside = inside[DIM_W],
                     .channels = channels,
                     .step = steps[DIM_W],
                     .channel_step = phase->source.channel};
    for (int64_t n = 0; n < axes[DIM_BATCH].length; n++) {
        for (int64_t d = 0; d < axes[DIM_D].length; d++) {
            for (int64_t h = 0; h < axes[DIM_H].length; h++, to += axes[DIM_H].pitch) {
                if (range_holds(inside[DIM_BATCH], n) && range_holds(inside[DIM_D], d) &&
                    range_holds(inside[DIM_H], h) && range_size(row.inside) > 0)
                    stage_row(&row, to,
                              source + n * steps[DIM_BATCH] +
                                  (d - inside[DIM_D].begin) * steps[DIM_D] +
                                  (h - inside[DIM_H].begin) * steps[DIM_H]);
                else
                    zero_values(&row, to, row.length);
            }
        }
    }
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

    for (int64_t plane = 0; plane < dims_volume(planes); plane++) {
        int64_t origin[DIMS], rest = plane;
        for (int dim = DIMS - 1; dim >= 0; dim--) {
            origin[dim] = first[dim] + rest % planes[dim] * phase->dim[dim].dilation;
            rest /= planes[dim];
        }
        stage_plane(layout, phase, source, origin, range_size(part->channels),
                    buffer + plane * layout->dim[DIM_W].plane_pitch);
    }
    return buffer;
}
