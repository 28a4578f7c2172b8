/* Tensors from files. The bytes decide which kind a file is, but for a text matrix. An image or a
 * sound stays VALUES_FILE. */
#ifndef CONVCTL_INPUT_FILE_H
#define CONVCTL_INPUT_FILE_H

#include "codec/media/file.h"
#include "convd/client.h"

typedef struct {
    const char *path;
    span bytes;
    message contents; /* A job, a result, a checkpoint or a graph; or else one tensor. */
    bool is_bare;     /* The file doesn't name its tensor. */
} input_file;

/* "-" is standard input. */
span input_file_bytes(const char *path);

/* `name` is what a bare tensor is called. */
input_file *input_file_read(const char *path, const char *name);

/* The same for JSON from the command line. */
input_file *input_file_from_text(const char *text, const char *name);

/* Whether an argument's value names a file, as @FILE or by its extension. */
bool names_file(const char *value);

/* Reads FILE or FILE:TENSOR, and gives its one tensor, or else the one called `name`. */
wire_tensor *input_file_pick(const char *value, const char *name, const input_file **from);

/* Decodes an image or a sound here, rather than in the daemon. */
void decode_samples(wire_tensor *tensor, media_view view);

/* It points to the same values. */
wire_tensor wire_tensor_of(const convd_tensor *tensor);

/* The values as an aligned row-major array, in a type that wire_tensor_decode takes. */
const void *tensor_values(const wire_tensor *tensor, dtype type);

#endif
