#include "server/routes/bundle_upload.h"

#include <stdlib.h>

#include "graph/model.h"
#include "graph/onnx/embed.h"
#include "graph/onnx/model.h"
#include "server/routes/pipeline.h"

typedef struct {
    buffer embedded;
    message loaded;
} onnx_upload;

static void free_onnx_upload(void *context) {
    onnx_upload *self = context;
    message_free(&self->loaded);
    buffer_release(&self->embedded);
    free(self);
}

static message *load_onnx(request *req, const message *sent, error *err) {
    onnx_upload *self = calloc(1, sizeof *self);
    if (!self) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    request_defer(req, free_onnx_upload, self);
    const message_options options = {.budgeted = true, .checkpoint = request_begin_serial(req)};
    onnx_source source = {.file = sent->file};
    const bool is_alone = sent->part_count == 0 && !sent->config_is_new;
    const bool loaded =
        (is_alone || onnx_embed(sent, &options, &self->embedded, &source.file, err)) &&
        onnx_load(&self->loaded, &source, &options, err);
    return request_end_serial(req, loaded, err) ? &self->loaded : NULL;
}

bool upload_read_bundle(request *req, bundle_source *out, error *err) {
    *out = (bundle_source){.parsed = request_message(req, BODY_FOR_BUNDLE, err)};
    if (out->parsed && out->parsed->format == FORMAT_ONNX)
        out->parsed = out->onnx = load_onnx(req, out->parsed, err);
    return out->parsed && model_check(out->parsed, err);
}

void upload_prepare_model(request *req, const bundle *stored) {
    message example;
    error ignored; /* The model's first job then does the work, or meets the fault again. */
    if (model_example_request(bundle_contents(stored), &example, &ignored))
        pipeline_prepare(
            req, &(job_order){.model = bundle_name(stored), .message = &example, .stream = true},
            &ignored);
    message_free(&example);
    /* Lookups compare a new file byte by byte until one finds it settled, which this one may. */
    if (bundle_contents(stored)->onnx)
        bundle_release(store_get(request_store(req), bundle_name(stored), &ignored));
}
