#include "kernels/filter/lines.h"

#include <string.h>

#include "kernels/filter/strip.h"
#include "kernels/scalar.h"
#include "sched/long_tile.h"

enum { TILE_PRODUCTS = 1 << 18 };

typedef struct {
    void *values;
    dtype dtype;
    image_strides strides;
} line_view;

/* The pass along one axis. */
typedef struct {
    const filter_problem *problem;
    const filter_operands *operands;
    const workspace *space;
    bool adjoint;
    int axis;
    line_view from, to;
    image_tiling starts;
} line_pass;

static int64_t padded_length(const filter_problem *problem, int axis) {
    return max_i64(filter_present(problem, axis).end,
                   filter_span(&problem->axis[axis], problem->axis[axis].out));
}

/* Of a tensor between two passes. */
static size_t stage_bytes(const filter_problem *problem) {
    int64_t values = count_mul(problem->batch, problem->channels);
    for (const window_axis *along = problem->axis; along < problem->axis + AXES; along++)
        values = count_mul(values, max_i64(along->in, along->out));
    return size_round_up(size_mul((size_t)values, sizeof(double)), CACHE_LINE);
}

scratch_size filter_lines_scratch(const filter_problem *problem) {
    int64_t longest = 0;
    for (int axis = 0; axis < AXES; axis++)
        longest = max_i64(longest, padded_length(problem, axis));
    return (scratch_size){size_mul(stage_bytes(problem), 2), (size_t)longest * 3 * sizeof(double)};
}

/* Between the padded line and the outputs, in either direction. False if the job has stopped. */
static bool slide(const line_pass *pass, double *restrict padded, double *restrict outputs) {
    const window_axis *along = &pass->problem->axis[pass->axis];
    const double *weights = along->kernel > 1 ? pass->operands->weights[pass->axis] : NULL;
    const int64_t count = along->out, stride = along->stride, pace = ceil_div(TILE_PRODUCTS, count);
    for (int64_t tap = 0; tap < along->kernel; tap++) {
        const double weight = weights ? weights[tap] : 1;
        double *met = padded + tap * along->dilation;
        if (pass->adjoint)
            for (int64_t i = 0; i < count; i++)
                met[i * stride] += weight * outputs[i];
        else
            for (int64_t i = 0; i < count; i++)
                outputs[i] += weight * met[i * stride];
        if ((tap + 1) % pace == 0 && !team_still_wanted(pass->space->team))
            return false;
    }
    return true;
}

static void divide(const line_pass *pass, double *outputs) {
    const filter_operands *given = pass->operands;
    for (int64_t i = 0; given->divisor && i < pass->problem->axis[pass->axis].out; i++)
        outputs[i] /= given->divisor(given->context, pass->axis, i);
}

/* Between the inputs and the padded line, in either direction. */
static void pad_or_fold(const line_pass *pass, double *inputs, double *padded) {
    const window_axis *along = &pass->problem->axis[pass->axis];
    for (int64_t i = 0, end = filter_present(pass->problem, pass->axis).end; i < end; i++) {
        const int64_t origin = pad_origin(along->in, pass->problem->mode, i - along->pad);
        if (origin != PAD_NO_ORIGIN && pass->adjoint)
            inputs[origin] += padded[i];
        else if (origin != PAD_NO_ORIGIN)
            padded[i] = inputs[origin];
    }
}

static bool filter_line(const line_pass *pass, const image_point *start, double *inputs) {
    const int axis = pass->axis;
    const window_axis *along = &pass->problem->axis[axis];
    const int64_t length = padded_length(pass->problem, axis);
    double *padded = inputs + length, *outputs = padded + length;
    double *read = pass->adjoint ? outputs : inputs, *written = pass->adjoint ? inputs : outputs;
    memset(inputs, 0, (size_t)length * 3 * sizeof *inputs);
    const int64_t from = image_point_offset(&pass->from.strides, start),
                  to = image_point_offset(&pass->to.strides, start);
    for (int64_t i = 0; i < (pass->adjoint ? along->out : along->in); i++)
        read[i] = scalar_load(pass->from.values, pass->from.dtype,
                              from + i * pass->from.strides.axis[axis]);
    if (pass->adjoint)
        divide(pass, outputs);
    else
        pad_or_fold(pass, inputs, padded);
    if (!slide(pass, padded, outputs))
        return false;
    if (pass->adjoint)
        pad_or_fold(pass, inputs, padded);
    else
        divide(pass, outputs);
    for (int64_t i = 0; i < (pass->adjoint ? along->in : along->out); i++)
        scalar_store(pass->to.values, pass->to.dtype, to + i * pass->to.strides.axis[axis],
                     written[i]);
    return true;
}

static void run_tile(const void *context, int64_t tile, int worker_slot) {
    const line_pass *pass = context;
    const image_box starts = tiling_box(&pass->starts, tile);
    image_point start = box_first(&starts);
    while (filter_line(pass, &start, workspace_slot(pass->space, worker_slot)) &&
           box_next(&starts, &start, BY_VALUE))
        continue;
}

static bool changes_nothing(const filter_problem *problem, int axis) {
    return padded_length(problem, axis) == 1;
}

void filter_lines(const filter_problem *problem, const filter_operands *operands, bool adjoint,
                  const workspace *space) {
    line_pass pass = {problem, operands, space, adjoint,
                      .to = {(void *)operands->input, problem->dtype,
                             adjoint ? problem->output : problem->input}};
    const line_view result = {operands->output, problem->dtype,
                              adjoint ? problem->input : problem->output};
    int64_t size[AXES];
    for (int axis = 0; axis < AXES; axis++)
        size[axis] = adjoint ? problem->axis[axis].out : problem->axis[axis].in;
    for (pass.axis = 0; pass.axis < AXES; pass.axis++) {
        const window_axis *along = &problem->axis[pass.axis];
        if (pass.axis < AXIS_W && changes_nothing(problem, pass.axis))
            continue;
        size[pass.axis] = adjoint ? along->in : along->out;
        const line_view stage = {space->shared + (size_t)pass.axis * stage_bytes(problem),
                                 DTYPE_F64, image_strides_dense(problem->channels, size, false)};
        pass.from = pass.to;
        pass.to = pass.axis == AXIS_W ? result : stage;
        image_box starts = {{0, problem->batch},
                            {0, problem->channels},
                            {{0, size[0]}, {0, size[1]}, {0, size[2]}}};
        starts.axis[pass.axis].end = 1;
        const int64_t products = count_mul(padded_length(problem, pass.axis), along->kernel);
        pass.starts = tiling_of(&starts, false, INT64_MAX, max_i64(TILE_PRODUCTS / products, 1));
        team_run(space->team, tiling_count(&pass.starts), run_tile, &pass);
    }
}
