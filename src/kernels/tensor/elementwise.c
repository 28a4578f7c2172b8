#include "kernels/tensor/elementwise.h"

#include <string.h>

#include "kernels/tensor/halves.h"
#include "kernels/tensor/row.h"

typedef struct {
    void *target;
    dtype target_type;
    const void *source;
    dtype source_type;
    const void *gate;
} flat_work;

static void walk_flat(team *crew, int64_t count, run_function *function, const flat_work *work) {
    if (count > 0)
        box_walk(crew, &(box){.rank = 1, .axis = {{0, count}}}, 1, function, work);
}

static void convert_run(const void *context, const box_run *run) {
    const flat_work *work = context;
    dtype to = work->target_type, from = work->source_type;
    void *target = element_at(work->target, to, run->offset);
    const void *source = element_at(work->source, from, run->offset);
    if (to == from)
        memcpy(target, source, (size_t)run->count * dtype_size(to));
    else if (to == DTYPE_F32)
        halves_widen(target, source, from, run->count);
    else
        halves_narrow(target, to, source, run->count);
}

void convert_on_team(team *crew, void *target, dtype target_type, const void *source,
                     dtype source_type, int64_t count) {
    walk_flat(crew, count, convert_run,
              &(flat_work){target, target_type, source, source_type, NULL});
}

static void zero_run(const void *context, const box_run *run) {
    const flat_work *work = context;
    dtype type = work->target_type;
    row_fill(element_at(work->target, type, run->offset), type, 0, run->count);
}

void zero_on_team(team *crew, void *target, dtype type, int64_t count) {
    walk_flat(crew, count, zero_run, &(flat_work){.target = target, .target_type = type});
}

static void rectify_run(const void *context, const box_run *run) {
    const flat_work *work = context;
    int64_t begin = run->offset, end = begin + run->count;
    if (work->target_type == DTYPE_F64) {
        const double *values = work->source, *gate = work->gate;
        double *target = work->target;
        for (int64_t i = begin; i < end; i++) {
            double value = values[i];
            target[i] = gate[i] <= 0 ? 0 : value;
        }
    } else {
        const float *values = work->source, *gate = work->gate;
        float *target = work->target;
        for (int64_t i = begin; i < end; i++) {
            float value = values[i];
            target[i] = gate[i] <= 0 ? 0 : value;
        }
    }
}

void rectify(team *crew, void *target, const void *values, const void *gate, dtype type,
             int64_t count) {
    walk_flat(crew, count, rectify_run, &(flat_work){target, type, values, type, gate});
}

broadcast broadcast_of(const void *values, const shape *own, int rank) {
    broadcast view = {.values = values};
    int64_t strides[MAX_RANK];
    shape_strides(own, strides);
    for (int axis = 0; axis < own->rank; axis++)
        view.strides[rank - own->rank + axis] = own->dim[axis] == 1 ? 0 : strides[axis];
    return view;
}

typedef struct {
    const scaled_sum *sum;
    int rank;
    void *target;
} sum_work;

static const void *first_of(const sum_work *work, const broadcast *view, const box_run *run) {
    return element_at(view->values, work->sum->dtype,
                      strided_offset(run->at, view->strides, work->rank));
}

/* A term advances by 1, or by 0 where it is broadcast. */
static inline void add_rows(void *target, dtype type, const void *first, int64_t first_step,
                            const void *second, int64_t second_step, double alpha, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        scalar_store(target, type, i,
                     scalar_load(first, type, i * first_step) +
                         alpha * scalar_load(second, type, i * second_step));
}

/* Constant steps let each float32 loop vectorise. */
static void add_run(const void *context, const box_run *run) {
    const sum_work *work = context;
    const scaled_sum *sum = work->sum;
    const void *a = first_of(work, &sum->first, run), *b = first_of(work, &sum->second, run);
    int64_t a_step = sum->first.strides[work->rank - 1];
    int64_t b_step = sum->second.strides[work->rank - 1];
    void *target = element_at(work->target, sum->dtype, run->offset);
    if (sum->dtype == DTYPE_F64)
        add_rows(target, DTYPE_F64, a, a_step, b, b_step, sum->alpha, run->count);
    else if (a_step && b_step)
        add_rows(target, DTYPE_F32, a, 1, b, 1, sum->alpha, run->count);
    else if (a_step)
        add_rows(target, DTYPE_F32, a, 1, b, 0, sum->alpha, run->count);
    else
        add_rows(target, DTYPE_F32, a, 0, b, b_step, sum->alpha, run->count);
}

void add_scaled(team *crew, const scaled_sum *sum, const box *part, void *target) {
    box_walk(crew, part, 1, add_run, &(sum_work){sum, part->rank, target});
}
