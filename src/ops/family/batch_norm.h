/* What the pass that folds a batch norm needs of it. */
#ifndef CONVD_OPS_FAMILY_BATCH_NORM_H
#define CONVD_OPS_FAMILY_BATCH_NORM_H

#include "ops/family/norm.h"

enum { NORM_INPUT, NORM_MEAN, NORM_VARIANCE, NORM_WEIGHT, NORM_BIAS, NORM_INPUTS };

extern const op_family batch_norm_family;

/* Whether it is a batch norm that is not training. */
bool uses_running_statistics(const step *any);

#endif
