#include "jobs/inputs.h"

#include "base/hash.h"
#include "kernels/tensor/copy.h"

typedef struct {
    const wire_tensor *tensor;
    const void *values;      /* In its dtype. */
    void *decoded, *widened; /* NULL where none is needed. */
} input_place;

/* Every walk over the inputs takes the same room from the arena, in the same order. */
static input_place place_of(const input_list *list, const graph_input *input, arena *room) {
    const graph_value *value = input->value;
    input_place place = {.tensor = &list->body->tensors[input->source]};
    place.values = wire_tensor_in_place(place.tensor, value->dtype);
    if (!place.values)
        place.values = place.decoded = arena_take(room, shape_bytes(&value->shape, value->dtype));
    if (value_is_rounded(value))
        place.widened = arena_take(room, value_bytes(value));
    return place;
}

void inputs_add_cost(const input_list *list, job_cost *total) {
    static const double seconds_per_byte[] = {
        [VALUES_BINARY] = 1e-10, [VALUES_BASE64] = 3e-10, [VALUES_TEXT] = 1e-9};
    const graph_input *input;
    STAILQ_FOREACH(input, &list->graph->inputs, link) {
        const wire_tensor *tensor = &list->body->tensors[input->source];
        if (wire_tensor_in_place(tensor, input->value->dtype))
            continue;
        total->seconds += (double)tensor->values.size * seconds_per_byte[tensor->encoding];
        total->kind = hash_number(total->kind, tensor->encoding);
    }
}

void inputs_lay_out(input_list *list, arena *memory) {
    arena room = {0};
    const graph_input *input;
    STAILQ_FOREACH(input, &list->graph->inputs, link) {
        place_of(list, input, &room);
    }
    list->room = arena_take(memory, room.used);
}

bool inputs_decode(const input_list *list, checkpoint *point, error *err) {
    arena room = {.base = list->room};
    const graph_input *input;
    STAILQ_FOREACH(input, &list->graph->inputs, link) {
        const input_place place = place_of(list, input, &room);
        if (place.decoded &&
            !wire_tensor_decode_paced(place.tensor, input->value->dtype, place.decoded, point, err))
            return false;
    }
    return true;
}

void inputs_supply(const input_list *list, const execution *to, team *crew) {
    arena room = {.base = list->room};
    const graph_input *input;
    STAILQ_FOREACH(input, &list->graph->inputs, link) {
        const input_place place = place_of(list, input, &room);
        const graph_value *value = input->value;
        if (place.widened)
            convert_on_team(crew, place.widened, dtype_held(value->dtype), place.values,
                            value->dtype, shape_count(&value->shape));
        execution_set_input(to, input, place.widened ? place.widened : place.values);
    }
}
