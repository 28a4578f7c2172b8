#include "kernels/filter/polyphase.h"

#include <math.h>

#include "kernels/filter/strip.h"
#include "kernels/kernel_set.h"
#include "kernels/scalar.h"
#include "sched/long_tile.h"

enum {
    TILE_PRODUCTS = 1 << 18,
    PERIODS_IN_TILE = 8,
    LEAST_PERIOD = 128, /* Unless it is whole vectors. */
    MAX_MATRIX_VALUES = 1 << 22
};

typedef struct {
    filter_job job;
    const polyphase_plan *plan;
    int64_t *starts;
    char *blocks;
    int64_t first_output; /* The tiles begin with its period. */
} polyphase_job;

typedef struct {
    filter_strip strip;
    char *input, *output;
} polyphase_tile;

/* The first input that an output may meet, counted from the start of the lead. */
static int64_t first_input(const polyphase_problem *problem, int64_t output) {
    return (output * problem->down + problem->centre) / problem->up;
}

/* The most inputs that so many outputs meet. */
static int64_t inputs_under(const polyphase_plan *plan, int64_t outputs) {
    return ceil_div((outputs - 1) * plan->problem.down, plan->problem.up) + plan->lead + 1;
}

/* With those that the spare lanes of the last block read. */
static int64_t inputs_read(const polyphase_plan *plan, int64_t outputs) {
    return inputs_under(plan, outputs + plan->lanes - 1) + 1;
}

static int64_t block_count(const polyphase_plan *plan) {
    return plan->band > 0 ? ceil_div(plan->period, plan->lanes) : 0;
}

static polyphase_job matrix_take(arena *from, const polyphase_plan *plan) {
    const size_t blocks = (size_t)block_count(plan);
    polyphase_job task = {.plan = plan, .starts = arena_take(from, blocks * sizeof(int64_t))};
    task.blocks = arena_take(from, blocks * (size_t)(plan->band * plan->lanes) *
                                       dtype_size(plan->strips.real));
    return task;
}

static polyphase_tile tile_take(arena *from, const polyphase_plan *plan) {
    const int64_t size = (int64_t)dtype_size(plan->strips.real),
                  outputs = plan->strips.tiles.size[AXIS_W], inputs = inputs_read(plan, outputs);
    polyphase_tile tile = {.strip = strip_take(from, &plan->strips, max_i64(inputs, outputs))};
    tile.input = rows_take(from, 1, row_pitch(inputs, size));
    tile.output = rows_take(from, 1, row_pitch(outputs, size));
    return tile;
}

static void plan_matrix(polyphase_plan *plan, dtype type) {
    const int64_t up = plan->problem.up;
    plan->strips.real = plan->strips.row_type = type;
    plan->lanes = kernels_for(type)->rows->vector_bytes / (int64_t)dtype_size(type);
    plan->period = up / greatest_common_divisor(up, plan->lanes) * plan->lanes;
    if (plan->period > 2 * LEAST_PERIOD)
        plan->period = round_up(LEAST_PERIOD, up);
    plan->band = inputs_under(plan, plan->lanes);
    if (plan->problem.reference ||
        count_mul(round_up(plan->period, plan->lanes), plan->band) > MAX_MATRIX_VALUES) {
        plan->period = plan->lanes = 1;
        plan->band = 0;
    }
    plan->advance = plan->period / up * plan->problem.down;
}

void polyphase_plan_make(polyphase_plan *plan, const polyphase_problem *problem) {
    const int64_t terms = ceil_div(problem->taps, problem->up);
    *plan = (polyphase_plan){*problem, .strips.problem = problem->rows, .lead = terms - 1};
    filter_plan *strips = &plan->strips;
    window_axis *along = &strips->problem.axis[AXIS_W];
    along->pad = plan->lead;
    plan_matrix(plan, terms > MAX_FLOAT32_TERMS ? DTYPE_F64 : problem->rows.dtype);
    const int64_t cost = terms + problem->down / problem->up,
                  unit = plan->period * (plan->band > 0 ? PERIODS_IN_TILE : 1);
    const int64_t width = min_i64(round_up(ceil_div(TILE_PRODUCTS, cost), unit), along->out);
    /* The channels of one stretch follow each other, in case they are interleaved. */
    strips->tiles =
        (image_tiling){.channels = min_i64(problem->rows.channels, 8), .size = {1, 1, width}};
    strips->tiles.items =
        equal_piece(problem->rows.batch, TILE_PRODUCTS / count_mul(max_i64(width, 256), cost));
    arena shared = {0}, worker_slot = {0};
    matrix_take(&shared, plan);
    tile_take(&worker_slot, plan);
    plan->scratch = (scratch_size){shared.used, worker_slot.used};
}

static void fill_block(const void *context, int64_t block, int worker_slot) {
    (void)worker_slot;
    const polyphase_job *task = context;
    const polyphase_plan *plan = task->plan;
    const polyphase_problem *problem = &plan->problem;
    const int64_t first = first_input(problem, block * plan->lanes);
    task->starts[block] = first - first_input(problem, 0);
    for (int64_t column = 0, at = block * plan->band * plan->lanes; column < plan->band; column++) {
        for (int64_t n = block * plan->lanes; n < (block + 1) * plan->lanes; n++) {
            const int64_t tap =
                n * problem->down + problem->centre - (first + column - plan->lead) * problem->up;
            scalar_store(task->blocks, plan->strips.real, at++,
                         tap >= 0 && tap < problem->taps ? task->job.operands->weights[0][tap] : 0);
        }
    }
}

static double by_definition(const polyphase_job *task, const polyphase_tile *tile, int64_t n) {
    const polyphase_problem *problem = &task->plan->problem;
    int64_t input = first_input(problem, n) + task->plan->lead - tile->strip.columns.begin;
    double sum = 0;
    for (int64_t tap = (n * problem->down + problem->centre) % problem->up; tap < problem->taps;
         tap += problem->up)
        sum += task->job.operands->weights[0][tap] *
               scalar_load(tile->input, task->plan->strips.real, input--);
    return sum;
}

/* The band's zeros spread a NaN or an infinity too far, so what isn't finite is summed again. */
static bool resample_row(const polyphase_job *task, polyphase_tile *tile, range outputs) {
    const polyphase_plan *plan = task->plan;
    const dtype type = plan->strips.real;
    const polyphase_run run = {tile->output,        tile->input,  task->blocks,  task->starts,
                               range_size(outputs), plan->period, plan->advance, plan->band};
    if (plan->band > 0 && task->job.kernels->polyphase(&run))
        return true;
    for (int64_t i = 0; i < run.count; i++) {
        if (plan->band > 0 && isfinite(scalar_load(tile->output, type, i)))
            continue;
        scalar_store(tile->output, type, i, by_definition(task, tile, outputs.begin + i));
        if (!strip_goes_on(&tile->strip, plan->lead * CACHE_LINE))
            return false;
    }
    return true;
}

static void run_tile(const void *context, int64_t index, int worker_slot) {
    const polyphase_job *task = context;
    const polyphase_plan *plan = task->plan;
    arena scratch = {.base = workspace_slot(task->job.space, worker_slot)};
    polyphase_tile tile = tile_take(&scratch, plan);
    const image_box box = tiling_box(&task->job.tiles, index);
    const range outputs = box.axis[AXIS_W];
    const int64_t first = first_input(&plan->problem, outputs.begin),
                  skipped = max_i64(task->first_output - outputs.begin, 0);
    strip_open(&tile.strip, &task->job,
               (range){first, first + inputs_read(plan, range_size(outputs))},
               (range){outputs.begin + skipped, outputs.end}, 1);
    image_point plane = box_first(&box);
    do {
        tile.strip.item = plane.item;
        tile.strip.channel = plane.channel;
        strip_load(&tile.strip, 0, 0, tile.input);
        if (!resample_row(task, &tile, outputs))
            return;
        strip_store(&tile.strip, 0, 0, tile.output + skipped * task->job.size);
    } while (box_next(&box, &plane, BY_PLANE));
}

void polyphase_apply(const polyphase_plan *plan, const image_box *part,
                     const filter_operands *operands, const workspace *space) {
    arena shared = filter_shared_arena(space);
    polyphase_job task = matrix_take(&shared, plan);
    task.job = filter_job_of(&plan->strips, part, operands, space);
    task.first_output = part->axis[AXIS_W].begin;
    task.job.tiles.whole.axis[AXIS_W].begin -= task.first_output % plan->period;
    team_run(space->team, block_count(plan), fill_block, &task);
    const float_mode before =
        flush_subnormals(plan->problem.reference ? DTYPE_F64 : plan->problem.rows.dtype);
    parallel_for(space->team, tiling_count(&task.job.tiles), run_tile, &task);
    float_mode_restore(before);
}

typedef struct {
    team *crew;
    const polyphase_problem *problem;
    const void *input, *grad_output;
    range taps;
    void *target;
} gradient_task;

/* With the inputs counted from the last, a tap is where a window's output and input meet. */
static void sum_tap(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const gradient_task *task = context;
    const polyphase_problem *problem = task->problem;
    const filter_problem *rows = &problem->rows;
    const int64_t last = rows->axis[AXIS_W].in - 1;
    const window_axis along = {problem->taps, rows->axis[AXIS_W].out,
                               last + 1,      problem->down,
                               problem->up,   last * problem->up - problem->centre};
    const window_meetings met =
        last < 0 ? (window_meetings){0} : window_meetings_at(&along, task->taps.begin + tile);
    double sum = 0;
    for (int64_t row = 0, done = 0; met.count > 0 && row < rows->batch * rows->channels; row++) {
        const int64_t item = row / rows->channels, channel = row % rows->channels;
        for (int64_t i = 0; i < met.count; i++) {
            sum += scalar_load(task->grad_output, rows->dtype,
                               image_offset(&rows->output, item, channel, 0, 0,
                                            met.output + i * met.output_step)) *
                   scalar_load(task->input, rows->dtype,
                               image_offset(&rows->input, item, channel, 0, 0,
                                            last - met.tap - i * met.tap_step));
            if (++done % TILE_PRODUCTS == 0 && !team_still_wanted(task->crew))
                return;
        }
    }
    scalar_store(task->target, rows->dtype, tile, sum * (double)problem->up);
}

void polyphase_weight_gradient(team *crew, const polyphase_problem *problem, const void *input,
                               const void *grad_output, range taps, void *target) {
    team_run(crew, range_size(taps), sum_tap,
             &(gradient_task){crew, problem, input, grad_output, taps, target});
}
