/* The ways to answer a request. A handler ends with one of the functions that return bool. */
#ifndef CONVD_SERVER_HTTP_REPLY_H
#define CONVD_SERVER_HTTP_REPLY_H

#include "codec/encoder.h"
#include "codec/text_buffer.h"
#include "server/http/route.h"

/* Adds a header to the reply, or to the error if the handler then fails. `name` must be a literal.
 * There is room for eight, with values under 128 bytes. */
void reply_header(request *req, const char *name, const char *format, ...) PRINTF_LIKE(3, 4);

bool reply_empty(request *req, unsigned status, error *err);

/* Takes over the reference to `value`. NULL stands for a failed allocation. */
bool reply_json(request *req, unsigned status, json_t *value, error *err);
/* The same for JSON that is already written. It takes over the text. */
bool reply_json_text(request *req, unsigned status, text_buffer text, error *err);

/* Sends the bytes without copying them, so they must last until the request ends. */
bool reply_bytes(request *req, const char *content_type, span bytes, error *err);

/* A 304. It sends no bytes, but any Content-Length that it gives must be that of a 200. */
bool reply_not_modified(request *req, size_t length, error *err);

/* Makes the encoder that reply_encoded sends from, and that the request owns. `lasting` says that
 * all the source's runs stay valid until the request ends, which saves copying them. The source
 * must last as long. NULL on failure. */
encoder *reply_encoder(request *req, const encoder_options *options, value_source source,
                       bool lasting, error *err);

/* Answers 200 with all that the encoder writes, at the pace of the reader. */
bool reply_encoded(request *req, error *err);

#endif
