/* The outputs that an inference request asked for, in the order that its response needs their
 * values: those written as JSON, then the binary ones. */
#ifndef CONVD_CODEC_SELECTION_H
#define CONVD_CODEC_SELECTION_H

#include "codec/encoder.h"

typedef struct {
    const tensor_info *tensor;
    bool binary;
    const inference_output *classified; /* Or NULL. */
    size_t first_run, end_run;
} selected_output;

typedef struct {
    const encoder_options *options;
    value_source source;
    selected_output *outputs; /* In the order asked for. */
    size_t count, binary_count;
    span *runs; /* All the source's, once they have been gathered for reordering. */
    size_t run_count;
    size_t turn, runs_given; /* There are two turns over the outputs: JSON, then binary. */
} selection;

/* `options` must outlive it. Call selection_free whether or not it succeeds. */
bool selection_init(selection *out, const encoder_options *options, value_source source,
                    error *err);
void selection_free(selection *chosen);

value_source selection_source(selection *chosen);

/* Starts the values again. Only for a selection of several outputs that the request named. */
void selection_rewind(selection *chosen);

#endif
