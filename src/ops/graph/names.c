/* Finding values by name, and naming steps in errors. */
#include "base/text.h"
#include "ops/graph/graph.h"

graph_value *graph_find(const graph *self, const char *name) {
    const json_t *index = json_object_get(self->names, name);
    return index ? &self->values[json_integer_value(index)] : NULL;
}

const char *graph_nearest(const graph *self, const char *given, bool from_outside) {
    nearest_name search = {.given = given};
    for (size_t i = 0; i < self->value_count; i++) {
        const graph_value *one = &self->values[i];
        if (!one->producer == from_outside && strcmp(one->name, given) != 0)
            nearest_name_offer(&search, one->name);
    }
    return search.best;
}

bool graph_check_clashes(const graph *self, const message *tensors, const char *whose, error *err) {
    for (size_t i = 0; i < tensors->tensor_count; i++) {
        const graph_value *same = graph_find(self, tensors->tensors[i].name);
        if (same && same->producer) {
            error_set(err, ERR_INVALID_INPUT, "outputs",
                      "\"%.128s\" is defined twice: here, and as one of %s tensors", same->name,
                      whose);
            return blame_step(self, same->producer, err);
        }
    }
    return true;
}

bool blame_step(const graph *self, const node *at, error *err) {
    size_t index = (size_t)(at - self->nodes);
    if (at->step)
        error_prepend(err, "step %zu (%s): ", index, at->step->op->name);
    else
        error_prepend(err, "step %zu: ", index);
    error_set_field(err, "graph.steps[%zu]%s%s", index, err->field[0] ? "." : "", err->field);
    return false;
}

bool blame_reader(const graph *self, const graph_value *read, error *err) {
    const node *reader = read->first_reader;
    if (!reader) {
        error_prepend(err, "the graph's outputs: ");
        error_set_field(err, "graph.outputs");
        return false;
    }
    error_set_field(err, "inputs.%s", reader->step->op->family->inputs[read->first_slot].name);
    return blame_step(self, reader, err);
}
