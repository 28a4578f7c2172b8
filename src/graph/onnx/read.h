/* What the files that see protobuf's messages share. */
#ifndef CONVD_GRAPH_ONNX_READ_H
#define CONVD_GRAPH_ONNX_READ_H

#include <schema.pb-c.h>

#include "graph/onnx/internal.h"

typedef struct {
    message *out;
    const onnx_source *source;
    const Pb__Graph *graph;
    error *err;
} onnx_reader;

/* read.c. The result lasts as long as `out`. NULL on failure. */
Pb__Model *onnx_unpack(message *out, span file, error *err);

/* read_tensor.c */

enum { LOCATION_EXTERNAL = 1 };

/* Fills in all but the name. The values may point into `given`. */
bool onnx_read_tensor(const onnx_reader *self, const Pb__Tensor *given, wire_tensor *tensor);
bool onnx_read_attribute(const onnx_reader *self, const Pb__Attribute *given, onnx_attribute *out);

/* Reads the dtype and the shape, where they are declared. */
bool onnx_read_type(const Pb__Type *given, onnx_port *port, error *err);

/* read_operators.c */

/* NULL if convd has none. */
const onnx_operator *onnx_operator_of(const Pb__Node *node);

/* Sets the model's opset, and refuses the operators that convd lacks. */
bool onnx_read_operators(const onnx_reader *self, const Pb__Model *file);

#endif
