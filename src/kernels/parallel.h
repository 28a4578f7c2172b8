/* How kernels run their tiles, and the floating-point mode that those run in. */
#ifndef CONVD_KERNELS_PARALLEL_H
#define CONVD_KERNELS_PARALLEL_H

#include "sched/pool.h"
#include "tensor/dtype.h"

/* team_run, with every tile in the caller's floating-point mode. */
void parallel_for(team *crew, int64_t tiles, tile_function *function, const void *context);

typedef struct {
    int64_t tiles;
    tile_function *function;
    const void *context;
} tile_loop;

/* Two short loops for the price of one. Each worker gets like shares of both. */
void parallel_for_both(team *crew, tile_loop first, tile_loop second);

typedef uint64_t float_mode;

/* Has this thread take subnormal values as zeros if `type` is float32, since some processors are a
 * hundred times slower on them. Returns the mode to restore. */
float_mode flush_subnormals(dtype type);
void float_mode_restore(float_mode mode);

#endif
