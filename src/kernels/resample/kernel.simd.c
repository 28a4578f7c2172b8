#include "kernels/resample/kernel.h"
#include "kernels/simd/shuffle.h"

/* One band of each axis, whose product gives the weights of some sums. */
typedef struct {
    const real *source; /* At the first tap. */
    const band *d, *h, *w;
    const int64_t *strides;
    real start;
} stencil;

SPECIALIZED stencil stencil_of(const banded_product *product, const real *plane, const band *d,
                               const band *h, const band *w) {
    /* From -0, a lone tap keeps its bits. */
    const real start = d->count && h->count && w->count ? (real)-0.0 : (real)product->outside;
    return (stencil){plane + image_offset(&product->from, 0, 0, d->first, h->first, w->first),
                     d,
                     h,
                     w,
                     product->from.axis,
                     start};
}

/* Only the last of the vectors may be short. */
SPECIALIZED void blend_vectors(const stencil *taps, real *target, int64_t at, int vectors,
                               int64_t left) {
    vec sums[4];
    UNROLL
    for (int v = 0; v < vectors; v++)
        sums[v] = vec_splat(taps->start);
    for (int64_t i = 0; i < taps->d->count; i++) {
        for (int64_t j = 0; j < taps->h->count; j++) {
            const double outer = taps->d->weights[i] * taps->h->weights[j];
            const real *from =
                taps->source + i * taps->strides[AXIS_D] + j * taps->strides[AXIS_H] + at;
            for (int64_t k = 0; k < taps->w->count; k++, from += taps->strides[AXIS_W]) {
                const vec weight = vec_splat((real)(outer * taps->w->weights[k]));
                UNROLL
                for (int v = 0; v < vectors; v++)
                    sums[v] = vec_fma(
                        weight, vec_load_up_to(from + v * LANES, v + 1 < vectors ? LANES : left),
                        sums[v]);
            }
        }
    }
    UNROLL
    for (int v = 0; v < vectors; v++)
        vec_store_up_to(target + at + v * LANES, sums[v], v + 1 < vectors ? LANES : left);
}

SPECIALIZED void blend(const stencil *taps, real *target, int64_t count) {
    int64_t at = 0;
    for (; at + 4 * LANES <= count; at += 4 * LANES)
        blend_vectors(taps, target, at, 4, LANES);
    for (; at + LANES < count; at += 2 * LANES)
        blend_vectors(taps, target, at, 2, count - at - LANES);
    if (at < count)
        blend_vectors(taps, target, at, 1, count - at);
}

static void blend_pixels(const banded_product *shared, int64_t item, int64_t d, int64_t h,
                         range pixels) {
    const banded_product product = *shared; /* No store can change a copy. */
    const band depth = product.bands[AXIS_D][d], height = product.bands[AXIS_H][h];
    const real *plane = (const real *)product.source + item * product.from.batch;
    real *row = (real *)product.target + image_offset(&product.to, item, 0, d, h, 0);
    for (int64_t w = pixels.begin; w < pixels.end; w++) {
        const band width = product.bands[AXIS_W][w];
        const stencil taps = stencil_of(&product, plane, &depth, &height, &width);
        blend(&taps, row + w * product.to.axis[AXIS_W], product.channels);
    }
}

/* Several rows go through the width's filter at once, each in its own lane. */
typedef struct {
    int count;
    int64_t interleaved;
    stencil sources[LANES];
    real *targets[LANES];
    real *rows; /* Filtered through depth and height. */
    vec *columns;
} row_batch;

static void load_columns(const row_batch *batch, range inputs) {
    const int64_t count = range_size(inputs) * batch->interleaved, pitch = round_up(count, LANES);
    for (int r = 0; r < batch->count; r++) {
        stencil taps = batch->sources[r];
        taps.source += inputs.begin * batch->interleaved;
        blend(&taps, batch->rows + r * pitch, count);
    }
    for (int64_t at = 0; at < count; at += LANES) {
        vec square[LANES];
        UNROLL
        for (int r = 0; r < LANES; r++)
            square[r] = r < batch->count ? vec_load_up_to(batch->rows + r * pitch + at, count - at)
                                         : vec_zero();
        vec_transpose(square);
        UNROLL
        for (int r = 0; r < LANES; r++)
            batch->columns[at + r] = square[r];
    }
}

static void store_rows(const row_batch *batch, const band *bands, range pixels, int64_t origin) {
    const int64_t step = batch->interleaved, end = pixels.end * step;
    const band *taps = bands + pixels.begin;
    for (int64_t at = pixels.begin * step, channel = 0; at < end; at += LANES) {
        vec square[LANES];
        for (int i = 0; i < LANES; i++) {
            vec sum = vec_zero();
            if (at + i < end && taps->count > 0) {
                const vec *from = batch->columns + (taps->first - origin) * step + channel;
                sum = (real)taps->weights[0] * from[0];
                for (int64_t k = 1; k < taps->count; k++)
                    sum = vec_fma(vec_splat((real)taps->weights[k]), from[k * step], sum);
            }
            square[i] = sum;
            if (++channel == step && at + i < end) {
                channel = 0;
                taps++;
            }
        }
        vec_transpose(square);
        UNROLL
        for (int r = 0; r < LANES; r++)
            if (r < batch->count)
                vec_store_up_to(batch->targets[r] + at, square[r], end - at);
    }
}

/* Takes pixels while their inputs fit in L1, and at least one. Gives those inputs. */
static range take_pixels(const band *bands, range *pixels, int64_t most_inputs) {
    range inputs = {0, 0};
    for (int64_t w = pixels->begin; w < pixels->end; w++) {
        const range own = {bands[w].first, bands[w].first + bands[w].count};
        const range both = {min_i64(inputs.begin, own.begin), max_i64(inputs.end, own.end)};
        if (range_size(inputs) == 0)
            inputs = own;
        else if (range_size(own) > 0 && range_size(both) > most_inputs)
            pixels->end = w;
        else if (range_size(own) > 0)
            inputs = both;
    }
    return inputs;
}

static void blend_rows(const banded_product *product, int64_t interleaved, range rows, range pixels,
                       int64_t held, void *scratch) {
    enum { USUAL_VALUES = 256 };
    double one = 1;
    const band whole_row = {0, 1, &one};
    row_batch batch = {(int)range_size(rows), interleaved, .rows = scratch,
                       .columns = (vec *)scratch + held};
    const int64_t size[AXES] = {product->channels / interleaved, product->size[AXIS_D],
                                product->size[AXIS_H]};
    for (int r = 0; r < batch.count; r++) {
        const image_point row = image_point_at(rows.begin + r, 1, size);
        const int64_t plane = row.at[0], d = row.at[1], h = row.at[2];
        batch.sources[r] = stencil_of(
            product,
            (const real *)product->source + image_offset(&product->from, row.item, plane, 0, 0, 0),
            &product->bands[AXIS_D][d], &product->bands[AXIS_H][h], &whole_row);
        batch.targets[r] =
            (real *)product->target + image_offset(&product->to, row.item, plane, d, h, 0);
    }
    const int64_t most_inputs = min_i64(
        max_i64(USUAL_VALUES / interleaved, 4 * product->most_taps[AXIS_W]), held / interleaved);
    for (range piece = pixels; piece.begin < pixels.end; piece = (range){piece.end, pixels.end}) {
        const range inputs = take_pixels(product->bands[AXIS_W], &piece, most_inputs);
        load_columns(&batch, inputs);
        store_rows(&batch, product->bands[AXIS_W], piece, inputs.begin);
    }
}

/* A round of zips interleaves two halves, and four ways take two rounds. */
SPECIALIZED void weave_ways(const weave *values, int ways, bool apart) {
    const weave own = *values;
    for (int64_t at = 0; at < own.count; at += LANES) {
        const int64_t left = own.count - at;
        real *woven = (real *)own.woven + at * ways;
        vec now[4], next[4];
        UNROLL
        for (int k = 0; k < ways; k++)
            now[k] = apart ? vec_load_up_to(woven + k * LANES, max_i64(left * ways - k * LANES, 0))
                           : vec_load_up_to((real *)own.strands[k] + at, left);
        UNROLL
        for (int round = 1; round < ways; round *= 2) {
            UNROLL
            for (int k = 0; k < ways / 2; k++) {
                if (apart) {
                    next[k] = vec_even(now[2 * k], now[2 * k + 1]);
                    next[k + ways / 2] = vec_odd(now[2 * k], now[2 * k + 1]);
                } else {
                    next[2 * k] = vec_zip_low(now[k], now[k + ways / 2]);
                    next[2 * k + 1] = vec_zip_high(now[k], now[k + ways / 2]);
                }
            }
            UNROLL
            for (int k = 0; k < ways; k++)
                now[k] = next[k];
        }
        UNROLL
        for (int k = 0; k < ways; k++) {
            if (apart)
                vec_store_up_to((real *)own.strands[k] + at, now[k], left);
            else
                vec_store_up_to(woven + k * LANES, now[k], max_i64(left * ways - k * LANES, 0));
        }
    }
}

static void interleave(const weave *values) {
    values->ways == 2 ? weave_ways(values, 2, false) : weave_ways(values, 4, false);
}

static void deinterleave(const weave *values) {
    values->ways == 2 ? weave_ways(values, 2, true) : weave_ways(values, 4, true);
}

static void gather_along_channels(const sample_batch *batch) {
    const sample_tap *first = batch->taps;
    for (int64_t point = 0; point < batch->points; point++) {
        const sample_tap *end = batch->taps + batch->ends[point];
        real *target = (real *)batch->samples + point * batch->point_stride;
        for (int64_t c = 0, count = batch->channels; c < count; c += LANES) {
            const real *from = (const real *)batch->image + c;
            vec sum = vec_zero();
            for (const sample_tap *tap = first; tap < end; tap++)
                sum = vec_fma(vec_splat((real)tap->weight),
                              vec_load_up_to(from + tap->offset, count - c), sum);
            vec_store_up_to(target + c, sum, count - c);
        }
        first = end;
    }
}

static void gather_along_points(const sample_batch *batch) {
    real weights[MOST_BATCH_TAPS] = {0};
    for (int tap = 0; tap < batch->ends[batch->points - 1]; tap++)
        weights[tap] = (real)batch->taps[tap].weight;
    for (int64_t c = 0; c < batch->channels; c++) {
        const real *plane = (const real *)batch->image + c * batch->plane;
        real *target = (real *)batch->samples + c * batch->channel_stride;
        for (int64_t point = 0, tap = 0; point < batch->points; point++) {
            real sum = 0;
            for (; tap < batch->ends[point]; tap++)
                sum += weights[tap] * plane[batch->taps[tap].offset];
            target[point * batch->point_stride] = sum;
        }
    }
}

static void gather(const sample_batch *batch) {
    const bool adjacent = batch->plane == 1 && batch->channel_stride == 1;
    (adjacent ? gather_along_channels : gather_along_points)(batch);
}

static double dot(const void *a, const void *b, int64_t count) {
    enum { LONGEST_SUM = 256 * LANES };
    double total = 0;
    for (int64_t i = 0; i < count;) {
        vec sum = vec_zero();
        for (const int64_t end = min_i64(i + LONGEST_SUM, count); i < end; i += LANES)
            sum = vec_fma(vec_load_up_to((const real *)a + i, count - i),
                          vec_load_up_to((const real *)b + i, count - i), sum);
        total += vec_total(sum);
    }
    return total;
}

const resample_kernel SIMD_NAME(resample_vectors) = {
    LANES, blend_pixels, blend_rows, interleave, deinterleave, gather, dot};
