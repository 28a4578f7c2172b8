/* Writes one tensor's values as a JSON array, flat or nested, a few at a time. */
#ifndef CONVD_CODEC_DATA_WRITER_H
#define CONVD_CODEC_DATA_WRITER_H

#include "codec/text_buffer.h"

typedef struct {
    dtype dtype;
    shape nesting;
    int64_t index[MAX_RANK]; /* Of the next value. */
    size_t left;             /* The array is closed when this reaches 0. */
} data_writer;

/* Opens the array, or writes all of an empty one. */
void data_writer_begin(data_writer *writer, const tensor_info *tensor, bool nested,
                       text_buffer *text);

/* Takes values off the front of `values`: at least one, and as many as surely keep the text within
 * `limit` bytes. */
void data_writer_add(data_writer *writer, span *values, text_buffer *text, size_t limit);

#endif
