/* A graph request's keys `gradients` and `loss`, and the tensors that go with them. They apply to a
 * graph that has been built, by whichever front end. */
#ifndef CONVD_JOBS_GRADIENTS_H
#define CONVD_JOBS_GRADIENTS_H

#include "jobs/binding.h"
#include "jobs/name_list.h"

/* Starts zeroed. */
typedef struct {
    name_list asked;
    const op_def *loss;
    name_list sent; /* All that the response holds, if `outputs` names the loss or a gradient. */
} gradient_keys;

bool is_gradient_key(const char *key);
/* Reads one of those, from JSON or else from a query's text. */
bool gradient_keys_read(gradient_keys *self, const char *key, json_t *given, const char *text,
                        error *err);
void gradient_keys_free(gradient_keys *self);

/* Whether a tensor of this name could be meant for the keys: `target`, or a `grad_OUTPUT`. */
bool is_gradient_tensor(const char *name);

/* Whether it is `loss` or a `grad_NAME`, and the keys add an output of that kind. */
bool is_gradient_result(const gradient_keys *self, const char *name);

/* One of the names that the graph has for its values. */
typedef struct {
    const char *name;
    graph_value *value;
    bool is_stored_float; /* Or sent in place of one. */
} named_value;

/* Adds the loss and the gradients to the graph's outputs. It refuses a tensor that
 * is_gradient_tensor if neither they nor the graph read it. It reorders `names`. */
bool request_gradients(binding *tensors, const gradient_keys *keys, named_value *names,
                       size_t name_count, error *err);

#endif
