/* One parser for each format of body. Each adds to a message that message_parse has begun. */
#ifndef CONVD_CODEC_FORMATS_H
#define CONVD_CODEC_FORMATS_H

#include "codec/scanner.h"

bool json_body_parse(message *out, span body, const message_options *options, error *err);
bool safetensors_parse(message *out, span body, const message_options *options, error *err);
bool multipart_parse(message *out, span body, const message_options *options, error *err);
/* For a bundle's form, which may hold a model's file. It finishes the message. */
bool bundle_form_parse(message *out, span body, const message_options *options, error *err);

bool safetensors_recognise(span body);
bool onnx_recognise(span start);

/* Adds the tensor that comes next, in any of its JSON forms. */
bool scan_tensor(scanner *scan, const char *name, size_t position);

/* Reads a dtype's name. */
bool scan_dtype(scanner *scan, dtype *type);

#endif
