/* What the fuzz targets share. */
#ifndef CONVD_TESTS_FUZZ_H
#define CONVD_TESTS_FUZZ_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "codec/slice.h"
#include "codec/unicode.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool holds, const char *claim) {
    if (!holds) {
        fprintf(stderr, "It is not true that %s.\n", claim);
        abort();
    }
}

/* Whatever the input, a refusal blames the client and can be sent as JSON. */
static inline void require_refusal(const error *err) {
    unsigned status = error_kinds[err->code].status;
    require(status >= 400 && status < 500, "a refusal has a 4xx status");
    require(err->detail[0] != '\0', "a refusal has a detail");
    require(utf8_is_valid(span_of(err->detail)) && utf8_is_valid(span_of(err->field)),
            "a refusal is UTF-8");
}

enum { FIRST_LINE_ROOM = 256 };

/* An input's first line stands for the request's path or headers, and the rest is its body. */
static inline span take_first_line(const uint8_t *data, size_t size, char line[FIRST_LINE_ROOM]) {
    span rest = size > 0 ? (span){(const char *)data, size} : span_of("");
    span first = span_split(&rest, '\n');
    size_t length = first.size < FIRST_LINE_ROOM ? first.size : FIRST_LINE_ROOM - 1;
    *(char *)mempcpy(line, first.data, length) = '\0';
    return rest;
}

#endif
