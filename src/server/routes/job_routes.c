/* Running, planning and describing ops and graphs. */
#include <stdlib.h>

#include "ops/catalog.h"
#include "server/http/request.h"
#include "server/process/metrics.h"
#include "server/routes/job_options.h"
#include "server/routes/pipeline.h"
#include "server/routes/top.h"

/* A result has its request's format, unless the request names another. */
static bool choose_format(request *req, wire_format sent, job_options *options, error *err) {
    wire_format *chosen = &options->result.format;
    if (options->top && *chosen != FORMAT_UNKNOWN && *chosen != FORMAT_JSON)
        return FAIL(err, ERR_NOT_ACCEPTABLE, "format", "the answer to ?top= is always JSON");
    if (options->top)
        *chosen = FORMAT_JSON;
    if (options->profile && sent != FORMAT_SAFETENSORS)
        sent = FORMAT_JSON;
    const char *accept;
    return *chosen != FORMAT_UNKNOWN ||
           (request_header_list(req, MHD_HTTP_HEADER_ACCEPT, &accept, err) &&
            negotiate_format(accept, sent == FORMAT_MULTIPART ? FORMAT_NPY : sent, chosen, err));
}

/* Completes `order` from the request. */
static job *plan(request *req, job_order *order, job_options *options, error *err) {
    query_list query;
    if (!request_query(req, &query, err) ||
        !job_options_take(options, query.pairs, &query.count, err))
        return NULL;
    request_shorten_timeout(req, options->timeout);
    const message *sent = request_message(req, order->op ? BODY_FOR_OP : BODY_FOR_GRAPH, err);
    if (!sent || !job_options_take_fields(options, sent->fields, err) ||
        !job_options_take_params(options, sent->params, err) ||
        !(order->plan_only || choose_format(req, sent->format, options, err)))
        return NULL;
    order->message = sent;
    order->query = query.pairs;
    order->query_count = query.count;
    order->result = options->result;
    order->with_alpha = options->with_alpha;
    order->stream = options->stream && !options->profile && !options->top;
    order->profile = options->profile;
    return pipeline_plan(req, order, err);
}

static bool answer_with_plan(request *req, job_order order, error *err) {
    job_options options;
    order.plan_only = true;
    const job *planned = plan(req, &order, &options, err);
    return planned && request_reserve(req, job_description_bytes(planned), err) &&
           reply_json(req, MHD_HTTP_OK, job_describe(planned), err);
}

static void release_json(void *value) {
    json_decref(value);
}

/* The profile goes in front of the tensors, so the job runs before its encoder is made. */
static bool reply_with_profile(request *req, const job *planned, encoder_options *encoding,
                               error *err) {
    if (encoding->format != FORMAT_JSON && encoding->format != FORMAT_SAFETENSORS)
        return FAIL(err, ERR_NOT_ACCEPTABLE, NULL,
                    "only JSON and safetensors have room for a profile; ask for ?format=json");
    if (!pipeline_compute(req, err))
        return false;
    text_buffer text = {0};
    job_write_profile(planned, &text);
    encoding->metadata = text.failed ? NULL : json_pack("{ss%}", "profile", text.data, text.size);
    free(text.data);
    request_defer(req, release_json, encoding->metadata);
    return (encoding->metadata || FAIL_OUT_OF_MEMORY(err)) &&
           pipeline_encoder(req, encoding, err) && reply_encoded(req, err);
}

static bool answer_with_result(request *req, job_order order, error *err) {
    job_options options;
    job *planned = plan(req, &order, &options, err);
    if (!planned || (options.profile && !request_reserve(req, job_description_bytes(planned), err)))
        return false;
    if (options.top)
        return reply_with_top(req, planned, options.top, err);
    encoder_options encoding = {.format = options.result.format, .nested = options.nested};
    if (options.profile)
        return reply_with_profile(req, planned, &encoding, err);
    return (format_is_media(encoding.format) || pipeline_encoder(req, &encoding, err)) &&
           pipeline_run(req, err);
}

static const op_def *named_op(const request *req, error *err) {
    return op_find(request_argument(req, 0), err);
}

static bool check_op(request *req, error *err) {
    return named_op(req, err) != NULL;
}

/* These two label the request early, so that even a refusal is counted under its op. */
static bool check_and_label_op(request *req, error *err) {
    const op_def *op = named_op(req, err);
    if (op)
        req->op_label = metrics_op_label(op);
    return op != NULL;
}

static bool label_graph(request *req, error *err) {
    (void)err;
    req->op_label = metrics_op_label(NULL);
    return true;
}

static bool run_op(request *req, error *err) {
    return answer_with_result(req, (job_order){.op = named_op(req, err)}, err);
}

static bool plan_op(request *req, error *err) {
    return answer_with_plan(req, (job_order){.op = named_op(req, err)}, err);
}

static bool run_graph(request *req, error *err) {
    return answer_with_result(req, (job_order){.model = request_argument(req, 0)}, err);
}

static bool plan_graph(request *req, error *err) {
    return answer_with_plan(req, (job_order){.model = request_argument(req, 0)}, err);
}

static bool describe_op(request *req, error *err) {
    return reply_json(req, MHD_HTTP_OK, op_describe(named_op(req, err)), err);
}

static bool list_ops(request *req, error *err) {
    return reply_json(req, MHD_HTTP_OK, op_describe_all(), err);
}

const route job_routes[] = {
    {"POST", "/v1/ops/{op}", ROUTE_BODY | ROUTE_JOB, run_op, check_and_label_op},
    {"POST", "/v1/graph", ROUTE_BODY | ROUTE_JOB, run_graph, label_graph},
    {"POST", "/v1/graph/{bundle}", ROUTE_BODY | ROUTE_JOB, run_graph, label_graph},
    {"POST", "/v1/plan/graph", ROUTE_BODY, plan_graph, NULL},
    {"POST", "/v1/plan/graph/{bundle}", ROUTE_BODY, plan_graph, NULL},
    {"POST", "/v1/plan/{op}", ROUTE_BODY, plan_op, check_op},
    {"GET", "/v1/ops", 0, list_ops, NULL},
    {"GET", "/v1/ops/{op}", 0, describe_op, check_op},
    {0},
};
