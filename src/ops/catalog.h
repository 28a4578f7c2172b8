/* The op table, as the API shows it. */
#ifndef CONVD_OPS_CATALOG_H
#define CONVD_OPS_CATALOG_H

#include <jansson.h>

#include "base/error.h"

typedef struct op_def op_def;

size_t op_count(void);
const op_def *op_at(size_t index);
size_t op_index(const op_def *op);
const char *op_name(const op_def *op);

/* NULL, with an ERR_NOT_FOUND that names an op of like meaning, if there is none. */
const op_def *op_find(const char *name, error *err);

/* The answers to /v1/ops/{op} and /v1/ops. NULL if out of memory. An op is
 * {name, summary, inputs: [{name, required, ..}], params: [{name, type, default, ..}],
 *  outputs: [{name, ..}], example}, and the list is {ops: [..]}. */
json_t *op_describe(const op_def *op);
json_t *op_describe_all(void);

#endif
