/* The values of a graph that one of a request's keys names, such as `outputs`. */
#ifndef CONVD_JOBS_NAME_LIST_H
#define CONVD_JOBS_NAME_LIST_H

#include <jansson.h>

#include "base/error.h"

/* Starts zeroed. A name that is given again is listed once. */
typedef struct {
    json_t *names; /* A list, or NULL if none was given. */
    json_t *seen;
} name_list;

/* Adds what `key` was given: a list, null, or else a string or `text` of names with commas between
 * them. */
bool name_list_add(name_list *self, const char *key, const json_t *given, const char *text,
                   error *err);

void name_list_free(name_list *self);

#endif
