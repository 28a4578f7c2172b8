#include "server/config/setting_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

#define LARGEST_FILE MIB

/* NULL, or what went wrong. */
static const char *read_text(const char *path, char *text) {
    FILE *file = fopen(path, "re");
    if (!file)
        return strerror(errno);
    size_t size = fread(text, 1, LARGEST_FILE + 1, file);
    const char *problem = ferror(file) ? strerror(errno) : NULL;
    fclose(file);
    if (problem)
        return problem;
    if (size > LARGEST_FILE)
        return "the file is larger than 1 MiB";
    text[size] = '\0';
    return strlen(text) < size ? "the file is not UTF-8 text" : NULL;
}

char *setting_file_read(const char *setting, const char *path, error *err) {
    char *text = malloc(LARGEST_FILE + 1);
    const char *problem = text ? read_text(path, text) : "out of memory";
    if (!problem)
        return text;
    free(text);
    error_set(err, ERR_INVALID_PARAM, NULL, "%s %s: %s", setting, path, problem);
    return NULL;
}
