/* A form whose part `model` is a whole model's file, and whose others go with it. */
#include "codec/formats.h"
#include "codec/json_tree.h"
#include "codec/multipart.h"
#include "codec/unicode.h"

typedef struct {
    message *out;
    error *err;
    span model, config;
} model_form;

static bool find_model(void *context, form_part *part) {
    model_form *self = context;
    if (strcmp(part->name, "model") == 0 && safetensors_recognise(part->content))
        self->model = part->content;
    return true;
}

static bool take_other(void *context, form_part *part) {
    model_form *self = context;
    if (part->content.data == self->model.data)
        return true;
    if (strcmp(part->name, "config") != 0 || self->config.data)
        return FAIL(self->err, ERR_INVALID_INPUT, part->name,
                    "the part \"%.128s\" has no use: a model's file goes with one \"config\"",
                    part->name);
    self->config = part->content;
    return true;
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
    out->format = FORMAT_SAFETENSORS;
    return multipart_visit(out, body, options->content_type, take_other, &self, err) &&
           safetensors_parse(out, self.model, options, err) &&
           (!self.config.data || read_config(&self));
}
