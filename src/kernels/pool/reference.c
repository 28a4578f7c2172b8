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

static void compute_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const pooling_job *job = context;
    const image_box box = tiling_box(&job->tiles, tile);
    image_point point = box_first(&box);
    do {
        const scalar_result result = reduce_window(job, &point);
        if (job->written.data)
            scalar_store(job->written.data, job->problem->dtype,
                         pooling_offset(&job->written, &point), result.value);
        if (job->problem->pass == POOLING_MAX && job->indices.data)
            ((int64_t *)job->indices.data)[pooling_offset(&job->indices, &point)] = result.index;
    } while (box_next(&box, &point, BY_VALUE));
}

static void gather_row(const pooling_job *job, const image_point *first, int64_t count, bool flat) {
    const dtype type = job->problem->dtype;
    const int64_t width = job->problem->axis[AXIS_W].in, height = job->problem->axis[AXIS_H].in;
    const int64_t *indices =
        (const int64_t *)job->indices.data + pooling_offset(&job->indices, first);
    const int64_t *strides = job->read.strides.axis, to = pooling_offset(&job->written, first);
    const int64_t plane =
        pooling_offset(&job->read, &(image_point){first->item, first->channel, {0}});
    for (int64_t i = 0; i < count; i++) {
        const int64_t index = indices[i * job->indices.strides.axis[AXIS_W]];
        const int64_t from = flat ? index * strides[AXIS_W]
                                  : index / width / height * strides[AXIS_D] +
                                        index / width % height * strides[AXIS_H] +
                                        index % width * strides[AXIS_W];
        scalar_store(job->written.data, type, to + i * job->written.strides.axis[AXIS_W],
                     index < 0 ? 0 : scalar_load(job->read.data, type, plane + from));
    }
}

static void gather_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const pooling_job *job = context;
    const bool flat = pooling_is_flat(job->problem, &job->problem->input);
    const image_box box = tiling_box(&job->tiles, tile);
    image_point row = box_first(&box);
    do
        gather_row(job, &row, range_size(box.axis[AXIS_W]), flat);
    while (box_next(&box, &row, BY_ROW));
}

static bool run(const pooling_job *job) {
    team_run(job->space->team, tiling_count(&job->tiles),
             job->problem->pass == POOLING_MAX_GATHER ? gather_tile : compute_tile, job);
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
