/* A forward pass of a few pixels through large weights, which would take longer to pack than to
 * multiply. Each window is copied into a run that is laid out like a filter, and every result is
 * then the dot product of two runs. */
#include "kernels/conv/direct/direct.h"
#include "kernels/conv/direct/dots.h"
#include "kernels/conv/direct/plan.h"
#include "kernels/conv/direct/windows.h"

/* Every tile reads all the windows of its group, from L2 or a share of L3. */
enum { MAX_WINDOW_ELEMENTS = (2 << 20) / sizeof(real) };
/* A panel's weights and a register tile's windows take about an L1 cache. Weights that only one
 * register tile reads needn't stay there, and memory follows longer runs better. */
enum { CHUNK_TERMS = 4608 / sizeof(real), LONE_TILE_CHUNK_TERMS = 4096 };
/* A tile has little to set up, so even a small layer is shared. */
enum { LEAST_TILE_WORK = MIN_TILE_WORK / 4, MAX_TILE_COLUMNS = 48 * DOT_COLUMNS };

typedef struct {
    int64_t pixels, terms, chunk_terms;
    int64_t tile_columns, group_tiles, sums_pitch;
} terms_plan;

/* Reading a weight takes as long as multiplying it by a vector's worth of pixels. */
static int64_t column_work(const conv_problem *problem) {
    return count_mul(window_terms(problem), max_i64(window_count(problem), LANES));
}

static terms_plan plan_for(const conv_problem *problem) {
    terms_plan plan = {.pixels = window_count(problem), .terms = window_terms(problem)};
    plan.chunk_terms = even_piece(
        plan.terms, plan.pixels <= DOT_PIXELS ? LONE_TILE_CHUNK_TERMS : CHUNK_TERMS, LINE_VALUES);
    const double all_columns = (double)(problem->groups * problem->out_channels);
    const double work =
        tile_work_for((double)column_work(problem) * all_columns, WANTED_TILES, LEAST_TILE_WORK);
    const int64_t wanted = round_up(ceil_div((int64_t)work, column_work(problem)), DOT_COLUMNS);
    plan.tile_columns =
        even_piece(problem->out_channels, min_i64(wanted, MAX_TILE_COLUMNS), DOT_COLUMNS);
    plan.group_tiles = ceil_div(problem->out_channels, plan.tile_columns);
    plan.sums_pitch = round_up(round_up(plan.tile_columns, DOT_COLUMNS), LANES);
    return plan;
}

typedef struct {
    const conv_problem *problem;
    terms_plan plan;
    const real *windows, *weight;
    destination target;
    const int64_t *target_offsets;
    const workspace *space;
} terms_job;

typedef struct {
    lookahead ahead;
    _Alignas(CACHE_LINE) real sums[]; /* For each pixel, a tile's columns. */
} seat_state;

/* Fetches the panel after this one: in its chunk, or else in the next chunk or the next tile. */
static void expect_weights(const terms_plan *plan, const dot_panel *panel, range columns_left,
                           int64_t terms_left) {
    const int64_t pitch = panel->weight_pitch, size = sizeof(real);
    const int64_t next = range_size(columns_left) > DOT_COLUMNS ? DOT_COLUMNS * pitch
                         : terms_left > panel->terms
                             ? panel->terms - columns_left.begin * pitch
                             : panel->columns * pitch + terms_left - plan->terms;
    lookahead_clear(panel->ahead);
    lookahead_add_runs(panel->ahead, bytes_after(panel->weights, next * size),
                       plan->chunk_terms * size, DOT_COLUMNS, pitch * size);
}

static void multiply(const terms_job *job, const real *windows, const real *filters,
                     int64_t columns, seat_state *seat) {
    const terms_plan *plan = &job->plan;
    dot_panel panel = {.pixels = plan->pixels,
                       .value_pitch = window_pitch(job->problem),
                       .weight_pitch = job->problem->weight.out_channel,
                       .sums_pitch = plan->sums_pitch,
                       .ahead = &seat->ahead};
    memset(seat->sums, 0, (size_t)(plan->pixels * plan->sums_pitch) * sizeof(real));
    for (int64_t term = 0; term < plan->terms; term += plan->chunk_terms) {
        panel.terms = min_i64(plan->terms - term, plan->chunk_terms);
        panel.values = windows + term;
        for (int64_t column = 0; column < columns; column += DOT_COLUMNS) {
            panel.columns = min_i64(columns - column, DOT_COLUMNS);
            panel.weights = filters + column * panel.weight_pitch + term;
            panel.sums = seat->sums + column;
            expect_weights(plan, &panel, (range){column, columns}, plan->terms - term);
            dots_add(&panel);
        }
    }
}

static void run_tile(const void *context, int64_t tile, int seat_index) {
    const terms_job *job = context;
    const terms_plan *plan = &job->plan;
    const conv_problem *problem = job->problem;
    seat_state *seat = workspace_seat(job->space, seat_index);
    const int64_t group = tile / plan->group_tiles, step = problem->output.channel;
    const range columns =
        range_piece(tile % plan->group_tiles, plan->tile_columns, problem->out_channels);
    const int64_t first = group * problem->out_channels + columns.begin;
    multiply(job, job->windows + group * plan->pixels * window_pitch(problem),
             job->weight + first * problem->weight.out_channel, range_size(columns), seat);

    const destination to = destination_at(&job->target, first * step, first);
    const panel_map map = {job->target_offsets, plan->pixels, range_size(columns), step,
                           plan->sums_pitch};
    panel_scatter(&map, seat->sums, &to);
}

static bool supports(const conv_problem *problem) {
    return problem->pass == PASS_FORWARD && conv_filters_are_runs(problem) &&
           window_count(problem) <= MAX_WINDOWS &&
           windows_elements(problem) <= MAX_WINDOW_ELEMENTS &&
           column_work(problem) * DOT_COLUMNS <= MAX_TILE_WORK;
}

static double cost(const conv_problem *problem) {
    const terms_plan plan = plan_for(problem);
    const double columns = (double)round_up(problem->out_channels, DOT_COLUMNS);
    const double chunks = (double)ceil_div(plan.terms, plan.chunk_terms);
    const double dot = (double)ceil_div(plan.terms, LANES) * CYCLES_DOT_PRODUCT +
                       chunks * CYCLES_DOT_SUM + CYCLES_RESULT_TRANSPOSED * PER_LANE;
    const double unfolded =
        conv_taps(problem) == 1 ? CYCLES_STAGED_TRANSPOSED * PER_LANE : CYCLES_UNFOLDED_VALUE;
    const double pixel = columns * dot + (double)plan.terms * unfolded + CYCLES_UNFOLDED_WINDOW;
    return (double)problem->groups *
           ((double)plan.pixels * pixel + columns / DOT_COLUMNS * chunks * CYCLES_STRIP_PANEL +
            (double)plan.group_tiles * CYCLES_UNIT);
}

static scratch_size scratch(const conv_problem *problem) {
    const terms_plan plan = plan_for(problem);
    return (scratch_size){.shared = (size_t)windows_elements(problem) * sizeof(real),
                          .per_seat = sizeof(seat_state) +
                                      (size_t)(plan.pixels * plan.sums_pitch) * sizeof(real)};
}

static void run(const conv_problem *problem, const conv_operands *operands,
                const workspace *space) {
    const window_axis *axis = problem->axis;
    const int64_t *steps = problem->output.axis;
    int64_t target_offsets[MAX_WINDOWS];
    grid_offsets((int64_t[]){problem->batch, axis[AXIS_D].out, axis[AXIS_H].out, axis[AXIS_W].out},
                 (int64_t[]){problem->output.batch, steps[AXIS_D], steps[AXIS_H], steps[AXIS_W]},
                 target_offsets);
    const terms_job job = {.problem = problem,
                           .plan = plan_for(problem),
                           .windows = (const real *)space->shared,
                           .weight = operands->weight,
                           .target = destination_of(operands->output, &operands->epilogue),
                           .target_offsets = target_offsets,
                           .space = space};
    windows_unfold(problem, operands->input, (real *)space->shared, space->team);
    parallel_for(space->team, problem->groups * job.plan.group_tiles, run_tile, &job);
}

const conv_kernel SIMD_NAME(direct_by_terms) = {.name = "direct_by_terms",
                                                .algorithm = ALGORITHM_DIRECT,
                                                .supports = supports,
                                                .cost = cost,
                                                .scratch = scratch,
                                                .run = run};
