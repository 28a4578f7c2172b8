#include "kernels/filter/polyphase.h"

#include "kernels/filter/strip.h"
#include "kernels/scalar.h"
#include "sched/long_tile.h"

enum {
    MOST_LANES = 16,
    TILE_PRODUCTS = 1 << 17,
    PHASE_VALUES_IN_TILE = 1 << 16,
    MAX_FLOAT32_TAPS = 1 << 18
};

typedef struct {
    filter_job job;
    const polyphase_plan *plan;
} polyphase_job;

static int64_t phase_pitch(const polyphase_plan *plan) {
    return round_up(plan->phase_taps, MOST_LANES);
}

/* The input that meets an output's first tap, counted from the start of the padding. */
static int64_t first_input(const polyphase_problem *problem, int64_t output) {
    return (output * problem->down + problem->centre) / problem->up;
}

static int64_t most_inputs(const polyphase_plan *plan) {
    const int64_t outputs = round_up(plan->strips.tiles.size[AXIS_W], MOST_LANES);
    return count_add(count_mul(outputs, plan->problem.down) / plan->problem.up,
                     phase_pitch(plan) + 1);
}

typedef struct {
    filter_strip strip;
    char *input, *output;
} polyphase_tile;

static polyphase_tile tile_take(arena *from, const polyphase_plan *plan) {
    const int64_t size = (int64_t)dtype_size(plan->strips.real), inputs = most_inputs(plan),
                  outputs = plan->strips.tiles.size[AXIS_W];
    polyphase_tile tile = {.strip = strip_take(from, max_i64(inputs, outputs))};
    tile.input = rows_take(from, 1, row_pitch(inputs, size));
    tile.output = rows_take(from, 1, row_pitch(outputs, size));
    return tile;
}

void polyphase_plan_make(polyphase_plan *plan, const polyphase_problem *problem) {
    *plan = (polyphase_plan){*problem, .strips.problem = problem->rows,
                             .phase_taps = ceil_div(problem->taps, problem->up)};
    filter_plan *strips = &plan->strips;
    window_axis *along = &strips->problem.axis[AXIS_W];
    along->pad = plan->phase_taps - 1;
    strips->real = strips->row_type =
        problem->reference || plan->phase_taps > MAX_FLOAT32_TAPS ? DTYPE_F64 : problem->rows.dtype;
    const int64_t cost = phase_pitch(plan) + problem->down / problem->up;
    const int64_t width = equal_units(along->out, TILE_PRODUCTS / cost, MOST_LANES);
    /* The channels of one stretch follow each other, in case they are interleaved. */
    strips->tiles =
        (image_tiling){.channels = min_i64(problem->rows.channels, 8), .size = {1, 1, width}};
    strips->tiles.items =
        equal_piece(problem->rows.batch, TILE_PRODUCTS / count_mul(max_i64(width, 256), cost));
    arena seat = {0};
    tile_take(&seat, plan);
    const size_t phases = (size_t)count_mul(problem->up, phase_pitch(plan));
    plan->scratch = (scratch_size){size_mul(phases, dtype_size(strips->real)), seat.used};
}

static int64_t phases_in_tile(const polyphase_plan *plan) {
    return ceil_div(PHASE_VALUES_IN_TILE, phase_pitch(plan));
}

/* A phase has every `up`th tap, in the order of the inputs that they meet. */
static void split_phases(const void *context, int64_t tile, int seat) {
    (void)seat;
    const polyphase_job *task = context;
    const polyphase_plan *plan = task->plan;
    const int64_t pitch = phase_pitch(plan), up = plan->problem.up;
    const range phases = range_piece(tile, phases_in_tile(plan), up);
    for (int64_t phase = phases.begin; phase < phases.end; phase++) {
        for (int64_t i = 0; i < pitch; i++) {
            const int64_t tap = phase + (plan->phase_taps - 1 - i) * up;
            const bool exists = i < plan->phase_taps && tap < plan->problem.taps;
            scalar_store(task->job.space->shared, plan->strips.real, phase * pitch + i,
                         exists ? task->job.operands->weights[0][tap] : 0);
        }
    }
}

static void resample_by_definition(const polyphase_job *task, const polyphase_tile *tile) {
    const polyphase_problem *problem = &task->plan->problem;
    const range outputs = tile->strip.outputs;
    const int64_t first = tile->strip.columns.begin - (task->plan->phase_taps - 1);
    for (int64_t n = outputs.begin; n < outputs.end; n++) {
        const int64_t place = n * problem->down + problem->centre;
        double sum = 0;
        for (int64_t tap = place % problem->up; tap < problem->taps; tap += problem->up)
            sum += task->job.operands->weights[0][tap] *
                   ((const double *)tile->input)[(place - tap) / problem->up - first];
        ((double *)tile->output)[n - outputs.begin] = sum;
    }
}

static void run_tile(const void *context, int64_t index, int seat) {
    const polyphase_job *task = context;
    const polyphase_plan *plan = task->plan;
    const polyphase_problem *problem = &plan->problem;
    arena scratch = {.base = workspace_seat(task->job.space, seat)};
    polyphase_tile tile = tile_take(&scratch, plan);
    const image_box box = tiling_box(&task->job.tiles, index);
    const range outputs = box.axis[AXIS_W];
    const range inputs = {first_input(problem, outputs.begin),
                          first_input(problem, outputs.end - 1) + plan->phase_taps};
    strip_open(&tile.strip, &task->job, inputs, outputs, 1);
    const polyphase_run run = {tile.output,
                               tile.input,
                               task->job.space->shared,
                               range_size(outputs),
                               problem->up,
                               problem->down,
                               (outputs.begin * problem->down + problem->centre) % problem->up,
                               plan->phase_taps,
                               phase_pitch(plan),
                               problem->taps - (plan->phase_taps - 1) * problem->up};
    image_point plane = box_first(&box);
    do {
        tile.strip.item = plane.item;
        tile.strip.channel = plane.channel;
        strip_load(&tile.strip, 0, 0, tile.input);
        if (problem->reference)
            resample_by_definition(task, &tile);
        else
            task->job.kernels->polyphase(&run);
        strip_store(&tile.strip, 0, 0, tile.output);
    } while (box_next(&box, &plane, BY_PLANE));
}

void polyphase_apply(const polyphase_plan *plan, const image_box *part,
                     const filter_operands *operands, const workspace *space) {
    const polyphase_job task = {filter_job_of(&plan->strips, part, operands, space), plan};
    team_run(space->team, ceil_div(plan->problem.up, phases_in_tile(plan)), split_phases, &task);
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
static void sum_tap(const void *context, int64_t tile, int seat) {
    (void)seat;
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
