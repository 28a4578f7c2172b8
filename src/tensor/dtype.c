#include "tensor/dtype.h"

#include <strings.h>

const dtype_info dtypes[DTYPE_COUNT] = {
    [DTYPE_NONE] = {"untyped", "", "", "", 0},
    [DTYPE_F16] = {"float16", "F16", "FP16", "half", 2},
    [DTYPE_BF16] = {"bfloat16", "BF16", "BF16", "bfloat", 2},
    [DTYPE_F32] = {"float32", "F32", "FP32", "float", 4},
    [DTYPE_F64] = {"float64", "F64", "FP64", "double", 8},
    [DTYPE_BOOL] = {"bool", "BOOL", "BOOL", "boolean", 1},
    [DTYPE_U8] = {"uint8", "U8", "UINT8", "uchar", 1},
    [DTYPE_I8] = {"int8", "I8", "INT8", "char", 1},
    [DTYPE_U16] = {"uint16", "U16", "UINT16", "ushort", 2},
    [DTYPE_I16] = {"int16", "I16", "INT16", "short", 2},
    [DTYPE_U32] = {"uint32", "U32", "UINT32", "uint", 4},
    [DTYPE_I32] = {"int32", "I32", "INT32", "int", 4},
    [DTYPE_U64] = {"uint64", "U64", "UINT64", "ulong", 8},
    [DTYPE_I64] = {"int64", "I64", "INT64", "long", 8},
};

dtype dtype_parse(const char *spelling) {
    for (dtype type = DTYPE_NONE + 1; type < DTYPE_COUNT; type++) {
        const dtype_info *info = &dtypes[type];
        if (!strcasecmp(spelling, info->name) || !strcasecmp(spelling, info->safetensors) ||
            !strcasecmp(spelling, info->inference) || !strcasecmp(spelling, info->c_name))
            return type;
    }
    return DTYPE_NONE;
}
