#include "kernels/conv/winograd/blocks.h"

#include <stdatomic.h>

#include "kernels/geometry.h"

enum { ROUND_BLOCKS = 256, NO_BLOCK = -1 };

/* Help with less work than this doesn't pay for preparing the block again. */
#define TASK_CYCLES 5e5

/* A task is some pieces of a block. */
typedef struct {
    const block_work *work;
    const workspace *space;
    int64_t task_pieces, block_tasks;
    range blocks;
    atomic_int_fast64_t begun; /* Blocks that some seat has turned to. */
    atomic_int_fast64_t claimed[ROUND_BLOCKS];
} block_round;

typedef struct {
    int64_t block, task;
} claim;

static bool try_claim(block_round *round, int64_t block, claim *won) {
    if (block == NO_BLOCK || block >= range_size(round->blocks))
        return false;
    *won = (claim){block, atomic_fetch_add(&round->claimed[block], 1)};
    return won->task < round->block_tasks;
}

/* Prefers the block in hand, then a new one. The team makes one call for each task, so some block
 * has one left. */
static claim claim_task(block_round *round, int64_t held) {
    claim won = {0};
    if (try_claim(round, held, &won) || try_claim(round, atomic_fetch_add(&round->begun, 1), &won))
        return won;
    int64_t block = range_size(round->blocks) - 1;
    while (!try_claim(round, block, &won))
        block--;
    return won;
}

static void run_task(const void *context, int64_t call, int seat) {
    block_round *round = (block_round *)context;
    const block_work *work = round->work;
    int64_t *held = workspace_seat(round->space, seat);
    void *scratch = (char *)held + BLOCK_WORK_BYTES;
    claim won = round->block_tasks == 1 ? (claim){call, 0} : claim_task(round, *held);
    int64_t block = round->blocks.begin + won.block;
    if (*held != won.block)
        work->prepare(work->context, block, scratch);
    *held = won.block;
    range pieces = range_piece(won.task, round->task_pieces, work->pieces);
    for (int64_t piece = pieces.begin; piece < pieces.end; piece++)
        work->run_piece(work->context, block, piece, scratch);
}

void block_work_run(const block_work *work, const workspace *space) {
    int seats = team_seats(space->team);
    int64_t tasks =
        work->blocks < seats ? work->pieces : (int64_t)(work->block_cycles / TASK_CYCLES);
    int64_t task_pieces = ceil_div(work->pieces, max_i64(tasks, 1));
    for (int64_t index = 0; index * ROUND_BLOCKS < work->blocks; index++) {
        block_round round = {.work = work,
                             .space = space,
                             .task_pieces = task_pieces,
                             .block_tasks = ceil_div(work->pieces, task_pieces),
                             .blocks = range_piece(index, ROUND_BLOCKS, work->blocks)};
        for (int seat = 0; seat < seats; seat++)
            *(int64_t *)workspace_seat(space, seat) = NO_BLOCK;
        team_run(space->team, range_size(round.blocks) * round.block_tasks, run_task, &round);
    }
}
