#include "graph/gradient/request.h"

/* Memory for one more part of the graph's request, which the first part begins. */
static void *add_part(graph *self, size_t size, error *err) {
    if (!self->gradients &&
        (self->gradients = region_take(&self->memory, 1, sizeof *self->gradients, err))) {
        STAILQ_INIT(&self->gradients->seeds);
        STAILQ_INIT(&self->gradients->targets);
        STAILQ_INIT(&self->gradients->steps);
    }
    return self->gradients && !self->failed ? region_take(&self->memory, 1, size, err) : NULL;
}

bool graph_add_seed(graph *self, graph_value *value, graph_value *weight, error *err) {
    gradient_seed *seed = add_part(self, sizeof *seed, err);
    if (!seed)
        return false;
    use_set(&seed->value, value);
    use_set(&seed->weight, weight);
    STAILQ_INSERT_TAIL(&self->gradients->seeds, seed, link);
    return true;
}

bool graph_ask_gradient(graph *self, graph_value *value, const char *name, bool is_optional,
                        error *err) {
    gradient_target *target = add_part(self, sizeof *target, err);
    if (!target || !(target->name = region_copy_text(&self->memory, name, err)))
        return false;
    use_set(&target->value, value);
    target->is_optional = is_optional;
    STAILQ_INSERT_TAIL(&self->gradients->targets, target, link);
    self->gradients->target_count++;
    return true;
}
