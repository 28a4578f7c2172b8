#include "kernels/norm/kernel.h"
#include "kernels/scalar.h"

static double input_at(const norm_block *block, int64_t channel, int64_t pixel) {
    const norm_problem *problem = block->problem;
    return scalar_load(block->operands->input, problem->dtype,
                       plane_offset(&problem->input, block, channel, pixel));
}

static double gradient_at(const norm_block *block, int64_t channel, int64_t pixel) {
    const norm_problem *problem = block->problem;
    return scalar_load(block->operands->grad_output, problem->dtype,
                       plane_offset(&problem->grad_output, block, channel, pixel));
}

static double of_pixel(const norm_block *block, const void *values, int64_t pixel, double absent) {
    return block->problem->weighs_pixels && values
               ? scalar_load(values, block->problem->dtype, pixel)
               : absent;
}

static void measure(const norm_block *block, moments *found) {
    const range pixels = block->pixels;
    for (int64_t c = block->channels.begin; c < block->channels.end; c++) {
        moments sums = {0};
        for (int64_t p = pixels.begin; p < pixels.end; p++)
            sums.centre += input_at(block, c, p);
        sums.centre /= (double)range_size(pixels);
        for (int64_t p = pixels.begin; p < pixels.end; p++) {
            const double d = input_at(block, c, p) - sums.centre;
            sums.d += d;
            sums.d_d += d * d;
            if (!block->operands->grad_output)
                continue;
            const double g =
                gradient_at(block, c, p) * of_pixel(block, block->operands->weight, p, 1);
            sums.g += g;
            sums.g_d += g * d;
        }
        *found++ = sums;
    }
}

static void apply(const norm_block *block, const plane_map *maps) {
    const norm_operands *operands = block->operands;
    for (int64_t c = block->channels.begin; c < block->channels.end; c++, maps++) {
        for (int64_t p = block->pixels.begin; p < block->pixels.end; p++) {
            const double weight = of_pixel(block, operands->weight, p, 1);
            double value = (input_at(block, c, p) - maps->mean) * maps->scale + maps->shift;
            if (operands->grad_output)
                value += gradient_at(block, c, p) * weight * maps->grad_scale;
            else
                value = value * weight + of_pixel(block, operands->bias, p, 0);
            scalar_store(operands->result, block->problem->dtype,
                         plane_offset(&block->problem->result, block, c, p), value);
        }
    }
}

static void sum_pixels(const norm_block *block, const plane_map *maps, double *grad_weight,
                       double *grad_bias) {
    for (int64_t p = block->pixels.begin; p < block->pixels.end; p++) {
        double by_weight = 0, by_bias = 0;
        const plane_map *map = maps;
        for (int64_t c = block->channels.begin; c < block->channels.end; c++, map++) {
            const double g = gradient_at(block, c, p);
            by_weight += g * (input_at(block, c, p) - map->mean) * map->inverse_deviation;
            by_bias += g;
        }
        *grad_weight++ = by_weight;
        *grad_bias++ = by_bias;
    }
}

const norm_kernel norm_reference = {measure, apply, .sum_pixels = sum_pixels};
