/* Reads a wire tensor without keeping its values. */
#ifndef CONVD_CODEC_DECODE_H
#define CONVD_CODEC_DECODE_H

#include "codec/message.h"

/* `values` are aligned and in the tensor's own dtype, and start at the row-major `offset`. */
typedef bool block_visitor(void *context, const char *values, size_t offset, size_t count,
                           error *err);

/* For a tensor that has a dtype and values. */
bool wire_tensor_visit(const wire_tensor *tensor, block_visitor *visit, void *context,
                       checkpoint *point, error *err);

#endif
