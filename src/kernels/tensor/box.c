#include "kernels/tensor/box.h"

enum { TILE_VALUES = 1 << 16 };

box box_whole(const shape *of) {
    box whole = {.rank = of->rank};
    for (int axis = 0; axis < of->rank; axis++)
        whole.axis[axis] = (range){0, of->dim[axis]};
    return whole;
}

shape box_shape(const box *of) {
    shape size = {.rank = of->rank};
    for (int axis = 0; axis < of->rank; axis++)
        size.dim[axis] = range_size(of->axis[axis]);
    return size;
}

int64_t box_count(const box *of) {
    int64_t count = 1;
    for (int axis = 0; axis < of->rank; axis++)
        count = count_mul(count, range_size(of->axis[axis]));
    return count;
}

void box_locate(const box *within, int64_t offset, int64_t at[MAX_RANK]) {
    for (int axis = within->rank - 1; axis >= 0; axis--) {
        int64_t size = range_size(within->axis[axis]);
        at[axis] = within->axis[axis].begin + offset % size;
        offset /= size;
    }
}

typedef struct {
    const box *over;
    int64_t count, tile_size;
    run_function *function;
    const void *context;
} walk;

static void step_past(box_run *run, const box *over) {
    int axis = over->rank - 1;
    run->offset += run->count;
    run->at[axis] += run->count;
    for (; axis > 0 && run->at[axis] == over->axis[axis].end; axis--) {
        run->at[axis] = over->axis[axis].begin;
        run->at[axis - 1]++;
    }
}

static void walk_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const walk *job = context;
    int last = job->over->rank - 1;
    range elements = range_piece(tile, job->tile_size, job->count);
    box_run run = {.offset = elements.begin};
    box_locate(job->over, run.offset, run.at);
    while (run.offset < elements.end) {
        int64_t left_in_row = job->over->axis[last].end - run.at[last];
        run.count = min_i64(min_i64(left_in_row, elements.end - run.offset), MAX_RUN);
        job->function(job->context, &run);
        step_past(&run, job->over);
    }
}

void box_walk(team *crew, const box *over, int64_t cost, run_function *function,
              const void *context) {
    walk job = {over, box_count(over), max_i64(TILE_VALUES / max_i64(cost, 1), 1), function,
                context};
    team_run(crew, ceil_div(job.count, job.tile_size), walk_tile, &job);
}
