/* Plain pooling by its definition, one value at a time, in float64. */
#include <math.h>

#include "kernels/pool/kernel.h"
#include "kernels/scalar.h"

typedef struct {
    double value;
    int64_t index;
} scalar_result;

static void take(scalar_result *result, const pooling_job *job, const image_point *point) {
    const pooling_problem *problem = job->problem;
    const double value =
        scalar_load(job->read.data, problem->dtype, pooling_offset(&job->read, point));
    if (problem->pass == POOLING_AVERAGE) {
        result->value += value;
    } else if (problem->pass == POOLING_AVERAGE_GRAD) {
        result->value += value / pooling_divisor_at(problem, point);
    } else if (result->index < 0 || value > result->value || isnan(value)) {
        *result = (scalar_result){value, pooling_index_of(problem, point->at)};
    }
}

static scalar_result reduce_window(const pooling_job *job, const image_point *written) {
    const pooling_problem *problem = job->problem;
    progression window[AXES];
    for (int axis = 0; axis < AXES; axis++)
        window[axis] = pooling_window(problem, axis, written->at[axis]);
    scalar_result result = {problem->pass == POOLING_MAX ? -INFINITY : 0, -1};
    for (int64_t i = 0; i < window[AXIS_D].count; i++)
        for (int64_t j = 0; j < window[AXIS_H].count; j++)
            for (int64_t k = 0; k < window[AXIS_W].count; k++)
                take(&result, job,
                     &(image_point){written->item,
                                    written->channel,
                                    {progression_at(window[AXIS_D], i),
                                     progression_at(window[AXIS_H], j),
                                     progression_at(window[AXIS_W], k)}});
    if (problem->pass == POOLING_AVERAGE)
        result.value /= pooling_divisor_at(problem, written);
    return result;
}

static double gather(const pooling_job *job, image_point point) {
    const int64_t index =
        ((const int64_t *)job->indices.data)[pooling_offset(&job->indices, &point)];
    const int64_t width = job->problem->axis[AXIS_W].in, height = job->problem->axis[AXIS_H].in;
    if (index < 0)
        return 0;
    point = (image_point){point.item, point.channel, {0, 0, index}};
    if (!*(const bool *)job->state)
        point = (image_point){point.item,
                              point.channel,
                              {index / width / height, index / width % height, index % width}};
    return scalar_load(job->read.data, job->problem->dtype, pooling_offset(&job->read, &point));
}

static void compute_tile(const void *context, int64_t tile, int seat) {
    (void)seat;
    const pooling_job *job = context;
    const pooling_pass pass = job->problem->pass;
    const image_box box = tiling_box(&job->tiles, tile);
    image_point point = box_first(&box);
    do {
        const scalar_result result = pass == POOLING_MAX_GATHER
                                         ? (scalar_result){.value = gather(job, point)}
                                         : reduce_window(job, &point);
        if (job->written.data)
            scalar_store(job->written.data, job->problem->dtype,
                         pooling_offset(&job->written, &point), result.value);
        if (pass == POOLING_MAX && job->indices.data)
            ((int64_t *)job->indices.data)[pooling_offset(&job->indices, &point)] = result.index;
    } while (box_next(&box, &point, BY_VALUE));
}

static bool run(const pooling_job *given) {
    bool flat = pooling_is_flat(given->problem, &given->problem->input);
    pooling_job job = *given;
    job.state = &flat;
    team_run(job.space->team, tiling_count(&job.tiles), compute_tile, &job);
    return true;
}

static bool plan(pooling_stage *stage) {
    const pooling_problem *problem = &stage->problem;
    const image_box whole = pooling_written_box(problem);
    stage->tiles = tiling_of(&whole, problem->input.axis[AXIS_W] != 1, INT64_MAX,
                             max_i64(POOLING_TILE_VALUES / pooling_terms(problem), 1));
    return true;
}

const pooling_kernel pooling_reference = {"reference", plan, run};
