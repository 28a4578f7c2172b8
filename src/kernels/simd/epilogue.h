/* The part of the epilogue that is done in registers. */
#ifndef CONVD_KERNELS_SIMD_EPILOGUE_H
#define CONVD_KERNELS_SIMD_EPILOGUE_H

#include <math.h>

#include "kernels/epilogue.h"
#include "kernels/simd/vec.h"

/* An epilogue in the kernel's type. Without a clamp the bounds are infinite, so a loop that can't
 * spare a branch may clamp regardless. */
typedef struct {
    const real *bias, *addend;
    bool clamps;
    real low, high;
} vec_epilogue;

static inline vec_epilogue vec_epilogue_of(const epilogue *of) {
    return (vec_epilogue){of->bias, of->addend, of->clamps, of->clamps ? (real)of->low : -INFINITY,
                          of->clamps ? (real)of->high : INFINITY};
}

/* For lanes that are `count` channels from this one, of which there may be more than LANES. */
SPECIALIZED vec epilogue_biases(const vec_epilogue *self, int64_t channel, int64_t count) {
    return self->bias ? vec_load_up_to(self->bias + channel, count) : vec_zero();
}

/* For lanes that are pixels of one channel. */
SPECIALIZED vec epilogue_bias(const vec_epilogue *self, int64_t channel) {
    return vec_splat(self->bias ? self->bias[channel] : 0);
}

SPECIALIZED vec epilogue_clamp(const vec_epilogue *self, vec value) {
    return vec_min(vec_splat(self->high), vec_max(vec_splat(self->low), value));
}

/* Finishes sums that have their bias, for `count` adjacent values from `offset` in the image. */
SPECIALIZED vec epilogue_finish(const vec_epilogue *self, vec value, int64_t offset,
                                int64_t count) {
    if (self->addend)
        value += vec_load_up_to(self->addend + offset, count);
    return self->clamps ? epilogue_clamp(self, value) : value;
}

SPECIALIZED void epilogue_store(const vec_epilogue *self, real *image, int64_t offset, vec value,
                                int64_t count) {
    vec_store_up_to(image + offset, epilogue_finish(self, value, offset, count), count);
}

/* The same for one value. */
SPECIALIZED void epilogue_put(const vec_epilogue *self, real *image, int64_t offset, real value) {
    if (self->addend)
        value += self->addend[offset];
    value = value < self->low ? self->low : value;
    image[offset] = value > self->high ? self->high : value;
}

#endif
