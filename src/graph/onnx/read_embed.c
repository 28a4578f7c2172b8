#include <stdlib.h>

#include "codec/builder.h"
#include "codec/text_buffer.h"
#include "graph/onnx/embed.h"
#include "graph/onnx/read.h"

typedef struct {
    onnx_reader reader;
    const message *form;
    bool *is_read; /* Of each of the form's parts. */
} embedding;

static bool embed_tensor(const embedding *self, Pb__Tensor *given) {
    wire_tensor tensor = {0};
    if (!given || given->data_location != LOCATION_EXTERNAL)
        return true;
    if (!onnx_read_tensor(&self->reader, given, &tensor)) {
        if (self->reader.err->code == ERR_INVALID_INPUT)
            error_prepend(self->reader.err, "the tensor \"%.128s\": ", given->name);
        return false;
    }
    for (size_t i = 0; i < self->form->part_count; i++) {
        const span part = self->form->parts[i].content;
        self->is_read[i] |= (uintptr_t)tensor.values.data - (uintptr_t)part.data < part.size;
    }
    given->raw_data = (ProtobufCBinaryData){tensor.values.size, (uint8_t *)tensor.values.data};
    given->has_raw_data = true;
    given->has_data_location = false;
    given->n_external_data = 0;
    return true;
}

static bool embed_tensors(const embedding *self) {
    const Pb__Graph *given = self->reader.graph;
    for (size_t i = 0; i < given->n_initializer; i++)
        if (!embed_tensor(self, given->initializer[i]))
            return false;
    for (size_t i = 0; i < given->n_node; i++)
        for (size_t k = 0; k < given->node[i]->n_attribute; k++)
            if (!embed_tensor(self, given->node[i]->attribute[k]->t))
                return false;
    /* An exporter leaves an empty file where no tensor was large enough for it. */
    for (size_t i = 0; i < self->form->part_count; i++)
        if (!self->is_read[i] && self->form->parts[i].content.size > 0)
            return FAIL(self->reader.err, ERR_INVALID_INPUT, self->form->parts[i].name,
                        "the part \"%.128s\" has no use: it is not \"config\", nor external data "
                        "that the model names",
                        self->form->parts[i].name);
    return true;
}

/* `text` is NULL to leave the model without one. */
static bool embed_config(message *owner, Pb__Model *model, char *text, error *err) {
    Pb__Entry **entries = onnx_take(owner, model->n_metadata_props + 1, sizeof(Pb__Entry *), err);
    Pb__Entry *added = entries ? onnx_take(owner, 1, sizeof *added, err) : NULL;
    if (!added)
        return false;
    size_t count = 0;
    for (size_t i = 0; i < model->n_metadata_props; i++)
        if (strcmp(model->metadata_props[i]->key, CONFIG_KEY) != 0)
            entries[count++] = model->metadata_props[i];
    pb__entry__init(entries[count] = added);
    added->key = (char *)CONFIG_KEY;
    added->value = text;
    model->metadata_props = entries;
    model->n_metadata_props = count + (text != NULL);
    return true;
}

static char *config_text(message *owner, const json_t *config, error *err) {
    text_buffer text = {0};
    text_add_json(&text, config);
    char *copy = NULL;
    if (!text.failed || FAIL_OUT_OF_MEMORY(err))
        copy = builder_copy_text(owner, (span){text.data, text.size}, err);
    free(text.data);
    return copy;
}

static bool pack(const Pb__Model *model, size_t held, buffer *memory, span *file, error *err) {
    const size_t size = pb__model__get_packed_size(model);
    if (size > INT32_MAX)
        return FAIL(err, ERR_TOO_LARGE, "model",
                    "a model must be under 2 GiB with its external data, but this has %zu bytes",
                    size);
    if (size_add(held, buffer_cost(size)) > budget_limit())
        return FAIL(err, ERR_TOO_LARGE, NULL,
                    "storing this model takes more than %zu bytes, and --max-memory is %zu",
                    size_add(held, buffer_cost(size)), budget_limit());
    if (!buffer_acquire(memory, size))
        return FAIL(err, ERR_OVERLOADED, NULL, "there is no memory to store this now; try again");
    *file = (span){memory->data, pb__model__pack(model, (uint8_t *)memory->data)};
    return true;
}

/* A part goes by its own name and by its file's. */
static onnx_part *list_parts(message *owner, const message *form, error *err) {
    onnx_part *parts = onnx_take(owner, 2 * form->part_count, sizeof *parts, err);
    for (size_t i = 0; parts && i < form->part_count; i++) {
        parts[i] = (onnx_part){form->parts[i].name, form->parts[i].content};
        parts[form->part_count + i] = (onnx_part){form->parts[i].file_name, form->parts[i].content};
    }
    return parts;
}

static bool embed(message *scratch, const message *form, buffer *memory, span *file, error *err) {
    const onnx_source source = {form->file, list_parts(scratch, form, err), 2 * form->part_count};
    bool *is_read = source.parts ? onnx_take(scratch, form->part_count, sizeof(bool), err) : NULL;
    Pb__Model *model = is_read ? onnx_unpack(scratch, form->file, err) : NULL;
    if (!model ||
        !embed_tensors(&(embedding){{scratch, &source, model->graph, err}, form, is_read}))
        return false;
    char *text = form->config ? config_text(scratch, form->config, err) : NULL;
    return (text || !form->config) &&
           (!form->config_is_new || embed_config(scratch, model, text, err)) &&
           pack(model, message_charge(form) + scratch->held.charged, memory, file, err);
}

bool onnx_embed(const message *form, const message_options *options, buffer *memory, span *file,
                error *err) {
    message scratch = {0};
    builder_begin(&scratch, form->file, options);
    const bool done = embed(&scratch, form, memory, file, err);
    message_free(&scratch);
    return done;
}
