/* The Open Inference Protocol's request and response, with Triton's binary tensor extension. */
#ifndef CONVD_CODEC_INFERENCE_H
#define CONVD_CODEC_INFERENCE_H

#include "codec/message.h"

/* The size of the JSON that comes before the binary tensors, in either direction. */
#define INFERENCE_HEADER_LENGTH "Inference-Header-Content-Length"

/* A model has only ever the one. */
#define INFERENCE_MODEL_VERSION "1"

typedef struct {
    const char *name;
    bool binary;
    int64_t classes; /* With the classification extension; else 0. */
    /* The server then gives the encoder a uint8 tensor in its place, which holds the strings as the
     * binary extension has them. Otherwise that is empty, and `strings` is their JSON. */
    span strings;
    shape strings_shape;
} inference_output;

typedef struct {
    /* Params that are strings are among its `fields`, since they may spell lists. */
    message message;
    const char *id;            /* Or NULL. */
    inference_output *outputs; /* None asks for the usual ones. */
    size_t output_count;
    bool binary_by_default;
    double timeout; /* Seconds, or 0. */
} inference_request;

/* `header_length` is that header's value, or NULL. Call message_free on the request's message
 * whether or not it succeeds. */
bool inference_parse(inference_request *out, span body, const char *header_length,
                     const message_options *options, error *err);

/* What an encoder needs for FORMAT_INFERENCE. If the request names outputs other than the encoder's
 * one tensor, all the source's runs must stay valid to the end, because they are reordered. */
typedef struct {
    const inference_request *request;
    const char *model;
    /* Is told the length of the JSON before the first piece is given, if binary tensors follow. */
    void (*announce_header)(void *context, size_t bytes);
    void *context;
} inference_reply;

#endif
