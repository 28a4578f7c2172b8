/* A parsed body: named tensors plus params, whatever format they came in.
 *
 * Parsing finds each tensor's dtype and shape and checks its structure, but converts no values: the
 * job's dtype is known only afterwards. A message points into its body, which must outlive it. */
#ifndef CONVD_CODEC_MESSAGE_H
#define CONVD_CODEC_MESSAGE_H

#include <jansson.h>

#include "base/checkpoint.h"
#include "base/span.h"
#include "tensor/shape.h"

enum { MAX_TENSORS = 65536, MAX_JSON_NESTING = 32, MAX_SAFETENSORS_HEADER = 16 << 20 };

/* Where a file's metadata holds a model's config, as text. */
#define CONFIG_KEY "convd_config"

typedef enum {
    FORMAT_UNKNOWN, /* The bytes decide. */
    FORMAT_JSON,
    FORMAT_SAFETENSORS,
    FORMAT_MULTIPART,
    FORMAT_NPY,
    FORMAT_INFERENCE, /* The Open Inference Protocol, with Triton's binary extension. */
    FORMAT_ONNX, /* Only for a bundle. message_parse finds its `file`, and onnx_load reads that. */
    /* The rest are those of codec/media/. */
    FORMAT_JPEG,
    FORMAT_PNG,
    FORMAT_TIFF,
    FORMAT_WAV,
    FORMAT_FLAC,
    FORMAT_CSV,
    FORMAT_NPZ,
    FORMAT_COUNT
} wire_format;

static inline bool format_is_media(wire_format format) {
    return format >= FORMAT_JPEG;
}

static inline bool format_is_image(wire_format format) {
    return format >= FORMAT_JPEG && format <= FORMAT_TIFF;
}

static inline bool format_is_sound(wire_format format) {
    return format == FORMAT_WAV || format == FORMAT_FLAC;
}

static inline bool format_has_samples(wire_format format) {
    return format_is_image(format) || format_is_sound(format);
}

typedef struct media_file media_file;

typedef enum {
    VALUES_ABSENT, /* Only a shape, as a plan allows. */
    VALUES_BINARY,
    VALUES_TEXT,
    VALUES_BASE64,
    VALUES_FILE,  /* An image or a sound, which media_decode reads. */
    VALUES_REF,   /* `ref` names a stored tensor; dtype and shape are unset. */
    VALUES_OPAQUE /* Bytes of `opaque_dtype`; dtype is unset. */
} value_encoding;

/* A type that safetensors has, and that no job can read. */
typedef struct {
    const char *safetensors, *name;
    size_t bits;
} opaque_dtype;

typedef struct {
    const char *name;
    dtype dtype; /* DTYPE_NONE for JSON data without one. */
    shape shape;
    value_encoding encoding;
    span values;
    const char *ref;
    const media_file *file; /* If it came as an image or a sound. */
    const opaque_dtype *opaque_dtype;
    size_t integer_digits; /* In text: of the longest number that is written as an integer. */
    bool big_endian, column_major; /* As .npy allows. */
    size_t position;               /* The byte of the body where it is named. */
} wire_tensor;

typedef struct onnx_model onnx_model;

/* A part of a form that may be an ONNX model's external data. */
typedef struct {
    const char *name, *file_name;
    span content;
} data_part;

typedef struct {
    wire_format format;
    wire_tensor *tensors; /* Names are unique. A tensor given as null is left out. */
    size_t tensor_count;
    const char **null_names; /* Those left out, so that a misspelt one can still be refused. */
    size_t null_count;
    /* An object, or NULL. Bare NaN, Infinity and -Infinity have become strings. */
    json_t *params;
    json_t *fields; /* Plain multipart fields, an object of strings to read as a query; or NULL. */
    json_t *graph;  /* Or NULL. */
    json_t *config; /* A model's; or NULL. */
    json_t *metadata; /* A safetensors file's whole __metadata__, or NULL. */
    /* Its safetensors header has a spelling that the safetensors library refuses. */
    bool nonstandard;
    onnx_model *onnx; /* From onnx_load; or NULL. */
    /* It is one file, which doesn't name its tensor. That is called "input" for now. */
    bool is_unnamed;
    span file;          /* The safetensors or ONNX file that it is, which may be a form's part. */
    bool config_is_new; /* It came beside that file, as these did. */
    data_part *parts;
    size_t part_count;

    struct { /* The codec's own. */
        const wire_tensor **by_name;
        struct message_block *blocks;
        size_t body_size, bytes, charged;
        size_t decoded, max_decoded; /* The body's size with its files decoded. */
        bool budgeted, cut_short;
        checkpoint *checkpoint;
    } held;
} message;

typedef struct {
    const char *content_type; /* May be NULL. */
    /* Set for a checkpoint, whose __metadata__.params need not be a job's. */
    bool ignore_metadata_params;
    /* Set for a bundle, which may be a model with a config. */
    bool takes_config;
    /* Set where a tensor may be VALUES_OPAQUE, rather than be refused. */
    bool keep_opaque;
    /* Set where tensors may have any name, so that numbers in a form are never a param. */
    bool any_names;
    /* Set for a response, whose JSON has its tensors under "outputs". */
    bool response;
    /* Set where images and sounds may stay VALUES_FILE, rather than be decoded at once. */
    bool keep_files;
    /* The most that the body may hold with its files decoded; 0 for no limit. */
    size_t max_decoded;
    /* Charges what a large message holds besides its body to the budget, until message_free. */
    bool budgeted;
    /* May pause or stop the parsing, or be NULL. */
    checkpoint *checkpoint;
} message_options;

/* Call message_free whether or not it succeeds. */
bool message_parse(message *out, span body, const message_options *options, error *err);
void message_free(message *parsed);

/* Takes over a message that points to no body, and gives back what it took of the budget. */
message message_keep(message *parsed);

/* Where the values start in a body that begins with these bytes; 0 if they don't say. */
size_t message_values_offset(span start);

/* What a budgeted message and its body take of the budget; 0 for any other. */
size_t message_charge(const message *parsed);

/* NULL if there is none. Takes time logarithmic in the number of tensors. */
const wire_tensor *message_find(const message *parsed, const char *name);

static inline const char *wire_tensor_dtype_name(const wire_tensor *tensor) {
    return tensor->opaque_dtype ? tensor->opaque_dtype->name : dtype_name(tensor->dtype);
}

/* Refuses VALUES_OPAQUE. */
bool wire_tensor_check_readable(const wire_tensor *tensor, error *err);

/* Changes the float type `*type` to float64 if it would round one of the tensor's integers, typed
 * or written as such in JSON. Refuses one that float64 would round too. `point` may be NULL. */
bool wire_tensor_fit_integers(const wire_tensor *tensor, dtype *type, checkpoint *point,
                              error *err);

/* The values where they arrived, if they are already aligned row-major `type`; else NULL. */
const void *wire_tensor_in_place(const wire_tensor *tensor, dtype type);

/* Writes the values, row-major, to `target`. `type` is a float type, DTYPE_I64 or the tensor's own.
 * Refuses a value that `type`, or the tensor's own dtype, can't hold. */
bool wire_tensor_decode(const wire_tensor *tensor, dtype type, void *target, error *err);

/* The same, passing a checkpoint on the way. */
bool wire_tensor_decode_paced(const wire_tensor *tensor, dtype type, void *target,
                              checkpoint *point, error *err);

#endif
