/* Moves a box between the tensors and its staged copies. A tensor points at a unit's first channel.
 */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_STAGED_STAGING_H
#define CONVD_KERNELS_CONV_DEPTHWISE_STAGED_STAGING_H

#include "kernels/conv/depthwise/staged/box.h"

/* Where results go, and the part of the epilogue that follows the bias. */
typedef struct {
    real *values;
    const real *addend;
    bool relu;
} result_target;

/* Where lanes are pixels. These move one channel, whose rows have their values `step` apart. */
#define stage_rows SIMD_NAME(stage_rows)
void stage_rows(real *staged, const box_side *side, const real *tensor, int64_t step);
#define emit_rows SIMD_NAME(emit_rows)
void emit_rows(const result_target *target, const box_side *side, int64_t step);

/* Where lanes are channels. */
#define stage_source_lanes SIMD_NAME(stage_source_lanes)
void stage_source_lanes(const staged_plan *plan, const box_side *side, const real *tensor,
                        int64_t unit);
#define stage_result_lanes SIMD_NAME(stage_result_lanes)
void stage_result_lanes(const staged_plan *plan, const box_side *side, const real *tensor,
                        int64_t unit);
#define emit_lanes SIMD_NAME(emit_lanes)
void emit_lanes(const staged_plan *plan, const result_target *target, const box_side *side,
                int64_t unit);

static inline void stage_source(const staged_plan *plan, const box_side *side, const real *tensor,
                                int64_t unit) {
    const stencil *form = &plan->stencil;
    if (form->lanes == LANES_ARE_CHANNELS) {
        stage_source_lanes(plan, side, tensor, unit);
        return;
    }
    int64_t step = count_mul(form->axis[AXIS_W].step, form->source.axis[AXIS_W]);
    for (int64_t read = 0; read < form->reads; read++)
        stage_rows(side->staged + read * plan->source.size, side,
                   tensor + read * form->source.channel, step);
}

/* Writes the first `count` lanes of `sums`, at this offset. */
SPECIALIZED void emit_vector(const result_target *target, int64_t at, vec sums, int64_t count) {
    if (target->addend)
        sums += count == LANES ? vec_load(target->addend + at)
                               : vec_load_first(target->addend + at, count);
    if (target->relu)
        sums = vec_relu(sums);
    if (count == LANES)
        vec_store(target->values + at, sums);
    else
        vec_store_first(target->values + at, sums, count);
}

#endif
