/* The formats' names, and header values of the form `token; name=value; name="value"`, in any
 * letter case. */
#ifndef CONVD_CODEC_MEDIA_TYPE_H
#define CONVD_CODEC_MEDIA_TYPE_H

#include "codec/message.h"

#define MEDIA_JSON "application/json"
#define MEDIA_SAFETENSORS "application/x-safetensors"
#define MEDIA_ONNX "application/x-onnx"
#define MEDIA_NPY "application/x-npy"

typedef struct {
    const char *name; /* As ?format= has it; NULL if a result can't be asked for in it. */
    const char *title, *media_type;
    const char *extensions[3]; /* Besides the name. */
} file_format;

extern const file_format file_formats[FORMAT_COUNT];

#define FORMAT_NAMES "json, safetensors, npy, npz, csv, jpeg, png, tiff, wav or flac"

/* By its name or an extension, in any letter case. FORMAT_UNKNOWN if there is none. */
wire_format format_named(span name);
wire_format format_of_path(span path);

/* Whether it ends in .csv, .tsv or .txt. */
bool names_text_matrix(span path);

/* Whether trimmed text in such a file is a tensor in JSON instead. A header may start with a
 * bracket. */
bool text_may_be_json_tensor(span text);

static inline bool format_holds_several(wire_format format) {
    return format == FORMAT_JSON || format == FORMAT_SAFETENSORS || format == FORMAT_NPZ;
}

/* Both refuse a result that the format can't hold. */
bool format_check_one_tensor(wire_format format, const tensor_info *tensors, size_t count,
                             error *err);
bool format_check_numpy_dtype(wire_format format, dtype type, error *err);

/* False for a type that is none of ours. FORMAT_UNKNOWN for one that says nothing. */
bool media_type_format(span value, wire_format *format);

/* Finds a parameter. Its quotes are dropped, but any backslashes are left in. */
bool header_parameter(span value, const char *name, span *found);

#endif
