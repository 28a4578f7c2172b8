/* The passes that follow a maximum's index: POOLING_MAX_GRAD and POOLING_MAX_GATHER. */
#ifndef CONVD_KERNELS_POOL_FOLLOW_H
#define CONVD_KERNELS_POOL_FOLLOW_H

#include "kernels/pool/pooling.h"

scratch_size pooling_follow_scratch(const pooling_problem *problem);
void pooling_follow(const pooling_problem *whole, const pooling_problem *problem,
                    const pooling_operands *operands, const workspace *space);

#endif
