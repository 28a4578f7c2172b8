/* The choice of instruction set, made once at start-up. */
#ifndef CONVD_KERNELS_KERNELS_H
#define CONVD_KERNELS_KERNELS_H

#include "base/cpu.h"

/* Picks the widest set, up to `cap`, that this build and this processor both have, and makes
 * OpenBLAS single-threaded. Call it before any kernel, and while none runs. */
void kernels_init(isa cap);

isa kernels_isa(void);

/* The processor core that OpenBLAS chose its kernels for. */
const char *kernels_blas_core(void);

#endif
