/* Models: bundles that hold a graph. */
#ifndef CONVD_GRAPH_MODEL_H
#define CONVD_GRAPH_MODEL_H

#include "store/store.h"

/* Whether a bundle's contents have a graph. Another tool's checkpoint may keep something else under
 * that key. */
bool is_model(const message *contents);

/* ERR_NOT_FOUND unless the bundle is a model. */
bool model_check_kind(const bundle *held, error *err);

/* Checks all of a model that doesn't depend on a request, its config too, and says what a request
 * must bring and what it gets: {inputs: {NAME: {dtype, shape}}, outputs: {...}}. A free size is -1,
 * and the shape is null if the rank is free too. NULL on failure. */
json_t *model_signature(const message *contents, error *err);

#endif
