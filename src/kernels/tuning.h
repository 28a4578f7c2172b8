/* All that the kernels assume of a processor: the sizes of its caches, and what each kind of work
 * costs. A plan counts its work, and `auto` takes the plan whose work costs least. */
#ifndef CONVD_KERNELS_TUNING_H
#define CONVD_KERNELS_TUNING_H

#include "base/arith.h"

/* What one core can count on, in any processor that is still common. */
#define L1_BYTES (32 * KIB)
#define L2_BYTES (512 * KIB)
#define L3_BYTES (8 * MIB)

typedef enum {
#define WORK(name, narrow, wide) WORK_##name,
#include "kernels/tuning.def"
#undef WORK
    WORK_KINDS
} work_kind;

typedef struct {
    double amount[WORK_KINDS];
} work_count;

/* On one core, for a kernel with vectors of this size. */
double work_cycles(const work_count *counted, int vector_bytes);

/* For the tool that fits the costs, which disturbs them to time other plans than the chosen ones.
 */
extern const char *const work_names[WORK_KINDS];
extern double work_costs[WORK_KINDS][2];

#endif
