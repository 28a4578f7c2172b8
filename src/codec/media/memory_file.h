/* Bytes in memory, for libraries that want a file that they can seek in. */
#ifndef CONVD_CODEC_MEDIA_MEMORY_FILE_H
#define CONVD_CODEC_MEDIA_MEMORY_FILE_H

#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/span.h"

typedef struct {
    char *data;
    size_t size, position;
    size_t capacity; /* 0 if it is only read. */
} memory_file;

static inline memory_file memory_file_over(span bytes) {
    return (memory_file){.data = (char *)bytes.data, .size = bytes.size};
}

static inline size_t memory_file_read(memory_file *file, void *target, size_t size) {
    size = file->position < file->size ? min_size(size, file->size - file->position) : 0;
    if (size > 0)
        memcpy(target, file->data + file->position, size);
    file->position += size;
    return size;
}

/* Writes all or nothing. The bytes may be in their place already. */
static inline size_t memory_file_write(memory_file *file, const void *bytes, size_t size) {
    if (size == 0 || size_add(file->position, size) > file->capacity)
        return 0;
    if (file->position > file->size)
        memset(file->data + file->size, 0, file->position - file->size);
    if (bytes != file->data + file->position)
        memcpy(file->data + file->position, bytes, size);
    file->position += size;
    file->size = max_size(file->size, file->position);
    return size;
}

/* As lseek. */
static inline int64_t memory_file_seek(memory_file *file, int64_t offset, int origin) {
    const size_t base = origin == SEEK_SET ? 0 : origin == SEEK_CUR ? file->position : file->size;
    int64_t position;
    if (__builtin_add_overflow(base, offset, &position) || position < 0)
        return -1;
    file->position = (size_t)position;
    return position;
}

#endif
