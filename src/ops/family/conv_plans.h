/* The kernels' plans for the parts that one output of a convolution, or of a matrix product, is
 * computed in. Most outputs are one part, and nearly all the parts of the rest are alike. */
#ifndef CONVD_OPS_FAMILY_CONV_PLANS_H
#define CONVD_OPS_FAMILY_CONV_PLANS_H

#include "kernels/conv/part.h"
#include "ops/step.h"

/* All that packed weights depend on, besides the tensor. It has no padding, for memcmp. */
typedef struct {
    const conv_kernel *kernel;
    conv_packing packing;
    int64_t offset, pass, groups, in_channels, out_channels;
    window_axis axis[AXES];
    filter_strides weight;
} packing_key;

enum { KEPT_PLANS = 4 };

/* Starts zeroed, but for the first. */
typedef struct {
    conv_algorithm algorithm;
    int count;
    conv_plan *kept[KEPT_PLANS]; /* Any other part is planned as it runs. */
    scratch_size scratch;
    double textbook_flops, planned_flops, cycles;
    packing_key packed; /* The first part's. */
} conv_plans;

/* Plans a part that stands for `copies` like it. */
bool conv_plans_add(conv_plans *self, memory_region *memory, const conv_part *part, int64_t copies,
                    error *err);

/* Names the step's kernel, and adds to its estimates those for an output of this many flops. */
void conv_plans_report(const conv_plans *self, double textbook_flops, step *into);

/* For a step whose `input` is the weight. */
step_packing conv_plans_packing(const conv_plans *self, int input);
void conv_plans_pack(const conv_plans *self, const void *weight, void *packed,
                     const workspace *space);

/* The operands are the part's, but for `packed`, which is the step's. */
void conv_plans_run(const conv_plans *self, const conv_part *part, conv_operands operands,
                    const workspace *space);

#endif
