#include "library/job.h"

#include <stdlib.h>

#include "base/arith.h"
#include "codec/media_type.h"
#include "library/tensor.h"

size_t convd_tensor_count(const convd_tensor *tensor) {
    tensor_info info = tensor_info_of(tensor);
    return (size_t)shape_count(&info.shape);
}

convd_job *convd_job_create(void) {
    convd_job *job = calloc(1, sizeof *job);
    if (job && (job->query = json_object()) && (job->metadata = json_object()))
        return job;
    convd_job_free(job);
    return NULL;
}

void convd_job_free(convd_job *job) {
    if (!job)
        return;
    for (size_t i = 0; i < job->count; i++)
        free((char *)job->tensors[i].name);
    free(job->tensors);
    for (size_t i = 0; i < job->file_count; i++)
        free(job->files[i].name);
    free(job->files);
    json_decref(job->query);
    json_decref(job->metadata);
    free(job);
}

static bool is_text(const char *bytes) {
    json_t *checked = json_string(bytes);
    bool valid = checked != NULL;
    json_decref(checked);
    return valid;
}

static bool check_tensor(const convd_tensor *tensor, failure *fault) {
    if (!is_text(tensor->name))
        return FAILURE(fault, CONVD_INVALID, "a tensor needs a name, in UTF-8");
    if ((unsigned)tensor->dtype > CONVD_INT64)
        return FAILURE(fault, CONVD_INVALID, "%s: %d is not a convd_dtype", tensor->name,
                       (int)tensor->dtype);
    if (tensor->rank < 0 || tensor->rank > CONVD_MAX_RANK)
        return FAILURE(fault, CONVD_INVALID, "%s: the rank must be from 0 to %d, but is %d",
                       tensor->name, CONVD_MAX_RANK, tensor->rank);
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] < 0)
            return FAILURE(fault, CONVD_INVALID, "%s: axis %d has a negative size", tensor->name,
                           axis);
    return true;
}

static bool append(convd_job *job, convd_tensor tensor) {
    if (job->count == job->capacity) {
        size_t capacity = max_size(2 * job->capacity, 4);
        convd_tensor *larger = reallocarray(job->tensors, capacity, sizeof *larger);
        if (!larger)
            return false;
        job->tensors = larger;
        job->capacity = capacity;
    }
    tensor.name = strdup(tensor.name);
    if (tensor.name)
        job->tensors[job->count++] = tensor;
    return tensor.name != NULL;
}

void convd_job_add(convd_job *job, const convd_tensor *tensor) {
    if (check_tensor(tensor, &job->fault) && !append(job, *tensor))
        (void)FAILURE_NO_MEMORY(&job->fault);
}

void convd_job_add_file(convd_job *job, const char *name, const void *bytes, size_t size) {
    if (!is_text(name) || !*name || strpbrk(name, "\"\\\r\n")) {
        failure_set(&job->fault, CONVD_INVALID,
                    "a file needs a name, in UTF-8, with no quote, backslash or line break");
        return;
    }
    if (!bytes) {
        failure_set(&job->fault, CONVD_INVALID, "%s: it has no bytes", name);
        return;
    }
    job_file *files = reallocarray(job->files, job->file_count + 1, sizeof *files);
    job->files = files ? files : job->files;
    char *copy = files ? strdup(name) : NULL;
    if (copy)
        files[job->file_count++] = (job_file){copy, {bytes, size}};
    else
        (void)FAILURE_NO_MEMORY(&job->fault);
}

static void set_text(convd_job *job, json_t *object, const char *name, const char *text) {
    if (!name || !text || json_object_set_new(object, name, json_string(text)) != 0)
        failure_set(&job->fault, CONVD_INVALID, "%s: a name and its value must be UTF-8 text",
                    name ? name : "NULL");
}

void convd_job_set(convd_job *job, const char *name, const char *value) {
    if (name && strcmp(name, "format") == 0)
        failure_set(&job->fault, CONVD_INVALID, "format is no param of a job");
    set_text(job, job->query, name, value);
}

void convd_job_set_params(convd_job *job, const char *json) {
    set_text(job, job->metadata, "params", json);
}

void convd_job_set_graph(convd_job *job, const char *json) {
    set_text(job, job->metadata, "graph", json);
}

static json_t *describe(const convd_tensor *tensor) {
    json_t *sizes = json_array();
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (json_array_append_new(sizes, json_integer(tensor->shape[axis])) != 0) {
            json_decref(sizes);
            return NULL;
        }
    }
    const char *type = tensor->dtype == CONVD_ANY_DTYPE ? NULL : dtypes[tensor->dtype].safetensors;
    return json_pack("{ss* so}", "dtype", type, "shape", sizes);
}

/* Gives the tensor's entry, which `list` owns, or NULL. */
static json_t *add_entry(json_t *list, const convd_tensor *tensor, failure *fault) {
    if (json_object_get(list, tensor->name))
        failure_set(fault, CONVD_INVALID, "the name \"%s\" is taken twice", tensor->name);
    else if (json_object_set_new(list, tensor->name, describe(tensor)) != 0)
        (void)FAILURE_NO_MEMORY(fault);
    return fault->status == CONVD_OK ? json_object_get(list, tensor->name) : NULL;
}

static bool begin_body(job_body *out, const convd_job *job, const char *content_type,
                       failure *fault) {
    *out = (job_body){.content_type = content_type, .piece_count = 1};
    if (job->fault.status != CONVD_OK)
        return FAILURE(fault, job->fault.status, "%s", job->fault.detail);
    out->pieces = calloc(job->count + 1, sizeof *out->pieces);
    return out->pieces || FAILURE_NO_MEMORY(fault);
}

static bool add_data(job_body *out, json_t *header, const convd_tensor *tensor, size_t *offset,
                     failure *fault) {
    size_t size = tensor_bytes(tensor), end = size_add(*offset, size);
    if (end > PTRDIFF_MAX)
        return FAILURE(fault, CONVD_INVALID, "%s: its shape holds more than memory can",
                       tensor->name);
    if (!tensor->data && size > 0)
        return FAILURE(fault, CONVD_INVALID, "%s: it has no data, which only a plan allows",
                       tensor->name);
    json_t *entry = add_entry(header, tensor, fault);
    if (json_object_set_new(entry, "data_offsets",
                            json_pack("[II]", (json_int_t)*offset, (json_int_t)end)) != 0)
        return FAILURE_NO_MEMORY(fault);
    out->pieces[out->piece_count++] = (span){tensor->data, size};
    *offset = end;
    return true;
}

/* With the widest types first every tensor is aligned, so the daemon uses it where it arrives. */
static bool add_all_data(job_body *out, json_t *header, const convd_job *job, failure *fault) {
    for (size_t i = 0; i < job->count; i++)
        if (job->tensors[i].dtype == CONVD_ANY_DTYPE)
            return FAILURE(fault, CONVD_INVALID, "%s: it has no dtype, which only a plan allows",
                           job->tensors[i].name);
    size_t offset = 0;
    for (size_t width = sizeof(double); width > 0; width /= 2)
        for (size_t i = 0; i < job->count; i++)
            if (dtype_size((dtype)job->tensors[i].dtype) == width &&
                !add_data(out, header, &job->tensors[i], &offset, fault))
                return false;
    return true;
}

static bool write_header(job_body *out, const json_t *header, failure *fault) {
    enum { ALIGNMENT = 64 };
    size_t text_size = json_dumpb(header, NULL, 0, JSON_COMPACT);
    if (text_size == 0)
        return FAILURE_NO_MEMORY(fault);
    size_t size = size_round_up(sizeof(uint64_t) + text_size, ALIGNMENT);
    uint64_t length = size - sizeof length;
    out->head = malloc(size);
    if (!out->head)
        return FAILURE_NO_MEMORY(fault);
    memset(out->head, ' ', size);
    memcpy(out->head, &length, sizeof length);
    out->pieces[0] = (span){out->head, size};
    return json_dumpb(header, out->head + sizeof length, text_size, JSON_COMPACT) == text_size ||
           FAILURE_NO_MEMORY(fault);
}

bool job_body_with_data(job_body *out, const convd_job *job, failure *fault) {
    if (!begin_body(out, job, MEDIA_SAFETENSORS, fault))
        return false;
    json_t *header = json_pack("{sO}", "__metadata__", job->metadata);
    bool written = header
                       ? add_all_data(out, header, job, fault) && write_header(out, header, fault)
                       : FAILURE_NO_MEMORY(fault);
    json_decref(header);
    return written;
}

static const char *metadata_text(const convd_job *job, const char *key) {
    const char *text = json_string_value(json_object_get(job->metadata, key));
    return text ? text : "null";
}

bool job_body_with_shapes(job_body *out, const convd_job *job, failure *fault) {
    if (!begin_body(out, job, MEDIA_JSON, fault))
        return false;
    json_t *inputs = json_object();
    for (size_t i = 0; i < job->count; i++)
        add_entry(inputs, &job->tensors[i], fault);
    char *text = fault->status == CONVD_OK ? json_dumps(inputs, JSON_COMPACT) : NULL;
    json_decref(inputs);
    int size = text ? asprintf(&out->head, "{\"inputs\":%s,\"params\":%s,\"graph\":%s}", text,
                               metadata_text(job, "params"), metadata_text(job, "graph"))
                    : -1;
    free(text);
    if (size < 0) {
        out->head = NULL;
        return FAILURE_NO_MEMORY(fault);
    }
    out->pieces[0] = (span){out->head, (size_t)size};
    return true;
}

void job_body_free(job_body *body) {
    free(body->head);
    free(body->pieces);
    free(body->framing);
}
