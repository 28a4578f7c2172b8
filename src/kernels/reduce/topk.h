/* The largest or smallest values of each line of a tensor of any type, in order, and where they
 * are. NaN is larger than any number. */
#ifndef CONVD_KERNELS_REDUCE_TOPK_H
#define CONVD_KERNELS_REDUCE_TOPK_H

#include "kernels/reduce/lines.h"
#include "kernels/workspace.h"

typedef struct {
    dtype dtype;
    bool reference; /* No vector kernel. */
    bool smallest;
    bool prefers_last; /* Of equal values. */
    int64_t k;         /* From 1 to the lines' length. */
    line_shape lines;
} topk_problem;

scratch_size topk_scratch(const topk_problem *problem);

/* `values` and `indices` are [outer, k, inner], and either may be NULL. */
void topk_run(const topk_problem *problem, const void *input, void *values, int64_t *indices,
              const workspace *space);

/* The reverse, for a float type: puts `values` at their `indices` among zeros. */
void topk_scatter(team *crew, const topk_problem *problem, const void *values,
                  const int64_t *indices, void *target);

#endif
