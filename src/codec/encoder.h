/* Writes tensors in a wire format, piece by piece, pulling their values as it needs them. */
#ifndef CONVD_CODEC_ENCODER_H
#define CONVD_CODEC_ENCODER_H

#include "codec/inference.h"

/* Gives the next run of raw values: the tensors' bytes in order, each tensor in one or more runs of
 * whole, aligned values. It is never called for an empty tensor. A run is valid until the next. */
typedef struct {
    bool (*next)(void *context, span *values, error *err);
    void *context;
} value_source;

typedef struct {
    wire_format format;
    const tensor_info *tensors; /* Must outlive the encoder. */
    size_t tensor_count;
    bool nested; /* JSON: nest the data to its shape. */
    /* An object of strings, or NULL. In JSON, each is the text of a key beside "outputs". */
    json_t *metadata;
    const inference_reply *inference; /* For FORMAT_INFERENCE. Must outlive the encoder. */
} encoder_options;

typedef struct encoder encoder;

#define LENGTH_UNKNOWN SIZE_MAX

/* NULL on failure: ERR_NOT_ACCEPTABLE if the format can't hold these tensors. */
encoder *encoder_create(const encoder_options *options, value_source source, error *err);
void encoder_free(encoder *writer);

const char *encoder_content_type(const encoder *writer);

/* The whole length in bytes, or LENGTH_UNKNOWN for text. */
size_t encoder_length(const encoder *writer);

/* The next piece, valid until the next call, and empty at the end. Binary formats pass the source's
 * runs through without copying them. */
bool encoder_next(encoder *writer, span *piece, error *err);

/* Whether the last piece has been given. A small JSON result is a single piece. */
bool encoder_finished(const encoder *writer);

#endif
