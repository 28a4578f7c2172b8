#include "codec/json_data.h"

#include <inttypes.h>

#include "codec/number.h"

enum { UNKNOWN = -1 };

typedef struct {
    json_data *data; /* Its rank and sizes are UNKNOWN until the first of each is seen. */
    shape index;     /* Of the item being read; its rank is the depth. */
} data_walk;

bool refuse_rank(error *err) {
    return FAIL(err, ERR_TOO_LARGE, NULL,
                "a tensor's rank may be %d, a fixed limit, and this one's is %d or more", MAX_RANK,
                MAX_RANK + 1);
}

static bool refuse_item(scanner *scan, const data_walk *walk) {
    const char *start = scan->at;
    const char *kind = scan_kind(scan);
    if (!scan_skip(scan))
        return false;
    span item = span_between(start, scan->at);
    error_set(scan->err, ERR_INVALID_INPUT, NULL, "expected a number at %s, but found %s",
              shape_text(&walk->index).text, kind);
    if (*start == 'n')
        error_append(scan->err, "; JSON.stringify turns NaN and infinities into null, so send "
                                "those as \"NaN\", \"Infinity\" and \"-Infinity\"");
    if (*start == '"')
        error_append(scan->err,
                     ", %.*s; the only strings allowed are \"NaN\", \"Infinity\" and \"-Infinity\"",
                     span_quoted_length(item), item.data);
    return false;
}

static bool refuse_depth(scanner *scan, const data_walk *walk, const char *expected) {
    return FAIL(scan->err, ERR_INVALID_INPUT, NULL,
                "the array is ragged: expected %s at %s, like those before it, but found %s",
                expected, shape_text(&walk->index).text, scan_kind(scan));
}

static bool read_number(scanner *scan, data_walk *walk) {
    scanner before = *scan;
    const char *end = number_scan(scan->at, scan->end, &walk->data->integer_digits);
    if (end)
        scan->at = end;
    else if (scan_word(scan, "true") || scan_word(scan, "false"))
        walk->data->has_booleans = true;
    else if (!scan_non_finite(scan))
        return refuse_item(scan, walk);
    shape *nesting = &walk->data->nesting;
    if (nesting->rank == UNKNOWN)
        nesting->rank = walk->index.rank;
    return nesting->rank == walk->index.rank || refuse_depth(&before, walk, "an array");
}

/* Nearly all of a large body goes through this loop. It takes each ", number" that follows, and
 * leaves anything unusual to the general code. */
static int64_t skip_more_numbers(scanner *scan, json_data *data) {
    const char *at = scan->at, *end = scan->end, *horizon = scan_horizon(scan);
    int64_t count = 0;
    size_t integer_digits = data->integer_digits;
    while (at < horizon && *at == ',') {
        const char *next = at + 1;
        while (next < horizon && is_space(*next))
            next++;
        next = number_scan(next, end, &integer_digits);
        if (!next)
            break;
        at = next;
        count++;
    }
    scan->at = at;
    data->integer_digits = integer_digits;
    return count;
}

static bool read_level(scanner *scan, data_walk *walk);

static bool read_item(scanner *scan, void *context) {
    data_walk *walk = context;
    if (!read_level(scan, walk))
        return false;
    bool innermost = walk->index.rank == walk->data->nesting.rank;
    walk->index.dim[walk->index.rank - 1] +=
        1 + (innermost ? skip_more_numbers(scan, walk->data) : 0);
    return true;
}

static bool read_array(scanner *scan, data_walk *walk) {
    shape *nesting = &walk->data->nesting;
    int axis = walk->index.rank;
    if (axis == nesting->rank)
        return refuse_depth(scan, walk, "a number");
    if (axis == MAX_RANK)
        return refuse_rank(scan->err);
    walk->index.dim[walk->index.rank++] = 0;
    if (!scan_array(scan, read_item, walk))
        return false;
    int64_t length = walk->index.dim[--walk->index.rank];
    if (nesting->rank == UNKNOWN)
        nesting->rank = axis + 1;
    if (nesting->dim[axis] == UNKNOWN)
        nesting->dim[axis] = length;
    if (nesting->dim[axis] != length)
        return FAIL(scan->err, ERR_INVALID_INPUT, NULL,
                    "the array is ragged: the row at %s has length %" PRId64
                    ", but those before it have length %" PRId64,
                    shape_text(&walk->index).text, length, nesting->dim[axis]);
    return true;
}

static bool read_level(scanner *scan, data_walk *walk) {
    return scan_peek(scan) == '[' ? read_array(scan, walk) : read_number(scan, walk);
}

bool scan_data(scanner *scan, json_data *data) {
    scan_peek(scan);
    *data = (json_data){.text.data = scan->at, .nesting.rank = UNKNOWN};
    for (int axis = 0; axis < MAX_RANK; axis++)
        data->nesting.dim[axis] = UNKNOWN;
    if (!read_level(scan, &(data_walk){.data = data}))
        return false;
    for (int axis = data->nesting.rank; axis < MAX_RANK; axis++)
        data->nesting.dim[axis] = 0;
    data->text = span_between(data->text.data, scan->at);
    return true;
}

/* Nesting can't show the axes after an empty one. */
static bool is_nested_to(const shape *nesting, const shape *wanted) {
    shape visible = *wanted;
    if (shape_count(nesting) == 0 && nesting->rank < visible.rank)
        visible.rank = nesting->rank;
    return shape_equal(nesting, &visible);
}

bool json_data_attach(const json_data *data, wire_tensor *tensor, error *err) {
    int64_t count = shape_count(&tensor->shape);
    if (data->has_booleans && tensor->dtype != DTYPE_BOOL)
        return FAIL(err, ERR_INVALID_INPUT, NULL,
                    "expected numbers, but found true or false, which need \"dtype\": \"bool\"");
    if (data->nesting.rank <= 1 && shape_count(&data->nesting) != count)
        return FAIL(err, ERR_INVALID_INPUT, NULL,
                    "shape %s needs %s%" PRId64 " values, but data has %" PRId64,
                    shape_text(&tensor->shape).text, count == INT64_MAX ? "over " : "", count,
                    shape_count(&data->nesting));
    if (data->nesting.rank > 1 && !is_nested_to(&data->nesting, &tensor->shape))
        return FAIL(err, ERR_INVALID_INPUT, NULL,
                    "data must be flat or nested to the shape %s, but is nested as %s",
                    shape_text(&tensor->shape).text, shape_text(&data->nesting).text);
    tensor->encoding = VALUES_TEXT;
    tensor->values = data->text;
    tensor->integer_digits = data->integer_digits;
    return true;
}

typedef struct {
    shape *out;
    error_code refusal;
} shape_reader;

static bool read_size(scanner *scan, void *context) {
    const shape_reader *reader = context;
    if (reader->out->rank == MAX_RANK)
        return refuse_rank(scan->err);
    if (scan_count(scan, &reader->out->dim[reader->out->rank++]))
        return true;
    const char *start = scan->at;
    return scan_skip(scan) &&
           FAIL(scan->err, reader->refusal, NULL,
                "each size in a shape must be a whole number from 0 to 2^63 - 1, but one is %.*s",
                span_quoted_length(span_between(start, scan->at)), start);
}

bool scan_shape(scanner *scan, shape *out, error_code refusal) {
    *out = (shape){0};
    if (scan_peek(scan) != '[')
        return FAIL(scan->err, refusal, NULL, "shape must be an array of sizes, but is %s",
                    scan_kind(scan));
    return scan_array(scan, read_size, &(shape_reader){out, refusal});
}
