#include "server/upload.h"

#include <stdlib.h>
#include <strings.h>

#include "base/arith.h"

/* libmicrohttpd has already checked the digits, and ignores them beside a Transfer-Encoding. */
static size_t declared_length(const upload_headers *headers) {
    bool declared = headers->content_length && !headers->transfer_encoding;
    return declared ? strtoull(headers->content_length, NULL, 10) : 0;
}

bool upload_is_announced(const upload_headers *headers) {
    return headers->transfer_encoding || declared_length(headers) > 0;
}

/* `bound` is "" if the size is the whole body's. */
static bool check_size(const upload *self, size_t size, const char *bound, error *err) {
    if (size > self->max_body)
        return FAIL(err, ERR_TOO_LARGE, NULL, "the body has %s%zu bytes, but --max-body is %zu",
                    bound, size, self->max_body);
    if (buffer_cost(size) > budget_limit())
        return FAIL(err, ERR_TOO_LARGE, NULL,
                    "the body needs %s%zu bytes of memory, but --max-memory is %zu", bound,
                    buffer_cost(size), budget_limit());
    return true;
}

bool upload_begin(upload *self, const upload_headers *headers, size_t max_body, error *err) {
    self->max_body = max_body;
    if (headers->transfer_encoding && strcasecmp(headers->transfer_encoding, "chunked") != 0)
        return FAIL(err, ERR_MALFORMED_BODY, NULL,
                    "Transfer-Encoding must be chunked, but it is '%.100s'",
                    headers->transfer_encoding);
    if (headers->content_encoding && strcasecmp(headers->content_encoding, "identity") != 0)
        return FAIL(err, ERR_UNSUPPORTED_MEDIA_TYPE, NULL, "Content-Encoding is not supported");
    if (!check_size(self, declared_length(headers), "", err))
        return false;
    body_begin(&self->content, declared_length(headers));
    return true;
}

bool upload_append(upload *self, span bytes, error *err) {
    self->received = size_add(self->received, bytes.size);
    return check_size(self, self->received, "at least ", err) &&
           body_append(&self->content, bytes, err);
}

bool upload_finish(upload *self, error *err) {
    return body_finish(&self->content, err);
}

void upload_free(upload *self) {
    body_free(&self->content);
}
