/* Pooling by the filters, which have what the other kernels lack: minima, medians, footprints,
 * padding modes, integer samples and the largest windows. */
#include "kernels/filter/lines.h"
#include "kernels/pool/kernel.h"

filter_problem pooling_as_filter(const pooling_problem *problem) {
    static const filter_kind kinds[] = {
        [SELECT_MAX] = FILTER_MAX, [SELECT_MIN] = FILTER_MIN, [SELECT_MEDIAN] = FILTER_MEDIAN};
    filter_problem made = {
        .kind = problem->pass == POOLING_MAX ? kinds[problem->selects] : FILTER_MEAN,
        .dtype = problem->dtype,
        .input_dtype = problem->input_samples ? problem->input_samples : problem->dtype,
        .output_dtype = problem->output_samples ? problem->output_samples : problem->dtype,
        .batch = problem->batch,
        .channels = problem->channels,
        .input = problem->input,
        .output = problem->output,
        .has_mode = problem->has_mode,
        .mode = problem->mode,
        .has_footprint = problem->has_footprint};
    for (int axis = 0; axis < AXES; axis++) {
        made.axis[axis] = problem->axis[axis];
        made.pad_after[axis] = problem->pad_after[axis];
    }
    return made;
}

static double divisor(const void *problem, int axis, int64_t output) {
    return pooling_divisor(problem, axis, output);
}

static filter_operands operands_of(const pooling_job *job) {
    return (filter_operands){
        job->read.data,     job->written.data,       .footprint = job->footprint,
        .divisor = divisor, .context = job->problem, .clipped = job->clipped};
}

static bool plan_rows(pooling_stage *stage) {
    const pooling_problem *problem = &stage->problem;
    const filter_problem filtered = pooling_as_filter(problem);
    if (problem->adaptive || pooling_uses_indices(problem) || pooling_is_backward(problem) ||
        !filter_plan_make(&stage->filter, &filtered))
        return false;
    stage->scratch = stage->filter.scratch;
    return true;
}

static bool run_rows(const pooling_job *job) {
    const filter_operands operands = operands_of(job);
    filter_run(&job->stage->filter, &job->tiles.whole, &operands, job->space);
    return true;
}

static bool plan_lines(pooling_stage *stage) {
    stage->filter.problem = pooling_as_filter(&stage->problem);
    stage->scratch = filter_lines_scratch(&stage->filter.problem);
    return true;
}

static bool run_lines(const pooling_job *job) {
    const filter_operands operands = operands_of(job);
    filter_lines(&job->stage->filter.problem, &operands, true, job->space);
    return true;
}

const pooling_kernel pooling_filter = {"filter", plan_rows, run_rows};
const pooling_kernel pooling_adjoint = {"adjoint", plan_lines, run_lines};
