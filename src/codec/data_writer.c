#include "codec/data_writer.h"

#include "base/arith.h"
#include "codec/number.h"
#include "codec/slice.h"

/* An empty tensor with more rows than this is written flat: no limit on results would stop it. */
enum { MAX_EMPTY_ROWS = 4096 };

static void add_repeated(text_buffer *text, const char *piece, int count) {
    for (int i = 0; i < count; i++)
        text_add(text, piece);
}

static void add_empty_rows(text_buffer *text, const int64_t *sizes) {
    text_add(text, "[");
    for (int64_t i = 0; i < sizes[0]; i++) {
        text_add(text, i > 0 ? "," : "");
        add_empty_rows(text, sizes + 1);
    }
    text_add(text, "]");
}

static bool has_few_empty_rows(const shape *empty) {
    int64_t rows = 1;
    for (int axis = 0; empty->dim[axis] > 0; axis++)
        rows = count_mul(rows, empty->dim[axis]);
    return rows <= MAX_EMPTY_ROWS;
}

void data_writer_begin(data_writer *writer, const tensor_info *tensor, bool nested,
                       text_buffer *text) {
    int64_t count = shape_count(&tensor->shape);
    nested = nested && (count > 0 || has_few_empty_rows(&tensor->shape));
    *writer = (data_writer){.dtype = tensor->dtype,
                            .nesting = nested ? tensor->shape : (shape){1, {count}},
                            .left = (size_t)count};
    if (count == 0)
        add_empty_rows(text, writer->nesting.dim);
    else
        add_repeated(text, "[", writer->nesting.rank);
}

/* Each is followed by a comma. */
static char *write_values(char *at, const char *values, dtype type, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (type == DTYPE_F32) {
            float value;
            memcpy(&value, values + i * sizeof value, sizeof value);
            at = number_write_f32(at, value);
        } else {
            at = number_write_value(at, values + i * dtype_size(type), type);
        }
        *at++ = ',';
    }
    return at;
}

/* Moves on by `count` values within a row, and gives the number of arrays that this ends. */
static int advance(data_writer *writer, size_t count) {
    int ended = 0;
    int64_t step = (int64_t)count;
    for (int axis = writer->nesting.rank - 1; axis >= 0; axis--, ended++, step = 1) {
        writer->index[axis] += step;
        if (writer->index[axis] < writer->nesting.dim[axis])
            break;
        writer->index[axis] = 0;
    }
    writer->left -= count;
    return ended;
}

void data_writer_add(data_writer *writer, span *values, text_buffer *text, size_t limit) {
    int last = writer->nesting.rank - 1;
    size_t size = dtype_size(writer->dtype);
    size_t in_row = last < 0 ? 1 : (size_t)(writer->nesting.dim[last] - writer->index[last]);
    size_t fitting = limit > text->size ? (limit - text->size) / NUMBER_ROOM : 0;
    size_t count = min_size(min_size(in_row, values->size / size), max_size(fitting, 1));
    if (!text_reserve(text, count * NUMBER_ROOM))
        return;
    char *end = write_values(text->data + text->size, values->data, writer->dtype, count);
    text->size = (size_t)(end - text->data) - 1;
    *values = span_after(*values, count * size);
    int ended = advance(writer, count);
    add_repeated(text, "]", ended);
    if (writer->left > 0) {
        text_add(text, ",");
        add_repeated(text, "[", ended);
    }
}
