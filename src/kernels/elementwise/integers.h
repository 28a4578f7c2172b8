/* The table's functions on integers and bool. They work in 64 bits, and results wrap around. */
#ifndef CONVD_KERNELS_ELEMENTWISE_INTEGERS_H
#define CONVD_KERNELS_ELEMENTWISE_INTEGERS_H

#include "kernels/elementwise/function.h"
#include "kernels/tensor/blocks.h"

/* Whether the call takes integers to integers. */
bool integers_take(const elementwise_call *call);

/* The block has the target and then the arguments, all cast from `type` to int64. */
void integers_compute(const elementwise_call *call, dtype type, const tensor_block *block);

#endif
