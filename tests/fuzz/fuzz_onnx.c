/* Loads an ONNX file, whose own bytes are its external data too. One that is accepted is stored,
 * and run on small inputs. */
#include "fuzz/jobs.h"
#include "graph/cache.h"
#include "graph/onnx/model.h"
#include "store/store.h"

enum { MOST_INPUTS = 8, LARGEST_INPUT = 1 << 14, FREE_SIZES = 3 };

/* False if they would be large. */
static bool make_inputs(const onnx_model *model, wire_tensor *tensors) {
    static const int64_t zeros[LARGEST_INPUT];
    for (size_t i = 0; i < model->input_count; i++) {
        const onnx_port *port = &model->inputs[i];
        shape size = port->shape.rank == FREE_RANK ? (shape){0} : port->shape;
        for (int axis = 0; axis < size.rank; axis++)
            size.dim[axis] = size.dim[axis] == FREE_SIZE ? FREE_SIZES + axis : size.dim[axis];
        if (i == MOST_INPUTS || shape_count(&size) > LARGEST_INPUT)
            return false;
        tensors[i] =
            (wire_tensor){port->value->name, port->dtype, size, VALUES_BINARY,
                          .values = {(const char *)zeros, shape_bytes(&size, port->dtype)}};
    }
    return true;
}

static void store_and_run(message *loaded) {
    error err;
    bool replaced;
    store *bundles = store_open(&(store_options){.max_bytes = GIB}, &err);
    graph_cache *cache = bundles ? graph_cache_create(bundles) : NULL;
    bundle *stored =
        cache ? store_put(bundles, "net", &(bundle_source){loaded, .onnx = loaded}, &replaced, &err)
              : NULL;
    require(stored, "a model that loads can be stored");
    const onnx_model *model = bundle_contents(stored)->onnx;
    wire_tensor *tensors = calloc(MOST_INPUTS, sizeof *tensors);
    const message body = {FORMAT_SAFETENSORS, tensors, .tensor_count = model->input_count};
    const job_request request = {
        .model = "net", .message = &body, .store = bundles, .cache = cache, .worker_slots = 1};
    if (tensors && make_inputs(model, tensors) && !plan_and_run(&request, &err))
        require_refusal(&err);
    free(tensors);
    bundle_release(stored);
    graph_cache_free(cache);
    store_close(bundles);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    start_workers();
    const span file = {(const char *)data, size};
    const onnx_source source = {file, &(onnx_part){"data", file}, 1};
    message loaded;
    error err;
    if (onnx_load(&loaded, &source, &(message_options){0}, &err))
        store_and_run(&loaded);
    else
        require_refusal(&err);
    message_free(&loaded);
    return 0;
}
