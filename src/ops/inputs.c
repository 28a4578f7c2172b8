#include "ops/inputs.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "kernels/tensor/elementwise.h"

struct input_entry {
    job_input input;
    const void *rounded; /* The values in the job's dtype. */
    /* Room for those, and for the kernels' copy; NULL where none is needed. */
    void *decoded, *widened;
    input_entry *next;
};

struct held_bundle {
    bundle *bundle;
    held_bundle *next;
    char name[];
};

static bundle *hold_bundle(input_list *list, span name, error *err) {
    for (const held_bundle *held = list->bundles; held; held = held->next)
        if (strncmp(held->name, name.data, name.size) == 0 && !held->name[name.size])
            return held->bundle;

    held_bundle *held = calloc(1, sizeof *held + name.size + 1);
    if (!held) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    memcpy(held->name, name.data, name.size);
    if (list->store)
        held->bundle = store_get(list->store, held->name, err);
    else
        error_set(err, ERR_NOT_FOUND, NULL, "there is no bundle \"%.128s\"", held->name);
    if (!held->bundle) {
        free(held);
        return NULL;
    }
    held->next = list->bundles;
    list->bundles = held;
    return held->bundle;
}

bundle *inputs_hold_bundle(input_list *list, const char *name, error *err) {
    return hold_bundle(list, (span){name, strlen(name)}, err);
}

static job_input *append(input_list *list, job_input input, error *err) {
    if (!wire_tensor_check_readable(input.tensor, err))
        return NULL;
    input_entry *entry = calloc(1, sizeof *entry);
    if (!entry) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    entry->input = input;
    *(list->last ? &list->last->next : &list->first) = entry;
    list->last = entry;
    return &entry->input;
}

job_input *inputs_add_reference(input_list *list, const char *reference, bool is_index,
                                error *err) {
    const char *slash = strchr(reference, '/');
    if (!slash) {
        error_set(err, ERR_INVALID_INPUT, NULL,
                  "a reference to a stored tensor has the form \"bundle/tensor\", but this is "
                  "\"%.128s\"",
                  reference);
        return NULL;
    }
    bundle *owner = hold_bundle(list, (span){reference, (size_t)(slash - reference)}, err);
    if (!owner)
        return NULL;
    const wire_tensor *stored = bundle_need(owner, slash + 1, err);
    return stored ? append(list, (job_input){stored, owner, is_index, NULL}, err) : NULL;
}

job_input *inputs_add(input_list *list, const wire_tensor *given, bundle *owner, bool is_index,
                      error *err) {
    job_input *added = NULL;
    if (given->encoding == VALUES_REF)
        added = inputs_add_reference(list, given->ref, is_index, err);
    else if (given->encoding == VALUES_ABSENT && !list->plan_only)
        error_set(err, ERR_INVALID_INPUT, NULL,
                  "%.128s has a shape but no values, which only a plan allows: give it \"data\" or "
                  "\"base64\"",
                  given->name);
    else
        added = append(list, (job_input){given, owner, is_index, NULL}, err);
    if (!added)
        error_set_field(err, "inputs.%s", given->name);
    return added;
}

static dtype dtype_of_types(const input_list *list) {
    dtype widest = DTYPE_NONE;
    bool wide_integers = false;
    for (const input_entry *entry = list->first; entry; entry = entry->next) {
        dtype type = entry->input.is_index ? DTYPE_NONE : entry->input.tensor->dtype;
        if (!dtype_is_float(type))
            wide_integers |= dtype_size(type) >= 4;
        else if (widest == DTYPE_NONE || widest == type)
            widest = type;
        else
            widest = widest == DTYPE_F64 || type == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
    }
    if (widest != DTYPE_NONE)
        return widest;
    return wide_integers ? DTYPE_F64 : DTYPE_F32;
}

dtype inputs_implied_dtype(const input_list *list, error *err) {
    dtype type = dtype_of_types(list);
    for (const input_entry *entry = list->first; entry; entry = entry->next)
        if (!entry->input.is_index &&
            !wire_tensor_fit_integers(entry->input.tensor, &type, list->checkpoint, err))
            return DTYPE_NONE;
    return type;
}

job_input *inputs_next(const input_list *list, const job_input *previous) {
    input_entry *next = previous ? ((const input_entry *)previous)->next : list->first;
    return next ? &next->input : NULL;
}

static dtype rounded_dtype(const input_list *list, const input_entry *entry) {
    return entry->input.is_index ? DTYPE_I64 : list->dtype;
}

void inputs_add_cost(const input_list *list, job_cost *total) {
    static const double seconds_per_byte[] = {
        [VALUES_BINARY] = 1e-10, [VALUES_BASE64] = 3e-10, [VALUES_TEXT] = 1e-9};
    for (const input_entry *entry = list->first; entry; entry = entry->next) {
        const wire_tensor *tensor = entry->input.tensor;
        if (wire_tensor_in_place(tensor, rounded_dtype(list, entry)))
            continue;
        total->seconds += (double)tensor->values.size * seconds_per_byte[tensor->encoding];
        total->kind = hash_number(total->kind, tensor->encoding);
    }
}

void inputs_lay_out(input_list *list, arena *memory) {
    dtype compute = dtype_for_compute(list->dtype);
    for (input_entry *entry = list->first; entry; entry = entry->next) {
        const wire_tensor *tensor = entry->input.tensor;
        dtype type = rounded_dtype(list, entry);
        entry->rounded = wire_tensor_in_place(tensor, type);
        if (!entry->rounded)
            entry->rounded = entry->decoded = arena_take(memory, shape_bytes(&tensor->shape, type));
        entry->input.values = entry->rounded;
        if (!entry->input.is_index && type != compute)
            entry->input.values = entry->widened =
                arena_take(memory, shape_bytes(&tensor->shape, compute));
    }
}

bool inputs_decode(const input_list *list, checkpoint *point, error *err) {
    for (const input_entry *entry = list->first; entry; entry = entry->next)
        if (entry->decoded &&
            !wire_tensor_decode_paced(entry->input.tensor, rounded_dtype(list, entry),
                                      entry->decoded, point, err))
            return false;
    return true;
}

void inputs_widen(const input_list *list, team *crew) {
    for (const input_entry *entry = list->first; entry; entry = entry->next)
        if (entry->widened)
            convert_on_team(crew, entry->widened, dtype_for_compute(list->dtype), entry->rounded,
                            list->dtype, shape_count(&entry->input.tensor->shape));
}

void inputs_free(input_list *list) {
    while (list->first) {
        input_entry *entry = list->first;
        list->first = entry->next;
        free(entry);
    }
    while (list->bundles) {
        held_bundle *held = list->bundles;
        list->bundles = held->next;
        bundle_release(held->bundle);
        free(held);
    }
}
