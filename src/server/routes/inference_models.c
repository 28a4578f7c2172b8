#include "server/routes/inference_models.h"

#include <microhttpd.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "codec/json_tree.h"
#include "graph/model.h"
#include "ops/json.h"
#include "server/http/reply.h"
#include "server/process/metrics.h"

/* One of the two is set. */
typedef struct {
    const op_def *op;
    bundle *stored; /* For the finder to release. */
} model;

static bool find_model(request *req, const char *name, model *out, error *err) {
    const char *version = request_argument(req, 1);
    *out = (model){0};
    if (version && strcmp(version, INFERENCE_MODEL_VERSION) != 0)
        return FAIL(err, ERR_NOT_FOUND, NULL,
                    "a model has only the version " INFERENCE_MODEL_VERSION ", not \"%.40s\"",
                    version);
    error unknown;
    bundle *stored = store_get(request_store(req), name, &unknown);
    if (stored && is_model(bundle_contents(stored))) {
        out->stored = stored;
        return true;
    }
    bundle_release(stored);
    if (!stored && error_kinds[unknown.code].status >= MHD_HTTP_INTERNAL_SERVER_ERROR)
        return FAIL(err, unknown.code, NULL, "%s", unknown.detail);
    out->op = op_find(name, &unknown);
    return out->op ||
           FAIL(err, ERR_NOT_FOUND, NULL, "there is no model \"%.128s\": %s, and %s", name,
                stored ? "the bundle of that name has no graph" : "no bundle has that name",
                unknown.detail);
}

bool inference_find_op(request *req, const op_def **op, error *err) {
    model found;
    bool exists = find_model(req, request_argument(req, 0), &found, err);
    bundle_release(found.stored);
    *op = found.op;
    return exists;
}

/* From op_describe's list. The float type is the request's to choose. */
static json_t *op_ports(const json_t *listed) {
    json_t *ports = listed ? json_object() : NULL, *port;
    size_t index;
    json_array_foreach(listed, index, port) {
        const char *type = json_string_value(json_object_get(port, "dtype"));
        ports = json_with(ports, json_string_value(json_object_get(port, "name")),
                          json_pack("{ss sb}", "dtype", type ? type : "float32", "optional",
                                    json_is_false(json_object_get(port, "required"))));
    }
    return ports;
}

static json_t *signature_of(const model *found, error *err) {
    if (found->stored)
        return model_signature(bundle_contents(found->stored), err);
    json_t *described = op_describe(found->op);
    json_t *signature =
        json_with(json_object(), "inputs", op_ports(json_object_get(described, "inputs")));
    signature = json_with(signature, "outputs", op_ports(json_object_get(described, "outputs")));
    json_decref(described);
    if (!signature)
        (void)FAIL_OUT_OF_MEMORY(err);
    return signature;
}

static const char *platform_of(const model *found) {
    if (found->op)
        return "convd_op";
    return bundle_contents(found->stored)->onnx ? "convd_onnx" : "convd_graph";
}

static const char *datatype_of(const json_t *port) {
    return dtypes[dtype_parse(json_string_value(json_object_get(port, "dtype")))].inference;
}

/* The protocol can't say that a rank is free, so that is [-1]. */
static json_t *sizes_of(const json_t *port, size_t first_axis) {
    const json_t *declared = json_object_get(port, "shape");
    if (!json_is_array(declared))
        return json_integers(&(int64_t){-1}, 1);
    json_t *sizes = json_array();
    for (size_t axis = first_axis; axis < json_array_size(declared); axis++)
        sizes = json_plus(sizes, json_incref(json_array_get(declared, axis)));
    return sizes;
}

/* Metadata and a config spell the same things differently. In a config, `batches` leaves out the
 * batch axis. */
static json_t *describe_ports(json_t *ports, bool for_config, bool batches) {
    json_t *list = json_array(), *port;
    const char *name;
    json_object_foreach(ports, name, port) {
        json_t *entry = for_config
                            ? json_pack("{ss ss+ sb}", "name", name, "data_type", "TYPE_",
                                        datatype_of(port), "is_shape_tensor", false)
                            : json_pack("{ss ss}", "name", name, "datatype", datatype_of(port));
        entry = json_with(entry, for_config ? "dims" : "shape", sizes_of(port, batches));
        if (json_is_true(json_object_get(port, "optional")))
            entry = json_with(entry, "optional", json_true());
        list = json_plus(list, entry);
    }
    return list;
}

typedef json_t *model_describer(const model *found, const char *name, const json_t *signature);

static json_t *metadata_of(const model *found, const char *name, const json_t *signature) {
    json_t *metadata = json_pack("{ss s[s] ss}", "name", name, "versions", INFERENCE_MODEL_VERSION,
                                 "platform", platform_of(found));
    metadata = json_with(metadata, "inputs",
                         describe_ports(json_object_get(signature, "inputs"), false, false));
    return json_with(metadata, "outputs",
                     describe_ports(json_object_get(signature, "outputs"), false, false));
}

static json_t *config_of(const model *found, const char *name, const json_t *signature) {
    const bool batches = found->stored && model_is_batched(bundle_contents(found->stored));
    json_t *described =
        json_pack("{ss ss ss s{s{si}} si s{}}", "name", name, "platform", platform_of(found),
                  "backend", "convd", "version_policy", "latest", "num_versions", 1,
                  "max_batch_size", batches ? INT32_MAX : 0, "parameters");
    json_t *inputs = describe_ports(json_object_get(signature, "inputs"), true, batches), *input;
    bool complete = true;
    size_t index;
    json_array_foreach(inputs, index, input) {
        complete &= json_object_set_new(input, "format", json_string("FORMAT_NONE")) == 0;
    }
    described = json_with(json_with(described, "input", inputs), "output",
                          describe_ports(json_object_get(signature, "outputs"), true, batches));
    if (complete)
        return described;
    json_decref(described);
    return NULL;
}

static bool reply_with_description(request *req, const char *name, model_describer *describe,
                                   error *err) {
    model found;
    json_t *signature = find_model(req, name, &found, err) ? signature_of(&found, err) : NULL;
    const bool replied =
        signature && reply_json(req, MHD_HTTP_OK, describe(&found, name, signature), err);
    json_decref(signature);
    bundle_release(found.stored);
    return replied;
}

bool inference_describe_model(request *req, error *err) {
    return reply_with_description(req, request_argument(req, 0), metadata_of, err);
}

bool inference_describe_config(request *req, error *err) {
    return reply_with_description(req, request_argument(req, 0), config_of, err);
}

static json_t *describe_usage(const char *name, const model_usage *usage) {
    const uint64_t jobs = usage->jobs;
    const struct {
        const char *name;
        uint64_t count, ns;
    } durations[] = {{"success", jobs, usage->job_ns},
                     {"fail", usage->failures, usage->failure_ns},
                     {"queue", jobs, usage->queue_ns},
                     {"compute_input", jobs, 0},
                     {"compute_infer", jobs, usage->compute_ns},
                     {"compute_output", jobs, 0},
                     {"cache_hit", 0, 0},
                     {"cache_miss", 0, 0}};
    json_t *stats = json_object();
    for (size_t i = 0; i < COUNT_OF(durations); i++)
        stats = json_with(stats, durations[i].name,
                          json_pack("{sIsI}", "count", (json_int_t)durations[i].count, "ns",
                                    (json_int_t)durations[i].ns));
    json_t *entry =
        json_pack("{ss ss sI sI sI s[] s[]}", "name", name, "version", INFERENCE_MODEL_VERSION,
                  "last_inference", (json_int_t)usage->last_job_ms, "inference_count",
                  (json_int_t)usage->items, "execution_count", (json_int_t)jobs, "batch_stats",
                  "memory_usage");
    return json_with(entry, "inference_stats", stats);
}

bool inference_report_stats(request *req, error *err) {
    const char *name = request_argument(req, 0);
    model found;
    if (!find_model(req, name, &found, err))
        return false;
    json_t *entry =
        describe_usage(name, found.op ? metrics_op_usage(found.op) : bundle_usage(found.stored));
    bundle_release(found.stored);
    return reply_json(req, MHD_HTTP_OK,
                      json_with(json_object(), "model_stats", json_plus(json_array(), entry)), err);
}

static bool is_ready_model(const bundle_entry *entry) {
    return entry->version && is_model(bundle_contents(entry->version));
}

/* Call bundle_list_free if it succeeds. */
static bool list_store(request *req, bundle_list *list, error *err) {
    enum { DESCRIPTION_BYTES = 8 * KIB };
    if (!store_list(request_store(req), list, err))
        return false;
    if (request_reserve(req, list->count * DESCRIPTION_BYTES, err))
        return true;
    bundle_list_free(list);
    return false;
}

/* The path is also that of the metadata of a model called "stats". */
bool inference_report_all_stats(request *req, error *err) {
    if (reply_with_description(req, "stats", metadata_of, err))
        return true;
    bundle_list list;
    if (err->code != ERR_NOT_FOUND)
        return false;
    *err = (error){0};
    if (!list_store(req, &list, err))
        return false;
    json_t *all = json_array();
    for (const bundle_entry *entry = list.items; entry < list.items + list.count; entry++)
        if (is_ready_model(entry))
            all = json_plus(all, describe_usage(entry->name, bundle_usage(entry->version)));
    bundle_list_free(&list);
    return reply_json(req, MHD_HTTP_OK, json_with(json_object(), "model_stats", all), err);
}

static bool read_index_request(span body, bool *only_ready, error *err) {
    message asked = {0};
    bool valid = body.size == 0 || parse_tree(&asked, body, "the body", TREE_PARAMS, err);
    const json_t *ready = json_object_get(asked.params, "ready");
    *only_ready = json_is_true(ready);
    if (valid && json_object_size(asked.params) != (size_t)json_is_boolean(ready))
        valid =
            FAIL(err, ERR_INVALID_PARAM, NULL, "the only key is \"ready\", which is true or false");
    message_free(&asked);
    return valid;
}

bool inference_list_repository(request *req, error *err) {
    bool only_ready;
    bundle_list list;
    if (!read_index_request(request_body(req), &only_ready, err) || !list_store(req, &list, err))
        return false;
    json_t *index = json_array();
    for (const bundle_entry *entry = list.items; entry < list.items + list.count; entry++) {
        const char *state = entry->state == BUNDLE_LOADING ? "LOADING" : "UNAVAILABLE";
        if (is_ready_model(entry))
            index = json_plus(index, json_pack("{ss ss ss}", "name", entry->name, "version",
                                               INFERENCE_MODEL_VERSION, "state", "READY"));
        else if (!entry->version && !only_ready)
            index = json_plus(index, json_pack("{ss ss ss}", "name", entry->name, "state", state,
                                               "reason", entry->detail));
    }
    bundle_list_free(&list);
    return reply_json(req, MHD_HTTP_OK, index, err);
}
