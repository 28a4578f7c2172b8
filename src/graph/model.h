/* Models: bundles that hold a graph. */
#ifndef CONVD_GRAPH_MODEL_H
#define CONVD_GRAPH_MODEL_H

#include "codec/message.h"

/* Whether a bundle's contents have a graph. Another tool's checkpoint may keep something else under
 * that key. */
bool is_model(const message *contents);

/* Checks all of a model that doesn't depend on a request, and says what a request must bring and
 * what it gets: {inputs: [{name, is_index}], outputs: [{name, is_index}]}. NULL on failure. */
json_t *model_signature(const message *contents, error *err);

#endif
