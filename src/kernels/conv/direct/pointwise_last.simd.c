/* A channels-last 1x1 layer with few weights. It is the channels-first product
 * transposed: strips are cut from the weights, and the pixels are the columns that stream by. */
#include "kernels/conv/direct/direct.h"
#include "kernels/conv/direct/plan.h"
#include "kernels/conv/direct/pointwise_strip.h"

/* Each seat gathers all weights, and each tile copies them. With more, packing them once pays. */
enum { MAX_WEIGHTS = (160 << 10) / sizeof(real) };
/* A tile reads its pixels once for each strip, beside the weights and the next tile's pixels. */
enum { MAX_TILE_ELEMENTS = (64 << 10) / sizeof(real), MAX_TILE_PIXELS = 256 };
/* Each strip is copied once for a tile, which shows with fewer panels. */
enum { MIN_TILE_PANELS = 6 };

typedef struct {
    conv_view view;
    int64_t panels, tiles; /* The last tile also has the pixels past the last panel. */
} pixels_plan;

static pixels_plan plan_for(const conv_problem *problem) {
    pixels_plan plan = {.view = view_of_image_pass(problem)};
    const conv_view *view = &plan.view;
    plan.panels = view->dim[DIM_W].out / PANEL_COLUMNS;
    double panel_work = (double)(view->groups * view->columns * view->channels * PANEL_COLUMNS);
    double work =
        tile_work_for(panel_work * (double)plan.panels, WANTED_POINTWISE_TILES, MIN_POINTWISE_WORK);
    int64_t pixels =
        min_i64(MAX_TILE_ELEMENTS / (view->groups * max_i64(view->channels, view->columns)),
                MAX_TILE_PIXELS);
    int64_t most = min_i64((int64_t)(work / panel_work) + 1, pixels / PANEL_COLUMNS);
    plan.tiles = ceil_div(plan.panels, max_i64(most, MIN_TILE_PANELS));
    return plan;
}

static range pixels_of_tile(const pixels_plan *plan, int64_t tile) {
    range panels = even_share(tile, plan->tiles, plan->panels);
    return (range){panels.begin * PANEL_COLUMNS, tile == plan->tiles - 1
                                                     ? plan->view.dim[DIM_W].out
                                                     : panels.end * PANEL_COLUMNS};
}

/* Lies at the start of a seat's scratch. */
typedef struct {
    real *copy, *sums;
    real *weights; /* Where the filter doesn't hold a run of columns for each channel. */
    bool gathered;
} seat_state;

static bool reads_weights_in_place(const conv_view *view) {
    return view->filter.column == 1;
}

static int64_t gathered_group_elements(const conv_view *view) {
    return reads_weights_in_place(view) ? 0 : view->channels * odd_lines(view->columns);
}

static seat_state lay_out(const pixels_plan *plan, arena *memory) {
    const conv_view *view = &plan->view;
    int64_t most_pixels = (ceil_div(plan->panels, plan->tiles) + 1) * PANEL_COLUMNS;
    seat_state seat = {.gathered = false};
    arena_take(memory, sizeof seat);
    seat.copy = take_reals(memory, min_i64(view->channels, MAX_STRIP_TERMS) * STRIP_PIXELS);
    seat.sums = take_reals(memory, most_pixels * STRIP_PIXELS);
    seat.weights = take_reals(memory, view->groups * gathered_group_elements(view));
    return seat;
}

typedef struct {
    pixels_plan plan;
    const real *source, *weight;
    destination target;
    const workspace *space;
} pixels_job;

static void gather_weights(const pixels_job *job, seat_state *seat) {
    const conv_view *view = &job->plan.view;
    for (int64_t group = 0; group < view->groups; group++)
        panel_gather_matrix(&(matrix_map){view->channels, view->filter.channel, view->columns,
                                          view->filter.column, odd_lines(view->columns)},
                            job->weight + group * view->filter.group,
                            seat->weights + group * gathered_group_elements(view));
    seat->gathered = true;
}

/* Each strip prefetches a share of the next tile's pixels. */
static void run_group(const pixels_job *job, int64_t group, range pixels, const real *weights,
                      pointwise_strip *strip) {
    const conv_view *view = &job->plan.view;
    int64_t first_column = group * view->columns;
    strip->weights = job->source + pixels.begin * strip->weight_pitch + group * view->channels;
    for (range columns = {0}; columns.end < view->columns;) {
        columns = pointwise_strip_from(columns.end, view->columns);
        int64_t column = first_column + columns.begin;
        strip->source = weights + columns.begin;
        strip->pixels = range_size(columns);
        strip->to = destination_at(&job->target, pixels.begin * strip->to_pitch + column, column);
        pointwise_strip_run(strip);
        strip->upcoming.first += strip->upcoming.runs * strip->upcoming.pitch;
    }
}

static void run_tile(const void *context, int64_t tile, int seat_index) {
    const pixels_job *job = context;
    const conv_view *view = &job->plan.view;
    seat_state *seat = workspace_seat(job->space, seat_index);
    bool in_place = reads_weights_in_place(view);
    if (!in_place && !seat->gathered)
        gather_weights(job, seat);
    range pixels = pixels_of_tile(&job->plan, tile);
    int64_t pixel_pitch = view->source.dim[DIM_W];
    int64_t strips = view->groups * ceil_div(view->columns, STRIP_PIXELS);
    int64_t upcoming = range_size(pixels) * view->groups * view->channels;
    pointwise_strip strip = {.source_pitch =
                                 in_place ? view->filter.channel : odd_lines(view->columns),
                             .weight_pitch = pixel_pitch,
                             .to_pitch = view->target.dim[DIM_W],
                             .bias_by_pixel = true,
                             .next_to = range_size(pixels) * view->target.dim[DIM_W],
                             .upcoming = {.first = job->source + pixels.end * pixel_pitch,
                                          .runs = ceil_div(upcoming, strips * PREFETCHED_RUN),
                                          .pitch = PREFETCHED_RUN},
                             .columns = range_size(pixels),
                             .channels = view->channels,
                             .copy = seat->copy,
                             .sums = seat->sums};
    for (int64_t group = 0; group < view->groups; group++)
        run_group(job, group, pixels,
                  in_place ? job->weight + group * view->filter.group
                           : seat->weights + group * gathered_group_elements(view),
                  &strip);
}

static bool supports(const conv_problem *problem) {
    conv_view view = view_of_image_pass(problem);
    int64_t weights = count_mul(view.groups * view.channels, view.columns);
    return problem->pass != PASS_WEIGHT_GRAD && view_is_pointwise(&view) &&
           view.dim[DIM_BATCH].out == 1 && view.source.channel == 1 && view.target.channel == 1 &&
           view.dim[DIM_W].out >= PANEL_COLUMNS && view.columns > LANES && weights <= MAX_WEIGHTS;
}

static double cost(const conv_problem *problem) {
    pixels_plan plan = plan_for(problem);
    const conv_view *view = &plan.view;
    int64_t pixels = view->dim[DIM_W].out;
    double strips = (double)plan.tiles * (double)ceil_div(view->columns, STRIP_PIXELS);
    return (double)view->groups *
           (pointwise_cycles((double)ceil_div(view->columns, LANES), view->channels, pixels) +
            strips * CYCLES_POINTWISE_STRIP +
            (double)pixels * (double)(view->channels + view->columns) * CYCLES_TRAFFIC +
            (double)gathered_group_elements(view) * CYCLES_PACKED * PER_LANE);
}

static scratch_size scratch(const conv_problem *problem) {
    pixels_plan plan = plan_for(problem);
    arena memory = {0};
    lay_out(&plan, &memory);
    return (scratch_size){.per_seat = memory.used};
}

static void run(const conv_problem *problem, const conv_operands *operands,
                const workspace *space) {
    bool adjoint = problem->pass == PASS_INPUT_GRAD;
    pixels_job job = {
        .plan = plan_for(problem),
        .source = adjoint ? operands->output : operands->input,
        .weight = operands->weight,
        .target = destination_of(adjoint ? operands->input : operands->output, &operands->epilogue),
        .space = space};
    for (int seat = 0; seat < team_seats(space->team); seat++) {
        seat_state *state = workspace_seat(space, seat);
        *state = lay_out(&job.plan, &(arena){.base = (char *)state});
    }
    parallel_for(space->team, job.plan.tiles, run_tile, &job);
}

const conv_kernel SIMD_NAME(direct_pointwise_last) = {.name = "direct_pointwise_last",
                                                      .algorithm = ALGORITHM_DIRECT,
                                                      .supports = supports,
                                                      .cost = cost,
                                                      .scratch = scratch,
                                                      .run = run};
