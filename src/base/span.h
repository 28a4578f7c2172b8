#ifndef CONVD_BASE_SPAN_H
#define CONVD_BASE_SPAN_H

#include <stddef.h>

/* Bytes that someone else owns. */
typedef struct {
    const char *data;
    size_t size;
} span;

#endif
