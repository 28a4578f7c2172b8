#include "codec/framing.h"

#include "base/arith.h"
#include "codec/media_type.h"
#include "codec/npy.h"
#include "codec/safetensors.h"
#include "codec/slice.h"

static void add_metadata(text_buffer *text, json_t *metadata) {
    const char *key, *separator = "";
    json_t *value;
    text_add(text, "\"__metadata__\":{");
    json_object_foreach(metadata, key, value) {
        text_add(text, separator);
        text_add_string(text, key);
        text_add(text, ":");
        text_add_string(text, json_is_string(value) ? json_string_value(value) : "");
        separator = ",";
    }
    text_add(text, "}");
}

static void begin_entry(text_buffer *text, const tensor_info *tensor, const char *dtype_spelling) {
    text_add_string(text, tensor->name);
    text_add(text, ":{\"dtype\":\"");
    text_add(text, dtype_spelling);
    text_add(text, "\",\"shape\":");
    text_add_shape(text, &tensor->shape);
}

static void begin_header(text_buffer *text, json_t *metadata) {
    text_add_bytes(text, (span){(const char *)&(uint64_t){0}, sizeof(uint64_t)});
    text_add(text, "{");
    if (metadata)
        add_metadata(text, metadata);
}

static void end_entry(text_buffer *text, size_t offset, size_t bytes) {
    text_add(text, ",\"data_offsets\":[");
    text_add_count(text, offset);
    text_add(text, ",");
    text_add_count(text, size_add(offset, bytes));
    text_add(text, "]}");
}

static void end_header(text_buffer *text) {
    text_add(text, "}");
    /* The reader can then use the values in place, and on whole cache lines. */
    while (text->size % 64 != 0 && !text->failed)
        text_add(text, " ");
    uint64_t length = text->size - sizeof length;
    if (!text->failed)
        memcpy(text->data, &length, sizeof length);
}

bool write_safetensors_header(text_buffer *text, const encoder_options *options, error *err) {
    begin_header(text, options->metadata);
    size_t offset = 0;
    for (size_t i = 0; i < options->tensor_count; i++) {
        const tensor_info *tensor = &options->tensors[i];
        if (!strcmp(tensor->name, "__metadata__"))
            return FAIL(err, ERR_NOT_ACCEPTABLE, NULL,
                        "safetensors can't hold a tensor named __metadata__");
        text_add(text, i > 0 || options->metadata ? "," : "");
        begin_entry(text, tensor, dtypes[tensor->dtype].safetensors);
        size_t bytes = shape_bytes(&tensor->shape, tensor->dtype);
        end_entry(text, offset, bytes);
        offset = size_add(offset, bytes);
    }
    end_header(text);
    return true;
}

void safetensors_rewrite_header(text_buffer *text, const message *parsed, const char *data) {
    begin_header(text, parsed->metadata);
    for (size_t i = 0; i < parsed->tensor_count; i++) {
        const wire_tensor *tensor = &parsed->tensors[i];
        text_add(text, i > 0 || parsed->metadata ? "," : "");
        begin_entry(text, &(tensor_info){.name = tensor->name, .shape = tensor->shape},
                    tensor->opaque_dtype ? tensor->opaque_dtype->safetensors
                                         : dtypes[tensor->dtype].safetensors);
        end_entry(text, (size_t)(tensor->values.data - data), tensor->values.size);
    }
    end_header(text);
}

bool write_npy_header(text_buffer *text, const encoder_options *options, error *err) {
    if (!format_check_one_tensor(FORMAT_NPY, options->tensors, options->tensor_count, err) ||
        !format_check_numpy_dtype(FORMAT_NPY, options->tensors[0].dtype, err))
        return false;
    char header[NPY_HEADER_ROOM];
    text_add_bytes(text, (span){header, npy_write_header(header, &options->tensors[0])});
    return true;
}

static void add_members(text_buffer *text, json_t *texts) {
    const char *key;
    json_t *value;
    json_object_foreach(texts, key, value) {
        text_add(text, ",");
        text_add_string(text, key);
        text_add(text, ":");
        text_add(text, json_string_value(value));
    }
}

void write_json_joint(text_buffer *text, const tensor_info *next, bool is_first, json_t *more) {
    text_add(text, is_first ? "{\"outputs\":{" : "}");
    if (!next) {
        text_add(text, "}");
        add_members(text, more);
        text_add(text, "}\n");
        return;
    }
    text_add(text, is_first ? "" : ",");
    begin_entry(text, next, dtype_name(next->dtype));
    text_add(text, ",\"data\":");
}

static void begin_inference_reply(text_buffer *text, const inference_reply *reply) {
    text_add(text, "{\"model_name\":");
    text_add_string(text, reply->model);
    text_add(text, ",\"model_version\":\"" INFERENCE_MODEL_VERSION "\"");
    if (reply->request->id) {
        text_add(text, ",\"id\":");
        text_add_string(text, reply->request->id);
    }
    text_add(text, ",\"outputs\":[");
}

void write_inference_joint(text_buffer *text, const inference_reply *reply, const tensor_info *next,
                           bool is_first, bool is_binary, const inference_output *classified) {
    if (is_first)
        begin_inference_reply(text, reply);
    else
        text_add(text, next ? "}," : "}");
    if (!next) {
        text_add(text, "]}");
        return;
    }
    text_add(text, "{\"name\":");
    text_add_string(text, next->name);
    text_add(text, ",\"datatype\":");
    text_add_string(text, classified ? "BYTES" : dtypes[next->dtype].inference);
    text_add(text, ",\"shape\":");
    text_add_shape(text, classified ? &classified->strings_shape : &next->shape);
    text_add(text, is_binary ? ",\"parameters\":{\"binary_data_size\":" : ",\"data\":");
    if (classified && !is_binary)
        text_add_bytes(text, classified->strings);
    if (is_binary) {
        text_add_count(text, shape_bytes(&next->shape, next->dtype));
        text_add(text, "}");
    }
}
