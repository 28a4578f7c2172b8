/* /v2: the Open Inference Protocol. Each op is a model, and so is each bundle with a graph. */
#include <stdlib.h>
#include <string.h>

#include "base/version.h"
#include "device/device.h"
#include "ops/json.h"
#include "server/http/request.h"
#include "server/process/metrics.h"
#include "server/routes/classification.h"
#include "server/routes/inference_models.h"
#include "server/routes/pipeline.h"

static bool report_live(request *req, error *err) {
    return device_check(err) && reply_json(req, MHD_HTTP_OK, json_pack("{sb}", "live", true), err);
}

static bool report_ready(request *req, error *err) {
    return request_check_ready(req, err) &&
           reply_json(req, MHD_HTTP_OK, json_pack("{sb}", "ready", true), err);
}

static bool describe_server(request *req, error *err) {
    json_t *metadata = json_pack("{ss ss s[sssss]}", "name", "convd", "version", CONVD_VERSION,
                                 "extensions", "binary_tensor_data", "classification",
                                 "model_configuration", "model_repository", "statistics");
    return reply_json(req, MHD_HTTP_OK, metadata, err);
}

static bool report_model_ready(request *req, error *err) {
    const op_def *op;
    return inference_find_op(req, &op, err) && request_check_ready(req, err) &&
           reply_json(req, MHD_HTTP_OK,
                      json_pack("{ss sb}", "name", request_argument(req, 0), "ready", true), err);
}

static bool check_and_label_model(request *req, error *err) {
    const op_def *op;
    if (!inference_find_op(req, &op, err))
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
    if (!inference_find_op(req, &op, err) || !request_query(req, &query, err))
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
                       .stream = asked->output_count <= 1 && !asks_for_classes(asked)};
    encoder_options encoding = {.format = FORMAT_INFERENCE, .inference = &self->reply};
    job *planned = pipeline_plan(req, &order, err);
    if (planned && asks_for_classes(asked))
        return reply_with_classes(req, planned, asked, encoding, err);
    return planned && pipeline_encoder(req, &encoding, err) && pipeline_run(req, err);
}

const route inference_routes[] = {
    {"GET", "/v2", 0, describe_server, NULL},
    {"GET", "/v2/health/live", ROUTE_OPEN | ROUTE_LIVE, report_live, NULL},
    {"GET", "/v2/health/ready", ROUTE_OPEN, report_ready, NULL},
    {"POST", "/v2/repository/index", ROUTE_BODY, inference_list_repository, NULL},
    {"GET", "/v2/models/stats", 0, inference_report_all_stats, NULL},
    {"GET", "/v2/models/{model}/stats", 0, inference_report_stats, NULL},
    {"GET", "/v2/models/{model}/versions/{version}/stats", 0, inference_report_stats, NULL},
    {"GET", "/v2/models/{model}/config", 0, inference_describe_config, NULL},
    {"GET", "/v2/models/{model}/versions/{version}/config", 0, inference_describe_config, NULL},
    {"GET", "/v2/models/{model}", 0, inference_describe_model, NULL},
    {"GET", "/v2/models/{model}/versions/{version}", 0, inference_describe_model, NULL},
    {"GET", "/v2/models/{model}/ready", 0, report_model_ready, NULL},
    {"GET", "/v2/models/{model}/versions/{version}/ready", 0, report_model_ready, NULL},
    {"POST", "/v2/models/{model}/infer", ROUTE_BODY | ROUTE_JOB, infer, check_and_label_model},
    {"POST", "/v2/models/{model}/versions/{version}/infer", ROUTE_BODY | ROUTE_JOB, infer,
     check_and_label_model},
    {0},
};
