/* /v2: the Open Inference Protocol. Each op is a model, and so is each bundle with a graph. */
#include <stdlib.h>
#include <string.h>

#include "base/version.h"
#include "device/device.h"
#include "graph/model.h"
#include "ops/catalog.h"
#include "ops/json.h"
#include "server/http/request.h"
#include "server/process/metrics.h"
#include "server/routes/pipeline.h"

/* One of the two is set. */
typedef struct {
    const op_def *op;
    bundle *stored; /* For the finder to release. */
} model;

static bool find_model(request *req, model *out, error *err) {
    const char *name = request_argument(req, 0), *version = request_argument(req, 1);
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

/* Says only whether the model is an op: a job takes its own hold on a bundle. */
static bool find_op(request *req, const op_def **op, error *err) {
    model found;
    bool exists = find_model(req, &found, err);
    bundle_release(found.stored);
    *op = found.op;
    return exists;
}

static bool report_live(request *req, error *err) {
    return device_check(err) && reply_json(req, MHD_HTTP_OK, json_pack("{sb}", "live", true), err);
}

static bool report_ready(request *req, error *err) {
    return request_check_ready(req, err) &&
           reply_json(req, MHD_HTTP_OK, json_pack("{sb}", "ready", true), err);
}

static bool describe_server(request *req, error *err) {
    json_t *metadata = json_pack("{ss ss s[s]}", "name", "convd", "version", CONVD_VERSION,
                                 "extensions", "binary_tensor_data");
    return reply_json(req, MHD_HTTP_OK, metadata, err);
}

static bool report_model_ready(request *req, error *err) {
    const op_def *op;
    return find_op(req, &op, err) && request_check_ready(req, err) &&
           reply_json(req, MHD_HTTP_OK,
                      json_pack("{ss sb}", "name", request_argument(req, 0), "ready", true), err);
}

/* `ports` are a signature's. The protocol can't say that a rank is free, so that is [-1]. */
static json_t *describe_ports(json_t *ports) {
    json_t *list = json_array(), *port;
    const char *name;
    json_object_foreach(ports, name, port) {
        const dtype type = dtype_parse(json_string_value(json_object_get(port, "dtype")));
        json_t *sizes = json_object_get(port, "shape");
        json_t *entry = json_pack("{ss ss}", "name", name, "datatype", dtypes[type].inference);
        entry =
            json_with(entry, "shape",
                      json_is_array(sizes) ? json_incref(sizes) : json_integers(&(int64_t){-1}, 1));
        if (json_is_true(json_object_get(port, "optional")))
            entry = json_with(entry, "optional", json_true());
        list = json_plus(list, entry);
    }
    return list;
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

static bool describe_model(request *req, error *err) {
    model found;
    json_t *signature = find_model(req, &found, err) ? signature_of(&found, err) : NULL;
    bundle_release(found.stored);
    if (!signature)
        return false;
    json_t *metadata =
        json_pack("{ss s[s] ss}", "name", request_argument(req, 0), "versions",
                  INFERENCE_MODEL_VERSION, "platform", found.op ? "convd_op" : "convd_graph");
    metadata = json_with(metadata, "inputs", describe_ports(json_object_get(signature, "inputs")));
    metadata =
        json_with(metadata, "outputs", describe_ports(json_object_get(signature, "outputs")));
    json_decref(signature);
    return reply_json(req, MHD_HTTP_OK, metadata, err);
}

static bool check_and_label_model(request *req, error *err) {
    const op_def *op;
    if (!find_op(req, &op, err))
        return false;
    req->op_label = metrics_op_label(op);
    return true;
}

typedef struct {
    inference_request request;
    inference_reply reply;
} exchange;

static void free_exchange(void *context) {
    exchange *self = context;
    message_free(&self->request.message);
    free(self);
}

static void announce_header(void *req, size_t bytes) {
    reply_header(req, INFERENCE_HEADER_LENGTH, "%zu", bytes);
}

static exchange *read_exchange(request *req, error *err) {
    exchange *self = calloc(1, sizeof *self);
    if (!self) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    request_defer(req, free_exchange, self);
    self->reply = (inference_reply){&self->request, request_argument(req, 0), announce_header, req};
    message_options options = {.budgeted = true, .checkpoint = request_begin_serial(req)};
    bool parsed = inference_parse(&self->request, request_body(req),
                                  request_header(req, INFERENCE_HEADER_LENGTH), &options, err);
    return request_end_serial(req, parsed, err) ? self : NULL;
}

/* The outputs that a request names become its `outputs` param, so that they are computed, and
 * no others. */
static bool ask_for_outputs(inference_request *asked, error *err) {
    json_t *names = json_array();
    for (size_t i = 0; i < asked->output_count; i++)
        names = json_plus(names, json_string(asked->outputs[i].name));
    message *sent = &asked->message;
    if (!sent->params)
        sent->params = json_object();
    return json_object_set_new(sent->params, "outputs", names) == 0 || FAIL_OUT_OF_MEMORY(err);
}

static bool infer(request *req, error *err) {
    const op_def *op;
    query_list query;
    if (!find_op(req, &op, err) || !request_query(req, &query, err))
        return false;
    exchange *self = read_exchange(req, err);
    if (!self)
        return false;
    inference_request *asked = &self->request;
    if (asked->output_count > 0 && !ask_for_outputs(asked, err))
        return false;
    request_shorten_timeout(req, asked->timeout);
    job_order order = {.op = op,
                       .model = op ? NULL : self->reply.model,
                       .message = &asked->message,
                       .query = query.pairs,
                       .query_count = query.count,
                       /* Outputs that may have to be reordered are held whole. */
                       .stream = asked->output_count <= 1};
    encoder_options encoding = {.format = FORMAT_INFERENCE, .inference = &self->reply};
    return pipeline_plan(req, &order, err) && pipeline_encoder(req, &encoding, err) &&
           pipeline_run(req, err);
}

const route inference_routes[] = {
    {"GET", "/v2", 0, describe_server, NULL},
    {"GET", "/v2/health/live", ROUTE_OPEN | ROUTE_LIVE, report_live, NULL},
    {"GET", "/v2/health/ready", ROUTE_OPEN, report_ready, NULL},
    {"GET", "/v2/models/{model}", 0, describe_model, NULL},
    {"GET", "/v2/models/{model}/versions/{version}", 0, describe_model, NULL},
    {"GET", "/v2/models/{model}/ready", 0, report_model_ready, NULL},
    {"GET", "/v2/models/{model}/versions/{version}/ready", 0, report_model_ready, NULL},
    {"POST", "/v2/models/{model}/infer", ROUTE_BODY | ROUTE_JOB, infer, check_and_label_model},
    {"POST", "/v2/models/{model}/versions/{version}/infer", ROUTE_BODY | ROUTE_JOB, infer,
     check_and_label_model},
    {0},
};
