/* A channels-first 1x1 layer whose weights fit the L2 cache. It reads both images where they lie,
 * one strip of pixels at a time, so memory works evenly beside the products and tiles are short. */
#include "kernels/conv/direct/direct.h"
#include "kernels/conv/direct/loose.h"
#include "kernels/conv/direct/plan.h"
#include "kernels/conv/direct/pointwise_strip.h"

/* A group's weights and the sums of a strip, which leave room in 512 KiB for the strips. */
enum { MAX_CACHED_ELEMENTS = (320 << 10) / sizeof(real) };

typedef struct {
    conv_view view;
    /* Those of an image that strips cover. An odd square has one more, which is loose. */
    int64_t pixels;
    int64_t image_strips, strips, tile_strips;
} pointwise_plan;

static pointwise_plan plan_for(const conv_problem *problem) {
    pointwise_plan plan = {.view = view_of_image_pass(problem)};
    const conv_view *view = &plan.view;
    int64_t pixels = view->dim[DIM_W].out;
    plan.pixels = pixels > (int64_t)2 * LANES && pixels % LANES == 1 ? pixels - 1 : pixels;
    plan.image_strips = ceil_div(plan.pixels, STRIP_PIXELS);
    plan.strips = plan.image_strips * view->dim[DIM_BATCH].out * view->groups;
    double strip_work = (double)(view->columns * view->channels * STRIP_PIXELS);
    double work =
        tile_work_for(strip_work * (double)plan.strips, WANTED_POINTWISE_TILES, MIN_POINTWISE_WORK);
    /* With few channels or columns, moving the values takes longer than the products. */
    int64_t moving_work = (view->columns + view->channels) * STRIP_PIXELS * LANES;
    strip_work += (double)moving_work;
    plan.tile_strips = even_piece(plan.strips, (int64_t)(work / strip_work) + 1, 1);
    return plan;
}

/* Lies at the start of a seat's scratch. */
typedef struct {
    real *copy, *sums;
    real *weights; /* Of one group, where the filter doesn't hold a run for each column. */
    int64_t gathered_group;
} seat_state;

static bool reads_weights_in_place(const conv_view *view) {
    return view->filter.channel == 1;
}

static seat_state lay_out(const pointwise_plan *plan, arena *memory) {
    const conv_view *view = &plan->view;
    int64_t copied =
        max_i64(min_i64(view->channels, MAX_STRIP_TERMS) * STRIP_PIXELS, view->channels);
    int64_t sums = round_up(view->columns, PANEL_COLUMNS) * STRIP_PIXELS;
    int64_t weights = reads_weights_in_place(view) ? 0 : view->columns * odd_lines(view->channels);
    seat_state seat = {.gathered_group = NO_GROUP};
    arena_take(memory, sizeof seat);
    seat.copy = take_reals(memory, copied);
    seat.sums = take_reals(memory, sums);
    seat.weights = take_reals(memory, weights);
    return seat;
}

/* Strips count through an image, then the batch, then the groups. */
typedef struct {
    int64_t group, item;
    range pixels;
} strip_place;

static strip_place place_of(const pointwise_plan *plan, int64_t strip) {
    int64_t image = strip / plan->image_strips, batch = plan->view.dim[DIM_BATCH].out;
    int64_t before = strip % plan->image_strips - 1;
    int64_t first = before < 0 ? 0 : pointwise_strip_from(before * STRIP_PIXELS, plan->pixels).end;
    return (strip_place){image / batch, image % batch, pointwise_strip_from(first, plan->pixels)};
}

static strip_place place_after(const pointwise_plan *plan, strip_place place) {
    if (place.pixels.end < plan->pixels)
        return (strip_place){place.group, place.item,
                             pointwise_strip_from(place.pixels.end, plan->pixels)};
    if (place.item + 1 < plan->view.dim[DIM_BATCH].out)
        return (strip_place){place.group, place.item + 1, pointwise_strip_from(0, plan->pixels)};
    return (strip_place){place.group + 1, 0, pointwise_strip_from(0, plan->pixels)};
}

static int64_t offset_in(const image_view *image, int64_t group_channels, strip_place place) {
    return place.group * group_channels * image->channel + place.item * image->dim[DIM_BATCH] +
           place.pixels.begin;
}

typedef struct {
    pointwise_plan plan;
    const real *source, *weight;
    destination target;
    const workspace *space;
} pointwise_job;

static const real *weights_of_group(const pointwise_job *job, int64_t group, seat_state *seat) {
    const conv_view *view = &job->plan.view;
    const real *filter = job->weight + group * view->filter.group;
    if (reads_weights_in_place(view))
        return filter;
    matrix_map map = {view->columns, view->filter.column, view->channels, view->filter.channel,
                      odd_lines(view->channels)};
    if (seat->gathered_group != group)
        panel_gather_matrix(&map, filter, seat->weights);
    seat->gathered_group = group;
    return seat->weights;
}

static void aim_strip(const pointwise_job *job, strip_place place, strip_place next,
                      pointwise_strip *strip) {
    const conv_view *view = &job->plan.view;
    int64_t target = offset_in(&view->target, view->columns, place);
    strip->source = job->source + offset_in(&view->source, view->channels, place);
    strip->to = destination_at(&job->target, target, place.group * view->columns);
    strip->upcoming =
        pointwise_upcoming_strip(job->source + offset_in(&view->source, view->channels, next),
                                 view->channels, view->source.channel);
    strip->next_to = offset_in(&view->target, view->columns, next) - target;
    strip->pixels = range_size(place.pixels);
}

static void run_pixel_after(const pointwise_strip *strip) {
    for (int64_t channel = 0; channel < strip->channels; channel++)
        strip->copy[channel] = strip->source[channel * strip->source_pitch + strip->pixels];
    loose_pixels_run(&(loose_pixels){.pixels = 1,
                                     .values = strip->copy,
                                     .weights = strip->weights,
                                     .terms = strip->channels,
                                     .columns = strip->columns,
                                     .to = destination_at(&strip->to, strip->pixels, 0),
                                     .weight_pitch = strip->weight_pitch,
                                     .to_pitch = strip->to_pitch});
}

static void run_tile(const void *context, int64_t tile, int seat_index) {
    const pointwise_job *job = context;
    const pointwise_plan *plan = &job->plan;
    const conv_view *view = &plan->view;
    seat_state *seat = workspace_seat(job->space, seat_index);
    pointwise_strip strip = {.source_pitch = view->source.channel,
                             .weight_pitch = reads_weights_in_place(view)
                                                 ? view->filter.column
                                                 : odd_lines(view->channels),
                             .to_pitch = view->target.channel,
                             .columns = view->columns,
                             .channels = view->channels,
                             .copy = seat->copy,
                             .sums = seat->sums};
    range strips = range_piece(tile, plan->tile_strips, plan->strips);
    strip_place next = place_of(plan, strips.begin);
    for (int64_t i = strips.begin; i < strips.end; i++) {
        strip_place place = next;
        next = place_after(plan, place);
        aim_strip(job, place, next, &strip);
        strip.weights = weights_of_group(job, place.group, seat);
        pointwise_strip_run(&strip);
        if (place.pixels.end == plan->pixels && plan->pixels < view->dim[DIM_W].out)
            run_pixel_after(&strip);
    }
}

static bool supports(const conv_problem *problem) {
    conv_view view = view_of_image_pass(problem);
    return problem->pass != PASS_WEIGHT_GRAD && view_is_pointwise(&view) &&
           view.source.dim[DIM_W] == 1 && view.target.dim[DIM_W] == 1 &&
           view.dim[DIM_W].out > LANES && view.columns >= PANEL_COLUMNS &&
           count_mul(view.columns, view.channels + STRIP_PIXELS) <= MAX_CACHED_ELEMENTS;
}

static double cost(const conv_problem *problem) {
    pointwise_plan plan = plan_for(problem);
    const conv_view *view = &plan.view;
    double channels = (double)view->channels, columns = (double)view->columns;
    double per_image =
        pointwise_cycles((double)ceil_div(plan.pixels, LANES), view->channels, view->columns) +
        (double)plan.pixels * (channels + columns) * CYCLES_TRAFFIC;
    if (plan.pixels < view->dim[DIM_W].out)
        per_image += channels * CYCLES_STAGED_VALUE +
                     columns / LOOSE_COLUMNS * loose_pixel_cycles(view->channels);
    double gathering =
        reads_weights_in_place(view) ? 0 : channels * columns * CYCLES_PACKED_RUN * PER_LANE;
    return (double)view->groups * ((double)view->dim[DIM_BATCH].out * per_image + gathering);
}

static scratch_size scratch(const conv_problem *problem) {
    pointwise_plan plan = plan_for(problem);
    arena memory = {0};
    lay_out(&plan, &memory);
    return (scratch_size){.per_seat = memory.used};
}

static void run(const conv_problem *problem, const conv_operands *operands,
                const workspace *space) {
    bool adjoint = problem->pass == PASS_INPUT_GRAD;
    pointwise_job job = {
        .plan = plan_for(problem),
        .source = adjoint ? operands->output : operands->input,
        .weight = operands->weight,
        .target = destination_of(adjoint ? operands->input : operands->output, &operands->epilogue),
        .space = space};
    for (int seat = 0; seat < team_seats(space->team); seat++) {
        seat_state *state = workspace_seat(space, seat);
        *state = lay_out(&job.plan, &(arena){.base = (char *)state});
    }
    parallel_for(space->team, ceil_div(job.plan.strips, job.plan.tile_strips), run_tile, &job);
}

const conv_kernel SIMD_NAME(direct_pointwise) = {.name = "direct_pointwise",
                                                 .algorithm = ALGORITHM_DIRECT,
                                                 .supports = supports,
                                                 .cost = cost,
                                                 .scratch = scratch,
                                                 .run = run};
