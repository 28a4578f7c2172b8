/* Names one of the table's functions. This header is both C and CUDA C++. */
#ifndef CONVD_KERNELS_ELEMENTWISE_FUNCTION_H
#define CONVD_KERNELS_ELEMENTWISE_FUNCTION_H

typedef enum {
    FUNCTION_NONE,
#define FUNCTION(name, ...) FUNCTION_##name,
#include "kernels/elementwise/functions.def"
    FUNCTION_COUNT
} elementwise_function;

/* Of `div`, as its first param. */
enum { ROUNDING_NONE, ROUNDING_TRUNC, ROUNDING_FLOOR };

enum { MAX_ARITY = 3, FUNCTION_PARAMS = 2 };

typedef struct {
    elementwise_function function;
    double params[FUNCTION_PARAMS];
} elementwise_call;

#endif
