/* A form whose part `model` is a whole model's file, and whose others go with it. */
#include "codec/formats.h"
#include "codec/json_tree.h"
#include "codec/multipart.h"
#include "codec/unicode.h"

enum { MAX_PARTS = 4096 };

typedef struct {
    message *out;
    error *err;
    span model, config;
    size_t part_count;
} model_form;

/* A file starts with its ir_version: field 1, and a small number. */
bool onnx_recognise(span start) {
    return start.size >= 3 && start.data[0] == 0x08 && start.data[1] > 0 && start.data[2] != 0 &&
           !safetensors_recognise(start);
}

/* A tensor may have that name too. A file that is called ONNX is taken for it, so that one which is
 * something else is refused, and not stored as that. */
static wire_format model_format(const form_part *part) {
    const span start = span_trim(part->content);
    if (safetensors_recognise(part->content))
        return FORMAT_SAFETENSORS;
    if (onnx_recognise(part->content) || span_ends_with(part->file_name, ".onnx"))
        return FORMAT_ONNX;
    return span_starts_with(start, "{") &&
                   memmem(start.data, start.size, "\"graph\"", strlen("\"graph\""))
               ? FORMAT_JSON
               : FORMAT_MULTIPART;
}

static bool find_model(void *context, form_part *part) {
    model_form *self = context;
    self->part_count++;
    if (!self->model.data && strcmp(part->name, "model") == 0 &&
        (self->out->format = model_format(part)) != FORMAT_MULTIPART)
        self->model = part->content;
    return true;
}

static bool take_data(const model_form *self, const form_part *part) {
    message *out = self->out;
    const char *file_name = builder_copy_text(out, part->file_name, self->err);
    out->parts[out->part_count++] = (data_part){part->name, file_name, part->content};
    return file_name != NULL;
}

static bool take_other(void *context, form_part *part) {
    model_form *self = context;
    const bool is_config = strcmp(part->name, "config") == 0;
    if (part->content.data == self->model.data)
        return true;
    if (!is_config && self->out->format == FORMAT_ONNX)
        return take_data(self, part);
    if (!is_config || self->config.data)
        return FAIL(self->err, ERR_INVALID_INPUT, part->name,
                    "the part \"%.128s\" has no use: a model's file goes with one \"config\"",
                    part->name);
    self->config = part->content;
    return true;
}

static bool read_model(const model_form *self, const message_options *options) {
    message *out = self->out;
    if (out->format == FORMAT_JSON)
        return json_body_parse(out, self->model, options, self->err) &&
               builder_finish(out, self->err);
    return out->format == FORMAT_ONNX || safetensors_parse(out, self->model, options, self->err);
}

static bool read_config(model_form *self) {
    json_decref(self->out->config);
    self->out->config = NULL;
    self->out->config_is_new = true;
    return text_to_utf8(self->out, &self->config, self->err) &&
           parse_tree(self->out, self->config, "the part \"config\"", TREE_CONFIG, self->err);
}

bool bundle_form_parse(message *out, span body, const message_options *options, error *err) {
    model_form self = {out, err, .model = {0}};
    if (!multipart_visit(out, body, options->content_type, find_model, &self, err))
        return false;
    if (!self.model.data)
        return multipart_parse(out, body, options, err) && builder_finish(out, err);
    if (self.part_count > MAX_PARTS)
        return FAIL(err, ERR_TOO_LARGE, NULL, "a model may come in %d parts, a fixed limit",
                    MAX_PARTS);
    out->file = self.model;
    return (out->parts = builder_allocate(out, self.part_count * sizeof *out->parts, err)) &&
           multipart_visit(out, body, options->content_type, take_other, &self, err) &&
           read_model(&self, options) && (!self.config.data || read_config(&self));
}
