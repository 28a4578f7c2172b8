/* The gradient of a maximum, for indices that lie in their windows, as the forward pass's do. */
#ifndef CONVD_KERNELS_POOL_BANDS_H
#define CONVD_KERNELS_POOL_BANDS_H

#include "kernels/pool/pooling.h"

typedef struct {
    bool (*supports)(const pooling_problem *problem);
    size_t (*scratch)(const pooling_problem *problem); /* For a seat. */
    /* False if it didn't find every index, and then what it wrote is garbage. */
    bool (*run)(const pooling_problem *problem, const pooling_operands *operands,
                const workspace *space);
} pooling_band_kernel;

#endif
