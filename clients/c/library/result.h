/* Reads a safetensors answer as it arrives, to keep its tensors or to pass their values on. */
#ifndef CONVD_LIBRARY_RESULT_H
#define CONVD_LIBRARY_RESULT_H

#include <jansson.h>

#include "library/failure.h"

typedef struct {
    convd_tensor tensor;
    json_int_t begin, end; /* Its bytes, among the data. */
} result_entry;

struct convd_result {
    json_t *header;        /* Holds the names. */
    result_entry *entries; /* In the order of their data. */
    size_t count;
    double compute_seconds;
};

/* An object of strings, or NULL. */
json_t *result_metadata(const convd_result *result);

/* Starts zeroed but for the first three. */
typedef struct {
    failure *fault;
    convd_values_callback *callback; /* NULL keeps the values in the result. */
    void *context;

    uint64_t header_size;
    char *buffer;         /* The header, and later the values that the callback has yet to get. */
    size_t filled;        /* Of header_size, and then of the buffer. */
    convd_result *result; /* NULL until the header is whole. */
    size_t current, done; /* The entry that is arriving, and its bytes so far. */
} result_reader;

/* Its context is the reader. */
convd_bytes_callback result_reader_take;

/* Frees the reader. Gives the result, or NULL if there was a failure or the answer isn't whole. */
convd_result *result_reader_finish(result_reader *reader);

#endif
