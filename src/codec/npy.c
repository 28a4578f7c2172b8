/* A magic string, a version, a length, then a Python dict of that length and the values:
 *
 *     {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
 */
#include "codec/npy.h"

#include <stdio.h>

#include "base/arith.h"
#include "codec/json_data.h"
#include "codec/word.h"

#define MAGIC "\x93NUMPY"
enum { MAGIC_SIZE = sizeof MAGIC - 1, LENGTH_AT = MAGIC_SIZE + 2, ALIGNMENT = 64 };

static const char *const type_codes[DTYPE_COUNT] = {
    [DTYPE_F16] = "f2", [DTYPE_F32] = "f4", [DTYPE_F64] = "f8", [DTYPE_BOOL] = "b1",
    [DTYPE_U8] = "u1",  [DTYPE_I8] = "i1",  [DTYPE_U16] = "u2", [DTYPE_I16] = "i2",
    [DTYPE_U32] = "u4", [DTYPE_I32] = "i4", [DTYPE_U64] = "u8", [DTYPE_I64] = "i8",
};

bool npy_recognise(span file) {
    return span_starts_with(file, MAGIC);
}

static bool expected(const scanner *scan, const char *what) {
    return FAIL(scan->err, ERR_MALFORMED_BODY, NULL, "the .npy header needs %s at byte %zu", what,
                (size_t)(scan->at - scan->start));
}

static bool read_string(scanner *scan, span *text) {
    char quote = scan_peek(scan);
    const char *close = quote == '\'' || quote == '"'
                            ? memchr(scan->at + 1, quote, (size_t)(scan->end - scan->at - 1))
                            : NULL;
    if (!close)
        return expected(scan, "a string");
    *text = span_between(scan->at + 1, close);
    scan->at = close + 1;
    return true;
}

static const char *unsupported_kind(span code) {
    switch (code.size > 0 ? code.data[0] : '\0') {
    case 'O':
        return "pickled Python objects";
    case 'c':
        return "complex numbers";
    case 'S':
    case 'U':
        return "strings";
    case 'M':
    case 'm':
        return "dates or times";
    case 'V':
        return "structured records or raw bytes";
    case 'f':
        return "long doubles";
    default:
        return "an unknown type";
    }
}

static bool read_descr(scanner *scan, wire_tensor *tensor) {
    const char *advice = "save a plain array of floats, integers or booleans";
    if (scan_peek(scan) == '[')
        return FAIL(scan->err, ERR_INVALID_INPUT, NULL,
                    "the .npy file holds a structured array; %s", advice);
    span descr;
    if (!read_string(scan, &descr))
        return false;
    bool has_order = descr.size > 0 && strchr("<>|=", descr.data[0]);
    span code = span_after(descr, has_order);
    for (dtype type = 0; type < DTYPE_COUNT; type++) {
        if (type_codes[type] && span_equals(code, type_codes[type])) {
            tensor->dtype = type;
            tensor->big_endian = descr.data[0] == '>' && dtype_size(type) > 1;
            return true;
        }
    }
    return FAIL(scan->err, ERR_INVALID_INPUT, NULL, "the .npy file holds %s ('%.*s'); %s",
                unsupported_kind(code), span_quoted_length(descr), descr.data, advice);
}

static bool read_order(scanner *scan, wire_tensor *tensor) {
    tensor->column_major = scan_word(scan, "True");
    return tensor->column_major || scan_word(scan, "False") || expected(scan, "True or False");
}

static bool read_shape(scanner *scan, wire_tensor *tensor) {
    shape *out = &tensor->shape;
    if (!scan_word(scan, "("))
        return expected(scan, "a tuple of sizes");
    for (out->rank = 0; !scan_word(scan, ")"); out->rank++) {
        int64_t size;
        if (!scan_count(scan, &size))
            return expected(scan, "a size");
        if (out->rank == MAX_RANK)
            return refuse_rank(scan->err);
        out->dim[out->rank] = size;
        scan_word(scan, "L"); /* As Python 2 wrote. */
        if (!scan_word(scan, ",") && scan_peek(scan) != ')')
            return expected(scan, "',' or ')'");
    }
    return true;
}

static bool read_dict(scanner *scan, wire_tensor *tensor) {
    struct {
        const char *key;
        bool (*read)(scanner *, wire_tensor *);
    } unread[] = {{"descr", read_descr}, {"fortran_order", read_order}, {"shape", read_shape}};
    if (!scan_word(scan, "{"))
        return expected(scan, "'{'");
    for (size_t left = COUNT_OF(unread); left > 0; left--) {
        span key;
        if (!read_string(scan, &key))
            return false;
        size_t i = 0;
        while (i < left && !span_equals(key, unread[i].key))
            i++;
        if (i == left || !scan_word(scan, ":"))
            return expected(scan, "each of descr, fortran_order and shape once");
        if (!unread[i].read(scan, tensor))
            return false;
        unread[i] = unread[left - 1];
        if (!scan_word(scan, ",") && left > 1)
            return expected(scan, "','");
    }
    return scan_word(scan, "}") || expected(scan, "'}'");
}

static bool find_header(span file, span *header, error *err) {
    if (!npy_recognise(file))
        return FAIL(err, ERR_MALFORMED_BODY, NULL, "a .npy file has \\x93NUMPY at byte 0");
    unsigned version = file.size > MAGIC_SIZE ? (unsigned char)file.data[MAGIC_SIZE] : 1;
    if (version < 1 || version > 3)
        return FAIL(err, ERR_MALFORMED_BODY, NULL,
                    "the .npy version at byte %d must be 1, 2 or 3, but is %u", MAGIC_SIZE,
                    version);
    size_t start = LENGTH_AT + (version == 1 ? 2 : 4);
    size_t length = file.size < start ? 0 : word_load(file.data + LENGTH_AT, file.data + start);
    if (start + length > file.size)
        return FAIL(err, ERR_MALFORMED_BODY, NULL,
                    "the .npy file is cut short inside its header, at byte %zu", file.size);
    *header = (span){file.data + start, length};
    return true;
}

bool npy_parse(wire_tensor *tensor, span file, error *err) {
    span header;
    if (!find_header(file, &header, err))
        return false;
    scanner scan = {.start = file.data, .at = header.data, .end = span_end(header), .err = err};
    if (!read_dict(&scan, tensor))
        return false;
    tensor->encoding = VALUES_BINARY;
    tensor->values = span_between(span_end(header), span_end(file));
    size_t needed = shape_bytes(&tensor->shape, tensor->dtype);
    return needed == tensor->values.size ||
           FAIL(err, ERR_MALFORMED_BODY, NULL,
                "shape %s of %s needs %zu bytes, but the .npy file has %zu after its header",
                shape_text(&tensor->shape).text, dtype_name(tensor->dtype), needed,
                tensor->values.size);
}

size_t npy_write_header(char header[NPY_HEADER_ROOM], const tensor_info *tensor) {
    const size_t start = LENGTH_AT + 2;
    shape_string sizes = shape_text(&tensor->shape);
    int length =
        snprintf(header + start, NPY_HEADER_ROOM - start,
                 "{'descr': '%c%s', 'fortran_order': False, 'shape': (%.*s%s), }",
                 dtype_size(tensor->dtype) == 1 ? '|' : '<', type_codes[tensor->dtype],
                 (int)strlen(sizes.text) - 2, sizes.text + 1, tensor->shape.rank == 1 ? "," : "");
    size_t used = start + (size_t)length, size = size_round_up(used + 1, ALIGNMENT);
    memset(header + used, ' ', size - used);
    header[size - 1] = '\n';
    memcpy(header, MAGIC "\x01\x00", LENGTH_AT);
    memcpy(header + LENGTH_AT, &(uint16_t){(uint16_t)(size - start)}, 2);
    return size;
}
