#include "server/routes/bundle_download.h"

#include <microhttpd.h>
#include <stdlib.h>

#include "codec/media_type.h"
#include "server/http/reply.h"
#include "server/routes/job_options.h"

typedef struct {
    const wire_tensor *next, *end;
    size_t size; /* Of the values that are being sent: the widest go first, so all are aligned. */
    const message *contents;
    tensor_info infos[];
} tensor_walk;

static void walk_begin(tensor_walk *self) {
    self->next = self->contents->tensors;
    self->size = sizeof(double);
}

/* NULL past the last. */
static const wire_tensor *walk_next(tensor_walk *self) {
    for (; self->size > 0; self->size /= 2, self->next = self->contents->tensors)
        while (self->next != self->end)
            if (dtype_size(self->next++->dtype) == self->size)
                return self->next - 1;
    return NULL;
}

static bool next_values(void *context, span *values, error *err) {
    (void)err;
    do
        *values = walk_next(context)->values;
    while (values->size == 0);
    return true;
}

static const encoder *encode_tensors(request *req, const message *contents, error *err) {
    const size_t count = contents->tensor_count;
    tensor_walk *walk = malloc(sizeof *walk + count * sizeof(tensor_info));
    if (!walk) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    request_defer(req, free, walk);
    walk->contents = contents;
    walk->end = count > 0 ? contents->tensors + count : contents->tensors;
    walk_begin(walk);
    for (size_t i = 0; i < count; i++) {
        const wire_tensor *tensor = walk_next(walk);
        walk->infos[i] = (tensor_info){tensor->name, tensor->dtype, tensor->shape};
    }
    walk_begin(walk);
    const encoder_options options = {FORMAT_SAFETENSORS, walk->infos, .tensor_count = count};
    return reply_encoder(req, &options, (value_source){next_values, walk}, true, err);
}

bool reply_with_bundle(request *req, const bundle *held, bool is_news, error *err) {
    const message *contents = bundle_contents(held);
    const span file = bundle_file(held);
    const char *accept = NULL;
    if (contents->onnx) {
        reply_header(req, MHD_HTTP_HEADER_VARY, MHD_HTTP_HEADER_ACCEPT);
        if (!request_header_list(req, MHD_HTTP_HEADER_ACCEPT, &accept, err))
            return false;
    }
    if (!accept || !accept_names(accept, FORMAT_SAFETENSORS))
        return is_news
                   ? reply_bytes(req, contents->onnx ? MEDIA_ONNX : MEDIA_SAFETENSORS, file, err)
                   : reply_not_modified(req, file.size, err);
    const encoder *writer = encode_tensors(req, contents, err);
    return writer && (is_news ? reply_encoded(req, err)
                              : reply_not_modified(req, encoder_length(writer), err));
}
