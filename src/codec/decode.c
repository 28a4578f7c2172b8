/* Turns a wire tensor's values into a dense array. They go a block at a time through the tensor's
 * own dtype, so each encoding needs one reader and no knowledge of the target. */
#include "codec/decode.h"

#include <math.h>
#include <stdio.h>

#include "base/arith.h"
#include "codec/base64.h"
#include "codec/builder.h"
#include "codec/number.h"
#include "tensor/convert.h"

/* A multiple of 3, so that a block is whole groups of base64. */
enum { BLOCK = 768 };

typedef struct {
    const wire_tensor *tensor;
    dtype type;     /* Of the blocks. */
    size_t done;    /* Values in earlier blocks. */
    const char *at; /* In text. */
    checkpoint *point;
    error *err;
} value_reader;

static bool refuse_value(const value_reader *reader, size_t in_block, span text, dtype type) {
    shape index = shape_index(&reader->tensor->shape, reader->done + in_block);
    error_set(reader->err, ERR_INVALID_INPUT, NULL, "the value %.*s at %s is %s %s",
              span_quoted_length(text), text.data, shape_text(&index).text,
              dtype_is_float(type) ? "too large for" : "not a whole number in the range of",
              dtype_name(type));
    return blame_tensor(reader->tensor->name, reader->err);
}

static bool refuse_number(const value_reader *reader, size_t in_block, double value, dtype type) {
    char text[NUMBER_ROOM];
    return refuse_value(reader, in_block, span_between(text, number_write_f64(text, value)), type);
}

/* The text was checked when it was parsed, so only punctuation stands between values. NULL if the
 * checkpoint stops a long run of it. */
static inline const char *next_value(const value_reader *reader, const char *at, const char *end) {
    for (size_t run = 1; at < end && (*at <= ',' || *at == '[' || *at == ']'); at++, run++)
        if (run % CHECKPOINT_STRIDE == 0 &&
            !checkpoint_count(reader->point, CHECKPOINT_STRIDE, reader->err))
            return NULL;
    return at;
}

static inline bool is_number(const char *at) {
    return is_digit(at[*at == '-']);
}

/* Takes true, false, NaN, Infinity or -Infinity. */
static double take_word(const char **at, const char *end) {
    char first = **at;
    for (++*at; *at < end && (**at | 0x20) >= 'a' && (**at | 0x20) <= 'z';)
        ++*at;
    if (first == 't' || first == 'f')
        return first == 't';
    if (first == 'N')
        return NAN;
    return first == '-' ? -INFINITY : INFINITY;
}

static bool read_text_floats(value_reader *reader, void *block, size_t count) {
    const char *at = reader->at, *end = span_end(reader->tensor->values);
    double wide[BLOCK];
    for (size_t i = 0; i < count; i++) {
        const char *start = at = next_value(reader, at, end);
        if (!start)
            return false;
        if (!is_number(at)) {
            wide[i] = take_word(&at, end);
            continue;
        }
        wide[i] = number_read_float(&at, end, reader->type);
        if (isinf(wide[i]))
            return refuse_value(reader, i, span_between(start, at), reader->type);
    }
    reader->at = at;
    size_t bad = convert_values(block, reader->type, wide, DTYPE_F64, count);
    return bad == count || refuse_number(reader, bad, wide[bad], reader->type);
}

static bool read_text_integers(value_reader *reader, char *block, size_t count) {
    const char *end = span_end(reader->tensor->values);
    size_t size = dtype_size(reader->type);
    for (size_t i = 0; i < count; i++) {
        const char *start = reader->at = next_value(reader, reader->at, end);
        if (!start)
            return false;
        integer value = {.magnitude = *start == 't'};
        bool whole = is_number(start) ? number_read_integer(&reader->at, end, &value)
                                      : isfinite(take_word(&reader->at, end));
        if (!whole || !integer_fits(value, reader->type))
            return refuse_value(reader, i, span_between(start, reader->at), reader->type);
        int64_t bits = integer_bits(value);
        memcpy(block + i * size, &bits, size);
    }
    return true;
}

static void gather_column_major(const value_reader *reader, char *block, size_t count) {
    const shape *of = &reader->tensor->shape;
    shape index = shape_index(of, reader->done);
    size_t size = dtype_size(reader->type), offset = 0, strides[MAX_RANK] = {0};
    for (int axis = 0; axis < of->rank; axis++) {
        strides[axis] = axis == 0 ? size : strides[axis - 1] * (size_t)of->dim[axis - 1];
        offset += strides[axis] * (size_t)index.dim[axis];
    }
    for (size_t i = 0; i < count; i++) {
        memcpy(block + i * size, reader->tensor->values.data + offset, size);
        for (int axis = of->rank - 1; axis >= 0; axis--) {
            offset += strides[axis];
            if (++index.dim[axis] < of->dim[axis])
                break;
            offset -= strides[axis] * (size_t)of->dim[axis];
            index.dim[axis] = 0;
        }
    }
}

static void reverse_bytes(char *block, size_t size, size_t count) {
    for (char *value = block; value < block + count * size; value += size) {
        for (size_t low = 0, high = size - 1; low < high; low++, high--) {
            char byte = value[low];
            value[low] = value[high];
            value[high] = byte;
        }
    }
}

static bool read_block(value_reader *reader, char *block, size_t count) {
    const wire_tensor *tensor = reader->tensor;
    size_t size = dtype_size(reader->type);
    if (tensor->encoding == VALUES_TEXT)
        return dtype_is_float(reader->type) ? read_text_floats(reader, block, count)
                                            : read_text_integers(reader, block, count);
    if (tensor->encoding == VALUES_BASE64)
        base64_decode(block, count * size, tensor->values.data + reader->done * size / 3 * 4);
    else if (tensor->column_major)
        gather_column_major(reader, block, count);
    else
        memcpy(block, tensor->values.data + reader->done * size, count * size);
    if (tensor->big_endian)
        reverse_bytes(block, size, count);
    return true;
}

static bool convert(const value_reader *reader, void *target, dtype type, const void *values,
                    size_t count) {
    size_t bad = convert_values(target, type, values, reader->type, count);
    return bad == count || refuse_number(reader, bad, value_at(values, reader->type, bad), type);
}

static bool is_plain(const wire_tensor *tensor) {
    return tensor->encoding == VALUES_BINARY && !tensor->big_endian && !tensor->column_major;
}

const void *wire_tensor_in_place(const wire_tensor *tensor, dtype type) {
    bool usable = is_plain(tensor) && tensor->dtype == type &&
                  (uintptr_t)tensor->values.data % dtype_size(type) == 0;
    return usable ? tensor->values.data : NULL;
}

static bool decode_block(value_reader *reader, char *target, dtype type, size_t count) {
    if (is_plain(reader->tensor))
        return convert(reader, target, type,
                       reader->tensor->values.data + reader->done * dtype_size(reader->type),
                       count);
    if (reader->type == type)
        return read_block(reader, target, count);
    _Alignas(double) char block[BLOCK * sizeof(double)];
    return read_block(reader, block, count) && convert(reader, target, type, block, count);
}

bool wire_tensor_visit(const wire_tensor *tensor, block_visitor *visit, void *context,
                       checkpoint *point, error *err) {
    value_reader reader = {.tensor = tensor,
                           .type = tensor->dtype,
                           .at = tensor->values.data,
                           .point = point,
                           .err = err};
    _Alignas(double) char block[BLOCK * sizeof(double)];
    size_t total = (size_t)shape_count(&tensor->shape);
    for (; reader.done < total; reader.done += BLOCK) {
        size_t count = min_size(BLOCK, total - reader.done);
        const char *text = reader.at;
        if (!read_block(&reader, block, count) || !visit(context, block, reader.done, count, err) ||
            !checkpoint_count(point, count * dtype_size(reader.type) + (size_t)(reader.at - text),
                              err))
            return false;
    }
    return true;
}

bool wire_tensor_check_readable(const wire_tensor *tensor, error *err) {
    if (tensor->encoding != VALUES_OPAQUE)
        return true;
    error_set(err, ERR_INVALID_INPUT, NULL,
              "its dtype is %s (%s), which a bundle can keep but no job can read; convert it to "
              "float32, float16 or bfloat16",
              tensor->opaque_dtype->name, tensor->opaque_dtype->safetensors);
    return blame_tensor(tensor->name, err);
}

bool wire_tensor_decode(const wire_tensor *tensor, dtype type, void *target, error *err) {
    return wire_tensor_decode_paced(tensor, type, target, NULL, err);
}

bool wire_tensor_decode_paced(const wire_tensor *tensor, dtype type, void *target,
                              checkpoint *point, error *err) {
    if (tensor->encoding == VALUES_ABSENT || tensor->encoding == VALUES_REF) {
        error_set(err, ERR_INVALID_INPUT, NULL, "it has no values: give \"data\" or \"base64\"");
        return blame_tensor(tensor->name, err);
    }
    if (!wire_tensor_check_readable(tensor, err))
        return false;
    value_reader reader = {.tensor = tensor,
                           .type = tensor->dtype == DTYPE_NONE ? type : tensor->dtype,
                           .at = tensor->values.data,
                           .point = point,
                           .err = err};
    size_t total = (size_t)shape_count(&tensor->shape);
    for (; reader.done < total; reader.done += BLOCK) {
        size_t count = min_size(BLOCK, total - reader.done);
        const char *text = reader.at;
        if (!decode_block(&reader, (char *)target + reader.done * dtype_size(type), type, count) ||
            !checkpoint_count(point, count * dtype_size(type) + (size_t)(reader.at - text), err))
            return false;
    }
    return true;
}
