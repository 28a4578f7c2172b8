/* The daemon's routes, as the library's calls. */
#include <stdlib.h>

#include "base/arith.h"
#include "codec/media_type.h"
#include "codec/slice.h"
#include "library/job.h"
#include "library/result.h"
#include "library/tensor.h"
#include "library/transport.h"

#define BUNDLES "/v1/bundles"

typedef bool body_writer(job_body *out, const convd_job *job, failure *fault);

/* A request with the job, if any, that makes its query and its body. */
typedef struct {
    http_request http;
    const convd_job *job;
    body_writer *write_body;
} call;

static bool send_job(convd_client *client, call what) {
    job_body body;
    bool written = what.write_body(&body, what.job, &client->last) &&
                   job_body_add_files(&body, what.job, &client->last);
    what.http.query = what.job->query;
    what.http.content_type = body.content_type;
    what.http.pieces = body.pieces;
    what.http.piece_count = body.piece_count;
    bool answered = written && transport_send(client, &what.http);
    job_body_free(&body);
    return answered;
}

static convd_status make_call(convd_client *client, call what, convd_bytes_callback *receive,
                              void *context) {
    what.http.receive = receive;
    what.http.context = context;
    if (!client_begin_call(client))
        return client->last.status;
    if (what.job)
        send_job(client, what);
    else
        transport_send(client, &what.http);
    return client->last.status;
}

static convd_status call_for_tensors(convd_client *client, call what, result_reader reader,
                                     convd_result **result) {
    reader.fault = &client->last;
    what.http.accept = MEDIA_SAFETENSORS;
    make_call(client, what, result_reader_take, &reader);
    *result = result_reader_finish(&reader);
    if (*result)
        (*result)->compute_seconds = client->compute_seconds;
    return client->last.status;
}

typedef struct {
    char *text;
    size_t size;
    failure *fault;
} text_answer;

static int gather_text(void *context, const void *bytes, size_t size) {
    text_answer *answer = context;
    char *longer = realloc(answer->text, answer->size + size + 1);
    if (!longer)
        return !FAILURE_NO_MEMORY(answer->fault);
    *(char *)mempcpy(longer + answer->size, bytes, size) = '\0';
    answer->text = longer;
    answer->size += size;
    return 0;
}

static convd_status call_for_json(convd_client *client, call what, char **json) {
    text_answer answer = {.fault = &client->last};
    what.http.accept = MEDIA_JSON;
    make_call(client, what, gather_text, &answer);
    json_t *parsed = json_loadb(answer.text, answer.size, 0, NULL);
    if (!parsed)
        failure_set(&client->last, CONVD_TRANSPORT, "the answer from %s is not JSON",
                    client->address);
    json_decref(parsed);
    if (client->last.status != CONVD_OK) {
        free(answer.text);
        answer.text = NULL;
    }
    *json = answer.text;
    return client->last.status;
}

static call to_get(const char *route, const char *name) {
    return (call){.http = {.method = "GET", .route = route, .name = name}};
}

static call to_run(const char *target, const convd_job *job) {
    span rest = span_of(target);
    const char *route = span_equals(span_split(&rest, '/'), "graph") ? "/v1/" : "/v1/ops/";
    return (call){{.method = "POST", .route = route, .name = target}, job, job_body_with_data};
}

convd_status convd_run(convd_client *client, const char *target, const convd_job *job,
                       convd_result **result) {
    return call_for_tensors(client, to_run(target, job), (result_reader){0}, result);
}

convd_status convd_stream(convd_client *client, const char *target, const convd_job *job,
                          convd_values_callback *callback, void *context) {
    convd_result *outline;
    call_for_tensors(client, to_run(target, job),
                     (result_reader){.callback = callback, .context = context}, &outline);
    convd_result_free(outline);
    return client->last.status;
}

convd_status convd_download(convd_client *client, const char *target, const convd_job *job,
                            convd_format format, convd_bytes_callback *callback, void *context) {
    call what = to_run(target, job);
    what.http.accept = file_formats[wire_format_of(format)].media_type;
    return make_call(client, what, callback, context);
}

convd_status convd_plan(convd_client *client, const char *target, const convd_job *job,
                        char **json) {
    call what = {
        {.method = "POST", .route = "/v1/plan/", .name = target}, job, job_body_with_shapes};
    return call_for_json(client, what, json);
}

/* The daemon reads no query when it stores a bundle. */
static bool bundle_body(job_body *out, const convd_job *contents, failure *fault) {
    return job_body_with_data(out, contents, fault) &&
           (json_object_size(contents->query) == 0 ||
            FAILURE(fault, CONVD_INVALID,
                    "a bundle holds tensors and a graph, but \"%s\" is neither",
                    json_object_iter_key(json_object_iter(contents->query))));
}

convd_status convd_bundle_put(convd_client *client, const char *name, const convd_job *contents) {
    call what = {{.method = "PUT", .route = BUNDLES "/", .name = name}, contents, bundle_body};
    return make_call(client, what, NULL, NULL);
}

convd_status convd_bundle_upload(convd_client *client, const char *name, const void *file,
                                 size_t size) {
    call what = {.http = {.method = "PUT",
                          .route = BUNDLES "/",
                          .name = name,
                          .content_type = "application/octet-stream",
                          .pieces = &(span){file, size},
                          .piece_count = 1}};
    return make_call(client, what, NULL, NULL);
}

convd_status convd_bundle_get(convd_client *client, const char *name, convd_result **result) {
    return call_for_tensors(client, to_get(BUNDLES "/", name), (result_reader){0}, result);
}

convd_status convd_bundle_download(convd_client *client, const char *name,
                                   convd_bytes_callback *callback, void *context) {
    return make_call(client, to_get(BUNDLES "/", name), callback, context);
}

convd_status convd_bundle_download_tensors(convd_client *client, const char *name,
                                           convd_bytes_callback *callback, void *context) {
    call what = to_get(BUNDLES "/", name);
    what.http.accept = MEDIA_SAFETENSORS;
    return make_call(client, what, callback, context);
}

convd_status convd_bundle_delete(convd_client *client, const char *name) {
    call what = {.http = {.method = "DELETE", .route = BUNDLES "/", .name = name}};
    return make_call(client, what, NULL, NULL);
}

convd_status convd_bundle_list(convd_client *client, char **json) {
    return call_for_json(client, to_get(BUNDLES, NULL), json);
}

convd_status convd_model_describe(convd_client *client, const char *name, char **json) {
    return call_for_json(client, to_get("/v1/graph/", name), json);
}

convd_status convd_ops(convd_client *client, const char *op, char **json) {
    return call_for_json(client, to_get(op ? "/v1/ops/" : "/v1/ops", op), json);
}

convd_status convd_info(convd_client *client, char **json) {
    return call_for_json(client, to_get("/v1/info", NULL), json);
}

convd_status convd_ready(convd_client *client) {
    call what = to_get("/readyz", NULL);
    what.http.once = true;
    return make_call(client, what, NULL, NULL);
}
