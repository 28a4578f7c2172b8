#include "jobs/compile.h"

#include <stdlib.h>
#include <string.h>

#include "codec/text_buffer.h"
#include "graph/cache.h"
#include "jobs/file_binding.h"

/* A request with more than this to say, besides its values, is not cached. */
#define LARGEST_KEY MIB

static void add_bytes(text_buffer *key, const void *bytes, size_t size) {
    key->failed |= key->size + size > LARGEST_KEY;
    text_add_bytes(key, (span){bytes, size});
}

static void add_number(text_buffer *key, uint64_t number) {
    add_bytes(key, &number, sizeof number);
}

static void add_text(text_buffer *key, const char *text) {
    add_bytes(key, &(bool){text != NULL}, sizeof(bool));
    add_bytes(key, text, text ? strlen(text) + 1 : 0);
}

static void add_json(text_buffer *key, json_t *value) {
    add_bytes(key, &(char){(char)(value ? json_typeof(value) + 1 : 0)}, 1);
    const char *name;
    json_t *item;
    size_t index;
    if (json_is_object(value)) {
        json_object_foreach(value, name, item) {
            add_text(key, name);
            add_json(key, item);
        }
        add_text(key, NULL);
    } else if (json_is_array(value)) {
        json_array_foreach(value, index, item) {
            add_json(key, item);
        }
        add_json(key, NULL);
    } else if (json_is_string(value)) {
        add_number(key, json_string_length(value));
        add_bytes(key, json_string_value(value), json_string_length(value));
    } else if (json_is_integer(value)) {
        add_number(key, (uint64_t)json_integer_value(value));
    } else if (json_is_real(value)) {
        add_bytes(key, &(double){json_real_value(value)}, sizeof(double));
    }
}

static void add_tensor(text_buffer *key, const wire_tensor *tensor) {
    add_text(key, tensor->name);
    add_text(key, tensor->encoding == VALUES_REF ? tensor->ref : NULL);
    const char kind[] = {(char)tensor->encoding, (char)tensor->dtype, (char)tensor->shape.rank};
    add_bytes(key, kind, sizeof kind);
    add_bytes(key, tensor->shape.dim, (size_t)tensor->shape.rank * sizeof tensor->shape.dim[0]);
    if (tensor->encoding != VALUES_FILE)
        return;
    add_number(key, (uint64_t)tensor->file->sample_rate);
    add_bytes(key, &tensor->file->size, sizeof tensor->file->size);
    add_bytes(key, (bool[]){tensor->file->has_alpha, format_is_image(tensor->file->format)}, 2);
}

/* All of the request but its tensors' values. Bundles are in it by name. */
static void describe_request(text_buffer *key, const job_request *request) {
    const message *body = request->message;
    const size_t outline[] = {
        (uintptr_t)request->op, request->stream,  request->op && body->format == FORMAT_INFERENCE,
        body->tensor_count,     body->null_count, request->query_count};
    add_bytes(key, outline, sizeof outline);
    const media_options *result = &request->result;
    const int files[] = {body->is_unnamed, request->with_alpha,
                         format_has_samples(result->format) ? (int)result->format : 0,
                         (int)result->dtype, result->normalize};
    add_bytes(key, files, sizeof files);
    add_text(key, request->model);
    for (size_t i = 0; i < body->tensor_count; i++)
        add_tensor(key, &body->tensors[i]);
    for (size_t i = 0; i < body->null_count; i++)
        add_text(key, body->null_names[i]);
    for (size_t i = 0; i < request->query_count; i++) {
        add_text(key, request->query[i].key);
        add_text(key, request->query[i].value);
    }
    add_json(key, json_object_size(body->params) > 0 ? body->params : NULL);
    add_json(key, body->fields);
    add_json(key, body->graph);
}

/* For a graph with no dtype of its own, whose inputs have those that its model declares. */
static bool holds_integers(const graph *compiled, const job_request *request) {
    error ignored;
    const graph_input *input;
    STAILQ_FOREACH(input, &compiled->inputs, link) {
        const wire_tensor *tensor = &request->message->tensors[input->source];
        dtype type = input->value->dtype;
        if (dtype_is_float(type) && tensor->encoding != VALUES_FILE &&
            (!wire_tensor_fit_integers(tensor, &type, request->checkpoint, &ignored) ||
             type != input->value->dtype))
            return false;
    }
    return true;
}

/* The key leaves out the bundles' versions, and the integers on which the dtype may depend. An
 * error here is met again by compiling. */
static bool still_fits(const graph *compiled, const job_request *request, held_bundles *bundles) {
    error ignored;
    const graph_bundle *read;
    SLIST_FOREACH(read, &compiled->bundles, link) {
        const bundle *held =
            bundles_hold(bundles, (span){read->name, strlen(read->name)}, &ignored);
        if (!held || bundle_serial(held) != read->version)
            return false;
    }
    dtype type = compiled->least_dtype;
    if (type == DTYPE_NONE)
        return compiled->dtype != DTYPE_NONE || holds_integers(compiled, request);
    const graph_input *input;
    STAILQ_FOREACH(input, &compiled->inputs, link) {
        if (!input->is_index && !wire_tensor_fit_integers(&request->message->tensors[input->source],
                                                          &type, request->checkpoint, &ignored))
            return false;
    }
    return type == compiled->dtype;
}

static graph *build(const job_request *request, held_bundles *bundles, bool with_alpha,
                    error *err) {
    const graph_options options = {
        .may_stream = request->stream,
        .max_flops = request->max_flops,
        .constants = request->cache ? graph_cache_constants(request->cache) : NULL,
        .checkpoint = request->checkpoint,
        .held = message_charge(request->message)};
    binding tensors = {request, bundles, graph_create(&options, err), .with_alpha = with_alpha};
    if (tensors.graph &&
        (request->op ? build_op_request(&tensors, request->op, err)
                     : build_graph_request(&tensors, request->model, err)) &&
        binding_convert_outputs(&tensors, err))
        return tensors.graph;
    graph_free(tensors.graph);
    return NULL;
}

/* Alpha is a channel if a weight has one for it, which shows as a job that fits only with it. */
static executable *compile(const job_request *request, held_bundles *bundles, error *err) {
    graph *built = build(request, bundles, request->with_alpha, err);
    error second;
    if (!built && err->code == ERR_INVALID_SHAPE && !request->with_alpha &&
        message_has_alpha(request->message) && (!request->op || request->op->family->convolves) &&
        !(built = build(request, bundles, true, &second)) && second.code != ERR_INVALID_SHAPE)
        *err = second;
    return built ? executable_compile(built, err) : NULL;
}

executable *request_compile(const job_request *request, held_bundles *bundles, error *err) {
    text_buffer key = {.failed = !request->cache || request->plan_only};
    describe_request(&key, request);
    const span bytes = {key.data, key.size};
    executable *program = key.failed ? NULL : graph_cache_find(request->cache, bytes);
    if (!program || !still_fits(program->graph, request, bundles)) {
        /* The old one is let go afterwards, so that the new one finds its constants. */
        executable *old = program;
        program = compile(request, bundles, err);
        if (program && !key.failed)
            graph_cache_keep(request->cache, bytes, program);
        executable_release(old);
    }
    free(key.data);
    return program;
}
