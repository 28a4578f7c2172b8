#include "server/config/setting_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "codec/unicode.h"

#define LARGEST_FILE MIB

static bool read_bytes(const char *path, char *bytes, size_t *size, error *err) {
    FILE *file = fopen(path, "re");
    *size = file ? fread(bytes, 1, LARGEST_FILE + 1, file) : 0;
    bool read = (file && !ferror(file)) || FAIL(err, ERR_INVALID_PARAM, NULL, "%m");
    if (file)
        fclose(file);
    return read && (*size <= LARGEST_FILE ||
                    FAIL(err, ERR_INVALID_PARAM, NULL, "the file is larger than 1 MiB"));
}

/* The text is a secret, so the copy that converting makes is wiped. */
static bool decode(span text, char **out, error *err) {
    message owner = {0};
    if (text_to_utf8(&owner, &text, err)) {
        if (memchr(text.data, '\0', text.size))
            error_set(err, ERR_INVALID_PARAM, NULL, "the file has a zero byte; " TEXT_ENCODINGS);
        else if (!(*out = strndup(text.data, text.size)))
            (void)FAIL_OUT_OF_MEMORY(err);
        explicit_bzero((char *)text.data, text.size);
    }
    message_free(&owner);
    return *out != NULL;
}

char *setting_file_read(const char *setting, const char *path, error *err) {
    char *bytes = malloc(LARGEST_FILE + 1), *text = NULL;
    size_t size = 0;
    error cause;
    if (!(bytes || FAIL_OUT_OF_MEMORY(&cause)) || !read_bytes(path, bytes, &size, &cause) ||
        !decode((span){bytes, size}, &text, &cause))
        error_set(err, ERR_INVALID_PARAM, NULL, "%s %s: %s", setting, path, cause.detail);
    if (bytes)
        explicit_bzero(bytes, size);
    free(bytes);
    return text;
}
