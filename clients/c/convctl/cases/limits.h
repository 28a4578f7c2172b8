/* What a user's kernel supports: for each name, the values that a case may have. */
#ifndef CONVCTL_CASES_LIMITS_H
#define CONVCTL_CASES_LIMITS_H

#include <jansson.h>
#include <stdbool.h>

/* Patterns of op names. */
#define CONV_OPS "conv?(_transpose)[123]d?(_backward)"
#define POOL_OPS "*_pool[123]d*"
#define WINDOW_OPS "@(" CONV_OPS "|" POOL_OPS "|im2col|col2im)"

typedef struct {
    const json_t *op; /* The daemon's description. */
    /* Objects of arrays. A choice is a param of the op, and goes into a case as it is drawn. */
    json_t *ranges, *choices;
    json_t *given; /* The names that the user gave. */
} limits;

/* Reads "NAME=VALUES...", and gives the other names their defaults. */
const limits *limits_read(const json_t *op, char **words);

bool op_matches(const json_t *op, const char *pattern);

/* An entry of the op's "inputs" or "params", or NULL. */
const json_t *op_member(const json_t *op, const char *list, const char *name);

#endif
