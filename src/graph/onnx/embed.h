/* Makes one ordinary ONNX file of a model and what came beside it. */
#ifndef CONVD_GRAPH_ONNX_EMBED_H
#define CONVD_GRAPH_ONNX_EMBED_H

#include "base/buffer.h"
#include "codec/message.h"

/* `form` is a FORMAT_ONNX message. Its parts become the tensors' raw data, and its config an entry
 * of the metadata. The file is in `memory`, for the caller to release even on failure. */
bool onnx_embed(const message *form, const message_options *options, buffer *memory, span *file,
                error *err);

#endif
