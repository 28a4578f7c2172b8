/* Moves an encoder's output to the client in the cheapest way that it allows: a small reply in one
 * write, a finished binary one from where its values lie, and any other block by block. */
#ifndef CONVD_SERVER_HTTP_RESPONSE_STREAM_H
#define CONVD_SERVER_HTTP_RESPONSE_STREAM_H

#include "codec/encoder.h"
#include "server/http/request.h"

/* NULL on failure. See reply_encoder. */
response_stream *response_stream_create(request *req, const encoder_options *options,
                                        value_source source, bool lasting, error *err);
void response_stream_free(response_stream *stream);

encoder *response_stream_encoder(const response_stream *stream);

/* About the memory that it takes to send this many bytes of values. */
size_t response_stream_cost(size_t value_bytes);

/* Encodes the start of the output and makes the response, which is NULL if memory ran out. */
bool response_stream_start(response_stream *stream, struct MHD_Response **response, error *err);

#endif
