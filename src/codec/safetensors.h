/* What a store needs of the format, besides message_parse. */
#ifndef CONVD_CODEC_SAFETENSORS_H
#define CONVD_CODEC_SAFETENSORS_H

#include "codec/message.h"
#include "codec/text_buffer.h"

/* Refuses a tensor that the safetensors library could not open under any header. */
bool safetensors_check_sizes(const message *parsed, error *err);

/* Writes the length and a header that the library reads, for the same `data` and metadata. */
void safetensors_rewrite_header(text_buffer *text, const message *parsed, const char *data);

#endif
