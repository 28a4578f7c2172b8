/* What a kernel does to its sums on their way out, while they are in registers or in L1. */
#ifndef CONVD_KERNELS_EPILOGUE_H
#define CONVD_KERNELS_EPILOGUE_H

#include <stdbool.h>
#include <stdint.h>

/* Evenly spaced pixels of a channels-last image, each with the same run of channels. */
typedef struct {
    int64_t offset;  /* Of the first value, in the image. */
    int64_t channel; /* Of the first value. */
    int64_t pixels, pixel_stride, channels;
} pixel_rows;

/* Elementwise steps that follow the clamp, which only a channels-last image can have. */
typedef struct epilogue_chain epilogue_chain;
struct epilogue_chain {
    /* Works in place. `values` points at the first of the rows. */
    void (*apply)(const epilogue_chain *self, void *values, const pixel_rows *rows);
    const void *image; /* One that it reads beside the values, for a kernel to prefetch; or NULL. */
};

/* Applied in this order, each to the finished sum. A zeroed one does nothing. */
typedef struct epilogue {
    const void *bias;   /* One value a channel, or NULL. */
    const void *addend; /* With the strides of the image, and apart from it; or NULL. */
    bool clamps;        /* To `low` and `high`, keeping NaN. */
    double low, high;
    const epilogue_chain *chain; /* May be NULL. */
    /* Where the image that the kernel writes starts, in the one that the chain knows. */
    int64_t first_value, first_channel;
} epilogue;

/* Call it once for each value, after storing it. `rows` count from the kernel's own image. */
static inline void epilogue_run_chain(const epilogue *self, void *values, pixel_rows rows) {
    rows.offset += self->first_value;
    rows.channel += self->first_channel;
    if (self->chain)
        self->chain->apply(self->chain, values, &rows);
}

#endif
