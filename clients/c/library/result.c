#include "library/result.h"

#include <stdlib.h>

#include "base/arith.h"
#include "codec/message.h"
#include "codec/slice.h"
#include "library/tensor.h"

enum { RUN_SIZE = 256 << 10 };

size_t convd_result_count(const convd_result *result) {
    return result->count;
}

const convd_tensor *convd_result_at(const convd_result *result, size_t index) {
    return index < result->count ? &result->entries[index].tensor : NULL;
}

const convd_tensor *convd_result_find(const convd_result *result, const char *name) {
    for (size_t i = 0; i < result->count; i++)
        if (strcmp(result->entries[i].tensor.name, name) == 0)
            return &result->entries[i].tensor;
    return NULL;
}

double convd_result_compute_seconds(const convd_result *result) {
    return result->compute_seconds;
}

json_t *result_metadata(const convd_result *result) {
    return json_object_get(result->header, "__metadata__");
}

const char *convd_result_graph(const convd_result *result) {
    return json_string_value(json_object_get(result_metadata(result), "graph"));
}

const char *convd_result_profile(const convd_result *result) {
    return json_string_value(json_object_get(result_metadata(result), "profile"));
}

void convd_result_free(convd_result *result) {
    if (!result)
        return;
    for (size_t i = 0; i < result->count; i++)
        free((void *)result->entries[i].tensor.data);
    free(result->entries);
    json_decref(result->header);
    free(result);
}

static bool refuse(const result_reader *reader, const char *reason) {
    return FAILURE(reader->fault, CONVD_TRANSPORT, "the answer is not valid safetensors: %s",
                   reason);
}

static bool read_entry(result_entry *out, const char *name, json_t *entry) {
    const char *type;
    json_t *sizes;
    if (json_unpack(entry, "{ss so s[II!]}", "dtype", &type, "shape", &sizes, "data_offsets",
                    &out->begin, &out->end) != 0 ||
        !json_is_array(sizes) || json_array_size(sizes) > CONVD_MAX_RANK)
        return false;
    convd_tensor *tensor = &out->tensor;
    *tensor = (convd_tensor){.name = name, .dtype = (convd_dtype)dtype_parse(type)};
    for (; (size_t)tensor->rank < json_array_size(sizes); tensor->rank++) {
        const json_t *size = json_array_get(sizes, (size_t)tensor->rank);
        if (!json_is_integer(size) || json_integer_value(size) < 0)
            return false;
        tensor->shape[tensor->rank] = json_integer_value(size);
    }
    return tensor->dtype != CONVD_ANY_DTYPE && out->begin >= 0 && out->end >= out->begin &&
           (size_t)(out->end - out->begin) == tensor_bytes(tensor);
}

static int compare_places(const void *left, const void *right) {
    const result_entry *a = left, *b = right;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

static bool read_entries(const result_reader *reader, convd_result *result) {
    const char *name;
    json_t *entry;
    json_object_foreach(result->header, name, entry) {
        if (strcmp(name, "__metadata__") == 0)
            continue;
        const char *type = json_string_value(json_object_get(entry, "dtype"));
        if (type && dtype_parse(type) == DTYPE_NONE)
            return FAILURE(reader->fault, CONVD_TRANSPORT,
                           "%s has the dtype %s, so the answer can be fetched only as a whole "
                           "safetensors file",
                           name, type);
        if (!read_entry(&result->entries[result->count++], name, entry))
            return refuse(reader, "a tensor's dtype, shape and offsets don't agree");
    }
    qsort(result->entries, result->count, sizeof *result->entries, compare_places);
    for (size_t i = 0; i < result->count; i++)
        if (result->entries[i].begin != (i > 0 ? result->entries[i - 1].end : 0))
            return refuse(reader, "its tensors overlap, or leave a gap");
    return true;
}

static bool read_header(result_reader *reader) {
    convd_result *result = reader->result = calloc(1, sizeof *result);
    if (!result)
        return FAILURE_NO_MEMORY(reader->fault);
    result->header = json_loadb(reader->buffer, reader->header_size, JSON_REJECT_DUPLICATES, NULL);
    reader->filled = 0;
    if (!json_is_object(result->header))
        return refuse(reader, "its header is not a JSON object");
    result->entries = calloc(json_object_size(result->header) + 1, sizeof *result->entries);
    return result->entries ? read_entries(reader, result) : FAILURE_NO_MEMORY(reader->fault);
}

/* Moves bytes from `input` until `*filled` reaches `size`. True once it has. */
static bool fill(void *target, size_t size, size_t *filled, span *input) {
    size_t taken = min_size(size - *filled, input->size);
    memcpy((char *)target + *filled, input->data, taken);
    *filled += taken;
    *input = span_after(*input, taken);
    return *filled == size;
}

static bool take_length(result_reader *reader, span *input) {
    if (!fill(&reader->header_size, sizeof reader->header_size, &reader->filled, input))
        return true;
    if (reader->header_size > MAX_SAFETENSORS_HEADER)
        return refuse(reader, "it doesn't start with the length of a header");
    reader->filled = 0;
    reader->buffer = malloc(max_size(reader->header_size, reader->callback ? RUN_SIZE : 1));
    return reader->buffer || FAILURE_NO_MEMORY(reader->fault);
}

static bool take_header(result_reader *reader, span *input) {
    return !fill(reader->buffer, reader->header_size, &reader->filled, input) ||
           read_header(reader);
}

static bool keep_values(result_reader *reader, convd_tensor *tensor, size_t size, span *input) {
    if (!tensor->data)
        tensor->data = malloc(max_size(size, 1));
    if (!tensor->data)
        return FAILURE_NO_MEMORY(reader->fault);
    fill((void *)tensor->data, size, &reader->done, input);
    return true;
}

/* A value that is split between two pieces of input waits in the buffer for its end. */
static bool pass_values(result_reader *reader, const convd_tensor *tensor, size_t size,
                        span *input) {
    fill(reader->buffer, min_size(RUN_SIZE, size - reader->done), &reader->filled, input);
    size_t width = dtype_size((dtype)tensor->dtype), count = reader->filled / width;
    if ((count > 0 || size == 0) &&
        reader->callback(reader->context, tensor, reader->done / width, count, reader->buffer) != 0)
        return false;
    reader->done += count * width;
    reader->filled -= count * width;
    memmove(reader->buffer, reader->buffer + count * width, reader->filled);
    return true;
}

static bool take_values(result_reader *reader, span input) {
    while (reader->current < reader->result->count) {
        convd_tensor *tensor = &reader->result->entries[reader->current].tensor;
        size_t size = tensor_bytes(tensor);
        if (input.size == 0 && size > 0)
            return true;
        if (reader->callback ? !pass_values(reader, tensor, size, &input)
                             : !keep_values(reader, tensor, size, &input))
            return false;
        if (reader->done == size) {
            reader->current++;
            reader->done = 0;
        }
    }
    return input.size == 0 || refuse(reader, "it goes on after its last tensor");
}

int result_reader_take(void *context, const void *bytes, size_t size) {
    result_reader *reader = context;
    span input = {bytes, size};
    if (!reader->buffer && !take_length(reader, &input))
        return 1;
    if (!reader->buffer)
        return 0;
    if (!reader->result && !take_header(reader, &input))
        return 1;
    return reader->result && !take_values(reader, input);
}

convd_result *result_reader_finish(result_reader *reader) {
    free(reader->buffer);
    if (!reader->result || reader->current < reader->result->count)
        failure_set(reader->fault, CONVD_TRANSPORT, "the answer was cut short");
    if (reader->fault->status == CONVD_OK)
        return reader->result;
    convd_result_free(reader->result);
    return NULL;
}
