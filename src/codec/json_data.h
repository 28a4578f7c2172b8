/* A tensor's values as JSON: one number, or arrays nested to a regular shape. */
#ifndef CONVD_CODEC_JSON_DATA_H
#define CONVD_CODEC_JSON_DATA_H

#include "codec/scanner.h"

typedef struct {
    span text;
    shape nesting;
    size_t integer_digits; /* Of the longest number that is written as an integer. */
    bool has_booleans;
} json_data;

/* Checks the values and finds their shape, without converting them. */
bool scan_data(scanner *scan, json_data *data);

/* Gives the data to a tensor whose dtype and shape are set, if it fits them. */
bool json_data_attach(const json_data *data, wire_tensor *tensor, error *err);

/* Reads a list of sizes. Anything else is refused with `refusal`. */
bool scan_shape(scanner *scan, shape *out, error_code refusal);

bool refuse_rank(error *err);

#endif
