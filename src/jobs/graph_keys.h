/* What a request for a graph or a model says besides its tensors, whichever front end builds it. As
 * for one op, a pair of the query or the form is a param, or gives an input as a reference. */
#ifndef CONVD_JOBS_GRAPH_KEYS_H
#define CONVD_JOBS_GRAPH_KEYS_H

#include "jobs/gradients.h"

typedef enum { NAME_UNKNOWN, NAME_COMPUTED, NAME_FROM_OUTSIDE } name_role;

/* Starts zeroed, but for the first four. `dtype` and `layout` go to the binding's graph. */
typedef struct {
    binding *binding;
    name_role (*role_of)(const void *context, const char *name);
    /* For a name from outside: what to bind it as, or a NULL `target` if it is bound already. */
    bound_tensor (*claim)(void *context, const char *name);
    void *context;

    bool has_layout;
    name_list outputs;
    gradient_keys gradients;
} graph_keys;

/* Call graph_keys_free whether or not it succeeds. */
bool graph_keys_read(graph_keys *self, error *err);
void graph_keys_free(graph_keys *self);

/* NULL if the body has none. A body that is one file has no name yet. */
static inline const wire_tensor *sent_tensor(const message *body, const char *name) {
    return body->is_unnamed ? NULL : message_find(body, name);
}

/* Refuses a body that is one file, unless just one input lacks a tensor. These are the first two
 * that do, or NULL. */
bool check_one_missing(const char *first, const char *second, error *err);

#endif
