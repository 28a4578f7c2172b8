#ifndef CONVD_TESTS_SUPPORT_POOLING_CHECK_H
#define CONVD_TESTS_SUPPORT_POOLING_CHECK_H

/* Every pass of pooling on every instruction set that runs here, against the reference, and each
 * gradient by the adjoint identity. Prints the cases that fail and returns their number. A kernel
 * that gets too few cases fails too. CASES and SEED in the environment widen or narrow the run. */
int check_pooling_kernels(void);

#endif
