/* The passes, on a plan, and what they share. Their caller guards them. */
#ifndef CONVD_KERNELS_CONV_WINOGRAD_PASSES_H
#define CONVD_KERNELS_CONV_WINOGRAD_PASSES_H

#include <assert.h>

#include "kernels/conv/repair.h"
#include "kernels/conv/winograd/filter.h"
#include "kernels/conv/winograd/image.h"

/* Shares blocks of tiles among a team.
 *
 * A block is prepared in a worker slot's own scratch, and then used by several pieces of work. A
 * worker slot that helps with another's block prepares it again, since transforming an image is
 * quicker than fetching its transform from another core's cache. Who runs a piece never changes its
 * result. */

typedef struct {
    int64_t blocks, pieces;
    double block_cycles;
    void (*prepare)(const void *context, int64_t block, void *scratch);
    void (*run_piece)(const void *context, int64_t block, int64_t piece, void *scratch);
    const void *context;
} block_work;

/* Each worker slot needs this much besides the scratch that the two functions use. */
enum { BLOCK_WORK_BYTES = CACHE_LINE };

#define block_work_run SIMD_NAME(block_work_run)
void block_work_run(const block_work *work, const workspace *space);

/* What one worker slot works in, for every pass. */

typedef struct {
    vec *box, *staged, *filter, *filter_row;
    planes source; /* One block of tiles. */
    planes result; /* The same, in one panel. */
} slot_scratch;

static inline slot_scratch slot_layout(const winograd_plan *plan, arena *memory) {
    slot_scratch worker_slot;
    worker_slot.box = take_vectors(memory, all_box_vectors(plan));
    worker_slot.staged = take_vectors(memory, staged_vectors(plan));
    worker_slot.filter = take_vectors(memory, winograd_filter_vectors(plan));
    worker_slot.filter_row =
        take_vectors(memory, plan->axis[AXIS_W].points * filter_plane_stride(plan));
    worker_slot.result = take_planes(memory, plan, strip_layers(&plan->result) * PANEL_VECTORS);
    worker_slot.source = take_planes(memory, plan, side_vectors(&plan->source));
    return worker_slot;
}

static inline slot_scratch slot_at(const winograd_plan *plan, char *memory) {
    assert(memory);
    return slot_layout(plan, &(arena){.base = memory});
}

static inline size_t slot_bytes(const winograd_plan *plan) {
    arena worker_slot = {.used = BLOCK_WORK_BYTES};
    slot_layout(plan, &worker_slot);
    return worker_slot.used;
}

/* A wave is the blocks of a weight gradient that run at once, each adding to taps of its own. */

/* Enough to keep many cores busy, and few enough that their taps stay in a share of L3. */
enum { WAVE_BLOCKS = 32, WAVE_VECTORS = 4 * MIB / VEC_BYTES };

typedef struct {
    int64_t groups, blocks;
} wave_size;

static inline int64_t group_vectors(const winograd_plan *plan) {
    return count_mul(count_mul(plan->panels, plan->chunks), staged_vectors(plan));
}

static inline wave_size wave_size_of(const winograd_plan *plan) {
    if (plan->blocks == 1)
        return (wave_size){plan->groups, 1};
    int64_t room = clamp_i64(WAVE_VECTORS / group_vectors(plan) & -2, 1, WAVE_BLOCKS);
    int64_t blocks = min_i64(plan->blocks, room);
    return (wave_size){min_i64(plan->groups, room / blocks), blocks};
}

/* The forward pass and the input gradient, which leave out blocks that are all damage. */
#define winograd_correlate_scratch SIMD_NAME(winograd_correlate_scratch)
scratch_size winograd_correlate_scratch(const winograd_plan *plan);
#define winograd_correlate SIMD_NAME(winograd_correlate)
void winograd_correlate(const winograd_plan *plan, const conv_operands *operands,
                        const conv_damage *damage, const workspace *space);

/* Packed weights are transformed if the plan keeps its filter, and else only staged. */
#define winograd_packed_vectors SIMD_NAME(winograd_packed_vectors)
int64_t winograd_packed_vectors(const winograd_plan *plan);
#define winograd_pack SIMD_NAME(winograd_pack)
void winograd_pack(const winograd_plan *plan, const real *weight, vec *packed,
                   const workspace *space);

#define winograd_weight_grad_scratch SIMD_NAME(winograd_weight_grad_scratch)
scratch_size winograd_weight_grad_scratch(const winograd_plan *plan);
#define winograd_weight_grad SIMD_NAME(winograd_weight_grad)
void winograd_weight_grad(const winograd_plan *plan, const conv_operands *operands,
                          const workspace *space);

#endif
