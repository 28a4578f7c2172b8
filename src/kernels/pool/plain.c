/* Pooling by its definition, one value at a time, in float64. */
#include <math.h>

#include "kernels/pool/kernel.h"
#include "kernels/scalar.h"

static pooling_maximum maximum(const pooling_problem *problem, const void *input,
                               const image_point *output) {
    progression d = pooling_window_at(problem, AXIS_D, output->at[AXIS_D]).inputs;
    progression h = pooling_window_at(problem, AXIS_H, output->at[AXIS_H]).inputs;
    progression w = pooling_window_at(problem, AXIS_W, output->at[AXIS_W]).inputs;
    pooling_maximum best = {-INFINITY, -1};
    for (int64_t i = 0; i < d.count; i++) {
        for (int64_t j = 0; j < h.count; j++) {
            for (int64_t k = 0; k < w.count; k++) {
                int64_t z = progression_at(d, i), y = progression_at(h, j),
                        x = progression_at(w, k);
                int64_t at = image_offset(&problem->input, output->item, output->channel, z, y, x);
                double value = scalar_load(input, problem->dtype, at);
                if (best.index < 0 || value > best.value || isnan(value))
                    best = (pooling_maximum){value, pooling_index(problem, z, y, x)};
            }
        }
    }
    return best;
}

static double average(const pooling_problem *problem, const void *input,
                      const image_point *output) {
    pooling_window d = pooling_window_at(problem, AXIS_D, output->at[AXIS_D]);
    pooling_window h = pooling_window_at(problem, AXIS_H, output->at[AXIS_H]);
    pooling_window w = pooling_window_at(problem, AXIS_W, output->at[AXIS_W]);
    double sum = 0;
    for (int64_t i = 0; i < d.inputs.count; i++)
        for (int64_t j = 0; j < h.inputs.count; j++)
            for (int64_t k = 0; k < w.inputs.count; k++)
                sum += scalar_load(input, problem->dtype,
                                   image_offset(&problem->input, output->item, output->channel,
                                                progression_at(d.inputs, i),
                                                progression_at(h.inputs, j),
                                                progression_at(w.inputs, k)));
    return sum / (d.divisor * h.divisor * w.divisor);
}

static double average_grad(const pooling_problem *problem, const void *output,
                           const image_point *input) {
    progression d = pooling_outputs_holding(problem, AXIS_D, input->at[AXIS_D]);
    progression h = pooling_outputs_holding(problem, AXIS_H, input->at[AXIS_H]);
    progression w = pooling_outputs_holding(problem, AXIS_W, input->at[AXIS_W]);
    double sum = 0;
    for (int64_t i = 0; i < d.count; i++) {
        for (int64_t j = 0; j < h.count; j++) {
            int64_t z = progression_at(d, i), y = progression_at(h, j);
            double divisor = pooling_window_at(problem, AXIS_D, z).divisor *
                             pooling_window_at(problem, AXIS_H, y).divisor;
            int64_t row = image_offset(&problem->output, input->item, input->channel, z, y, 0);
            for (int64_t k = 0; k < w.count; k++)
                sum += scalar_load(output, problem->dtype,
                                   row + progression_at(w, k) * problem->output.axis[AXIS_W]) /
                       (divisor * pooling_window_at(problem, AXIS_W, progression_at(w, k)).divisor);
        }
    }
    return sum;
}

static void compute_value(const pooling_problem *problem, const pooling_operands *operands,
                          const image_point *point) {
    int64_t at = pooling_written_offset(problem, point);
    dtype type = problem->dtype;
    if (problem->pass == POOLING_AVERAGE) {
        scalar_store(operands->output, type, at, average(problem, operands->input, point));
    } else if (problem->pass == POOLING_AVERAGE_GRAD) {
        scalar_store(operands->input, type, at, average_grad(problem, operands->output, point));
    } else {
        pooling_maximum best = maximum(problem, operands->input, point);
        if (operands->output)
            scalar_store(operands->output, type, at, best.value);
        if (operands->indices)
            operands->indices[at] = best.index;
    }
}

static void compute(const pooling_problem *problem, const pooling_operands *operands,
                    const image_box *tile, void *scratch) {
    (void)scratch;
    image_point point = box_first(tile);
    do
        compute_value(problem, operands, &point);
    while (box_next(tile, &point, BY_VALUE));
}

static image_tiling tiling(const pooling_problem *problem) {
    return pooling_tiling(problem, INT64_MAX);
}

const pooling_kernel pooling_plain = {.tiling = tiling, .compute = compute};
