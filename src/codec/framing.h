/* All that each response format has besides its values. */
#ifndef CONVD_CODEC_FRAMING_H
#define CONVD_CODEC_FRAMING_H

#include "codec/encoder.h"
#include "codec/text_buffer.h"

/* These two refuse tensors that the format can't hold. */
bool write_safetensors_header(text_buffer *text, const encoder_options *options, error *err);
bool write_npy_header(text_buffer *text, const encoder_options *options, error *err);

/* A joint is what comes before the data of `next`, or with NULL what ends the text. */
void write_json_joint(text_buffer *text, const tensor_info *next, bool is_first, json_t *more);
void write_inference_joint(text_buffer *text, const inference_reply *reply, const tensor_info *next,
                           bool is_first, bool is_binary, const inference_output *classified);

#endif
