/* What the files of the ONNX front end share. */
#ifndef CONVD_GRAPH_ONNX_INTERNAL_H
#define CONVD_GRAPH_ONNX_INTERNAL_H

#include "graph/onnx/lowering.h"

/* FAIL, for a file that is sound but can't run. */
#define FAIL_MODEL(err, ...) FAIL(err, ERR_INVALID_INPUT, "model", __VA_ARGS__)

/* read.c. The nodes are in the file's order, and outputs may lack a dtype. */
bool onnx_read(message *out, const onnx_source *source, error *err);

/* Zeroed memory that lasts as long as the message. */
void *onnx_take(message *owner, size_t count, size_t size, error *err);

/* check.c. Orders the nodes, and checks all that doesn't depend on shapes or types. */
bool onnx_check(message *loaded, error *err);

/* types.c. Checks the nodes' types, and gives each output its own. */
bool onnx_check_types(message *loaded, error *err);

/* Makes an error name a node. Always false. */
bool onnx_blame(const onnx_node *node, error *err);

/* build.c. As onnx_graph_build, for every node, and with no outputs. */
bool onnx_graph_build_all(const onnx_graph *self, error *err);

/* An initializer, or a Constant's value. */
graph_value *onnx_stored(lowering *self, const wire_tensor *tensor);

/* fold.c */

/* In elements and flops, for one graph. */
enum { MAX_FOLDING = 1 << 23, LARGEST_SMALL_CONSTANT = 4096 };

/* Counts work against MAX_FOLDING. */
bool onnx_spend(lowering *self, int64_t work);

bool onnx_should_fold(const lowering *self, const graph_node *node);
/* Makes its outputs literals, and removes it. */
bool onnx_fold(lowering *self, graph_node *node);

/* Writes a known value's elements, row-major, in another type. */
void onnx_copy_known(void *target, dtype type, const graph_value *known);

#endif
