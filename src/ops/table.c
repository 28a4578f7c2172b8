/* Finds ops in the table. */
#include <ctype.h>
#include <string.h>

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

/* What other frameworks call them, in the form that `plain` gives. */
static const char *const synonyms[][2] = {
    {"addmm", "gemm"},
    {"astype", "cast"},
    {"averagepool", "avg_pool2d"},
    {"batchnormalization", "batch_norm"},
    {"bmm", "matmul"},
    {"broadcastto", "expand"},
    {"chunk", "narrow"},
    {"clip", "clamp"},
    {"concat", "cat"},
    {"concatenate", "cat"},
    {"conv2dtranspose", "conv_transpose2d"},
    {"convolution", "conv2d"},
    {"convolve", "conv2d"},
    {"correlate", "conv2d"},
    {"deconv2d", "conv_transpose2d"},
    {"dense", "gemm"},
    {"depthtospace", "pixel_shuffle"},
    {"depthwiseconv2d", "conv2d"},
    {"divide", "div"},
    {"dot", "matmul"},
    {"equal", "eq"},
    {"fold", "col2im"},
    {"globalaveragepool", "adaptive_avg_pool2d"},
    {"globalmaxpool", "adaptive_max_pool2d"},
    {"greater", "gt"},
    {"groupnormalization", "group_norm"},
    {"instancenormalization", "instance_norm"},
    {"layernormalization", "layer_norm"},
    {"less", "lt"},
    {"linear", "gemm"},
    {"lrn", "local_response_norm"},
    {"max", "amax"},
    {"min", "amin"},
    {"mm", "matmul"},
    {"mod", "remainder"},
    {"multiply", "mul"},
    {"not", "logical_not"},
    {"power", "pow"},
    {"reducemax", "amax"},
    {"reducemean", "mean"},
    {"reducemin", "amin"},
    {"reducesum", "sum"},
    {"repeat", "tile"},
    {"resize", "interpolate"},
    {"spacetodepth", "pixel_unshuffle"},
    {"split", "narrow"},
    {"stack", "cat"},
    {"subtract", "sub"},
    {"swish", "silu"},
    {"take", "index_select"},
    {"to", "cast"},
    {"unfold", "im2col"},
    {"upsample", "interpolate"},
    {"view", "reshape"},
};

/* In lower case, without underscores. */
static slot_name plain(const char *name, const char *suffix) {
    slot_name out = {0};
    size_t length = 0;
    for (; *name && length < sizeof out.text - sizeof "2d"; name++)
        if (*name != '_')
            out.text[length++] = (char)tolower((unsigned char)*name);
    memcpy(out.text + length, suffix, strlen(suffix));
    return out;
}

/* Short names, such as sort and sqrt, are a letter apart with nothing in common. So a short name
 * gets a hint only if it is an op's with two neighbours swapped. */
static bool is_misspelt(const char *given, const nearest_name *search) {
    const size_t length = strlen(given);
    if (length >= 5)
        return search->distance <= (length > 5 ? 2 : 1);
    const char *near = search->best;
    size_t same = 0;
    while (given[same] && given[same] == near[same])
        same++;
    return strlen(near) == length && same + 1 < length && given[same] == near[same + 1] &&
           given[same + 1] == near[same] && strcmp(given + same + 2, near + same + 2) == 0;
}

/* NULL unless one is near in meaning. */
static const char *likely_op(const char *name) {
    const slot_name given = plain(name, ""), in_2d = plain(name, "2d");
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (strcmp(synonyms[i][0], given.text) == 0 && op_find(synonyms[i][1], NULL))
            return synonyms[i][1];
    nearest_name best = {.distance = SIZE_MAX};
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        const slot_name known = plain(ops[i].name, "");
        if (strcmp(known.text, given.text) == 0 || strcmp(known.text, in_2d.text) == 0)
            return ops[i].name;
        nearest_name search = {.given = given.text};
        nearest_name_offer(&search, known.text);
        if (search.distance < best.distance && is_misspelt(given.text, &search))
            best = (nearest_name){.best = ops[i].name, .distance = search.distance};
    }
    return best.best;
}

const op_def *op_find(const char *name, error *err) {
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        if (strcmp(ops[i].name, name) == 0)
            return &ops[i];
    if (!err)
        return NULL;
    error_set(err, ERR_NOT_FOUND, NULL, "there is no op \"%.64s\"; ", name);
    const char *likely = likely_op(name);
    if (likely)
        error_append(err, "did you mean \"%s\"? ", likely);
    error_append(err, "GET /v1/ops lists them all");
    return NULL;
}
