#include "jobs/inputs.h"

#include "base/hash.h"
#include "codec/builder.h"
#include "kernels/tensor/copy.h"
#include "ops/json.h"

typedef struct {
    const wire_tensor *tensor;
    const void *values;      /* In its dtype. */
    void *samples;           /* Of a file, in its own dtype. */
    void *decoded, *widened; /* NULL where none is needed. */
} input_place;

/* Every walk over the inputs takes the same room from the arena, in the same order. */
static input_place place_of(const input_list *list, const graph_input *input, arena *room) {
    const graph_value *value = input->value;
    input_place place = {.tensor = &list->body->tensors[input->source]};
    const bool is_file = place.tensor->encoding == VALUES_FILE;
    if (is_file)
        place.samples = arena_take(room, shape_bytes(&value->shape, place.tensor->dtype));
    place.values = is_file ? place.samples : wire_tensor_in_place(place.tensor, value->dtype);
    if (is_file ? place.tensor->dtype != value->dtype : !place.values)
        place.values = place.decoded = arena_take(room, shape_bytes(&value->shape, value->dtype));
    if (value_is_rounded(value))
        place.widened = arena_take(room, value_bytes(value));
    return place;
}

static const media_file *file_of(const input_list *list, const graph_input *input) {
    const wire_tensor *tensor = &list->body->tensors[input->source];
    return tensor->encoding == VALUES_FILE ? tensor->file : NULL;
}

bool inputs_have_files(const input_list *list) {
    const graph_input *input = STAILQ_FIRST(&list->graph->inputs);
    while (input && !file_of(list, input))
        input = STAILQ_NEXT(input, link);
    return input != NULL;
}

json_t *inputs_describe_files(const input_list *list) {
    json_t *files = json_object();
    const graph_input *input;
    STAILQ_FOREACH(input, &list->graph->inputs, link) {
        const wire_tensor *tensor = &list->body->tensors[input->source];
        if (file_of(list, input))
            files = json_with(files, tensor->name,
                              describe_tensor(tensor->dtype, &input->value->shape));
    }
    return files;
}

void add_file_cost(job_cost *total, wire_format format, size_t samples) {
    const double seconds_per_sample = 3e-10;
    total->seconds += (double)samples * seconds_per_sample;
    total->kind = hash_number(total->kind, format);
}

void inputs_add_cost(const input_list *list, job_cost *total) {
    static const double seconds_per_byte[] = {
        [VALUES_BINARY] = 1e-10, [VALUES_BASE64] = 3e-10, [VALUES_TEXT] = 1e-9, [VALUES_FILE] = 0};
    const graph_input *input;
    STAILQ_FOREACH(input, &list->graph->inputs, link) {
        const wire_tensor *tensor = &list->body->tensors[input->source];
        if (file_of(list, input))
            add_file_cost(total, tensor->file->format, (size_t)shape_count(&tensor->shape));
        if (file_of(list, input) || wire_tensor_in_place(tensor, input->value->dtype))
            continue;
        total->seconds += (double)tensor->values.size * seconds_per_byte[tensor->encoding];
        total->kind = hash_number(total->kind, tensor->encoding);
    }
}

void inputs_lay_out(input_list *list, arena *memory) {
    arena room = {0};
    size_t scratch = 0;
    const graph_input *input;
    STAILQ_FOREACH(input, &list->graph->inputs, link) {
        place_of(list, input, &room);
        const media_file *file = file_of(list, input);
        scratch = max_size(scratch, file ? media_decode_bytes(file) : 0);
        if (file && input == list->alpha_source)
            list->alpha = arena_take(
                memory, size_mul((size_t)media_pixels(&file->size), dtype_size(file->dtype)));
    }
    list->room = arena_take(memory, room.used);
    list->scratch = arena_take(memory, scratch);
}

/* A graph with no dtype of its own has those that its model declares. An image's samples, and the
 * tensors of a gradient, come too late to widen them. */
static bool check_integers(const input_list *list, const graph_input *input,
                           const wire_tensor *tensor, checkpoint *point, error *err) {
    dtype type = input->value->dtype;
    if (list->graph->dtype != DTYPE_NONE || !dtype_is_float(type))
        return true;
    if (!wire_tensor_fit_integers(tensor, &type, point, err))
        return false;
    if (type == input->value->dtype)
        return true;
    error_set(err, ERR_INVALID_INPUT, NULL,
              "it has an integer that the model's %s would round: ask for ?dtype=float64, or for "
              "?dtype=%s to round it",
              dtype_name(input->value->dtype), dtype_name(input->value->dtype));
    return blame_tensor(tensor->name, err);
}

bool inputs_decode(const input_list *list, checkpoint *point, error *err) {
    arena room = {.base = list->room};
    const graph_input *input;
    STAILQ_FOREACH(input, &list->graph->inputs, link) {
        const input_place place = place_of(list, input, &room);
        if (place.decoded && !place.samples &&
            !(check_integers(list, input, place.tensor, point, err) &&
              wire_tensor_decode_paced(place.tensor, input->value->dtype, place.decoded, point,
                                       err)))
            return false;
    }
    return true;
}

/* The job's dtype was chosen before these integers were known. */
static bool convert_samples(const input_list *list, const graph_input *input, input_place place,
                            checkpoint *point, error *err) {
    wire_tensor plain = *place.tensor;
    plain.encoding = VALUES_BINARY;
    plain.shape = input->value->shape;
    plain.values = (span){place.samples, shape_bytes(&plain.shape, plain.dtype)};
    dtype type = input->value->dtype;
    return (input->is_index || list->graph->least_dtype == DTYPE_NONE ||
            wire_tensor_fit_integers(&plain, &type, point, err)) &&
           check_integers(list, input, &plain, point, err) &&
           wire_tensor_decode_paced(&plain, input->value->dtype, place.decoded, point, err);
}

bool inputs_decode_files(const input_list *list, const media_workers *workers, error *err) {
    arena room = {.base = list->room};
    const graph_input *input;
    STAILQ_FOREACH(input, &list->graph->inputs, link) {
        const input_place place = place_of(list, input, &room);
        const media_target target = {place.samples, input->view,
                                     input == list->alpha_source ? list->alpha : NULL,
                                     list->scratch};
        if (!place.samples)
            continue;
        if (!media_decode(place.tensor->file, &target, workers, err))
            return !list->body->is_unnamed && err->code == ERR_MALFORMED_BODY &&
                   blame_tensor(place.tensor->name, err);
        if (place.decoded && !convert_samples(list, input, place, workers->point, err))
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
