#include "server/http/reply.h"

#include <stdarg.h>
#include <stdio.h>

#include "server/http/respond.h"
#include "server/http/response_stream.h"

void reply_header(request *req, const char *name, const char *format, ...) {
    char *value = req->header_text + req->header_text_used;
    size_t room = sizeof req->header_text - req->header_text_used;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(value, room, format, arguments);
    va_end(arguments);
    if (length <= 0 || (size_t)length >= room || req->header_count == MAX_REPLY_HEADERS)
        return;
    for (int i = 0; i < length; i++)
        if ((unsigned char)value[i] < ' ' || (unsigned char)value[i] > '~')
            value[i] = '?';
    req->header_text_used += (size_t)length + 1;
    req->headers[req->header_count++] = (header_line){name, value};
}

static bool reply_in_place(request *req, unsigned status, const char *content_type, span bytes,
                           error *err) {
    req->reply_size = status == MHD_HTTP_NOT_MODIFIED ? 0 : bytes.size;
    return respond(
        req, status, content_type,
        MHD_create_response_from_buffer(bytes.size, (void *)bytes.data, MHD_RESPMEM_PERSISTENT),
        err);
}

bool reply_empty(request *req, unsigned status, error *err) {
    return reply_in_place(req, status, NULL, (span){"", 0}, err);
}

bool reply_bytes(request *req, const char *content_type, span bytes, error *err) {
    return reply_in_place(req, MHD_HTTP_OK, content_type, bytes, err);
}

bool reply_not_modified(request *req, size_t length, error *err) {
    return reply_in_place(req, MHD_HTTP_NOT_MODIFIED, NULL, (span){"", length}, err);
}

bool reply_json(request *req, unsigned status, json_t *value, error *err) {
    text_buffer text = {0};
    text_add_json(&text, value);
    json_decref(value);
    return reply_json_text(req, status, text, err);
}

bool reply_json_text(request *req, unsigned status, text_buffer text, error *err) {
    text_add(&text, "\n");
    req->reply_text = text.data;
    if (req->reserved > text.capacity) {
        budget_refund(req->reserved - text.capacity);
        req->reserved = text.capacity;
    }
    if (text.failed)
        return FAIL_OUT_OF_MEMORY(err);
    return reply_in_place(req, status, "application/json", (span){text.data, text.size}, err);
}

encoder *reply_encoder(request *req, const encoder_options *options, value_source source,
                       bool lasting, error *err) {
    req->stream = response_stream_create(req, options, source, lasting, err);
    return req->stream ? response_stream_encoder(req->stream) : NULL;
}

bool reply_encoded(request *req, error *err) {
    const char *content_type = encoder_content_type(response_stream_encoder(req->stream));
    struct MHD_Response *response;
    return response_stream_start(req->stream, &response, err) &&
           respond(req, MHD_HTTP_OK, content_type, response, err);
}
