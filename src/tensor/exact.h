/* Which integers a float type holds exactly. */
#ifndef CONVD_TENSOR_EXACT_H
#define CONVD_TENSOR_EXACT_H

#include <stdint.h>

#include "tensor/dtype.h"

/* The bits of its significand. */
int float_precision(dtype type);

bool float_holds_integer(dtype type, uint64_t magnitude);
bool float_holds_dtype(dtype type, dtype integer_type);

/* The index of the first of these aligned integers that `type` would round, or `count`. */
size_t first_inexact(dtype type, const void *integers, dtype integer_type, size_t count);

#endif
