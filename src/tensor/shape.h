#ifndef CONVD_TENSOR_SHAPE_H
#define CONVD_TENSOR_SHAPE_H

#include <stdbool.h>
#include <stdint.h>

#include "tensor/dtype.h"

enum { MAX_RANK = 8 };

typedef struct {
    int rank;
    int64_t dim[MAX_RANK]; /* Never negative. */
} shape;

/* What a response announces about a tensor before its values exist. */
typedef struct {
    const char *name;
    dtype dtype;
    shape shape;
} tensor_info;

/* Both saturate, so an overflow fails whatever limit is checked next. */
int64_t shape_count(const shape *of);
size_t shape_bytes(const shape *of, dtype type);

bool shape_equal(const shape *a, const shape *b);

/* Row-major strides, in elements. They saturate too. */
void shape_strides(const shape *of, int64_t strides[MAX_RANK]);

/* Where the element at a row-major offset is, on each axis. */
shape shape_index(const shape *of, size_t offset);

/* "[1,3,32,32]", returned by value for use within one call: printf("%s", shape_text(&s).text). */
typedef struct {
    char text[MAX_RANK * 21 + 3];
} shape_string;

shape_string shape_text(const shape *of);

#endif
