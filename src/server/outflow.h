/* Moves an encoder's output to the client in the cheapest way that it allows: a small reply in one
 * write, a finished binary one from where its values lie, and any other block by block. */
#ifndef CONVD_SERVER_OUTFLOW_H
#define CONVD_SERVER_OUTFLOW_H

#include "codec/encoder.h"
#include "server/request.h"

/* NULL on failure. See reply_encoder. */
outflow *outflow_create(request *req, const encoder_options *options, value_source source,
                        bool lasting, error *err);
void outflow_free(outflow *flow);

encoder *outflow_encoder(const outflow *flow);

/* About the memory that it takes to send this many bytes of values. */
size_t outflow_cost(size_t value_bytes);

/* Encodes the start of the output and makes the response, which is NULL if memory ran out. */
bool outflow_start(outflow *flow, struct MHD_Response **response, error *err);

#endif
