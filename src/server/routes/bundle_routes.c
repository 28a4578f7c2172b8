/* /v1/bundles: stored tensors. */
#include <microhttpd.h>
#include <string.h>

#include "graph/model.h"
#include "ops/json.h"
#include "server/http/reply.h"
#include "server/http/request.h"
#include "server/routes/bundle_download.h"
#include "server/routes/bundle_upload.h"

static const char *name_of(const request *req) {
    return request_argument(req, 0);
}

static bool check_name(request *req, error *err) {
    return store_check_name(name_of(req), err);
}

static bool read_precondition(request *req, precondition *out, error *err) {
    return request_header_list(req, MHD_HTTP_HEADER_IF_MATCH, &out->if_match, err) &&
           request_header_list(req, MHD_HTTP_HEADER_IF_NONE_MATCH, &out->if_none_match, err);
}

static bool check_put(request *req, error *err) {
    if (!check_name(req, err))
        return false;
    /* In a job, ?dtype= or ?weight= would change the tensors, so ignoring them would mislead. */
    if (MHD_get_connection_values(req->http, MHD_GET_ARGUMENT_KIND, NULL, NULL) > 0)
        return FAIL(err, ERR_INVALID_PARAM, NULL,
                    "a bundle is stored as its body gives it, so a PUT takes no query string");
    precondition wanted;
    return read_precondition(req, &wanted, err) &&
           store_check_precondition(request_store(req), name_of(req), &wanted, err);
}

/* About what describe_bundle takes, as a tree and then as text. */
static size_t description_bytes(const message *contents) {
    enum { PER_ITEM = 1024, PER_AXIS = 80, COPIES_OF_A_NAME = 3 };
    size_t bytes = PER_ITEM;
    for (size_t i = 0; i < contents->tensor_count; i++) {
        const wire_tensor *tensor = &contents->tensors[i];
        bytes += PER_ITEM + PER_AXIS * (size_t)tensor->shape.rank +
                 COPIES_OF_A_NAME * strlen(tensor->name);
    }
    return bytes;
}

static json_t *describe_tensors(const message *contents) {
    json_t *tensors = json_object();
    for (size_t i = 0; i < contents->tensor_count; i++) {
        const wire_tensor *tensor = &contents->tensors[i];
        json_t *entry =
            json_with(json_object(), "dtype", json_string(wire_tensor_dtype_name(tensor)));
        entry = json_with(entry, "shape", json_integers(tensor->shape.dim, tensor->shape.rank));
        tensors = json_with(tensors, tensor->name, entry);
    }
    return tensors;
}

static json_t *describe_bundle(const bundle *held, bundle_state state) {
    const message *contents = bundle_contents(held);
    json_t *outline = json_pack("{ss sI ss sb ss}", "name", bundle_name(held), "bytes",
                                (json_int_t)bundle_file(held).size, "etag", bundle_etag(held),
                                "model", is_model(contents), "state", bundle_state_names[state]);
    return json_with(outline, "tensors", describe_tensors(contents));
}

/* A file that is not loaded has the same keys, so that a reader needs no special case. */
static json_t *describe_entry(const bundle_entry *entry) {
    json_t *described = entry->version
                            ? describe_bundle(entry->version, entry->state)
                            : json_pack("{ss sI ss sb ss s{}}", "name", entry->name, "bytes",
                                        (json_int_t)entry->file_bytes, "etag", "", "model", false,
                                        "state", bundle_state_names[entry->state], "tensors");
    return entry->detail[0] ? json_with(described, "detail", json_string(entry->detail))
                            : described;
}

static bool reply_with_list(request *req, const bundle_list *list, error *err) {
    size_t bytes = 0;
    for (const bundle_entry *entry = list->items; entry < list->items + list->count; entry++)
        bytes += sizeof *entry + description_bytes(entry->version ? bundle_contents(entry->version)
                                                                  : &(message){0});
    if (!request_reserve(req, bytes, err))
        return false;
    json_t *described = json_array();
    for (size_t i = 0; i < list->count; i++)
        described = json_plus(described, describe_entry(&list->items[i]));
    return reply_json(req, MHD_HTTP_OK, json_with(json_object(), "bundles", described), err);
}

static bool list_bundles(request *req, error *err) {
    bundle_list list;
    if (!store_list(request_store(req), &list, err))
        return false;
    bool replied = reply_with_list(req, &list, err);
    bundle_list_free(&list);
    return replied;
}

static bool put_bundle(request *req, error *err) {
    bundle_source source;
    if (!upload_read_bundle(req, &source, err) ||
        !request_reserve(req, description_bytes(source.parsed), err) ||
        !read_precondition(req, &source.wanted, err))
        return false;
    bool replaced;
    bundle *stored = store_put(request_store(req), name_of(req), &source, &replaced, err);
    if (!stored)
        return false;
    upload_prepare_model(req, stored);
    reply_header(req, MHD_HTTP_HEADER_ETAG, "%s", bundle_etag(stored));
    json_t *described = describe_bundle(stored, BUNDLE_READY);
    bundle_release(stored);
    return reply_json(req, replaced ? MHD_HTTP_OK : MHD_HTTP_CREATED, described, err);
}

static void release(void *held) {
    bundle_release(held);
}

static bool get_bundle(request *req, error *err) {
    bundle *held = store_get(request_store(req), name_of(req), err);
    if (!held)
        return false;
    request_defer(req, release, held);
    reply_header(req, MHD_HTTP_HEADER_ETAG, "%s", bundle_etag(held));
    precondition wanted;
    const char *name = name_of(req), *etag = bundle_etag(held);
    if (!read_precondition(req, &wanted, err) ||
        !precondition_check(&(precondition){.if_match = wanted.if_match}, name, etag, err))
        return false;
    return reply_with_bundle(req, held, precondition_check(&wanted, name, etag, err), err);
}

static bool describe_model(request *req, error *err) {
    bundle *held = store_get(request_store(req), name_of(req), err);
    if (!held)
        return false;
    request_defer(req, release, held);
    const message *contents = bundle_contents(held);
    if (!model_check_kind(held, err) ||
        !request_reserve(req, description_bytes(contents) + contents->held.bytes, err))
        return false;
    json_t *described = model_signature(contents, err);
    if (!described)
        return false;
    described = json_with(described, "tensors", describe_tensors(contents));
    described = json_with(described, "config",
                          contents->config ? json_incref(contents->config) : json_object());
    reply_header(req, MHD_HTTP_HEADER_ETAG, "%s", bundle_etag(held));
    return reply_json(req, MHD_HTTP_OK, described, err);
}

static bool delete_bundle(request *req, error *err) {
    precondition wanted;
    return read_precondition(req, &wanted, err) &&
           store_delete(request_store(req), name_of(req), &wanted, err) &&
           reply_empty(req, MHD_HTTP_NO_CONTENT, err);
}

const route bundle_routes[] = {
    {"GET", "/v1/bundles", 0, list_bundles, NULL},
    {"GET", "/v1/bundles/{name...}", 0, get_bundle, check_name},
    {"PUT", "/v1/bundles/{name...}", ROUTE_BODY, put_bundle, check_put},
    {"DELETE", "/v1/bundles/{name...}", 0, delete_bundle, check_name},
    {"GET", "/v1/graph/{bundle}", 0, describe_model, NULL},
    {0},
};
