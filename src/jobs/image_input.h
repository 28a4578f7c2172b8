/* An image file as a model's input, prepared as the model's config says. */
#ifndef CONVD_JOBS_IMAGE_INPUT_H
#define CONVD_JOBS_IMAGE_INPUT_H

#include "jobs/binding.h"

/* The value that the model reads, in `type`. Without an entry in the config, a graph in JSON gets
 * the samples as they are, and an ONNX model refuses them. NULL on failure. */
graph_value *binding_add_image(binding *self, const bound_tensor *image, dtype type, error *err);

#endif
