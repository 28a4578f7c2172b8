/* Shares blocks of tiles among a team.
 *
 * A block is prepared in a seat's own scratch, and then used by several pieces of work. A seat that
 * helps with another's block prepares it again, since transforming an image is quicker than
 * fetching its transform from another core's cache. Who runs a piece never changes its result. */
#ifndef CONVD_KERNELS_CONV_WINOGRAD_BLOCKS_H
#define CONVD_KERNELS_CONV_WINOGRAD_BLOCKS_H

#include "kernels/workspace.h"

typedef struct {
    int64_t blocks, pieces;
    double block_cycles;
    void (*prepare)(const void *context, int64_t block, void *scratch);
    void (*run_piece)(const void *context, int64_t block, int64_t piece, void *scratch);
    const void *context;
} block_work;

/* Each seat needs this much besides the scratch that the two functions use. */
enum { BLOCK_WORK_BYTES = CACHE_LINE };

void block_work_run(const block_work *work, const workspace *space);

#endif
