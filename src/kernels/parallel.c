#include "kernels/parallel.h"

#include "base/arith.h"

#if defined(__x86_64__)

enum { FLUSH_BITS = 0x8040 }; /* Results, and operands. */

static float_mode control_register(void) {
    return __builtin_ia32_stmxcsr();
}

static void set_control_register(float_mode bits) {
    __builtin_ia32_ldmxcsr((unsigned)bits);
}

#elif defined(__aarch64__)

enum { FLUSH_BITS = 1 << 24 };

static float_mode control_register(void) {
    float_mode bits;
    __asm__ volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
}

static void set_control_register(float_mode bits) {
    __asm__ volatile("msr fpcr, %0" : : "r"(bits));
}

#else

enum { FLUSH_BITS = 0 };

static float_mode control_register(void) {
    return 0;
}

static void set_control_register(float_mode bits) {
    (void)bits;
}

#endif

static float_mode exchange_mode(float_mode mode) {
    const float_mode bits = control_register(), before = bits & FLUSH_BITS;
    if (before != mode)
        set_control_register(bits ^ before ^ mode);
    return before;
}

float_mode flush_subnormals(dtype type) {
    return exchange_mode(type == DTYPE_F64 ? 0 : FLUSH_BITS);
}

void float_mode_restore(float_mode mode) {
    exchange_mode(mode);
}

typedef struct {
    tile_function *function;
    const void *context;
    float_mode mode;
} tile_call;

static void run_in_mode(const void *context, int64_t tile, int worker_slot) {
    const tile_call *call = context;
    const float_mode before = exchange_mode(call->mode);
    call->function(call->context, tile, worker_slot);
    exchange_mode(before);
}

void parallel_for(team *crew, int64_t tiles, tile_function *function, const void *context) {
    const tile_call call = {function, context, control_register() & FLUSH_BITS};
    team_run(crew, tiles, run_in_mode, &call);
}

/* The first loop is the longer, and the second's tiles are spread evenly over it. */
static void run_share_of_both(const void *context, int64_t tile, int worker_slot) {
    const tile_loop *loops = context;
    const int64_t each = loops[0].tiles / max_i64(loops[1].tiles, 1);
    loops[0].function(loops[0].context, tile, worker_slot);
    if (tile % each == 0 && tile / each < loops[1].tiles)
        loops[1].function(loops[1].context, tile / each, worker_slot);
}

void parallel_for_both(team *crew, tile_loop first, tile_loop second) {
    const bool swaps = first.tiles < second.tiles;
    const tile_loop loops[] = {swaps ? second : first, swaps ? first : second};
    parallel_for(crew, loops[0].tiles, run_share_of_both, loops);
}
