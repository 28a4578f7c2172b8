#include "server/http/upload.h"

#include <stdlib.h>
#include <strings.h>

#include "base/arena.h"
#include "codec/message.h"

#define DECODED_BLOCK (64 * KIB)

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
    if (self->discards)
        return true;
    if (!inflater_create(&self->decoder, headers->content_encoding, err))
        return false;
    size_t expected = self->decoder ? 0 : declared_length(headers);
    if (!check_size(self, expected, "", err))
        return false;
    body_begin(&self->content, expected);
    return true;
}

static const _Alignas(CACHE_LINE) char zeros[CACHE_LINE];

/* Kernels read tensors where they arrive, and faster if those start on a cache line. */
static bool align_values(upload *self, span start, error *err) {
    size_t lead = -message_values_offset(start) % CACHE_LINE;
    if (self->content.expected == 0 || !body_expect_more(&self->content, lead))
        return true;
    self->lead = lead;
    return body_append(&self->content, (span){zeros, lead}, err);
}

static bool keep(upload *self, span bytes, error *err) {
    if (self->decoded == 0 && bytes.size > 0 && !align_values(self, bytes, err))
        return false;
    self->decoded = size_add(self->decoded, bytes.size);
    return check_size(self, self->decoded, "at least ", err) &&
           body_append(&self->content, bytes, err);
}

static bool decode_and_keep(upload *self, span bytes, error *err) {
    /* Compression adds little to data that it can't shrink, but a stream of empty blocks can go on
     * for ever. */
    if (self->received > size_add(self->max_body, self->max_body / 8 + MIB))
        return check_size(self, self->received, "at least ", err);
    char block[DECODED_BLOCK];
    size_t written;
    do {
        if (!inflater_run(self->decoder, &bytes, block, sizeof block, &written, err) ||
            !keep(self, (span){block, written}, err))
            return false;
    } while (written == sizeof block);
    return true;
}

bool upload_append(upload *self, span bytes, error *err) {
    self->received = size_add(self->received, bytes.size);
    if (self->discards)
        return check_size(self, self->received, "at least ", err);
    return self->decoder ? decode_and_keep(self, bytes, err) : keep(self, bytes, err);
}

bool upload_finish(upload *self, error *err) {
    return body_finish(&self->content, err) &&
           (!self->decoder || inflater_finish(self->decoder, err));
}

span upload_bytes(const upload *self) {
    const body *content = &self->content;
    if (!content->memory.data)
        return (span){zeros, 0};
    return (span){content->memory.data + self->lead, content->size - self->lead};
}

void upload_free(upload *self) {
    inflater_free(self->decoder);
    self->decoder = NULL;
    body_free(&self->content);
}
