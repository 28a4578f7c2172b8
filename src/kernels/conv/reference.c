/* Convolution by its definition: each value of the result is one plain sum, in float64. */
#include "kernels/conv/reference.h"

#include <math.h>

#include "kernels/scalar.h"
#include "sched/long_tile.h"

enum { PRODUCTS_PER_TILE = 1 << 18, MAX_VALUES_PER_TILE = 1 << 12, CYCLES_PER_PRODUCT = 5 };

/* Every pass sums products of two tensors along four nested loops: one of channels or batch items,
 * then the three spatial axes. In each loop, both offsets move by a fixed step. */
typedef struct {
    int64_t count, first_step, second_step;
} sum_loop;

typedef struct {
    int64_t first, second; /* The offsets of the first product. */
    sum_loop outer, axis[AXES];
} product_sum;

static product_sum forward_sum(const conv_problem *problem, const image_point *output) {
    const image_strides *input = &problem->input;
    const filter_strides *weight = &problem->weight;
    int64_t first_channel = output->channel / problem->out_channels * problem->in_channels;
    product_sum sum = {.first = output->item * input->batch + first_channel * input->channel,
                       .second = output->channel * weight->out_channel,
                       .outer = {problem->in_channels, input->channel, weight->in_channel}};
    for (int axis = 0; axis < AXES; axis++) {
        const window_axis *window = &problem->axis[axis];
        range taps = window_taps(window, output->at[axis]);
        if (range_size(taps) == 0)
            return (product_sum){0};
        sum.first += window_position(window, output->at[axis], taps.begin) * input->axis[axis];
        sum.second += taps.begin * weight->axis[axis];
        sum.axis[axis] =
            (sum_loop){range_size(taps), min_i64(window->dilation, window->in) * input->axis[axis],
                       weight->axis[axis]};
    }
    return sum;
}

static product_sum input_grad_sum(const conv_problem *problem, const image_point *input) {
    const image_strides *output = &problem->output;
    const filter_strides *weight = &problem->weight;
    int64_t first_channel = input->channel / problem->in_channels * problem->out_channels;
    product_sum sum = {.first = input->item * output->batch + first_channel * output->channel,
                       .second = first_channel * weight->out_channel +
                                 input->channel % problem->in_channels * weight->in_channel,
                       .outer = {problem->out_channels, output->channel, weight->out_channel}};
    for (int axis = 0; axis < AXES; axis++) {
        window_meetings met = window_meetings_at(&problem->axis[axis], input->at[axis]);
        if (met.count == 0)
            return (product_sum){0};
        sum.first += met.output * output->axis[axis];
        sum.second += met.tap * weight->axis[axis];
        sum.axis[axis] = (sum_loop){met.count, met.output_step * output->axis[axis],
                                    met.tap_step * weight->axis[axis]};
    }
    return sum;
}

static product_sum weight_grad_sum(const conv_problem *problem, const image_point *tap) {
    const image_strides *input = &problem->input, *output = &problem->output;
    int64_t channel = tap->item / problem->out_channels * problem->in_channels + tap->channel;
    product_sum sum = {.first = channel * input->channel,
                       .second = tap->item * output->channel,
                       .outer = {problem->batch, input->batch, output->batch}};
    for (int axis = 0; axis < AXES; axis++) {
        const window_axis *window = &problem->axis[axis];
        range outputs = window_outputs(window, tap->at[axis]);
        if (range_size(outputs) == 0)
            return (product_sum){0};
        sum.first += window_position(window, outputs.begin, tap->at[axis]) * input->axis[axis];
        sum.second += outputs.begin * output->axis[axis];
        sum.axis[axis] =
            (sum_loop){range_size(outputs), min_i64(window->stride, window->in) * input->axis[axis],
                       output->axis[axis]};
    }
    return sum;
}

/* One sum can be far longer than a tile should be, so it gives up once the job is stopped. */
static double evaluate(team *crew, const product_sum *sum, dtype type, const void *first,
                       const void *second) {
    const sum_loop *d = &sum->axis[AXIS_D], *h = &sum->axis[AXIS_H], *w = &sum->axis[AXIS_W];
    double total = 0;
    uint64_t products = 0;
    for (int64_t i = 0; i < sum->outer.count && !isnan(total); i++) {
        for (int64_t z = 0; z < d->count; z++) {
            for (int64_t y = 0; y < h->count; y++) {
                int64_t a =
                    sum->first + i * sum->outer.first_step + z * d->first_step + y * h->first_step;
                int64_t b = sum->second + i * sum->outer.second_step + z * d->second_step +
                            y * h->second_step;
                double row = 0;
                for (int64_t x = 0; x < w->count; x++) {
                    row += scalar_load(first, type, a + x * w->first_step) *
                           scalar_load(second, type, b + x * w->second_step);
                    if (++products % PRODUCTS_PER_TILE == 0 && !team_still_wanted(crew))
                        return 0;
                }
                total += row;
            }
        }
    }
    return total;
}

typedef struct {
    team *crew;
    const conv_problem *problem;
    const conv_operands *operands;
    int64_t channels, size[AXES]; /* Of the result. */
    int64_t values, values_per_tile;
} reference_job;

void conv_reference_value(const conv_problem *problem, const conv_operands *operands,
                          const image_point *point, team *crew) {
    dtype type = problem->dtype;
    if (problem->pass == PASS_WEIGHT_GRAD) {
        product_sum sum = weight_grad_sum(problem, point);
        int64_t offset = filter_offset(&problem->weight, point->item, point->channel,
                                       point->at[AXIS_D], point->at[AXIS_H], point->at[AXIS_W]);
        scalar_store(operands->weight, type, offset,
                     evaluate(crew, &sum, type, operands->input, operands->output));
        return;
    }
    bool forward = problem->pass == PASS_FORWARD;
    product_sum sum = forward ? forward_sum(problem, point) : input_grad_sum(problem, point);
    double value =
        evaluate(crew, &sum, type, forward ? operands->input : operands->output, operands->weight);
    int64_t offset = image_point_offset(forward ? &problem->output : &problem->input, point);
    const epilogue *after = &operands->epilogue;
    if (after->bias)
        value += scalar_load(after->bias, type, point->channel);
    if (after->addend)
        value += scalar_load(after->addend, type, offset);
    if (after->clamps) {
        value = value < after->low ? after->low : value;
        value = value > after->high ? after->high : value;
    }
    scalar_store(forward ? operands->output : operands->input, type, offset, value);
}

static void compute_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const reference_job *task = context;
    range values = range_piece(tile, task->values_per_tile, task->values);
    for (int64_t index = values.begin; index < values.end && !team_stopped(task->crew); index++) {
        image_point point = image_point_at(index, task->channels, task->size);
        conv_reference_value(task->problem, task->operands, &point, task->crew);
    }
}

static void run(const conv_plan *plan, const conv_operands *operands, const workspace *space) {
    const conv_problem *problem = &plan->problem;
    conv_extent result = conv_result_extent(problem);
    reference_job task = {.crew = space->team,
                          .problem = problem,
                          .operands = operands,
                          .channels = result.channels,
                          .size = {result.size[AXIS_D], result.size[AXIS_H], result.size[AXIS_W]},
                          .values = conv_extent_values(&result)};
    double products_per_value = conv_flops(problem) / 2 / (double)task.values;
    task.values_per_tile =
        (int64_t)fmin(PRODUCTS_PER_TILE / products_per_value + 1, MAX_VALUES_PER_TILE);
    parallel_for(space->team, ceil_div(task.values, task.values_per_tile), compute_tile, &task);
}

static double cost(const conv_problem *problem) {
    return conv_flops(problem) / 2 * CYCLES_PER_PRODUCT;
}

double conv_wasteful_cycles(const conv_problem *problem) {
    const double negligible = 1e8, cycles_per_result = 1000, margin = 10;
    conv_extent result = conv_result_extent(problem);
    return negligible + margin * cost(problem) +
           cycles_per_result * (double)conv_extent_values(&result);
}

static bool make_plan(conv_plan *plan) {
    plan->work.amount[WORK_CYCLE] = cost(&plan->problem);
    return true;
}

const conv_kernel conv_reference_kernel = {"reference", ALGORITHM_REFERENCE, .plan = make_plan,
                                           .run = run};
