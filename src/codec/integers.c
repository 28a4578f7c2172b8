/* Finds a float type that rounds none of a tensor's integers. Most tensors are settled by their
 * dtype, or by the length of their longest integer, without a look at the values. */
#include <math.h>
#include <stdio.h>

#include "codec/builder.h"
#include "codec/decode.h"
#include "codec/number.h"
#include "tensor/convert.h"
#include "tensor/exact.h"

typedef struct {
    const wire_tensor *tensor;
    dtype type;
} search;

static bool refuse(const search *self, size_t offset, span text, error *err) {
    shape index = shape_index(&self->tensor->shape, offset);
    error_set(err, ERR_INVALID_INPUT, NULL,
              "the integer %.*s at %s would be rounded, even in float64; give a float dtype to "
              "allow that",
              span_quoted_length(text), text.data, shape_text(&index).text);
    return blame_tensor(self->tensor->name, err);
}

static bool check_block(void *context, const char *values, size_t offset, size_t count,
                        error *err) {
    search *self = context;
    dtype own = self->tensor->dtype;
    if (first_inexact(self->type, values, own, count) == count)
        return true;
    self->type = DTYPE_F64;
    size_t bad = first_inexact(DTYPE_F64, values, own, count);
    if (bad == count)
        return true;
    int64_t bits; /* Only the 64-bit types get here. */
    memcpy(&bits, values + bad * sizeof bits, sizeof bits);
    char text[NUMBER_ROOM];
    char *end =
        own == DTYPE_U64 ? number_write_u64(text, (uint64_t)bits) : number_write_i64(text, bits);
    return refuse(self, offset + bad, span_between(text, end), err);
}

/* Every integer of this many digits is below the first that the type lacks. */
static size_t safe_digits(dtype type) {
    size_t digits = 0;
    while (powers_of_ten[digits + 1] <= UINT64_C(1) << float_precision(type))
        digits++;
    return digits;
}

static bool holds_digits(dtype type, span digits) {
    const char *at = digits.data;
    integer whole;
    if (number_read_integer(&at, span_end(digits), &whole))
        return float_holds_integer(type, whole.magnitude);
    at = digits.data;
    double value = number_read_float(&at, span_end(digits), DTYPE_F64), narrow;
    convert_values(&narrow, type, &value, DTYPE_F64, 1);
    char held[sizeof "1" + 308]; /* DBL_MAX's digits. */
    snprintf(held, sizeof held, "%.0f", value_at(&narrow, type, 0));
    return span_equals(digits, held);
}

/* The text was checked when it was parsed, and its only words are NaN and Infinity. */
static bool check_text(search *self, checkpoint *point, error *err) {
    const char *at = self->tensor->values.data, *end = span_end(self->tensor->values);
    size_t offset = 0, safe = safe_digits(self->type);
    while (at < end && self->tensor->integer_digits > safe) {
        const char *start = at;
        size_t digits = 0;
        const char *next = number_scan(at, end, &digits);
        at = next ? next : at + 1;
        offset += *start == ',';
        if (digits > safe && !holds_digits(self->type, (span){at - digits, digits})) {
            if (!holds_digits(DTYPE_F64, (span){at - digits, digits}))
                return refuse(self, offset, span_between(start, at), err);
            self->type = DTYPE_F64;
            safe = safe_digits(DTYPE_F64);
        }
        if (!checkpoint_count(point, (size_t)(at - start), err))
            return false;
    }
    return true;
}

bool wire_tensor_fit_integers(const wire_tensor *tensor, dtype *type, checkpoint *point,
                              error *err) {
    if (tensor->encoding == VALUES_ABSENT || dtype_is_float(tensor->dtype))
        return true;
    /* Its values aren't known yet, so its dtype stands for them. */
    if (tensor->encoding == VALUES_FILE) {
        *type = float_holds_dtype(*type, tensor->dtype) ? *type : DTYPE_F64;
        return true;
    }
    search self = {tensor, *type};
    bool fits = tensor->dtype == DTYPE_NONE
                    ? check_text(&self, point, err)
                    : float_holds_dtype(*type, tensor->dtype) ||
                          wire_tensor_visit(tensor, check_block, &self, point, err);
    *type = self.type;
    return fits;
}
