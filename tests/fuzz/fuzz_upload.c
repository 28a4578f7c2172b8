/* Reads the body of a PUT, with any config and external data. What is stored must read the same
 * again from its file alone. */
#include "fuzz/jobs.h"
#include "graph/model.h"
#include "graph/onnx/embed.h"

static void require_stored_alike(message *model) {
    error err;
    bool replaced;
    json_t *config = json_incref(model->config);
    const bundle_source source = {model, .onnx = model->onnx ? model : NULL};
    store *bundles = store_open(&(store_options){.max_bytes = GIB}, &err);
    require(bundles, "a store in memory opens");
    bundle *stored = store_put(bundles, "net", &source, &replaced, &err);
    if (stored) {
        const message *contents = bundle_contents(stored);
        require(config ? json_equal(config, contents->config) : !contents->config,
                "a config is stored as it came");
        require(model_check(contents, &err), "a model is as valid as before it was stored");
    }
    bundle_release(stored);
    store_close(bundles);
    json_decref(config);
}

static bool read_onnx(const message *sent, buffer *memory, message *loaded, error *err) {
    span file;
    if (!onnx_embed(sent, &(message_options){0}, memory, &file, err) ||
        !model_read_onnx(loaded, file, err))
        return false;
    require(!sent->config || json_equal(sent->config, loaded->config),
            "a config is embedded whole");
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    start_workers();
    const message_options options = {.ignore_metadata_params = true,
                                     .takes_config = true,
                                     .keep_opaque = true,
                                     .any_names = true,
                                     .max_decoded = MIB};
    message sent, loaded = {0};
    buffer memory = {0};
    error err;
    if (message_parse(&sent, (span){(const char *)data, size}, &options, &err) &&
        (sent.format == FORMAT_ONNX ? read_onnx(&sent, &memory, &loaded, &err)
                                    : model_check(&sent, &err)))
        require_stored_alike(loaded.onnx ? &loaded : &sent);
    else
        require_refusal(&err);
    message_free(&loaded);
    message_free(&sent);
    buffer_release(&memory);
    return 0;
}
