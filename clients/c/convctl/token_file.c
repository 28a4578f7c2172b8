#include "convctl/token_file.h"

#include <string.h>

#include "codec/token_list.h"
#include "codec/unicode.h"
#include "convctl/input_file.h"
#include "convctl/process.h"

const char *token_file_read(const char *path) {
    span text = input_file_bytes(path);
    error err;
    if (!text_to_utf8(lasting(sizeof(message)), &text, &err))
        fail("%s: %s", path, err.detail);
    if (memchr(text.data, '\0', text.size))
        fail("%s has a zero byte; " TEXT_ENCODINGS, path);
    span token = token_list_next(&text);
    if (token.size == 0)
        fail("%s holds no token", path);
    return memcpy(lasting(token.size + 1), token.data, token.size);
}
