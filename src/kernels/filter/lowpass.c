#include "kernels/filter/lowpass.h"

#include <math.h>

#include "kernels/geometry.h"

enum { TAPS_IN_TILE = 4096 };

typedef struct {
    double *middle;
    int64_t rate, half;
} design;

/* The modified Bessel function I0, of the square root of `squared`, which is at most 25. */
static double bessel_i0(double squared) {
    double sum = 1;
#pragma GCC unroll 20
    for (int k = 20; k > 0; k--)
        sum = 1 + sum * (squared * (0.25 / (k * k)));
    return sum;
}

static void design_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const design *task = context;
    const range taps = range_piece(tile, TAPS_IN_TILE, task->half + 1);
    for (int64_t i = taps.begin; i < taps.end; i++) {
        const double angle = M_PI * (double)i / (double)task->rate,
                     place = (double)i / (double)task->half;
        task->middle[i] = task->middle[-i] =
            (i == 0 ? 1 : sin(angle) / angle) * bessel_i0(25 * (1 - place * place));
    }
}

void lowpass_design(team *crew, double *weights, int64_t rate) {
    const int64_t taps = lowpass_taps(rate), half = taps / 2;
    team_run(crew, ceil_div(half + 1, TAPS_IN_TILE), design_tile,
             &(design){weights + half, rate, half});
    double total = 0;
    for (int64_t i = 0; i < taps; i++)
        total += weights[i];
    for (int64_t i = 0; i < taps; i++)
        weights[i] /= total;
}
