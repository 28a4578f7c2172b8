/* The values that a request asks of a graph or a model, in place of its own outputs. */
#ifndef CONVD_JOBS_CHOSEN_OUTPUTS_H
#define CONVD_JOBS_CHOSEN_OUTPUTS_H

#include <jansson.h>

#include "base/error.h"

/* Starts zeroed. A name that is given again is asked for once. */
typedef struct {
    json_t *names; /* A list, or NULL if none was given. */
    json_t *seen;
} chosen_outputs;

/* Names with commas between them. */
bool chosen_outputs_add_text(chosen_outputs *self, const char *text, error *err);
/* A list of names, such a text, or null. */
bool chosen_outputs_add_json(chosen_outputs *self, const json_t *given, error *err);

void chosen_outputs_free(chosen_outputs *self);

#endif
