/* Turns a request's body, in any format, into a bundle's file. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "codec/encoder.h"
#include "codec/safetensors.h"
#include "codec/slice.h"
#include "store/internal.h"

typedef struct {
    const char *name;
    const wire_tensor *values;
    bundle *lender; /* Holds `values`, if the body referred to them. */
    dtype dtype;
} part;

typedef struct {
    part *parts;
    tensor_info *infos;
    size_t count;
    size_t data_bytes;
    /* The encoder's source decodes each part straight into its place in the file. */
    size_t next_part;
    char *next_place;
} composition;

static bool borrow(store *owner, const char *ref, part *out, error *err) {
    size_t length = strcspn(ref, "/");
    if (!ref[length])
        return FAIL(err, ERR_INVALID_INPUT, NULL,
                    "a reference has the form \"bundle/tensor\", but this is \"%.128s\"", ref);
    char name[MAX_BUNDLE_NAME + 2]; /* A name that is cut short here is still too long. */
    snprintf(name, sizeof name, "%.*s", (int)min_size(length, sizeof name), ref);
    out->lender = store_get(owner, name, err);
    out->values = out->lender ? bundle_need(out->lender, ref + length + 1, err) : NULL;
    return out->values != NULL;
}

static bool resolve(store *owner, const wire_tensor *given, part *out, error *err) {
    *out = (part){.name = given->name, .values = given};
    if (strcmp(given->name, "__metadata__") == 0)
        return FAIL(err, ERR_INVALID_INPUT, NULL, "safetensors reserves the name __metadata__");
    if (given->encoding == VALUES_ABSENT)
        return FAIL(err, ERR_INVALID_INPUT, NULL, "a stored tensor needs values, not only a shape");
    if (given->encoding == VALUES_REF && !borrow(owner, given->ref, out, err))
        return false;
    if (!wire_tensor_check_readable(out->values, err))
        return false;
    bool untyped = out->values->dtype == DTYPE_NONE;
    out->dtype = untyped ? DTYPE_F32 : out->values->dtype;
    return !untyped || wire_tensor_fit_integers(out->values, &out->dtype, NULL, err);
}

/* With the widest types first, every tensor is aligned. */
static int compare_parts(const void *left, const void *right) {
    const part *a = left, *b = right;
    int wider = (int)dtype_size(b->dtype) - (int)dtype_size(a->dtype);
    return wider ? wider : strcmp(a->name, b->name);
}

static bool gather(composition *whole, store *owner, const message *parsed, error *err) {
    whole->parts = calloc(parsed->tensor_count + 1, sizeof *whole->parts);
    whole->infos = calloc(parsed->tensor_count + 1, sizeof *whole->infos);
    if (!whole->parts || !whole->infos)
        return FAIL_OUT_OF_MEMORY(err);
    whole->count = parsed->tensor_count;
    for (size_t i = 0; i < whole->count; i++) {
        if (!resolve(owner, &parsed->tensors[i], &whole->parts[i], err)) {
            error_set_field(err, "inputs.%s", parsed->tensors[i].name);
            return false;
        }
    }
    qsort(whole->parts, whole->count, sizeof *whole->parts, compare_parts);
    for (size_t i = 0; i < whole->count; i++) {
        const part *one = &whole->parts[i];
        whole->infos[i] = (tensor_info){one->name, one->dtype, one->values->shape};
        whole->data_bytes =
            size_add(whole->data_bytes, shape_bytes(&one->values->shape, one->dtype));
    }
    return true;
}

static bool decode_next(void *context, span *values, error *err) {
    composition *whole = context;
    while (shape_count(&whole->infos[whole->next_part].shape) == 0)
        whole->next_part++;
    const part *one = &whole->parts[whole->next_part++];
    char *place = whole->next_place;
    *values = (span){place, shape_bytes(&one->values->shape, one->dtype)};
    whole->next_place += values->size;
    return wire_tensor_decode(one->values, one->dtype, place, err);
}

static bool set_as_text(json_t *metadata, const char *key, const json_t *value) {
    if (!value)
        return true;
    text_buffer text = {0};
    text_add_json(&text, value);
    bool set =
        !text.failed && json_object_set_new(metadata, key, json_stringn(text.data, text.size)) == 0;
    free(text.data);
    return set;
}

static bool fill_metadata(json_t *metadata, const message *parsed, error *err) {
    return (metadata && (!parsed->fields || json_object_update(metadata, parsed->fields) == 0) &&
            set_as_text(metadata, "params", parsed->params) &&
            set_as_text(metadata, "graph", parsed->graph) &&
            set_as_text(metadata, CONFIG_KEY, parsed->config)) ||
           FAIL_OUT_OF_MEMORY(err);
}

static bool drain(encoder *writer, char *target, error *err) {
    for (span piece; encoder_next(writer, &piece, err); target += piece.size) {
        if (piece.size == 0)
            return true;
        if (piece.data != target)
            memcpy(target, piece.data, piece.size);
    }
    return false;
}

static bundle *encode(composition *whole, store *owner, const char *name, json_t *metadata,
                      error *err) {
    encoder_options options = {.format = FORMAT_SAFETENSORS,
                               .tensors = whole->infos,
                               .tensor_count = whole->count,
                               .metadata = json_object_size(metadata) ? metadata : NULL};
    encoder *writer = encoder_create(&options, (value_source){decode_next, whole}, err);
    if (!writer)
        return NULL;
    file_sizes sizes = {.total = encoder_length(writer)};
    sizes.header = sizes.total - whole->data_bytes;
    bundle *made = bundle_allocate(owner, name, sizes, err);
    if (made) {
        whole->next_place = made->file + sizes.header;
        if (!bundle_charge(made, 0, err) || !drain(writer, made->file, err) ||
            !bundle_parse_header(&made, err)) {
            bundle_release(made);
            made = NULL;
        }
    }
    encoder_free(writer);
    return made;
}

static bundle *convert(store *owner, const char *name, const message *parsed, error *err) {
    composition whole = {0};
    json_t *metadata = json_object();
    bundle *made = NULL;
    if (fill_metadata(metadata, parsed, err) && gather(&whole, owner, parsed, err))
        made = encode(&whole, owner, name, metadata, err);
    for (size_t i = 0; i < whole.count; i++)
        bundle_release(whole.parts[i].lender);
    free(whole.parts);
    free(whole.infos);
    json_decref(metadata);
    return made;
}

static bundle *copy(store *owner, const char *name, span header, span data, error *err) {
    const file_sizes sizes = {size_add(header.size, data.size), header.size};
    bundle *made = bundle_allocate(owner, name, sizes, err);
    if (!made)
        return NULL;
    memcpy(made->file, header.data, header.size);
    if (!bundle_parse_header(&made, err) || !bundle_charge(made, 0, err)) {
        bundle_release(made);
        return NULL;
    }
    memcpy(made->file + made->sizes.header, data.data, data.size);
    return made;
}

/* Byte for byte, unless a config has to go into its header. */
static bundle *copy_safetensors(store *owner, const char *name, const message *parsed, error *err) {
    const span header = {parsed->file.data, message_values_offset(parsed->file)};
    const span data = span_after(parsed->file, header.size);
    if (!parsed->config_is_new)
        return copy(owner, name, header, data, err);
    message configured = *parsed;
    configured.metadata = json_object();
    text_buffer text = {.failed = !configured.metadata ||
                                  (parsed->metadata &&
                                   json_object_update(configured.metadata, parsed->metadata) != 0)};
    json_object_del(configured.metadata, CONFIG_KEY);
    text.failed |= !set_as_text(configured.metadata, CONFIG_KEY, parsed->config);
    safetensors_rewrite_header(&text, &configured, data.data);
    json_decref(configured.metadata);
    bundle *made = NULL;
    if (!text.failed || FAIL_OUT_OF_MEMORY(err))
        made = copy(owner, name, (span){text.data, text.size}, data, err);
    free(text.data);
    return made;
}

static bundle *take_onnx(store *owner, const char *name, message *model, error *err) {
    bundle *made = bundle_allocate(owner, name, (file_sizes){.total = model->file.size}, err);
    if (!made || !bundle_charge(made, model->held.bytes, err)) {
        bundle_release(made);
        return NULL;
    }
    memcpy(made->file, model->file.data, model->file.size);
    made->contents = message_keep(model);
    made->contents.file = bundle_file(made);
    return made;
}

bundle *bundle_compose(store *owner, const char *name, const bundle_source *source, error *err) {
    const message *parsed = source->parsed;
    bundle *made = source->onnx ? take_onnx(owner, name, source->onnx, err)
                   : parsed->format == FORMAT_SAFETENSORS
                       ? copy_safetensors(owner, name, parsed, err)
                       : convert(owner, name, parsed, err);
    if (made)
        bundle_seal(made);
    return made;
}
