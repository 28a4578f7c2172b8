#include "convctl/token_file.h"

#include <ctype.h>

#include "codec/slice.h"
#include "convctl/input_file.h"
#include "convctl/process.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* A '#' inside a word is part of a token. */
static span without_comment(span line) {
    for (size_t i = 0; i < line.size; i++)
        if (line.data[i] == '#' && (i == 0 || isspace((unsigned char)line.data[i - 1])))
            return (span){line.data, i};
    return line;
}

const char *token_file_read(const char *path) {
    span rest = input_file_bytes(path);
    if (span_starts_with(rest, BYTE_ORDER_MARK))
        rest = span_after(rest, strlen(BYTE_ORDER_MARK));
    while (rest.size > 0) {
        span token = span_trim(without_comment(span_split(&rest, '\n')));
        if (token.size > 0)
            return memcpy(lasting(token.size + 1), token.data, token.size);
    }
    fail("%s holds no token", path);
}
