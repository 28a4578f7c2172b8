/* The norms' loops, with vectors along a plane's pixels or along a pixel's channels. */
#include "kernels/norm/kernel.h"
#include "kernels/simd/power.h"
#include "kernels/simd/shuffle.h"

/* From a block's pixel of some channel. `weight` and `bias` are NULL unless they are the pixels'.
 */
typedef struct {
    const real *input, *gradient, *weight, *bias;
} cursor;

SPECIALIZED cursor cursor_at(const norm_block *block, int64_t channel, int64_t pixel) {
    const norm_problem *problem = block->problem;
    const norm_operands *from = block->operands;
    cursor at = {.input = (const real *)from->input +
                          plane_offset(&problem->input, block, channel, pixel)};
    if (from->grad_output)
        at.gradient = (const real *)from->grad_output +
                      plane_offset(&problem->grad_output, block, channel, pixel);
    if (problem->weighs_pixels && from->weight)
        at.weight = (const real *)from->weight + pixel;
    if (problem->weighs_pixels && from->bias)
        at.bias = (const real *)from->bias + pixel;
    return at;
}

SPECIALIZED real *result_at(const norm_block *block, int64_t channel) {
    return (real *)block->operands->result +
           plane_offset(&block->problem->result, block, channel, block->pixels.begin);
}

SPECIALIZED vec load_gradient(const cursor *from, int64_t i, int64_t left) {
    const vec g = vec_load_up_to(from->gradient + i, left);
    return from->weight ? g * vec_load_up_to(from->weight + i, left) : g;
}

typedef struct {
    vec d, d_d, g, g_d;
} vec_moments;

SPECIALIZED vec load_centred(const real *from, int64_t left, vec centre) {
    const vec d = vec_load_up_to(from, left) - centre;
    return left < LANES ? vec_select(vec_lane_numbers() < (lane_int)left, d, vec_zero()) : d;
}

SPECIALIZED void accumulate(vec_moments *sums, const cursor *from, int64_t i, int64_t left,
                            vec centre) {
    const vec d = load_centred(from->input + i, left, centre);
    sums->d += d;
    sums->d_d = vec_fma(d, d, sums->d_d);
    if (from->gradient) {
        const vec g = load_gradient(from, i, left);
        sums->g += g;
        sums->g_d = vec_fma(g, d, sums->g_d);
    }
}

/* All the centres come first, so that no plane waits for its own sum. They are summed about the
 * first value, or rounding could put one further from the mean than any value is. */
static void measure_along_pixels(const norm_block *block, moments *found) {
    const int64_t count = range_size(block->pixels), planes = range_size(block->channels);
    const real share = 1 / (real)count;
    cursor from = cursor_at(block, block->channels.begin, block->pixels.begin);
    const real *input = from.input, *gradient = from.gradient;
    const int64_t stride = block->problem->input.channel;
    for (int64_t c = 0; c < planes; c++) {
        const real *plane = input + c * stride, first = *plane;
        vec sum = vec_zero();
        for (int64_t i = 0; i < count; i += LANES)
            sum += load_centred(plane + i, count - i, vec_splat(first));
        found[c] = (moments){.centre = first + vec_total(sum) * share};
    }
    for (int64_t c = 0; c < planes; c++) {
        from.input = input + c * stride;
        from.gradient = gradient ? gradient + c * block->problem->grad_output.channel : NULL;
        const vec centre = vec_splat((real)found[c].centre);
        vec_moments sums = {0};
        for (int64_t i = 0; i < count; i += LANES)
            accumulate(&sums, &from, i, count - i, centre);
        found[c].d = vec_total(sums.d);
        found[c].d_d = vec_total(sums.d_d);
        if (gradient) {
            found[c].g = vec_total(sums.g);
            found[c].g_d = vec_total(sums.g_d);
        }
    }
}

/* The pass that finds the centres fetches the block, so it goes in the order of memory. */
static void measure_along_channels(const norm_block *block, moments *found) {
    const int64_t count = range_size(block->pixels), stride = block->problem->input.pixel;
    const int64_t channels = range_size(block->channels);
    const real *input = cursor_at(block, block->channels.begin, block->pixels.begin).input;
    vec totals[MOST_BLOCK_CHANNELS / LANES] = {0};
    for (int64_t p = 0; p < count; p++)
        for (int64_t c = 0; c < channels; c += LANES)
            totals[c / LANES] += vec_load_up_to(input + p * stride + c, channels - c) -
                                 vec_load_up_to(input + c, channels - c);
    for (int64_t c = 0; c < channels; c += LANES) {
        const int64_t left = channels - c;
        const cursor from = cursor_at(block, block->channels.begin + c, block->pixels.begin);
        const vec centre = vec_load_up_to(from.input, left) + totals[c / LANES] / (real)count;
        vec_moments sums = {0};
        for (int64_t p = 0; p < count; p++)
            accumulate(&sums, &from, p * stride, left, centre);
        for (int lane = 0; lane < min_i64(left, LANES); lane++)
            *found++ =
                (moments){centre[lane], sums.d[lane], sums.d_d[lane], sums.g[lane], sums.g_d[lane]};
    }
}

static void measure(const norm_block *block, moments *found) {
    (block->problem->input.pixel == 1 ? measure_along_pixels : measure_along_channels)(block,
                                                                                       found);
}

/* What the mean loses in rounding moves to the shift. */
SPECIALIZED real shift_about_rounded_mean(const plane_map *map, double scale, double shift) {
    return (real)(((real)map->mean - map->mean) * scale + shift);
}

typedef struct {
    vec mean, scale, shift, grad_scale;
} vec_map;

SPECIALIZED void map_vector(const cursor *at, real *result, int64_t i, int64_t left,
                            const vec_map *map) {
    vec value = vec_fma(vec_load_up_to(at->input + i, left) - map->mean, map->scale, map->shift);
    if (at->gradient) {
        value = vec_fma(load_gradient(at, i, left), map->grad_scale, value);
    } else {
        if (at->weight)
            value *= vec_load_up_to(at->weight + i, left);
        if (at->bias)
            value += vec_load_up_to(at->bias + i, left);
    }
    vec_store_up_to(result + i, value, left);
}

static void apply_along_pixels(const norm_block *block, const plane_map *maps) {
    const int64_t count = range_size(block->pixels);
    for (int64_t c = block->channels.begin; c < block->channels.end; c++, maps++) {
        const cursor at = cursor_at(block, c, block->pixels.begin);
        real *result = result_at(block, c);
        const vec_map map = {vec_splat((real)maps->mean), vec_splat((real)maps->scale),
                             vec_splat(shift_about_rounded_mean(maps, maps->scale, maps->shift)),
                             vec_splat((real)maps->grad_scale)};
        int64_t i = 0;
        for (; i + LANES <= count; i += LANES)
            map_vector(&at, result, i, LANES, &map);
        if (i < count)
            map_vector(&at, result, i, count - i, &map);
    }
}

static void apply_along_channels(const norm_block *block, const plane_map *maps) {
    const int64_t count = range_size(block->channels), stride = block->problem->input.pixel;
    vec_map vectors[MOST_BLOCK_CHANNELS / LANES];
    for (int64_t c = 0; c < round_up(count, LANES); c++) {
        const plane_map *map = &maps[min_i64(c, count - 1)];
        vec_map *into = &vectors[c / LANES];
        into->mean[c % LANES] = (real)map->mean;
        into->scale[c % LANES] = (real)map->scale;
        into->shift[c % LANES] = shift_about_rounded_mean(map, map->scale, map->shift);
        into->grad_scale[c % LANES] = (real)map->grad_scale;
    }
    const cursor at = cursor_at(block, block->channels.begin, block->pixels.begin);
    real *result = result_at(block, block->channels.begin);
    for (int64_t p = 0, pixels = range_size(block->pixels); p < pixels; p++)
        for (int64_t c = 0; c < count; c += LANES)
            map_vector(&at, result, p * stride + c, count - c, &vectors[c / LANES]);
}

static void apply(const norm_block *block, const plane_map *maps) {
    (block->problem->input.pixel == 1 ? apply_along_pixels : apply_along_channels)(block, maps);
}

static void sum_pixels(const norm_block *block, const plane_map *maps, double *grad_weight,
                       double *grad_bias) {
    const int64_t planes = range_size(block->channels), stride = block->problem->input.channel;
    real means[MOST_BLOCK_CHANNELS], scales[MOST_BLOCK_CHANNELS], shifts[MOST_BLOCK_CHANNELS];
    for (int64_t c = 0; c < planes; c++) {
        means[c] = (real)maps[c].mean;
        scales[c] = (real)maps[c].inverse_deviation;
        shifts[c] = shift_about_rounded_mean(&maps[c], maps[c].inverse_deviation, 0);
    }
    for (int64_t p = block->pixels.begin; p < block->pixels.end; p += LANES) {
        const int64_t left = block->pixels.end - p;
        const int64_t at = block->channels.begin * stride + p;
        const real *input = (const real *)block->operands->input + at;
        const real *gradient = (const real *)block->operands->grad_output + at;
        vec by_weight = vec_zero(), by_bias = vec_zero();
        for (int64_t c = 0; c < planes; c++) {
            const vec d = vec_load_up_to(input + c * stride, left) - means[c];
            const vec g = vec_load_up_to(gradient + c * stride, left);
            by_weight =
                vec_fma(g, vec_fma(d, vec_splat(scales[c]), vec_splat(shifts[c])), by_weight);
            by_bias += g;
        }
        for (int lane = 0; lane < min_i64(left, LANES); lane++) {
            *grad_weight++ = by_weight[lane];
            *grad_bias++ = by_bias[lane];
        }
    }
}

/* The squares in the windows of `left` values, whose lanes are channels or else pixels. */
SPECIALIZED vec window_squares(const local_norm_problem *of, const real *from, int64_t channel,
                               int64_t left) {
    const bool last = of->input.pixel != 1;
    vec sum = vec_zero();
    for (int64_t shift = -of->before; shift <= of->after; shift++) {
        const int64_t own = channel + shift;
        vec value = vec_zero();
        if (last)
            value = vec_load_between(from + shift, (int)clamp_i64(-own, 0, LANES),
                                     (int)clamp_i64(of->channels - own, 0, LANES));
        else if (own >= 0 && own < of->channels)
            value = vec_load_up_to(from + shift * of->input.channel, left);
        sum = vec_fma(value, value, sum);
    }
    return sum;
}

static void respond(const local_norm_problem *problem, const void *input, void *output,
                    int64_t channel, int64_t count) {
    const local_norm_problem of = *problem;
    for (int64_t i = 0; i < count; i += LANES) {
        const real *from = (const real *)input + i;
        const vec squares =
            window_squares(&of, from, channel + (of.input.pixel != 1 ? i : 0), count - i);
        const vec base = vec_fma(squares, vec_splat((real)of.alpha), vec_splat((real)of.k));
        const vec divisor = of.beta == 0.75 ? vec_sqrt(base) * vec_sqrt(vec_sqrt(base))
                                            : vec_pow(base, vec_splat((real)of.beta));
        vec_store_up_to((real *)output + i, vec_load_up_to(from, count - i) / divisor, count - i);
    }
}

const norm_kernel SIMD_NAME(norm_vectors) = {measure, apply, sum_pixels, respond};
