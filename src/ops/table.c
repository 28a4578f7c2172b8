/* Finds ops in the table. */
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "ops/op.h"

#define OP(name) extern const op_family name##_family;
#define OP_ND(prefix, suffix) OP(prefix##suffix)
#include "ops/table.def"

static const op_def ops[] = {
#define OP(name) {#name, &name##_family, 0},
#define OP_ND(prefix, suffix)                                \
    {#prefix "1d" #suffix, &prefix##suffix##_family, 1},     \
        {#prefix "2d" #suffix, &prefix##suffix##_family, 2}, \
        {#prefix "3d" #suffix, &prefix##suffix##_family, 3},
#include "ops/table.def"
};

size_t op_count(void) {
    return COUNT_OF(ops);
}

const op_def *op_at(size_t index) {
    return &ops[index];
}

size_t op_index(const op_def *op) {
    return (size_t)(op - ops);
}

const char *op_name(const op_def *op) {
    return op->name;
}

static const char *likely_op(const char *name) {
    /* What other frameworks call them. */
    static const char *const synonyms[][2] = {
        {"unfold", "im2col"},
        {"fold", "col2im"},
        {"matmul", "gemm"},
        {"linear", "gemm"},
        {"addmm", "gemm"},
        {"mm", "gemm"},
        {"bmm", "gemm"},
        {"concat", "cat"},
        {"concatenate", "cat"},
        {"multiply", "mul"},
        {"flatten", "reshape"},
        {"view", "reshape"},
        {"deconv2d", "conv_transpose2d"},
        {"conv2d_transpose", "conv_transpose2d"},
        {"depthwise_conv2d", "conv2d"},
    };
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (strcasecmp(synonyms[i][0], name) == 0)
            return synonyms[i][1];
    nearest_name search = {.given = name};
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        nearest_name_offer(&search, ops[i].name);
    return search.best;
}

const op_def *op_find(const char *name, error *err) {
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        if (strcmp(ops[i].name, name) == 0)
            return &ops[i];
    if (!err)
        return NULL;
    error_set(err, ERR_NOT_FOUND, NULL,
              "there is no op \"%.64s\"; did you mean \"%s\"? GET /v1/ops lists them all", name,
              likely_op(name));
    return NULL;
}
