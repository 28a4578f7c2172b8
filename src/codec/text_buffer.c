#include "codec/text_buffer.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "codec/number.h"
#include "codec/slice.h"

bool text_reserve(text_buffer *text, size_t bytes) {
    if (text->failed || (text->data && text->capacity - text->size >= bytes))
        return !text->failed;
    size_t capacity = max_size(size_add(text->size, bytes), max_size(2 * text->capacity, 512));
    char *data = realloc(text->data, capacity);
    text->failed = !data;
    if (data) {
        text->data = data;
        text->capacity = capacity;
    }
    return !text->failed;
}

void text_add_bytes(text_buffer *text, span bytes) {
    if (bytes.size > 0 && text_reserve(text, bytes.size)) {
        memcpy(text->data + text->size, bytes.data, bytes.size);
        text->size += bytes.size;
    }
}

void text_add(text_buffer *text, const char *plain) {
    text_add_bytes(text, span_of(plain));
}

void text_add_count(text_buffer *text, uint64_t count) {
    char digits[NUMBER_ROOM];
    text_add_bytes(text, span_between(digits, number_write_u64(digits, count)));
}

void text_add_string(text_buffer *text, const char *utf8) {
    text_add(text, "\"");
    for (;; utf8++) {
        const char *plain = utf8;
        while ((unsigned char)*utf8 >= ' ' && *utf8 != '"' && *utf8 != '\\')
            utf8++;
        text_add_bytes(text, span_between(plain, utf8));
        if (*utf8 == '\0')
            break;
        char escape[8];
        snprintf(escape, sizeof escape, *utf8 < ' ' ? "\\u%04x" : "\\%c", (unsigned char)*utf8);
        text_add(text, escape);
    }
    text_add(text, "\"");
}

void text_add_shape(text_buffer *text, const shape *of) {
    text_add(text, "[");
    for (int axis = 0; axis < of->rank; axis++) {
        text_add(text, axis > 0 ? "," : "");
        text_add_count(text, (uint64_t)of->dim[axis]);
    }
    text_add(text, "]");
}

static int add_dumped(const char *bytes, size_t size, void *text) {
    text_add_bytes(text, (span){bytes, size});
    return 0;
}

void text_add_json(text_buffer *text, const json_t *value) {
    if (json_dump_callback(value, add_dumped, text, JSON_COMPACT | JSON_ENCODE_ANY) != 0)
        text->failed = true;
}
