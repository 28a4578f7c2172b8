/* The input gradient of a few pixels through large weights, which would take longer to pack than to
 * multiply. Vectors run along each filter as it lies, over its channels and taps. That gives every
 * pixel a product for each channel and tap, and those are then added where their taps point. */
#include "kernels/conv/direct/direct.h"
#include "kernels/conv/direct/plan.h"
#include "kernels/conv/direct/pointwise_strip.h"

/* Pixels count through the batch. With more in the source, packing the weights would pay. */
enum { MAX_SOURCE_PIXELS = 256, MAX_TARGET_PIXELS = 2048, MAX_PRODUCTS_OF_CHANNEL = 4096 };
/* Each strip of the filters reads all of the source, which should stay in L2. */
enum { MAX_SOURCE_ELEMENTS = (512 << 10) / sizeof(real) };
/* Memory follows few runs best, but the products are added up once for each band of filters. The
 * fewer the rows, the more it is memory that limits the speed. */
enum { MIN_BAND = 32, BAND_PER_ROW = 4 };

typedef struct {
    conv_view view;
    int64_t source_size[DIMS], target_size[DIMS];
    int64_t taps, filter_length;
    int64_t rows; /* The source's pixels, and enough zeros to fill the last panel. */
    int64_t band; /* Filters that are read side by side. */
    int64_t tile_columns, group_tiles;
} weights_plan;

static weights_plan plan_for(const conv_problem *problem) {
    weights_plan plan = {.view = view_of(problem, true), .taps = conv_taps(problem)};
    const conv_view *view = &plan.view;
    for (int dim = 0; dim < DIMS; dim++) {
        plan.source_size[dim] = view->dim[dim].out;
        plan.target_size[dim] = view->dim[dim].in;
    }
    plan.filter_length = view->columns * plan.taps;
    plan.rows = round_up(dims_volume(plan.source_size), PANEL_COLUMNS);
    plan.band = even_piece(view->channels,
                           clamp_i64(BAND_PER_ROW * plan.rows, MIN_BAND, MAX_STRIP_TERMS), LANES);
    /* Reading a weight takes as long as multiplying it by a vector's worth of pixels. */
    double column_work = (double)(view->channels * plan.taps * max_i64(plan.rows, LANES));
    double work = tile_work_for(column_work * (double)(view->groups * view->columns), WANTED_TILES,
                                MIN_TILE_WORK);
    int64_t per_column = plan.rows * plan.taps + dims_volume(plan.target_size);
    int64_t whole_strips = STRIP_PIXELS / greatest_common_divisor(STRIP_PIXELS, plan.taps);
    int64_t most = min_i64(MAX_SUMS_ELEMENTS / per_column, (int64_t)(MAX_TILE_WORK / column_work));
    int64_t wanted = round_up((int64_t)(work / column_work) + 1, whole_strips);
    plan.tile_columns = even_piece(view->columns, clamp_i64(most, 1, wanted), whole_strips);
    plan.group_tiles = ceil_div(view->columns, plan.tile_columns);
    return plan;
}

static int64_t products_pitch(const weights_plan *plan) {
    return odd_lines(round_up(plan->tile_columns * plan->taps, STRIP_PIXELS));
}

static int64_t folded_pitch(const weights_plan *plan) {
    return round_up(plan->tile_columns, LANES);
}

/* Lies at the start of a seat's scratch. */
typedef struct {
    real *source; /* Of one group, with a run of channels for each row. */
    int64_t gathered_group;
    real *copy;
    real *products; /* For each row, a tile's columns and their taps. */
    real *folded;   /* For each pixel of the target, a tile's columns. */
    int64_t *target_offsets;
} seat_state;

static seat_state lay_out(const weights_plan *plan, arena *memory) {
    int64_t targets = dims_volume(plan->target_size);
    seat_state seat = {.gathered_group = NO_GROUP};
    arena_take(memory, sizeof seat);
    seat.source = take_reals(memory, plan->rows * odd_lines(plan->view.channels));
    seat.copy = take_reals(memory, plan->band * STRIP_PIXELS);
    seat.products = take_reals(memory, plan->rows * products_pitch(plan));
    seat.folded = take_reals(memory, targets * folded_pitch(plan));
    seat.target_offsets = arena_take(memory, (size_t)targets * sizeof(int64_t));
    return seat;
}

typedef struct {
    weights_plan plan;
    const real *source, *weight;
    destination target;
    const workspace *space;
} weights_job;

static void enter_group(const weights_job *job, int64_t group, seat_state *seat) {
    const weights_plan *plan = &job->plan;
    const image_view *source = &plan->view.source;
    int64_t channels = plan->view.channels, pixels = dims_volume(plan->source_size);
    int64_t offsets[MAX_SOURCE_PIXELS];
    grid_offsets(plan->source_size, source->dim, offsets);
    panel_map map = {offsets, pixels, channels, source->channel, odd_lines(channels)};
    panel_gather(&map, job->source + group * channels * source->channel, seat->source);
    memset(seat->source + pixels * map.width, 0,
           (size_t)((plan->rows - pixels) * map.width) * sizeof(real));
    grid_offsets(plan->target_size, plan->view.target.dim, seat->target_offsets);
    seat->gathered_group = group;
}

/* Adds the products of a band of filters, whose first weight `filters` points to. A last strip that
 * would pass their end starts earlier instead. */
static void multiply_band(const weights_plan *plan, const real *filters, range values,
                          bool first_band, real *products, pointwise_strip *strip) {
    for (int64_t value = values.begin; value < values.end; value += STRIP_PIXELS) {
        strip->source = filters + min_i64(value, plan->filter_length - STRIP_PIXELS);
        int64_t next = value + STRIP_PIXELS < values.end
                           ? value + STRIP_PIXELS
                           : strip->channels * strip->source_pitch + values.begin;
        strip->upcoming =
            pointwise_upcoming_strip(filters + next, strip->channels, strip->source_pitch);
        strip->to.values = products + (value - values.begin);
        strip->to.addend = first_band ? NULL : strip->to.values;
        pointwise_strip_run(strip);
    }
}

static void move_early_strip_back(const weights_plan *plan, range values, real *products) {
    int64_t last = round_up(range_size(values), STRIP_PIXELS) - STRIP_PIXELS;
    int64_t early = values.begin + last + STRIP_PIXELS - plan->filter_length;
    for (int64_t row = 0; early > 0 && row < plan->rows; row++) {
        real *strip = products + row * products_pitch(plan) + last;
        memmove(strip, strip + early, (size_t)(STRIP_PIXELS - early) * sizeof(real));
    }
}

/* The filters stand where a 1x1 layer has its image, and the source where that has its weights. */
static void multiply(const weights_job *job, int64_t group, range columns, const seat_state *seat) {
    const weights_plan *plan = &job->plan;
    const conv_view *view = &plan->view;
    pointwise_strip strip = {.source_pitch = view->filter.channel,
                             .weight_pitch = odd_lines(view->channels),
                             .to_pitch = products_pitch(plan),
                             .pixels = STRIP_PIXELS,
                             .columns = plan->rows,
                             .copy = seat->copy};
    const real *filters = job->weight + group * view->filter.group;
    range values = {columns.begin * plan->taps, columns.end * plan->taps};
    for (int64_t first = 0; first < view->channels; first += plan->band) {
        strip.channels = min_i64(plan->band, view->channels - first);
        strip.weights = seat->source + first;
        multiply_band(plan, filters + first * view->filter.channel, values, first == 0,
                      seat->products, &strip);
    }
    move_early_strip_back(plan, values, seat->products);
}

static void add_every(real *to, const real *from, int64_t step, int64_t count) {
    int64_t i = 0;
    for (; step == 1 && i + LANES <= count; i += LANES)
        vec_store(to + i, vec_load(to + i) + vec_load(from + i));
    for (; i < count; i++)
        to[i] += from[i * step];
}

/* Adds the products of the source's pixel `at` to the target's pixels that its window covers. */
static void fold_window(const weights_plan *plan, const int64_t at[DIMS], const real *products,
                        int64_t columns, real *folded) {
    const window_axis *depth = &plan->view.dim[DIM_D], *height = &plan->view.dim[DIM_H],
                      *width = &plan->view.dim[DIM_W];
    const int64_t *tap_steps = plan->view.filter.dim, pitch = folded_pitch(plan);
    range slices = window_taps(depth, at[DIM_D]), rows = window_taps(height, at[DIM_H]);
    range taps = window_taps(width, at[DIM_W]);
    for (int64_t d = slices.begin; d < slices.end; d++) {
        int64_t slice = at[DIM_BATCH] * depth->in + window_position(depth, at[DIM_D], d);
        for (int64_t h = rows.begin; h < rows.end; h++) {
            int64_t row = slice * height->in + window_position(height, at[DIM_H], h);
            const real *from = products + d * tap_steps[DIM_D] + h * tap_steps[DIM_H];
            for (int64_t w = taps.begin; w < taps.end; w++)
                add_every(folded + (row * width->in + window_position(width, at[DIM_W], w)) * pitch,
                          from + w, plan->taps, columns);
        }
    }
}

static void fold(const weights_plan *plan, int64_t columns, const seat_state *seat) {
    const int64_t *size = plan->source_size;
    const real *products = seat->products;
    memset(seat->folded, 0,
           (size_t)(dims_volume(plan->target_size) * folded_pitch(plan)) * sizeof(real));
    for (row_cursor row = {0}; row_within(&row, size); row_advance(&row, size)) {
        for (row_cursor at = row; at.index[DIM_W] < size[DIM_W]; at.index[DIM_W]++) {
            fold_window(plan, at.index, products, columns, seat->folded);
            products += products_pitch(plan);
        }
    }
}

static void run_tile(const void *context, int64_t tile, int seat_index) {
    const weights_job *job = context;
    const weights_plan *plan = &job->plan;
    const conv_view *view = &plan->view;
    seat_state *seat = workspace_seat(job->space, seat_index);
    int64_t group = tile / plan->group_tiles;
    range columns = range_piece(tile % plan->group_tiles, plan->tile_columns, view->columns);
    if (seat->gathered_group != group)
        enter_group(job, group, seat);
    multiply(job, group, columns, seat);
    fold(plan, range_size(columns), seat);

    int64_t first = group * view->columns + columns.begin;
    destination to = destination_at(&job->target, first * view->target.channel, first);
    panel_map map = {seat->target_offsets, dims_volume(plan->target_size), range_size(columns),
                     view->target.channel, folded_pitch(plan)};
    panel_scatter(&map, seat->folded, &to);
}

static bool supports(const conv_problem *problem) {
    int64_t pixels = count_mul(problem->batch, conv_output_pixels(problem));
    int64_t rows = max_i64(pixels, PANEL_COLUMNS), taps = conv_taps(problem);
    return problem->pass == PASS_INPUT_GRAD && conv_filters_are_runs(problem) &&
           problem->in_channels * taps >= STRIP_PIXELS && pixels <= MAX_SOURCE_PIXELS &&
           count_mul(problem->batch, conv_input_pixels(problem)) <= MAX_TARGET_PIXELS &&
           count_mul(rows, taps) <= MAX_PRODUCTS_OF_CHANNEL &&
           count_mul(rows, problem->out_channels) <= MAX_SOURCE_ELEMENTS &&
           rows * problem->out_channels * taps <= MAX_TILE_WORK;
}

static double cost(const conv_problem *problem) {
    weights_plan plan = plan_for(problem);
    const conv_view *view = &plan.view;
    double strips =
        (double)(plan.group_tiles * ceil_div(plan.tile_columns * plan.taps, STRIP_PIXELS));
    double folded = (double)(dims_volume(plan.source_size) * plan.filter_length);
    double results = (double)(dims_volume(plan.target_size) * view->columns);
    double windows = (double)(plan.group_tiles * dims_volume(plan.source_size) * plan.taps);
    return (double)view->groups *
           (STREAMED_WEIGHTS_SLOWDOWN *
                pointwise_cycles(strips * STRIP_VECTORS, view->channels, plan.rows) +
            (double)(view->channels * plan.filter_length) * CYCLES_TRAFFIC +
            (double)(view->channels * plan.rows) * CYCLES_PACKED_RUN * PER_LANE +
            folded * (plan.taps == 1 ? CYCLES_FOLDED * PER_LANE : CYCLES_PACKED_VALUE) +
            windows * CYCLES_WINDOW_TAP + results * CYCLES_RESULT_TRANSPOSED * PER_LANE +
            (double)plan.group_tiles * CYCLES_UNIT);
}

static scratch_size scratch(const conv_problem *problem) {
    weights_plan plan = plan_for(problem);
    arena memory = {0};
    lay_out(&plan, &memory);
    return (scratch_size){.per_seat = memory.used};
}

static void run(const conv_problem *problem, const conv_operands *operands,
                const workspace *space) {
    weights_job job = {.plan = plan_for(problem),
                       .source = operands->output,
                       .weight = operands->weight,
                       .target = destination_of(operands->input, &operands->epilogue),
                       .space = space};
    for (int seat = 0; seat < team_seats(space->team); seat++) {
        seat_state *state = workspace_seat(space, seat);
        *state = lay_out(&job.plan, &(arena){.base = (char *)state});
    }
    parallel_for(space->team, problem->groups * job.plan.group_tiles, run_tile, &job);
}

const conv_kernel SIMD_NAME(direct_by_weights) = {.name = "direct_by_weights",
                                                  .algorithm = ALGORITHM_DIRECT,
                                                  .supports = supports,
                                                  .cost = cost,
                                                  .scratch = scratch,
                                                  .run = run};
