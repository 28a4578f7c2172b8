#include "kernels/conv/winograd/blocks.h"

#include "kernels/geometry.h"

enum { NO_BLOCK = -1 };

/* Help with less work than this doesn't pay for preparing the block again. */
#define TASK_CYCLES 3e5

/* A task is some pieces of a block. A seat's tasks are mostly consecutive, and so share blocks. */
typedef struct {
    const block_work *work;
    const workspace *space;
    int64_t task_pieces, block_tasks;
} block_job;

static void run_task(const void *context, int64_t task, int seat) {
    const block_job *job = context;
    const block_work *work = job->work;
    int64_t *held = workspace_seat(job->space, seat), block = task / job->block_tasks;
    void *scratch = (char *)held + BLOCK_WORK_BYTES;
    if (*held != block)
        work->prepare(work->context, block, scratch);
    *held = block;
    range pieces = range_piece(task % job->block_tasks, job->task_pieces, work->pieces);
    for (int64_t piece = pieces.begin; piece < pieces.end; piece++)
        work->run_piece(work->context, block, piece, scratch);
}

void block_work_run(const block_work *work, const workspace *space) {
    int seats = team_seats(space->team);
    int64_t tasks =
        work->blocks < seats ? work->pieces : (int64_t)(work->block_cycles / TASK_CYCLES);
    int64_t task_pieces = ceil_div(work->pieces, max_i64(tasks, 1));
    block_job job = {work, space, task_pieces, ceil_div(work->pieces, task_pieces)};
    for (int seat = 0; seat < seats; seat++)
        *(int64_t *)workspace_seat(space, seat) = NO_BLOCK;
    parallel_for(space->team, work->blocks * job.block_tasks, run_task, &job);
}
