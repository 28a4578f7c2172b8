/* The op that brings a stored tensor to another dtype. It has no inputs: its step's `state` is the
 * wire_tensor, and its `dtype` is set beforehand. */
#ifndef CONVD_GRAPH_DECODE_H
#define CONVD_GRAPH_DECODE_H

#include "ops/catalog.h"

extern const op_def decode_op;

#endif
