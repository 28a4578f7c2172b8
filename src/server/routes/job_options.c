#include "server/routes/job_options.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/arith.h"
#include "codec/media_type.h"
#include "codec/slice.h"
#include "server/config/units.h"

static bool read_format(job_options *out, const char *text) {
    return (out->result.format = format_named(span_of(text))) != FORMAT_UNKNOWN;
}

static bool read_result_dtype(job_options *out, const char *text) {
    return (out->result.dtype = dtype_parse(text)) != DTYPE_NONE;
}

static bool read_count(const char *text, long most, int *count) {
    char *end;
    const long value = strtol(text, &end, 10);
    *count = (int)clamp_i64(value, 0, most);
    return (!*end || strcmp(end, ".0") == 0) && value >= 1 && value <= most;
}

static bool read_quality(job_options *out, const char *text) {
    return read_count(text, 100, &out->result.quality);
}

static bool read_sample_rate(job_options *out, const char *text) {
    return read_count(text, 100000000, &out->result.sample_rate);
}

static bool read_normalize(job_options *out, const char *text) {
    return parse_switch(text, &out->result.normalize);
}

static bool read_with_alpha(job_options *out, const char *text) {
    return parse_switch(text, &out->with_alpha);
}

static bool read_stream(job_options *out, const char *text) {
    return parse_switch(text, &out->stream);
}

static bool read_nested(job_options *out, const char *text) {
    return parse_switch(text, &out->nested);
}

static bool read_profile(job_options *out, const char *text) {
    return parse_switch(text, &out->profile);
}

static bool read_top(job_options *out, const char *text) {
    double count;
    if (!parse_number(text, &count) || count < 1 || count != floor(count))
        return false;
    out->top = (int64_t)fmin(count, 0x1p62);
    return true;
}

/* A query turns the + of an exponent into a space. */
static bool read_timeout(job_options *out, const char *text) {
    char number[64];
    if (snprintf(number, sizeof number, "%s", text) >= (int)sizeof number)
        return false;
    char *space = strchr(number, ' ');
    if (space)
        *space = '+';
    return parse_seconds(number, &out->timeout) && out->timeout > 0;
}

static const struct {
    const char *key, *expected;
    bool (*read)(job_options *out, const char *text);
    bool may_be_param;
} own_keys[] = {
    {"format", FORMAT_NAMES, .read = read_format},
    {"result_dtype", "a dtype, such as uint8", .read = read_result_dtype, .may_be_param = true},
    {"quality", "a whole number from 1 to 100", .read = read_quality, .may_be_param = true},
    {"sample_rate", "a whole number of hertz from 1 to 100000000", .read = read_sample_rate,
     .may_be_param = true},
    {"normalize", "true or false", .read = read_normalize, .may_be_param = true},
    {"with_alpha", "true or false", .read = read_with_alpha, .may_be_param = true},
    {"stream", "true or false", .read = read_stream},
    {"nested", "true or false", .read = read_nested},
    {"profile", "true or false", .read = read_profile},
    {"top", "a whole number from 1 up", .read = read_top},
    {"timeout", "a number of seconds above 0", .read = read_timeout},
};

static bool same_options(const job_options *a, const job_options *b) {
    const media_options *x = &a->result, *y = &b->result;
    return x->format == y->format && x->dtype == y->dtype && x->quality == y->quality &&
           x->sample_rate == y->sample_rate && x->normalize == y->normalize &&
           a->with_alpha == b->with_alpha && a->stream == b->stream && a->nested == b->nested &&
           a->timeout == b->timeout && a->profile == b->profile && a->top == b->top;
}

static bool take_own_key(job_options *out, size_t index, const char *text, error *err) {
    const char *key = own_keys[index].key;
    job_options before = *out;
    if (!own_keys[index].read(out, text))
        return FAIL(err, ERR_INVALID_PARAM, key, "%s must be %s, but it is '%.100s'", key,
                    own_keys[index].expected, text);
    if (out->seen >> index & 1 && !same_options(&before, out))
        return FAIL(err, ERR_INVALID_PARAM, key, "%s is given twice, with different values", key);
    out->seen |= 1U << index;
    return true;
}

bool job_options_take(job_options *out, query_pair *query, size_t *count, error *err) {
    *out = (job_options){.stream = true};
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++) {
        size_t own = 0;
        while (own < COUNT_OF(own_keys) && strcmp(query[i].key, own_keys[own].key) != 0)
            own++;
        /* A graph's input may have one of these names, and be given a "bundle/tensor". */
        const bool is_reference = own < COUNT_OF(own_keys) && strchr(query[i].value, '/') &&
                                  (own_keys[own].may_be_param || own_keys[own].read == read_top ||
                                   own_keys[own].read == read_profile);
        if (own == COUNT_OF(own_keys) || is_reference)
            query[kept++] = query[i];
        else if (!take_own_key(out, own, query[i].value, err))
            return false;
    }
    *count = kept;
    return true;
}

bool job_options_take_fields(job_options *out, json_t *fields, error *err) {
    for (size_t own = 0; own < COUNT_OF(own_keys); own++) {
        const char *text = json_string_value(json_object_get(fields, own_keys[own].key));
        /* With a slash, it is a stored tensor for a graph's input of that name. */
        if (!text || strchr(text, '/') || own_keys[own].read == read_timeout)
            continue;
        if (!take_own_key(out, own, text, err))
            return false;
        json_object_del(fields, own_keys[own].key);
    }
    return true;
}

bool job_options_take_params(job_options *out, json_t *params, error *err) {
    for (size_t own = 0; own < COUNT_OF(own_keys); own++) {
        const json_t *given = json_object_get(params, own_keys[own].key);
        if (!given || !own_keys[own].may_be_param)
            continue;
        char *dumped = json_is_string(given) ? NULL : json_dumps(given, JSON_ENCODE_ANY);
        const char *text = json_is_string(given) ? json_string_value(given) : dumped;
        const bool taken = json_is_null(given) ||
                           (text ? take_own_key(out, own, text, err) : FAIL_OUT_OF_MEMORY(err));
        free(dumped);
        if (!taken)
            return false;
        json_object_del(params, own_keys[own].key);
    }
    return true;
}

typedef enum { MATCH_NONE, MATCH_WILDCARD, MATCH_BINARY, MATCH_EXACT } match;

typedef struct {
    double quality;
    match closeness;
} liking;

static match match_range(span range, wire_format format) {
    wire_format named;
    if (media_type_format(range, &named) && named == format)
        return MATCH_EXACT;
    if (span_equals_any_case(range, "application/octet-stream") && format != FORMAT_JSON &&
        format != FORMAT_CSV)
        return MATCH_BINARY;
    span own = span_of(file_formats[format].media_type);
    const span kind = span_split(&range, '/'), own_kind = span_split(&own, '/');
    const bool is_same_kind =
        kind.size == own_kind.size && !strncasecmp(kind.data, own_kind.data, kind.size);
    return span_equals(range, "*") && (is_same_kind || span_equals(kind, "*")) ? MATCH_WILDCARD
                                                                               : MATCH_NONE;
}

static double read_weight(const char *item, const char *end) {
    for (const char *at = item; (at = memchr(at, ';', (size_t)(end - at)));) {
        at += 1 + strspn(at + 1, " \t");
        if (strncasecmp(at, "q=", 2) == 0)
            return strtod(at + 2, NULL);
    }
    return 1;
}

/* The closest range that matches decides. */
static liking rate_format(const char *accept, wire_format format) {
    liking best = {0};
    while (*(accept += strspn(accept, ", \t"))) {
        const char *end = accept + strcspn(accept, ",");
        match closeness = match_range((span){accept, strcspn(accept, ",; \t")}, format);
        if (closeness > best.closeness)
            best = (liking){read_weight(accept, end), closeness};
        accept = end;
    }
    return best;
}

bool accept_names(const char *accept, wire_format format) {
    const liking rating = rate_format(accept, format);
    return rating.closeness == MATCH_EXACT && rating.quality > 0;
}

bool negotiate_format(const char *accept, wire_format usual, wire_format *chosen, error *err) {
    *chosen = usual;
    if (!accept || !accept[strspn(accept, ", \t")])
        return true;
    liking best = {0};
    for (wire_format format = 0; format < FORMAT_COUNT; format++) {
        if (!file_formats[format].name)
            continue;
        liking this = rate_format(accept, format);
        bool closer = this.closeness > best.closeness ||
                      (this.closeness == best.closeness && format == usual);
        if (this.quality > best.quality || (this.quality == best.quality && closer)) {
            best = this;
            *chosen = format;
        }
    }
    return best.quality > 0 ||
           FAIL(err, ERR_NOT_ACCEPTABLE, NULL,
                "Accept must allow application/json, application/x-safetensors, "
                "application/x-npy, application/x-npz, text/csv, image/jpeg, image/png, "
                "image/tiff, audio/wav or audio/flac, but it is '%.200s'",
                accept);
}
