/* On a small image, many products are with padding, and a wide dilation leaves few that aren't.
 * Here each tap is a 1x1 layer of its own, on just the pixels at which it meets the image. */
#include "kernels/conv/direct/direct.h"
#include "kernels/conv/direct/plan.h"
#include "kernels/conv/direct/product.h"
#include "kernels/conv/direct/tap_pairs.h"
#include "kernels/conv/direct/tap_panels.h"

/* Each tile searches whole images for its pairs. */
enum { MAX_IMAGE_PIXELS = 8192 };
/* The source is copied whole, with its channels last. */
enum { MAX_SOURCE_ELEMENTS = (40 << 20) / sizeof(real), COPIED_PIXELS = 32 };
/* One tap's panel takes half of the L1 cache. All of them, a band's sums and its pairs share L2. */
enum { MAX_CHUNK = (16 << 10) / (FULL_PANEL * sizeof(real)), MAX_PANEL_ROWS = 16 * MAX_CHUNK };
enum { MAX_TAPS = 64, MAX_BAND = 640, MAX_PAIRS = 16 * MAX_BAND };
/* Each tap of each chunk adds a part to a sum. On flat data, more would drift past the error bound.
 * This also limits the weights that one tile packs. */
enum { MAX_SUMMED_PARTS = 1536 };

/* One of the two images. `pixels` count through the batch, and `channels` through one group. */
typedef struct {
    image_strides strides;
    int64_t size[AXES], pixels, channels, weight_stride;
} image_role;

typedef struct {
    image_role source, target;
    int64_t taps, source_pitch;
    int64_t width, panels, chunk, panel_pitch;
    int64_t band, bands; /* A tile is one panel of a band of the target's pixels. */
} taps_plan;

static image_role role_of(const conv_problem *problem, bool input) {
    image_role role = {.strides = input ? problem->input : problem->output,
                       .pixels = problem->batch,
                       .channels = input ? problem->in_channels : problem->out_channels,
                       .weight_stride =
                           input ? problem->weight.in_channel : problem->weight.out_channel};
    for (int axis = 0; axis < AXES; axis++) {
        role.size[axis] = input ? problem->axis[axis].in : problem->axis[axis].out;
        role.pixels = count_mul(role.pixels, role.size[axis]);
    }
    return role;
}

static int64_t chunk_for(int64_t channels, int64_t taps) {
    return even_piece(channels, min_i64(MAX_CHUNK, MAX_PANEL_ROWS / taps), 1);
}

static taps_plan plan_for(const conv_problem *problem) {
    const bool forward = problem->pass == PASS_FORWARD;
    taps_plan plan = {.source = role_of(problem, forward),
                      .target = role_of(problem, !forward),
                      .taps = conv_taps(problem)};
    plan.source_pitch = odd_lines(problem->groups * plan.source.channels);
    plan.width = product_width(plan.target.channels);
    plan.panels = ceil_div(plan.target.channels, plan.width);
    plan.chunk = chunk_for(plan.source.channels, plan.taps);
    plan.panel_pitch = odd_lines(plan.chunk * plan.width);
    const double pixel_work = tap_pairs_count(problem) / (double)plan.target.pixels *
                              (double)(plan.source.channels * plan.width);
    const int64_t in_time = (int64_t)(MAX_TILE_WORK / (pixel_work + 1));
    plan.band = even_piece(plan.target.pixels,
                           clamp_i64(in_time, 1, min_i64(MAX_BAND, MAX_PAIRS / plan.taps)), 1);
    plan.bands = ceil_div(plan.target.pixels, plan.band);
    return plan;
}

typedef struct {
    lookahead *ahead;
    real *panels, *sums;
    int64_t *sources, *targets; /* Each tap has room for a pair at every pixel of the band. */
    int64_t counts[MAX_TAPS];
} seat_state;

static seat_state lay_out(const taps_plan *plan, arena *memory) {
    seat_state seat = {.ahead = arena_take(memory, sizeof(lookahead))};
    seat.panels = take_reals(memory, plan->taps * plan->panel_pitch);
    seat.sums = take_reals(memory, plan->band * plan->width);
    seat.sources = arena_take(memory, (size_t)(plan->taps * plan->band) * sizeof(int64_t));
    seat.targets = arena_take(memory, (size_t)(plan->taps * plan->band) * sizeof(int64_t));
    return seat;
}

typedef struct {
    const conv_problem *problem;
    taps_plan plan;
    const real *source, *weight;
    real *copy;
    destination target;
    int64_t channel_offsets[MAX_CHUNK];
    const workspace *space;
} taps_job;

static void find_pixels(const image_role *image, range pixels, int64_t *offsets) {
    for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel++) {
        const image_point point = image_point_at(pixel, 1, image->size);
        *offsets++ = image_point_offset(&image->strides, &point);
    }
}

static void copy_tile(const void *context, int64_t tile, int seat) {
    (void)seat;
    const taps_job *job = context;
    const image_role *source = &job->plan.source;
    const range pixels = range_piece(tile, COPIED_PIXELS, source->pixels);
    int64_t offsets[COPIED_PIXELS];
    find_pixels(source, pixels, offsets);
    const panel_map map = {offsets, range_size(pixels), job->problem->groups * source->channels,
                           source->strides.channel, job->plan.source_pitch};
    panel_gather(&map, job->source, job->copy + pixels.begin * map.width);
}

typedef struct {
    int64_t group;
    range columns, band;
} tile_place;

static tile_place place_of(const taps_plan *plan, int64_t tile) {
    const int64_t panel = tile / plan->bands;
    return (tile_place){panel / plan->panels,
                        range_piece(panel % plan->panels, plan->width, plan->target.channels),
                        range_piece(tile % plan->bands, plan->band, plan->target.pixels)};
}

static weight_chunk chunk_at_channel(const taps_job *job, const tile_place *place, int64_t first) {
    const taps_plan *plan = &job->plan;
    const int64_t group = job->problem->out_channels * job->problem->weight.out_channel;
    return (weight_chunk){.first = job->weight + place->group * group +
                                   first * plan->source.weight_stride +
                                   place->columns.begin * plan->target.weight_stride,
                          .taps = plan->taps,
                          .channels = min_i64(plan->source.channels - first, plan->chunk),
                          .columns = range_size(place->columns),
                          .channel_stride = plan->source.weight_stride,
                          .column_stride = plan->target.weight_stride};
}

static void expect_chunk(const taps_job *job, int64_t tile, int64_t first, lookahead *ahead) {
    const taps_plan *plan = &job->plan;
    const bool same_tile = first < plan->source.channels;
    const tile_place place = place_of(plan, tile + !same_tile);
    lookahead_clear(ahead);
    if (place.group == job->problem->groups)
        return;
    const weight_chunk weights = chunk_at_channel(job, &place, same_tile ? first : 0);
    tap_panels_expect(&weights, ahead);
}

static void multiply_chunk(const taps_job *job, const tile_place *place, int64_t first,
                           const seat_state *seat) {
    const taps_plan *plan = &job->plan;
    const weight_chunk weights = chunk_at_channel(job, place, first);
    tap_panels_pack(&weights, plan->width, plan->panel_pitch, seat->panels);
    product of_tap = {.matrix = job->copy + place->group * plan->source.channels + first,
                      .depth_offsets = job->channel_offsets,
                      .depth = weights.channels,
                      .width = plan->width,
                      .columns = round_up(weights.columns, LANES),
                      .ahead = seat->ahead,
                      .to = &(destination){.values = seat->sums, .addend = seat->sums}};
    for (int64_t tap = 0; tap < plan->taps; tap++) {
        of_tap.panel = seat->panels + tap * plan->panel_pitch;
        of_tap.rows = seat->counts[tap];
        of_tap.row_offsets = seat->sources + tap * plan->band;
        of_tap.to_offsets = seat->targets + tap * plan->band;
        product_run(&of_tap);
    }
}

static void write_sums(const taps_job *job, const tile_place *place, const seat_state *seat) {
    const image_role *target = &job->plan.target;
    const int64_t first = place->group * target->channels + place->columns.begin;
    const destination to = destination_at(&job->target, first * target->strides.channel, first);
    find_pixels(target, place->band, seat->targets);
    const panel_map map = {seat->targets, range_size(place->band), range_size(place->columns),
                           target->strides.channel, job->plan.width};
    panel_scatter(&map, seat->sums, &to);
}

static void run_tile(const void *context, int64_t tile, int seat_index) {
    const taps_job *job = context;
    const taps_plan *plan = &job->plan;
    const tile_place place = place_of(plan, tile);
    seat_state seat = lay_out(plan, &(arena){.base = workspace_seat(job->space, seat_index)});
    for (int64_t tap = 0; tap < plan->taps; tap++) {
        const pair_list list = {seat.sources + tap * plan->band, seat.targets + tap * plan->band,
                                plan->source_pitch, plan->width};
        seat.counts[tap] = tap_pairs_list(job->problem, tap, place.band, &list);
    }
    memset(seat.sums, 0, (size_t)(plan->band * plan->width) * sizeof(real));
    for (int64_t first = 0; first < plan->source.channels; first += plan->chunk) {
        expect_chunk(job, tile, first + plan->chunk, seat.ahead);
        multiply_chunk(job, &place, first, &seat);
    }
    write_sums(job, &place, &seat);
}

static bool supports(const conv_problem *problem) {
    const image_role source = role_of(problem, problem->pass == PASS_FORWARD);
    const int64_t taps = conv_taps(problem);
    return problem->pass != PASS_WEIGHT_GRAD && conv_filters_are_runs(problem) && taps > 1 &&
           taps <= MAX_TAPS &&
           max_i64(conv_input_pixels(problem), conv_output_pixels(problem)) <= MAX_IMAGE_PIXELS &&
           count_mul(source.pixels, odd_lines(problem->groups * source.channels)) <=
               MAX_SOURCE_ELEMENTS &&
           taps * ceil_div(source.channels, chunk_for(source.channels, taps)) <= MAX_SUMMED_PARTS;
}

static double cost(const conv_problem *problem) {
    const taps_plan plan = plan_for(problem);
    const double channels = (double)plan.source.channels, taps = (double)plan.taps;
    const double vectors = (double)ceil_div(plan.target.channels, LANES);
    const double chunks = (double)ceil_div(plan.source.channels, plan.chunk);
    /* Each tap's last register tile wastes about two rows. */
    const double rows = tap_pairs_count(problem) + (double)plan.bands * taps * 2;
    const bool runs_on = plan.source.weight_stride == plan.taps;
    const double packed =
        vectors * channels * (runs_on ? taps : (double)round_up(plan.taps, LANES));
    const double searched = taps * (double)(plan.band + conv_output_pixels(problem));
    const double band = packed * CYCLES_TAP_PACKED +
                        (double)plan.panels * (searched * CYCLES_PAIR + chunks * CYCLES_CHUNK);
    const double moved =
        (double)plan.source.pixels * (double)ceil_div(plan.source.channels, LANES) +
        (double)plan.target.pixels * vectors;
    return CYCLES_TAP_STAGES + (double)problem->groups *
                                   (rows * product_cycles(plan.target.channels, channels, chunks) +
                                    (double)plan.bands * band + moved * CYCLES_TAP_MOVED);
}

static scratch_size scratch(const conv_problem *problem) {
    const taps_plan plan = plan_for(problem);
    arena seat = {0};
    lay_out(&plan, &seat);
    return (scratch_size){(size_t)(plan.source.pixels * plan.source_pitch) * sizeof(real),
                          seat.used};
}

static void run(const conv_problem *problem, const conv_operands *operands,
                const workspace *space) {
    const bool forward = problem->pass == PASS_FORWARD;
    taps_job job = {
        .problem = problem,
        .plan = plan_for(problem),
        .source = forward ? operands->input : operands->output,
        .weight = operands->weight,
        .copy = (real *)space->shared,
        .target = destination_of(forward ? operands->output : operands->input, &operands->epilogue),
        .space = space};
    for (int channel = 0; channel < MAX_CHUNK; channel++)
        job.channel_offsets[channel] = channel;
    parallel_for(space->team, ceil_div(job.plan.source.pixels, COPIED_PIXELS), copy_tile, &job);
    parallel_for(space->team, problem->groups * job.plan.panels * job.plan.bands, run_tile, &job);
}

const conv_kernel SIMD_NAME(direct_by_taps) = {.name = "direct_by_taps",
                                               .algorithm = ALGORITHM_DIRECT,
                                               .supports = supports,
                                               .cost = cost,
                                               .scratch = scratch,
                                               .run = run};
