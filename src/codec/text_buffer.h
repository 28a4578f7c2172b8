/* Text that grows as it is written. After a failed allocation the rest is dropped, so a writer
 * checks `failed` once, at its end. */
#ifndef CONVD_CODEC_TEXT_BUFFER_H
#define CONVD_CODEC_TEXT_BUFFER_H

#include <jansson.h>

#include "base/span.h"
#include "tensor/shape.h"

typedef struct {
    char *data; /* For the owner to free. */
    size_t size, capacity;
    bool failed;
} text_buffer;

/* Makes room for `bytes` more. */
bool text_reserve(text_buffer *text, size_t bytes);

void text_add_bytes(text_buffer *text, span bytes);
void text_add(text_buffer *text, const char *plain);
void text_add_count(text_buffer *text, uint64_t count);

/* These add JSON. */
void text_add_string(text_buffer *text, const char *utf8);
void text_add_shape(text_buffer *text, const shape *of);

/* Use it in place of json_dumps, which can drop a key silently when an allocation fails. */
void text_add_json(text_buffer *text, const json_t *value);

#endif
