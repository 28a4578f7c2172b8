#include "server/reply.h"

#include <stdarg.h>
#include <stdlib.h>

#include "server/outflow.h"
#include "server/respond.h"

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
    req->reply_size = bytes.size;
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

/* Measured first, because json_dumps can drop a piece silently when an allocation fails. */
static char *dump_line(const json_t *value, size_t *size) {
    size_t length = json_dumpb(value, NULL, 0, JSON_COMPACT);
    char *text = length > 0 ? malloc(length + 1) : NULL;
    if (!text || json_dumpb(value, text, length, JSON_COMPACT) != length) {
        free(text);
        return NULL;
    }
    text[length] = '\n';
    *size = length + 1;
    return text;
}

bool reply_json(request *req, unsigned status, json_t *value, error *err) {
    req->reply_text = dump_line(value, &req->reply_size);
    json_decref(value);
    if (!req->reply_text)
        return FAIL_OUT_OF_MEMORY(err);
    return reply_in_place(req, status, "application/json", (span){req->reply_text, req->reply_size},
                          err);
}

encoder *reply_encoder(request *req, const encoder_options *options, value_source source,
                       bool lasting, error *err) {
    req->outflow = outflow_create(req, options, source, lasting, err);
    return req->outflow ? outflow_encoder(req->outflow) : NULL;
}

bool reply_encoded(request *req, error *err) {
    const char *content_type = encoder_content_type(outflow_encoder(req->outflow));
    struct MHD_Response *response;
    return outflow_start(req->outflow, &response, err) &&
           respond(req, MHD_HTTP_OK, content_type, response, err);
}
