/* Resizing multiplies each axis by a banded matrix, and its gradient by the transposes, so both are
 * sums over what a result reads. The bands are worked out in float64 as the job runs. */
#include "kernels/resample/resize.h"

#include "kernels/kernel_set.h"
#include "kernels/resample/kernel.h"
#include "kernels/tensor/box.h"
#include "kernels/tensor/row.h"

/* Longer sums are taken in float64. */
enum { MOST_VECTOR_TAPS = 4096 };
enum { LEAST_VECTOR_CHANNELS = 8, TILE_TAPS = 1 << 17 };

static double plain_sum(const banded_product *product, const int64_t at[2 + AXES]) {
    const band *d = &product->bands[AXIS_D][at[2]], *h = &product->bands[AXIS_H][at[3]];
    const band *w = &product->bands[AXIS_W][at[4]];
    double sum = d->count && h->count && w->count ? -0.0 : product->outside;
    for (int64_t i = 0; i < d->count; i++) {
        for (int64_t j = 0; j < h->count; j++) {
            const row from = {
                product->source, product->dtype,
                image_offset(&product->from, at[0], at[1], d->first + i, h->first + j, w->first),
                product->from.axis[AXIS_W]};
            for (int64_t k = 0; k < w->count; k++)
                sum += d->weights[i] * h->weights[j] * w->weights[k] * row_value(from, k);
        }
    }
    return sum;
}

static void run_plain(const void *context, const box_run *run) {
    const banded_product *product = context;
    box_run one = *run;
    for (int64_t *at = one.at; at[4] < run->at[4] + run->count; at[4]++)
        scalar_store(product->target, product->dtype,
                     image_offset(&product->to, at[0], at[1], at[2], at[3], at[4]),
                     plain_sum(product, at));
}

static void run_pixels(const void *context, const box_run *run) {
    const banded_product *product = context;
    kernels_for(product->dtype)
        ->resample->blend_pixels(product, run->at[0], run->at[1], run->at[2],
                                 (range){run->at[3], run->at[3] + run->count});
}

typedef struct {
    const banded_product *product;
    const workspace *space;
    const resample_kernel *kernel;
    int64_t interleaved, held;
    int64_t rows, piece, pieces; /* A batch is some pixels of as many rows as there are lanes. */
    int64_t batches, batches_in_tile;
} row_work;

static void run_rows(const void *context, int64_t tile, int worker_slot) {
    const row_work *work = context;
    const range batches = range_piece(tile, work->batches_in_tile, work->batches);
    for (int64_t batch = batches.begin; batch < batches.end; batch++)
        work->kernel->blend_rows(
            work->product, work->interleaved,
            range_piece(batch / work->pieces, work->kernel->lanes, work->rows),
            range_piece(batch % work->pieces, work->piece, work->product->size[AXIS_W]), work->held,
            workspace_slot(work->space, worker_slot));
}

static int64_t held_values(const resize_problem *problem, int64_t source_width) {
    const int64_t interleaved = min_i64(problem->channels, LEAST_VECTOR_CHANNELS);
    return round_up(min_i64(count_mul(source_width, interleaved), LONGEST_HELD_ROW), CACHE_LINE);
}

/* How many channels a row holds, if rows are contiguous in both tensors; else 0. */
static int64_t interleaved_channels(const banded_product *of) {
    const int64_t step = of->from.axis[AXIS_W];
    const bool packs_pixels = step == of->channels && step < LEAST_VECTOR_CHANNELS &&
                              of->from.channel == 1 && of->to.channel == 1;
    return step == of->to.axis[AXIS_W] && (step == 1 || packs_pixels) ? step : 0;
}

static bool try_rows(const banded_product *product, int64_t held, const workspace *space) {
    const int64_t *taps = product->most_taps, *size = product->size;
    const int64_t outer_taps = count_mul(taps[AXIS_D], taps[AXIS_H]);
    row_work work = {product, space, kernels_for(product->dtype)->resample,
                     interleaved_channels(product), .held = held};
    if (work.interleaved == 0 || taps[AXIS_W] * work.interleaved > held ||
        outer_taps > MOST_VECTOR_TAPS || product->outside != 0)
        return false;
    const int64_t pixel_taps =
        work.kernel->lanes * work.interleaved * (outer_taps + 1) * (taps[AXIS_W] + 1) / 2;
    work.rows = product->items * product->channels / work.interleaved * size[AXIS_D] * size[AXIS_H];
    work.piece = min_i64(max_i64(TILE_TAPS / pixel_taps, CACHE_LINE), size[AXIS_W]);
    work.pieces = ceil_div(size[AXIS_W], work.piece);
    work.batches = ceil_div(work.rows, work.kernel->lanes) * work.pieces;
    work.batches_in_tile = ceil_div(TILE_TAPS, work.piece * pixel_taps);
    parallel_for(space->team, ceil_div(work.batches, work.batches_in_tile), run_rows, &work);
    return true;
}

static void multiply(banded_product *product, bool reference, int64_t held,
                     const workspace *space) {
    const int64_t *size = product->size;
    int64_t taps = 1;
    for (int axis = 0; axis < AXES; axis++) {
        int64_t *most = &product->most_taps[axis];
        *most = 1;
        for (int64_t i = 0; i < size[axis]; i++)
            *most = max_i64(*most, product->bands[axis][i].count);
        taps = count_mul(taps, *most);
    }
    if (!reference && try_rows(product, held, space))
        return;
    if (!reference && product->from.channel == 1 && product->to.channel == 1 &&
        taps <= MOST_VECTOR_TAPS) {
        const box pixels = box_whole(&(shape){4, {product->items, size[0], size[1], size[2]}});
        box_walk(space->team, &pixels, (product->channels + 16) * (taps + 1) / 2, run_pixels,
                 product);
    } else {
        const box values =
            box_whole(&(shape){5, {product->items, product->channels, size[0], size[1], size[2]}});
        box_walk(space->team, &values, taps, run_plain, product);
    }
}

/* Room for the bands of some results on one axis. */
typedef struct {
    const resize_axis *axis;
    int64_t first_output;
    band *bands;
    double *weights;
} band_table;

static band_table take_table(arena *room, const resize_axis *axis, int64_t bands, int64_t outputs) {
    const size_t weights = (size_t)count_mul(outputs, resize_most_taps(axis));
    band_table table = {axis, .bands = arena_take(room, size_mul((size_t)bands, sizeof(band)))};
    table.weights = arena_take(room, size_mul(weights, sizeof(double)));
    return table;
}

static void fill_bands(const void *context, const box_run *run) {
    const band_table *table = context;
    const int64_t pitch = resize_most_taps(table->axis);
    for (int64_t i = run->offset; i < run->offset + run->count; i++) {
        double *weights = table->weights + i * pitch;
        const range taps = resize_taps(table->axis, table->first_output + i, weights);
        table->bands[i] = (band){taps.begin, range_size(taps), weights};
    }
}

static band *find_bands(arena *room, const resize_axis *axis, range outputs, team *crew) {
    band_table table = take_table(room, axis, range_size(outputs), range_size(outputs));
    table.first_output = outputs.begin;
    box_walk(crew, &(box){1, {outputs}}, count_mul(resize_most_taps(axis), 16), fill_bands, &table);
    return table.bands;
}

static size_t row_scratch(const resize_problem *problem, int64_t source_width) {
    return 2 * CACHE_LINE * (size_t)held_values(problem, source_width);
}

scratch_size resize_scratch(const resize_problem *problem, int64_t most_values) {
    arena room = {0};
    for (const resize_axis *axis = problem->axis; axis < problem->axis + AXES; axis++)
        take_table(&room, axis, min_i64(axis->out, most_values), min_i64(axis->out, most_values));
    return (scratch_size){room.used, row_scratch(problem, problem->axis[AXIS_W].in)};
}

void resize_run(const resize_problem *problem, const image_box *part, const void *input,
                void *output, const workspace *space) {
    const int64_t start =
        image_offset(&problem->input, part->items.begin, part->channels.begin, 0, 0, 0);
    banded_product product = {problem->dtype,
                              element_at(input, problem->dtype, start),
                              output,
                              problem->input,
                              problem->output,
                              range_size(part->items),
                              range_size(part->channels),
                              .outside = problem->outside};
    arena room = {.base = space->shared};
    for (int axis = 0; axis < AXES; axis++) {
        product.size[axis] = range_size(part->axis[axis]);
        product.bands[axis] =
            find_bands(&room, &problem->axis[axis], part->axis[axis], space->team);
    }
    if (!team_stopped(space->team))
        multiply(&product, problem->reference, held_values(problem, problem->axis[AXIS_W].in),
                 space);
}

/* Positions never turn back, so the outputs that read one input are adjacent, and the transpose has
 * no more weights than the outputs have taps. */
static band *transpose_bands(arena *room, const resize_axis *axis, const band *forward) {
    const band_table table = take_table(room, axis, axis->in, axis->out);
    if (!table.bands) /* Tells static analysis that this arena doesn't only measure. */
        __builtin_unreachable();
    for (int64_t i = 0; i < axis->in; i++)
        table.bands[i] = (band){0};
    for (int64_t o = 0; o < axis->out; o++) {
        for (band *to = table.bands + forward[o].first, *end = to + forward[o].count; to < end;
             to++) {
            to->first = to->count ? to->first : o;
            to->count = o + 1 - to->first;
        }
    }
    double *next = table.weights;
    for (int64_t i = 0; i < axis->in; i++) {
        band *to = &table.bands[i];
        to->weights = next;
        for (const band *from = forward + to->first; next < to->weights + to->count; from++)
            *next++ = i >= from->first && i < from->first + from->count
                          ? from->weights[i - from->first]
                          : 0;
    }
    return table.bands;
}

scratch_size resize_backward_scratch(const resize_problem *problem) {
    arena room = {0};
    for (const resize_axis *axis = problem->axis; axis < problem->axis + AXES; axis++) {
        take_table(&room, axis, axis->out, axis->out);
        take_table(&room, axis, axis->in, axis->out);
    }
    return (scratch_size){room.used, row_scratch(problem, problem->axis[AXIS_W].out)};
}

void resize_backward_run(const resize_problem *problem, const void *grad_output, void *grad_input,
                         const workspace *space) {
    banded_product product = {problem->dtype,
                              grad_output,
                              grad_input,
                              problem->output,
                              problem->input,
                              problem->batch,
                              .channels = problem->channels};
    arena room = {.base = space->shared};
    for (int axis = 0; axis < AXES; axis++) {
        const resize_axis *along = &problem->axis[axis];
        const band *forward = find_bands(&room, along, (range){0, along->out}, space->team);
        if (team_stopped(space->team))
            return;
        product.size[axis] = along->in;
        product.bands[axis] = transpose_bands(&room, along, forward);
    }
    multiply(&product, problem->reference, held_values(problem, problem->axis[AXIS_W].out), space);
}
