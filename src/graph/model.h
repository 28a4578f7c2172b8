/* Models: bundles that hold a graph. */
#ifndef CONVD_GRAPH_MODEL_H
#define CONVD_GRAPH_MODEL_H

#include "store/store.h"

/* Whether a bundle's contents have a graph. Another tool's checkpoint may keep something else under
 * that key. */
bool is_model(const message *contents);

/* Whether it declares that every input and output has a free first axis, and others after it. */
bool model_is_batched(const message *contents);

/* ERR_NOT_FOUND unless the bundle is a model. */
bool model_check_kind(const bundle *held, error *err);

/* Refuses a model that could never run, and a config that doesn't fit its bundle. */
bool model_check(const message *contents, error *err);

/* A store_options' `read_onnx`. */
bool model_read_onnx(message *out, span file, error *err);

/* A request with the dtypes and shapes that the model's jobs will likely have, and no values to
 * read. False if those aren't known. Call message_free either way. */
bool model_example_request(const message *contents, message *out, error *err);

/* Checks all of a model that doesn't depend on a request, its config too, and says what a request
 * must bring and what it gets: {inputs: {NAME: {dtype, shape}}, outputs: {...}}. A free size is -1,
 * and the shape is null if the rank is free too. NULL on failure. */
json_t *model_signature(const message *contents, error *err);

#endif
