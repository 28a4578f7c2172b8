#include "server/routes/job_options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/arith.h"
#include "codec/media_type.h"
#include "codec/slice.h"
#include "server/config/units.h"

static const struct {
    wire_format format;
    const char *name, *media_type;
} formats[] = {
    {FORMAT_JSON, "json", MEDIA_JSON},
    {FORMAT_SAFETENSORS, "safetensors", MEDIA_SAFETENSORS},
    {FORMAT_NPY, "npy", MEDIA_NPY},
};

static bool read_format(job_options *out, const char *text) {
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcasecmp(text, formats[i].name) == 0) {
            out->format = formats[i].format;
            return true;
        }
    }
    return false;
}

static bool read_stream(job_options *out, const char *text) {
    return parse_switch(text, &out->stream);
}

static bool read_nested(job_options *out, const char *text) {
    return parse_switch(text, &out->nested);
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
} own_keys[] = {
    {"format", "json, safetensors or npy", read_format},
    {"stream", "true or false", read_stream},
    {"nested", "true or false", read_nested},
    {"timeout", "a number of seconds above 0", read_timeout},
};

static bool same_options(const job_options *a, const job_options *b) {
    return a->format == b->format && a->stream == b->stream && a->nested == b->nested &&
           a->timeout == b->timeout;
}

static bool take_own_key(job_options *out, size_t index, const char *text, bool *seen, error *err) {
    const char *key = own_keys[index].key;
    job_options before = *out;
    if (!own_keys[index].read(out, text))
        return FAIL(err, ERR_INVALID_PARAM, key, "%s must be %s, but it is '%.100s'", key,
                    own_keys[index].expected, text);
    if (*seen && !same_options(&before, out))
        return FAIL(err, ERR_INVALID_PARAM, key, "%s is given twice, with different values", key);
    *seen = true;
    return true;
}

bool job_options_take(job_options *out, query_pair *query, size_t *count, error *err) {
    *out = (job_options){.stream = true};
    bool seen[COUNT_OF(own_keys)] = {false};
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++) {
        size_t own = 0;
        while (own < COUNT_OF(own_keys) && strcmp(query[i].key, own_keys[own].key) != 0)
            own++;
        if (own == COUNT_OF(own_keys))
            query[kept++] = query[i];
        else if (!take_own_key(out, own, query[i].value, &seen[own], err))
            return false;
    }
    *count = kept;
    return true;
}

typedef enum { MATCH_NONE, MATCH_WILDCARD, MATCH_BINARY, MATCH_EXACT } match;

typedef struct {
    double quality;
    match closeness;
} liking;

static match match_range(span range, size_t index) {
    if (span_equals_any_case(range, formats[index].media_type))
        return MATCH_EXACT;
    if (span_equals_any_case(range, "application/octet-stream") &&
        formats[index].format != FORMAT_JSON)
        return MATCH_BINARY;
    return span_equals_any_case(range, "*/*") || span_equals_any_case(range, "application/*")
               ? MATCH_WILDCARD
               : MATCH_NONE;
}

static double read_quality(const char *item, const char *end) {
    for (const char *at = item; (at = memchr(at, ';', (size_t)(end - at)));) {
        at += 1 + strspn(at + 1, " \t");
        if (strncasecmp(at, "q=", 2) == 0)
            return strtod(at + 2, NULL);
    }
    return 1;
}

/* The closest range that matches decides. */
static liking rate_format(const char *accept, size_t index) {
    liking best = {0};
    while (*(accept += strspn(accept, ", \t"))) {
        const char *end = accept + strcspn(accept, ",");
        match closeness = match_range((span){accept, strcspn(accept, ",; \t")}, index);
        if (closeness > best.closeness)
            best = (liking){read_quality(accept, end), closeness};
        accept = end;
    }
    return best;
}

bool negotiate_format(const char *accept, wire_format usual, wire_format *chosen, error *err) {
    *chosen = usual;
    if (!accept || !accept[strspn(accept, ", \t")])
        return true;
    liking best = {0};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        liking this = rate_format(accept, i);
        bool closer = this.closeness > best.closeness ||
                      (this.closeness == best.closeness && formats[i].format == usual);
        if (this.quality > best.quality || (this.quality == best.quality && closer)) {
            best = this;
            *chosen = formats[i].format;
        }
    }
    return best.quality > 0 ||
           FAIL(err, ERR_NOT_ACCEPTABLE, NULL,
                "Accept must allow application/json, application/x-safetensors or "
                "application/x-npy, but it is '%.200s'",
                accept);
}
