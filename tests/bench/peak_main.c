/* peak ISA THREADS: prints the machine's float32 GFLOP/s, and its GB/s on a copy that is too large
 * for the caches. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/cpu.h"
#include "bench/peak.h"
#include "support/guarded.h"

extern const peak_loops peak_loops_generic_f32 __attribute__((weak)),
    peak_loops_neon_f32 __attribute__((weak)), peak_loops_avx2_f32 __attribute__((weak)),
    peak_loops_avx512_f32 __attribute__((weak));

enum { TILES = 256, ROUNDS_PER_TILE = 10000, BYTES_PER_TILE = 512 * 1024 };
/* A virtual machine can lose half of its speed for seconds on end. */
enum { SECONDS = 10 };

static const peak_loops *loops;
static guarded source, target;

static void multiply_add_tile(const void *context, int64_t tile, int worker_slot) {
    (void)context, (void)tile, (void)worker_slot;
    loops->multiply_add(ROUNDS_PER_TILE, &(volatile double){0.5});
}

static void copy_tile(const void *context, int64_t tile, int worker_slot) {
    (void)context, (void)worker_slot;
    loops->copy(target.data + tile * BYTES_PER_TILE, source.data + tile * BYTES_PER_TILE,
                BYTES_PER_TILE);
}

static double tiles_per_nanosecond(team *crew, tile_function *function) {
    const double start = clock_now();
    team_run(crew, TILES, function, NULL);
    return TILES / (clock_now() - start) / 1e9;
}

static void print_peaks(team *crew) {
    const double flops = loops->multiply_add(ROUNDS_PER_TILE, &(volatile double){0.5});
    double multiplying = 0, copying = 0;
    for (const double until = clock_now() + SECONDS; clock_now() < until;) {
        multiplying = fmax(multiplying, tiles_per_nanosecond(crew, multiply_add_tile));
        copying = fmax(copying, tiles_per_nanosecond(crew, copy_tile));
    }
    printf("%.1f %.1f\n", flops * multiplying, 2 * BYTES_PER_TILE * copying);
}

int main(int count, char **arguments) {
    const peak_loops *by_isa[ISA_COUNT] = {&peak_loops_generic_f32, &peak_loops_neon_f32,
                                           &peak_loops_avx2_f32, &peak_loops_avx512_f32};
    for (isa set = 0; set < ISA_COUNT && count == 3; set++)
        if (!strcmp(arguments[1], isa_names[set]))
            loops = by_isa[set];
    if (!loops) {
        fprintf(stderr, "usage: peak ISA THREADS\n");
        return 2;
    }
    source = guarded_create(TILES * BYTES_PER_TILE, true);
    target = guarded_create(TILES * BYTES_PER_TILE, true);
    pool *workers = pool_create((int)strtol(arguments[2], NULL, 10));
    test_workspace opened = test_workspace_open(workers, (scratch_size){0});
    print_peaks(opened.space.team);
    test_workspace_close(&opened);
    pool_destroy(workers);
    return 0;
}
