/* The op table. */
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "ops/op.h"

extern const op_family conv_family, conv_backward_family, conv_transpose_family,
    conv_transpose_backward_family, max_pool_family, max_pool_backward_family,
    max_pool_double_backward_family, avg_pool_family, avg_pool_backward_family,
    adaptive_avg_pool_family, adaptive_avg_pool_backward_family, adaptive_max_pool_family,
    adaptive_max_pool_backward_family, pad_family, pad_backward_family, im2col_family,
    col2im_family, gemm_family, relu_family, relu_backward_family, add_family, reshape_family;

static const op_def ops[] = {
    {"conv1d", &conv_family, 1},
    {"conv2d", &conv_family, 2},
    {"conv3d", &conv_family, 3},
    {"conv1d_backward", &conv_backward_family, 1},
    {"conv2d_backward", &conv_backward_family, 2},
    {"conv3d_backward", &conv_backward_family, 3},
    {"conv_transpose1d", &conv_transpose_family, 1},
    {"conv_transpose2d", &conv_transpose_family, 2},
    {"conv_transpose3d", &conv_transpose_family, 3},
    {"conv_transpose1d_backward", &conv_transpose_backward_family, 1},
    {"conv_transpose2d_backward", &conv_transpose_backward_family, 2},
    {"conv_transpose3d_backward", &conv_transpose_backward_family, 3},
    {"max_pool1d", &max_pool_family, 1},
    {"max_pool2d", &max_pool_family, 2},
    {"max_pool3d", &max_pool_family, 3},
    {"max_pool1d_backward", &max_pool_backward_family, 1},
    {"max_pool2d_backward", &max_pool_backward_family, 2},
    {"max_pool3d_backward", &max_pool_backward_family, 3},
    {"max_pool1d_double_backward", &max_pool_double_backward_family, 1},
    {"max_pool2d_double_backward", &max_pool_double_backward_family, 2},
    {"max_pool3d_double_backward", &max_pool_double_backward_family, 3},
    {"avg_pool1d", &avg_pool_family, 1},
    {"avg_pool2d", &avg_pool_family, 2},
    {"avg_pool3d", &avg_pool_family, 3},
    {"avg_pool1d_backward", &avg_pool_backward_family, 1},
    {"avg_pool2d_backward", &avg_pool_backward_family, 2},
    {"avg_pool3d_backward", &avg_pool_backward_family, 3},
    {"adaptive_avg_pool1d", &adaptive_avg_pool_family, 1},
    {"adaptive_avg_pool2d", &adaptive_avg_pool_family, 2},
    {"adaptive_avg_pool3d", &adaptive_avg_pool_family, 3},
    {"adaptive_avg_pool1d_backward", &adaptive_avg_pool_backward_family, 1},
    {"adaptive_avg_pool2d_backward", &adaptive_avg_pool_backward_family, 2},
    {"adaptive_avg_pool3d_backward", &adaptive_avg_pool_backward_family, 3},
    {"adaptive_max_pool1d", &adaptive_max_pool_family, 1},
    {"adaptive_max_pool2d", &adaptive_max_pool_family, 2},
    {"adaptive_max_pool3d", &adaptive_max_pool_family, 3},
    {"adaptive_max_pool1d_backward", &adaptive_max_pool_backward_family, 1},
    {"adaptive_max_pool2d_backward", &adaptive_max_pool_backward_family, 2},
    {"adaptive_max_pool3d_backward", &adaptive_max_pool_backward_family, 3},
    {"pad", &pad_family, 0},
    {"pad_backward", &pad_backward_family, 0},
    {"im2col", &im2col_family, 0},
    {"col2im", &col2im_family, 0},
    {"gemm", &gemm_family, 0},
    {"relu", &relu_family, 0},
    {"relu_backward", &relu_backward_family, 0},
    {"add", &add_family, 0},
    {"reshape", &reshape_family, 0},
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
