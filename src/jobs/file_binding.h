/* What images and sound files mean to a request's graph: their shapes, the params that they imply,
 * and the dtype of the result. */
#ifndef CONVD_JOBS_FILE_BINDING_H
#define CONVD_JOBS_FILE_BINDING_H

#include "jobs/binding.h"

bool message_has_alpha(const message *body);

/* Whether the request may say `layout` for its files, though it has no op that takes one. */
bool request_takes_layout(const job_request *request);

static inline media_view binding_view(const binding *self) {
    return (media_view){self->graph->channels_last, self->with_alpha};
}

/* The value that steps read for one of the request's files, in `type`. NULL on failure. */
graph_value *binding_add_file(binding *self, const wire_tensor *tensor, media_view view, dtype type,
                              error *err);

/* The request's tensor that a value is, or NULL. */
graph_input *input_behind(const graph_value *value);

/* A json_graph's `adapt`, whose context is the binding. A step that reads a file, or what was made
 * of one, needs no layout, and a sound as its weight is a filter for each channel. Sounds of
 * different rates are refused. */
bool binding_adapt_step(void *context, node_spec *spec, graph_value **inputs, error *err);

/* Brings the graph's outputs to the request's result_dtype, unless a file's writer will. */
bool binding_convert_outputs(binding *self, error *err);

/* Refuses a job of one valid op whose result the carried alpha would not fit, such as a flip. */
bool binding_check_alpha(const binding *self, const node_spec *spec, error *err);

#endif
