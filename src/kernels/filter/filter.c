/* The choice of a filter's method, and its tiles. */
#include <math.h>

#include "kernels/filter/strip.h"
#include "kernels/kernel_set.h"
#include "kernels/tensor/row.h"

enum {
    LEAST_ROW_BYTES = 1024,
    USUAL_ROW_BYTES = 4096,
    MOST_ROW_BYTES = 16384,
    TILE_VALUES = 1 << 17,
    OVERLAPS_IN_TILE = 8, /* A tile is this many times what it shares with the next. */
    MOST_ROW_WORK = 1 << 28
};

static int64_t overlap_of(const window_axis *along) {
    return max_i64(filter_span(along, 1) - along->stride, 0);
}

/* The outputs of a tile that spans about so many inputs, and at least so many overlaps. */
static int64_t tile_length(const window_axis *along, int64_t inputs, int64_t overlaps) {
    return equal_piece(along->out,
                       ceil_div(max_i64(inputs, overlaps * overlap_of(along)), along->stride));
}

/* Rows are as long as leaves them in L1, and where they can be, whole blocks. */
static int64_t tile_width(const filter_plan *plan, int64_t depth, int64_t rows) {
    const filter_problem *problem = &plan->problem;
    const window_axis *along = &problem->axis[AXIS_W];
    const int64_t pixel = depth * (int64_t)dtype_size(plan->row_type);
    const int64_t fitting = (int64_t)L1_BYTES / count_add(rows, 3);
    /* Short rows pay only where each output reads them all. */
    const bool is_short = problem->kind == FILTER_DENSE && fitting >= LEAST_ROW_BYTES * 2 / 3;
    int64_t bytes =
        clamp_i64(fitting, is_short ? LEAST_ROW_BYTES : USUAL_ROW_BYTES, MOST_ROW_BYTES);
    if (problem->kind <= FILTER_DENSE)
        bytes = clamp_i64(MOST_ROW_WORK / along->kernel, ROW_BLOCK, bytes);
    /* A weighted sum only loads the overlap, and a long one takes much scratch. */
    const int64_t overlaps = problem->kind <= FILTER_DENSE                ? 0
                             : overlap_of(along) * pixel > MOST_ROW_BYTES ? 1
                                                                          : OVERLAPS_IN_TILE / 2;
    const int64_t width = tile_length(along, max_i64(bytes / pixel, 1), overlaps);
    if (along->stride > 1)
        return width;
    return min_i64(max_i64(round_up(width * pixel, ROW_BLOCK) / pixel, width), along->out);
}

image_tiling filter_tiles(const filter_plan *plan, int64_t rows) {
    enum { MOST_CHANNELS = 64, LEAST_HEIGHT = 32 };
    const filter_problem *problem = &plan->problem;
    const window_axis *axis = problem->axis;
    const int64_t depth =
        filter_interleaves(problem) ? equal_piece(problem->channels, MOST_CHANNELS) : 1;
    const bool keeps_slices = axis[AXIS_D].kernel > 1;
    image_tiling tiles = {.size[AXIS_W] = tile_width(plan, depth, keeps_slices ? INT64_MAX : rows)};
    int64_t room = TILE_VALUES / (depth * filter_span(&axis[AXIS_W], tiles.size[AXIS_W]));
    tiles.size[AXIS_H] = keeps_slices
                             ? tile_length(&axis[AXIS_H], LEAST_HEIGHT, 2)
                             : tile_length(&axis[AXIS_H], max_i64(room, 1), OVERLAPS_IN_TILE);
    room /= filter_span(&axis[AXIS_H], tiles.size[AXIS_H]);
    tiles.size[AXIS_D] = tile_length(&axis[AXIS_D], max_i64(room, 1), OVERLAPS_IN_TILE);
    /* Setting out on a plane takes as long as many values do. */
    room = min_i64(room / filter_span(&axis[AXIS_D], tiles.size[AXIS_D]), KIB);
    tiles.channels = filter_interleaves(problem) ? depth : equal_piece(problem->channels, room);
    tiles.items = equal_piece(problem->batch, room / ceil_div(tiles.channels, depth));
    return tiles;
}

static void choose_types(filter_plan *plan) {
    const filter_problem *problem = &plan->problem;
    int64_t terms = problem->kind == FILTER_DENSE ? filter_taps(problem) : 1;
    for (int axis = 0; axis < AXES && !filter_selects(problem); axis++)
        terms = max_i64(terms, problem->axis[axis].kernel);
    plan->real = plan->row_type = terms > MAX_FLOAT32_TERMS ? DTYPE_F64 : problem->dtype;
    if (filter_selects(problem) && dtype_is_sample(problem->input_dtype) &&
        problem->input_dtype == problem->output_dtype) {
        plan->real = DTYPE_F32;
        plan->row_type = problem->input_dtype;
    }
}

static bool is_separable(const filter_problem *problem) {
    return problem->kind != FILTER_DENSE && problem->kind != FILTER_MEDIAN &&
           !problem->has_footprint;
}

/* Each of these steps, on a value of the input's width, is a load and an operation. */
static double steps_for_each_value(const filter_problem *problem) {
    enum { STEPS_TO_RANK = 500 };
    const double taps = (double)filter_taps(problem);
    if (problem->kind == FILTER_MEDIAN)
        return taps <= MAX_NETWORK_TAPS ? taps * 4
                                        : STEPS_TO_RANK + (problem->has_footprint ? taps : 0);
    if (!is_separable(problem))
        return taps;
    double steps = 0;
    for (const window_axis *along = problem->axis; along < problem->axis + AXES; along++)
        steps += problem->kind == FILTER_SEPARABLE ? (double)along->kernel
                                                   : 2 * log2((double)along->kernel);
    return steps;
}

static void count_work(filter_plan *plan) {
    enum { STEPS_TO_LOAD_AND_STORE = 8 };
    const filter_problem *problem = &plan->problem;
    double values = (double)problem->batch * (double)problem->channels;
    for (int axis = 0; axis < AXES; axis++) {
        const window_axis *along = &problem->axis[axis];
        values *= (double)along->out * (double)(axis == AXIS_W ? along->stride
                                                : is_separable(problem)
                                                    ? min_i64(along->stride, along->kernel)
                                                    : 1);
    }
    const double steps = steps_for_each_value(problem);
    plan->flops = values * steps * (problem->kind <= FILTER_DENSE ? 2 : 1);
    plan->cycles = values * (steps + STEPS_TO_LOAD_AND_STORE) * (double)dtype_size(plan->row_type) /
                   kernels_for(plan->real)->rows->vector_bytes;
}

/* Which also keeps every size within a tile far from overflow. */
bool filter_suits(const filter_problem *problem) {
    int64_t window = 1, input = 1;
    for (const window_axis *along = problem->axis; along < problem->axis + AXES; along++) {
        window = count_mul(window, filter_span(along, 1));
        input *= along->in;
    }
    return window <= clamp_i64(count_mul(input, 8), 1 << 20,
                               problem->kind == FILTER_MEDIAN ? 1 << 22 : 1 << 24);
}

bool filter_plan_make(filter_plan *plan, const filter_problem *problem) {
    *plan = (filter_plan){.problem = *problem};
    if (!filter_suits(problem))
        return false;
    if (!problem->has_mode)
        plan->problem.mode = PAD_CONSTANT;
    choose_types(plan);
    if (is_separable(problem))
        separable_plan(plan);
    else if (problem->kind != FILTER_MEDIAN || problem->has_footprint ||
             filter_taps(problem) <= MAX_NETWORK_TAPS)
        tap_list_plan(plan);
    if (problem->kind == FILTER_MEDIAN)
        ranks_plan(plan);
    count_work(plan);
    return true;
}

filter_job filter_job_of(const filter_plan *plan, const image_box *part,
                         const filter_operands *operands, const workspace *space) {
    const image_point first = box_first(part);
    filter_job job = {plan,
                      &plan->problem,
                      operands,
                      kernels_for(plan->real)->rows,
                      space,
                      (int64_t)dtype_size(plan->row_type),
                      image_point_offset(&plan->problem.output, &first),
                      .tiles = plan->tiles};
    job.tiles.whole = *part;
    return job;
}

/* The outputs whose windows lack no tap. */
static range whole_windows(const filter_problem *problem, int axis, range outputs) {
    const window_axis *along = &problem->axis[axis];
    const range present = filter_present(problem, axis);
    const range whole = steps_inside(-present.begin, along->stride, along->out,
                                     range_size(present) - filter_span(along, 1) + 1);
    const int64_t begin = clamp_i64(whole.begin, outputs.begin, outputs.end);
    return (range){begin, clamp_i64(whole.end, begin, outputs.end)};
}

/* A sorting network takes the small windows that are whole, and ranks take the rest. */
static void run_median(filter_job job) {
    const filter_problem *problem = job.problem;
    int64_t taps = filter_taps(problem);
    for (int64_t tap = taps - 1; tap >= 0 && problem->has_footprint; tap--)
        taps -= job.operands->footprint[tap] == 0;
    if (taps > MAX_NETWORK_TAPS) {
        ranks_run(&job);
        return;
    }
    for (int axis = 0; axis < AXES; axis++) {
        range *outputs = &job.tiles.whole.axis[axis];
        const range inner = whole_windows(problem, axis, *outputs);
        const range edges[] = {{outputs->begin, inner.begin}, {inner.end, outputs->end}};
        for (const range *edge = edges; edge < edges + COUNT_OF(edges); edge++) {
            filter_job outer = job;
            outer.tiles.whole.axis[axis] = *edge;
            if (range_size(*edge) > 0)
                ranks_run(&outer);
        }
        *outputs = inner;
        if (range_size(inner) == 0)
            return;
    }
    tap_list_run(&job);
}

/* A small image gets lower tiles, so that every worker slot has one. */
static void share_rows(filter_job *job) {
    image_tiling *tiles = &job->tiles;
    const int64_t worker_slots = team_slots(job->space->team);
    while (tiling_count(tiles) < worker_slots &&
           tiles->size[AXIS_H] > 2 * overlap_of(&job->problem->axis[AXIS_H]) + 1 &&
           tiling_pixels(tiles) * tiles->channels > TILE_VALUES / 2)
        tiles->size[AXIS_H] = ceil_div(tiles->size[AXIS_H], 2);
}

void filter_run(const filter_plan *plan, const image_box *part, const filter_operands *operands,
                const workspace *space) {
    filter_job job = filter_job_of(plan, part, operands, space);
    if (job.problem->kind != FILTER_MEDIAN || filter_taps(job.problem) <= MAX_NETWORK_TAPS)
        share_rows(&job);
    if (is_separable(job.problem))
        separable_run(&job);
    else if (job.problem->kind == FILTER_MEDIAN)
        run_median(job);
    else
        tap_list_run(&job);
}

typedef struct {
    void *to;
    const void *from;
    dtype samples, type;
    int64_t count;
    atomic_size_t *clipped;
} narrowing;

static void narrow_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const narrowing *task = context;
    const range part = range_piece(tile, TILE_VALUES, task->count);
    count_clipped(task->clipped,
                  kernels_for(task->type)
                      ->rows->narrow(element_at(task->to, task->samples, part.begin), task->samples,
                                     element_at(task->from, task->type, part.begin),
                                     range_size(part)));
}

void filter_narrow(team *crew, void *to, dtype samples, const void *from, dtype type, int64_t count,
                   atomic_size_t *clipped) {
    team_run(crew, ceil_div(count, TILE_VALUES), narrow_tile,
             &(narrowing){to, from, samples, type, count, clipped});
}
