#include "kernels/tensor/columns.h"

#include "kernels/tensor/row.h"

enum { PLANE, FIRST_POSITION = 1, FIRST_TAP = 1, FIRST_WINDOW = FIRST_TAP + AXES };

shape columns_image_shape(const columns_problem *problem) {
    shape image = {.rank = 1 + AXES, .dim = {problem->planes}};
    for (int axis = 0; axis < AXES; axis++)
        image.dim[FIRST_POSITION + axis] = problem->axis[axis].in;
    return image;
}

shape columns_shape(const columns_problem *problem) {
    shape columns = {.rank = 1 + 2 * AXES, .dim = {problem->planes}};
    for (int axis = 0; axis < AXES; axis++) {
        columns.dim[FIRST_TAP + axis] = problem->axis[axis].kernel;
        columns.dim[FIRST_WINDOW + axis] = problem->axis[axis].out;
    }
    return columns;
}

typedef struct {
    const columns_problem *problem;
    const void *source;
    void *target;
    int64_t strides[MAX_RANK]; /* Of the columns. */
} columns_work;

static void gather_run(const void *context, const box_run *run) {
    const columns_work *work = context;
    dtype type = work->problem->dtype;
    int64_t start = run->at[PLANE];
    range inside = {0, run->count};
    for (int axis = 0; axis < AXES && range_size(inside) > 0; axis++) {
        const window_axis *along = &work->problem->axis[axis];
        int64_t at =
            window_position(along, run->at[FIRST_WINDOW + axis], run->at[FIRST_TAP + axis]);
        if (axis == AXIS_W)
            inside = steps_inside(at, along->stride, run->count, along->in);
        else if (at < 0 || at >= along->in)
            inside.end = 0;
        start = start * along->in + at;
    }
    void *target = element_at(work->target, type, run->offset);
    int64_t stride = work->problem->axis[AXIS_W].stride;
    row_fill(target, type, 0, inside.begin);
    if (range_size(inside) > 0)
        row_copy(element_at(target, type, inside.begin),
                 (row){work->source, type, start + inside.begin * stride, stride},
                 range_size(inside));
    row_fill(element_at(target, type, inside.end), type, 0, run->count - inside.end);
}

void columns_gather(team *crew, const columns_problem *problem, const void *image, const box *part,
                    void *target) {
    box_walk(crew, part, 1, gather_run,
             &(columns_work){.problem = problem, .source = image, .target = target});
}

/* Adds what lands on a run from one block of the columns, whose taps and windows before `axis` are
 * fixed. It recurses once for each axis. */
// NOLINTNEXTLINE(misc-no-recursion)
static void add_windows(const columns_work *work, const box_run *run, int axis, int64_t block,
                        double *sums) {
    const window_axis *along = &work->problem->axis[axis];
    int64_t first = run->at[FIRST_POSITION + axis], count = axis == AXIS_W ? run->count : 1;
    int64_t sweep = (along->out - 1) * along->stride;
    range taps =
        steps_inside(sweep - along->pad - first, along->dilation, along->kernel, count + sweep);
    for (int64_t tap = taps.begin; tap < taps.end; tap++) {
        int64_t landing = window_position(along, 0, tap) - first;
        int64_t start = block + tap * work->strides[FIRST_TAP + axis];
        range windows = steps_inside(landing, along->stride, along->out, count);
        row source = {work->source, work->problem->dtype, start, 1};
        for (int64_t window = windows.begin; window < windows.end; window++) {
            if (axis == AXIS_W)
                sums[landing + window * along->stride] += row_value(source, window);
            else
                add_windows(work, run, axis + 1,
                            start + window * work->strides[FIRST_WINDOW + axis], sums);
        }
    }
}

static void sum_run(const void *context, const box_run *run) {
    const columns_work *work = context;
    dtype type = work->problem->dtype;
    double sums[MAX_RUN];
    row_fill(sums, DTYPE_F64, 0, run->count);
    add_windows(work, run, 0, run->at[PLANE] * work->strides[PLANE], sums);
    row_store(element_at(work->target, type, run->offset), type, sums, run->count);
}

void columns_sum(team *crew, const columns_problem *problem, const void *columns, const box *part,
                 void *target) {
    columns_work work = {.problem = problem, .source = columns, .target = target};
    shape whole = columns_shape(problem);
    shape_strides(&whole, work.strides);
    int64_t taps = whole.dim[FIRST_TAP] * whole.dim[FIRST_TAP + 1] * whole.dim[FIRST_TAP + 2];
    /* Each run pays for every tap, so even a costly tile keeps runs of some length. */
    box_walk(crew, part, ceil_div(taps, 8), sum_run, &work);
}
