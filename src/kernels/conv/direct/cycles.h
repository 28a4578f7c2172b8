/* What each piece of work costs, for the estimates of time. Fitted to timings of varied layers,
 * with AVX2 on Zen 3. With AVX-512 on Zen 4, layers take about 1.8 times their estimates. */
#ifndef CONVD_KERNELS_CONV_DIRECT_CYCLES_H
#define CONVD_KERNELS_CONV_DIRECT_CYCLES_H

#include "kernels/simd/vec.h"

/* Turns the cost of a vector into that of a value. */
#define PER_LANE ((double)sizeof(real) / VEC_BYTES)

/* In a register tile. */
#define CYCLES_PRODUCT 0.51
#define CYCLES_LONE_VECTOR 0.28 /* More, in a panel of one vector, which waits on its loads. */
#define CYCLES_SUM 4.0          /* For each vector that leaves the tile. */

/* The same for strips. */
#define CYCLES_STRIP_STEP 1.04        /* Against the step's products or loads at two a cycle. */
#define UNALIGNED_STRIP_SLOWDOWN 1.06 /* Where taps share a run, at different offsets. */
#define SPILLED_STRIP_SLOWDOWN 1.15   /* Where patches stream from beyond the L2 cache. */
#define PACKED_STRIP_SHARE 0.89       /* Of that time, for packed strips. */
#define CYCLES_STRIP_SUM 0.8
#define CYCLES_STRIP_PANEL 40.0
#define CYCLES_LOOSE_PRODUCT 0.7 /* With vectors along the terms of one pixel. */
#define CYCLES_LOOSE_SUMS 50.0

/* The same for the pointwise kernel. */
#define CYCLES_POINTWISE_PRODUCT 0.5
#define CYCLES_POINTWISE_SUM 1.5
#define CYCLES_POINTWISE_STRIP 80.0
#define STREAMED_WEIGHTS_SLOWDOWN 1.08 /* Where the strips are cut from large weights. */

/* The same for dot products. Wider vectors need fewer loads, with their 32 registers. */
#define CYCLES_DOT_PRODUCT (VEC_REGISTERS > 16 ? 0.5 : 0.72)
#define CYCLES_DOT_SUM 3.0
#define CYCLES_UNFOLDED_VALUE 1.2
#define CYCLES_UNFOLDED_WINDOW 60.0

/* The same for products tap by tap. */
#define CYCLES_TAP_PACKED 7.0 /* For each vector of weights. */
#define CYCLES_TAP_MOVED 12.0 /* For each vector of either image. */
#define CYCLES_PAIR 2.0
#define CYCLES_TAP_STAGES 40000.0 /* To share out two stages, however small. */

/* Setting up. */
#define CYCLES_UNIT 300.0
#define CYCLES_CHUNK 1200.0
#define CYCLES_WEIGHT_BOX 1000.0

/* For each vector that is staged. */
#define CYCLES_STAGED 2.6
#define CYCLES_STAGED_TRANSPOSED 5.5
#define CYCLES_STRIP_PACKED 1.6 /* Straight from the source, and after staging. */
#define CYCLES_STRIP_REPACKED 5.5
#define CYCLES_STAGED_ROW 4.0   /* For each run of a patch. */
#define CYCLES_STAGED_VALUE 2.2 /* For each value that is staged alone. */

/* The same for results. */
#define CYCLES_RESULT 0.5
#define CYCLES_RESULT_TRANSPOSED 4.0
#define CYCLES_RESULT_ROW 60.0
#define CYCLES_RESULT_VALUE 3.7
#define CYCLES_WINDOW_TAP 12.0
#define CYCLES_FOLDED 4.5 /* For each vector that a fold reads or writes. */

/* The same for panels. */
#define CYCLES_PACKED 6.0
#define CYCLES_PACKED_VALUE 2.0
#define CYCLES_PACKED_RUN 12.0 /* These two are for strips. */
#define CYCLES_PACKED_RUN_VALUE 1.6
#define CYCLES_PARTIAL_SUM 2.4

/* Memory works while the products do, so this is only what it adds, for each value of an image. */
#define CYCLES_TRAFFIC (0.042 * sizeof(real))

#endif
