/* The kinds of file that convctl reads and writes, by their extensions. */
#ifndef CONVCTL_FILE_TYPE_H
#define CONVCTL_FILE_TYPE_H

#include <string.h>
#include <strings.h>

typedef enum { FILE_UNKNOWN, FILE_JSON, FILE_NPY, FILE_SAFETENSORS, FILE_PNG } file_type;

static inline file_type file_type_named(const char *name) {
    static const char *const names[] = {"", "json", "npy", "safetensors", "png"};
    file_type type = FILE_PNG;
    while (type != FILE_UNKNOWN && strcasecmp(name, names[type]) != 0)
        type--;
    return type;
}

static inline file_type file_type_of(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot ? file_type_named(dot + 1) : FILE_UNKNOWN;
}

#endif
