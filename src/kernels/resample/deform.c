/* A chunk of pixels at a time, the taps are sampled into columns, which then meet the weight in a
 * matrix product. Both have their channels innermost, so that a tap is whole vectors. */
#include "kernels/resample/deform.h"

#include "kernels/resample/sampling.h"
#include "kernels/tensor/copy.h"
#include "kernels/tensor/matmul.h"
#include "kernels/tensor/row.h"

enum { COLUMN_VALUES = 1 << 20 };

typedef struct {
    sampler base; /* Its points are the taps of the chunk's pixels, and its samples the columns. */
    const deform_problem *problem;
    const deform_tensors *given, *gradients;
    team *crew;
    int64_t taps, pixels, chunk;
    int64_t fan_in, fan_out, depth; /* Of a group. */
    int64_t item;
    range part; /* Of the pixels. */

    /* Scratch. The columns are [groups][chunk][taps][fan_in], and the weight likewise. */
    void *image, *weight, *product;
    double *input_sums, *weight_sums;
} deform_work;

static int64_t value_of(const deform_work *work, const image_view *of, int64_t channel,
                        int64_t point) {
    return image_offset(&of->strides, work->item, channel, 0, 0,
                        work->part.begin + point / work->taps);
}

static int64_t tap_channel(const deform_work *work, int64_t channel, int64_t point) {
    return channel / work->base.group_channels * work->taps + point % work->taps;
}

static sample_point locate(const sampler *self, int64_t channel, int64_t point) {
    const deform_work *work = (const deform_work *)self;
    const window_axis *down = &work->problem->axis[AXIS_H], *across = &work->problem->axis[AXIS_W];
    const image_view *offset = &work->given->offset, *mask = &work->given->mask;
    const int64_t pixel = work->part.begin + point / work->taps, tap = point % work->taps;
    const int64_t own = tap_channel(work, channel, point),
                  at = value_of(work, offset, 2 * own, point);
    return (sample_point){
        {0,
         (double)window_position(down, pixel / across->out, tap / across->kernel) +
             scalar_load(offset->values, self->dtype, at),
         (double)window_position(across, pixel % across->out, tap % across->kernel) +
             scalar_load(offset->values, self->dtype, at + offset->strides.channel)},
        mask->values ? scalar_load(mask->values, self->dtype, value_of(work, mask, own, point))
                     : 1};
}

static void take_gradient(const sampler *self, int64_t channel, int64_t point,
                          const sample_point *gradient) {
    const deform_work *work = (const deform_work *)self;
    const image_view *offset = &work->gradients->offset, *mask = &work->gradients->mask;
    const int64_t own = tap_channel(work, channel, point);
    for (int i = 0; offset->values && i < 2; i++)
        scalar_store(offset->values, self->dtype, value_of(work, offset, 2 * own + i, point),
                     gradient->position[AXIS_H + i]);
    if (mask->values)
        scalar_store(mask->values, self->dtype, value_of(work, mask, own, point), gradient->factor);
}

static int64_t run_offset(const sampler *self, int64_t channel) {
    const deform_work *work = (const deform_work *)self;
    return channel / work->fan_in * work->chunk * work->depth + channel % work->fan_in;
}

static deform_work begin(const deform_problem *problem, arena *room, bool backward) {
    const window_axis *down = &problem->axis[AXIS_H], *across = &problem->axis[AXIS_W];
    deform_work work = {.problem = problem,
                        .taps = down->kernel * across->kernel,
                        .pixels = down->out * across->out,
                        .fan_in = problem->in_channels / problem->groups,
                        .fan_out = problem->out_channels / problem->groups};
    work.depth = work.taps * work.fan_in;
    const int64_t column = count_mul(work.depth, problem->groups);
    work.chunk = clamp_i64(COLUMN_VALUES / max_i64(column, problem->out_channels), 1, work.pixels);
    const int64_t sharing = problem->in_channels / problem->offset_groups;
    work.base = (sampler){problem->dtype,
                          problem->reference,
                          .axes = 2,
                          .size = {1, down->in, across->in},
                          .channels = problem->in_channels,
                          .run_channels = greatest_common_divisor(work.fan_in, sharing),
                          .point_stride = work.fan_in,
                          .channel_stride = 1,
                          .run_offset = run_offset,
                          .locate = locate,
                          .group_channels = sharing,
                          .take_gradient = take_gradient};
    work.base.strides = image_strides_dense(problem->in_channels, work.base.size, true);

    const size_t size = dtype_size(problem->dtype), image = (size_t)work.base.strides.batch;
    const size_t weights = (size_t)(problem->out_channels * work.depth);
    work.base.samples = arena_take(room, size_mul((size_t)count_mul(work.chunk, column), size));
    work.image = arena_take(room, image * size);
    work.weight = arena_take(room, weights * size);
    work.product = arena_take(
        room, (backward ? weights : (size_t)(work.chunk * problem->out_channels)) * size);
    work.input_sums = arena_take(room, backward ? image * sizeof(double) : 0);
    work.weight_sums = arena_take(room, backward ? weights * sizeof(double) : 0);
    return work;
}

scratch_size deform_scratch(const deform_problem *problem, bool backward) {
    arena room = {0};
    begin(problem, &room, backward);
    return (scratch_size){.shared = room.used};
}

/* Between the order of the op's weight and that of the columns. */
static void reorder_weight(const deform_work *work, void *own, void *packed, bool packs) {
    const shape over = {3, {work->problem->out_channels, work->taps, work->fan_in}};
    const tensor_view views[] = {{own, {{work->depth, 1, work->taps}}},
                                 {packed, {{work->depth, work->fan_in, 1}}}};
    copy_on_team(work->crew, &over, work->base.dtype, views[packs], views[!packs]);
}

static void take_item(deform_work *work, int64_t item) {
    const image_view *input = &work->given->input;
    const int64_t channels = work->base.channels;
    void *own = element_at(input->values, work->base.dtype, item * input->strides.batch);
    work->item = item;
    work->base.image = input->strides.channel == 1 || channels == 1 ? own : work->image;
    if (work->base.image != own)
        copy_on_team(work->crew, &(shape){2, {work->base.strides.batch / channels, channels}},
                     work->base.dtype, (tensor_view){work->image, {{channels, 1}}},
                     (tensor_view){own, {{input->strides.axis[AXIS_W], input->strides.channel}}});
}

static bool take_chunk(deform_work *work, int64_t number) {
    work->part = range_piece(number, work->chunk, work->pixels);
    work->base.points = range_size(work->part) * work->taps;
    return work->base.points > 0 && !team_stopped(work->crew);
}

/* One matrix for each group. */
static matmul_factor columns_of(const deform_work *work) {
    return (matmul_factor){{work->base.samples, {{work->chunk * work->depth}}}, work->depth, false};
}

static matmul_factor weights_of(const deform_work *work, bool transposed) {
    return (matmul_factor){
        {work->weight, {{work->fan_out * work->depth}}}, work->depth, transposed};
}

/* As [groups, pixels, fan_out]. */
static tensor_view chunk_of(const deform_work *work, const image_view *output) {
    const image_strides *strides = &output->strides;
    return (tensor_view){
        element_at(output->values, work->base.dtype, value_of(work, output, 0, 0)),
        {{work->fan_out * strides->channel, strides->axis[AXIS_W], strides->channel}}};
}

static void multiply(const deform_work *work, matmul_problem product, const shape *result,
                     void *target) {
    product.dtype = work->base.dtype;
    product.reference = work->base.reference;
    product.alpha = 1;
    const box whole = box_whole(result);
    matmul(work->crew, &product, &whole, target);
}

void deform_run(const deform_problem *problem, const deform_tensors *given, image_view output,
                const workspace *space) {
    deform_work work = begin(problem, &(arena){.base = space->shared}, false);
    work.given = given;
    work.crew = space->team;
    reorder_weight(&work, given->weight, work.weight, true);
    for (int64_t item = 0; item < problem->batch && !team_stopped(work.crew); item++) {
        take_item(&work, item);
        for (int64_t chunk = 0; take_chunk(&work, chunk); chunk++) {
            const shape result = {3, {problem->groups, range_size(work.part), work.fan_out}};
            sampler_gather(work.crew, &work.base);
            multiply(&work,
                     (matmul_problem){.depth = work.depth,
                                      .beta = given->bias != NULL,
                                      .a = columns_of(&work),
                                      .b = weights_of(&work, true),
                                      .c = {given->bias, {{work.fan_out, 0, 1}}}},
                     &result, work.product);
            copy_on_team(work.crew, &result, problem->dtype, chunk_of(&work, &output),
                         (tensor_view){work.product, strides_dense(&result, ROW_MAJOR)});
        }
    }
}

static matmul_factor gradients_of(const deform_work *work, const image_view *grad_output,
                                  bool transposed) {
    const tensor_view chunk = chunk_of(work, grad_output);
    const bool last = chunk.strides.of[2] == 1;
    return (matmul_factor){chunk, chunk.strides.of[last ? 1 : 2], last == transposed};
}

static void add_product(const void *context, const box_run *run) {
    const deform_work *work = context;
    row_accumulate(work->weight_sums + run->offset,
                   (row){work->product, work->base.dtype, run->offset, 1}, 1, run->count);
}

static void round_weight_sums(const void *context, const box_run *run) {
    const deform_work *work = context;
    row_store(element_at(work->product, work->base.dtype, run->offset), work->base.dtype,
              work->weight_sums + run->offset, run->count);
}

static box weight_values(const deform_work *work) {
    return (box){1, {{0, work->problem->out_channels * work->depth}}};
}

static void go_back_through_chunk(deform_work *work, const image_view *grad_output) {
    const deform_tensors *wanted = work->gradients;
    const int64_t groups = work->problem->groups, pixels = range_size(work->part);
    if (wanted->weight) {
        const box weights = weight_values(work);
        sampler_gather(work->crew, &work->base);
        multiply(work,
                 (matmul_problem){.depth = pixels,
                                  .a = gradients_of(work, grad_output, true),
                                  .b = columns_of(work)},
                 &(shape){3, {groups, work->fan_out, work->depth}}, work->product);
        box_walk(work->crew, &weights, 2, add_product, work);
    }
    if (!wanted->input.values && !wanted->offset.values && !wanted->mask.values)
        return;
    /* The product is dense, so a short chunk's columns are closer together. */
    deform_work dense = *work;
    dense.chunk = pixels;
    multiply(work,
             (matmul_problem){.depth = work->fan_out,
                              .a = gradients_of(work, grad_output, false),
                              .b = weights_of(work, false)},
             &(shape){3, {groups, pixels, work->depth}}, work->base.samples);
    if (wanted->offset.values || wanted->mask.values)
        sampler_differentiate(work->crew, &dense.base);
    if (wanted->input.values)
        sampler_scatter(work->crew, &dense.base, work->input_sums);
}

typedef struct {
    const deform_work *work;
    const image_view *grad_output;
} bias_sum;

static void sum_biases(const void *context, const box_run *run) {
    const deform_work *work = ((const bias_sum *)context)->work;
    const image_view *from = ((const bias_sum *)context)->grad_output;
    for (int64_t c = run->at[0]; c < run->at[0] + run->count; c++) {
        double sum = 0;
        for (int64_t item = 0; item < work->problem->batch; item++)
            for (int64_t pixel = 0; pixel < work->pixels; pixel++)
                sum += scalar_load(from->values, work->base.dtype,
                                   image_offset(&from->strides, item, c, 0, 0, pixel));
        scalar_store(work->gradients->bias, work->base.dtype, c, sum);
    }
}

void deform_backward_run(const deform_problem *problem, const deform_tensors *given,
                         image_view grad_output, const deform_tensors *gradients,
                         const workspace *space) {
    deform_work work = begin(problem, &(arena){.base = space->shared}, true);
    work.given = given;
    work.gradients = gradients;
    work.crew = space->team;
    const box weights = weight_values(&work);
    const image_view *grad_input = &gradients->input;
    reorder_weight(&work, given->weight, work.weight, true);
    zero_on_team(work.crew, work.input_sums, DTYPE_F64, work.base.strides.batch);
    zero_on_team(work.crew, work.weight_sums, DTYPE_F64, box_count(&weights));
    for (int64_t item = 0; item < problem->batch && !team_stopped(work.crew); item++) {
        take_item(&work, item);
        for (int64_t chunk = 0; take_chunk(&work, chunk); chunk++)
            go_back_through_chunk(&work, &grad_output);
        if (grad_input->values)
            sampler_flush(
                work.crew, &work.base, work.input_sums,
                element_at(grad_input->values, problem->dtype, item * grad_input->strides.batch),
                &grad_input->strides);
    }
    if (gradients->weight) {
        box_walk(work.crew, &weights, 2, round_weight_sums, &work);
        reorder_weight(&work, gradients->weight, work.product, false);
    }
    if (gradients->bias)
        box_walk(work.crew, &(box){1, {{0, problem->out_channels}}}, problem->batch * work.pixels,
                 sum_biases, &(bias_sum){&work, &grad_output});
}
