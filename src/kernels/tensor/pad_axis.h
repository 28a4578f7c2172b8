/* The padding of one axis. */
#ifndef CONVD_KERNELS_TENSOR_PAD_AXIS_H
#define CONVD_KERNELS_TENSOR_PAD_AXIS_H

#include <stdint.h>

typedef enum { PAD_CONSTANT, PAD_REFLECT, PAD_REPLICATE, PAD_CIRCULAR, PAD_SYMMETRIC } pad_mode;

/* Only PAD_CONSTANT takes negative amounts, and no other but PAD_REPLICATE goes round twice. */
typedef struct {
    int64_t size, before, after;
} pad_axis;

typedef enum { SIDE_INSIDE, SIDE_BEFORE, SIDE_AFTER, SIDES } pad_side;

enum { PAD_NO_ORIGIN = -1 };

/* The input position of which `at`, however far outside an axis of this size, is a copy. */
int64_t pad_origin(int64_t size, pad_mode mode, int64_t at);

#endif
