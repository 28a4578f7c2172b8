/* Moving and rounding values, shared by the team. */
#ifndef CONVD_KERNELS_TENSOR_COPY_H
#define CONVD_KERNELS_TENSOR_COPY_H

#include "kernels/tensor/blocks.h"

/* For values of any type. */
void copy_on_team(team *crew, const shape *of, dtype type, tensor_view target, tensor_view source);

/* The same for one block, whose target has adjacent columns. */
void copy_block(int64_t rows, int64_t columns, dtype type, block_view target, block_view source);

/* Converts between float32 and a 16-bit float, where too large a value becomes infinite. */
void convert_on_team(team *crew, void *target, dtype target_type, const void *source,
                     dtype source_type, int64_t count);

/* Rounds float32 values, in place, to those that a 16-bit float holds. */
void round_on_team(team *crew, const shape *of, tensor_view values, dtype through);

/* For float32 or float64. */
void zero_on_team(team *crew, void *target, dtype type, int64_t count);

#endif
