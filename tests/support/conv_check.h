/* The seeded kernel harness. It needs no test library, so it also cross-compiles.
 *
 * The environment widens or narrows a run: CASES, SEED (of the first case), MAX_MFLOP, and KERNEL
 * (part of a kernel's name). */
#ifndef CONVD_TESTS_SUPPORT_CONV_CHECK_H
#define CONVD_TESTS_SUPPORT_CONV_CHECK_H

/* Each prints the cases that fail and returns their number. */

/* Every kernel of every instruction set that runs here, against the reference. */
int check_conv_kernels(void);

/* The same on awkward data, against plain loops and the bound of each output's own window. */
int check_conv_local_bounds(void);

/* The first on flat data, whose equal terms all round one way, so that a long sum drifts. Its
 * layers are large, so each runs once whatever CASES says. */
int check_conv_long_sums(void);

/* The reference's three passes against each other: <conv(x, w), g> = <x, dx> = <w, dw>. */
int check_conv_adjoints(void);

/* A problem computed in parts against the whole. */
int check_conv_parts(void);

#endif
