/* A body on its way in: its framing, its encoding and its limits. */
#ifndef CONVD_SERVER_HTTP_UPLOAD_H
#define CONVD_SERVER_HTTP_UPLOAD_H

#include "codec/inflate.h"
#include "server/http/body.h"

/* Each is NULL if it wasn't sent. */
typedef struct {
    const char *content_length, *transfer_encoding, *content_encoding;
} upload_headers;

/* Starts out zeroed. */
typedef struct {
    body content;
    size_t max_body;
    bool discards;     /* Set it before upload_begin, for a body that nothing will read. */
    inflater *decoder; /* NULL unless the body is compressed. */
    size_t received, decoded;
    size_t lead; /* Bytes of `content` that are only there to align the rest. */
} upload;

/* Whether the headers announce a body. */
bool upload_is_announced(const upload_headers *headers);

/* Refuses a body that the headers already show to be too large or unreadable. */
bool upload_begin(upload *self, const upload_headers *headers, size_t max_body, error *err);
bool upload_append(upload *self, span bytes, error *err);
bool upload_finish(upload *self, error *err);
/* Call it only after upload_finish. */
span upload_bytes(const upload *self);
void upload_free(upload *self);

#endif
