#ifndef CONVD_TENSOR_DTYPE_H
#define CONVD_TENSOR_DTYPE_H

#include <stdbool.h>
#include <stddef.h>

typedef enum {
    DTYPE_NONE, /* JSON data that named no dtype. */
    DTYPE_F16,
    DTYPE_BF16,
    DTYPE_F32,
    DTYPE_F64,
    DTYPE_BOOL,
    DTYPE_U8,
    DTYPE_I8,
    DTYPE_U16,
    DTYPE_I16,
    DTYPE_U32,
    DTYPE_I32,
    DTYPE_U64,
    DTYPE_I64,
    DTYPE_COUNT
} dtype;

typedef struct {
    const char *name;        /* NumPy's. */
    const char *safetensors; /* Such as "F32". */
    const char *inference;   /* The Open Inference Protocol's, such as "FP32". */
    const char *c_name;      /* Such as "double". */
    size_t size;
} dtype_info;

extern const dtype_info dtypes[DTYPE_COUNT];

/* Reads any of a dtype's spellings, in any letter case. DTYPE_NONE if it is none of them. */
dtype dtype_parse(const char *spelling);

static inline const char *dtype_name(dtype type) {
    return dtypes[type].name;
}

static inline size_t dtype_size(dtype type) {
    return dtypes[type].size;
}

static inline bool dtype_is_float(dtype type) {
    return type >= DTYPE_F16 && type <= DTYPE_F64;
}

/* The type that kernels compute in, for a job of this float type. */
static inline dtype dtype_for_compute(dtype type) {
    return type == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
}

#endif
