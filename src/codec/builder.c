#include "codec/builder.h"

#include <stdalign.h>
#include <stdlib.h>

#include "base/arith.h"

struct message_block {
    struct message_block *next;
    size_t used, size;
    alignas(max_align_t) char data[];
};

/* A small job takes one block, and never touches the budget. */
enum { FIRST_BLOCK = 960, BLOCK = 16 << 10, CHARGE_STEP = 64 << 10 };

enum { FEW_TENSORS = 4 };

void builder_begin(message *out, span body, const message_options *options) {
    out->held.budgeted = options->budgeted;
    out->held.checkpoint = options->checkpoint;
    out->held.decoded = out->held.body_size = body.size;
    out->held.max_decoded = options->max_decoded;
}

size_t message_charge(const message *parsed) {
    return parsed->held.budgeted ? buffer_cost(parsed->held.body_size) + parsed->held.charged : 0;
}

static bool refuse_memory(const message *out, size_t more, error *err) {
    size_t needed = size_add(message_charge(out), more);
    if (needed > budget_limit())
        return FAIL(err, ERR_TOO_LARGE, NULL,
                    "reading this body takes more than %zu bytes, and --max-memory is %zu", needed,
                    budget_limit());
    return FAIL(err, ERR_OVERLOADED, NULL, "there is no memory to read this body now; try again");
}

bool builder_account(message *out, size_t bytes, error *err) {
    out->held.bytes = size_add(out->held.bytes, bytes);
    if (!out->held.budgeted || out->held.bytes <= out->held.charged + CHARGE_STEP)
        return true;
    size_t due = out->held.bytes - out->held.charged;
    if (budget_charge(due)) {
        out->held.charged += due;
        return true;
    }
    return refuse_memory(out, due, err);
}

bool builder_acquire(message *out, buffer *room, size_t bytes, error *err) {
    return buffer_acquire(room, bytes) || refuse_memory(out, buffer_cost(bytes), err);
}

bool builder_expand(message *out, size_t stored, size_t decoded, error *err) {
    out->held.decoded = size_add(out->held.decoded, decoded - min_size(stored, decoded));
    size_t limit = out->held.max_decoded ? out->held.max_decoded : PTRDIFF_MAX;
    return out->held.decoded <= limit ||
           FAIL(err, ERR_TOO_LARGE, NULL,
                "once decoded the body has %zu bytes, but --max-body is %zu", out->held.decoded,
                limit);
}

static struct message_block *add_block(message *out, size_t least, error *err) {
    size_t size = max_size(least, out->held.blocks ? BLOCK : FIRST_BLOCK);
    size_t bytes = size_add(size, sizeof(struct message_block));
    if (!builder_account(out, bytes, err))
        return NULL;
    struct message_block *block = malloc(bytes);
    if (!block) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    *block = (struct message_block){.next = out->held.blocks, .size = size};
    return out->held.blocks = block;
}

void *builder_allocate(message *out, size_t bytes, error *err) {
    bytes = size_round_up(bytes, alignof(max_align_t));
    struct message_block *block = out->held.blocks;
    if (!block || block->size - block->used < bytes)
        block = add_block(out, bytes, err);
    if (!block)
        return NULL;
    block->used += bytes;
    return block->data + block->used - bytes;
}

char *builder_copy_text(message *out, span text, error *err) {
    char *copy = builder_allocate(out, text.size + 1, err);
    if (copy)
        *(char *)mempcpy(copy, text.data, text.size) = '\0';
    return copy;
}

/* The list, moved if it was full. Lists start with room for FEW_TENSORS, and double. */
static void *with_room_for_one_more(message *out, void *list, size_t count, size_t item_size,
                                    error *err) {
    if (out->tensor_count + out->null_count == MAX_TENSORS) {
        error_set(err, ERR_TOO_LARGE, "inputs",
                  "a body may hold %d tensors, a fixed limit, and this one has more", MAX_TENSORS);
        return NULL;
    }
    if (count > 0 && (count < FEW_TENSORS || (count & (count - 1)) != 0))
        return list;
    void *larger = builder_allocate(out, max_size(2 * count, FEW_TENSORS) * item_size, err);
    if (larger && count > 0)
        memcpy(larger, list, count * item_size);
    return larger;
}

wire_tensor *builder_add_tensor(message *out, span name, size_t position, error *err) {
    wire_tensor *list =
        with_room_for_one_more(out, out->tensors, out->tensor_count, sizeof *list, err);
    const char *copy = list ? builder_copy_text(out, name, err) : NULL;
    if (!copy)
        return NULL;
    out->tensors = list;
    list[out->tensor_count] = (wire_tensor){.name = copy, .position = position};
    return &list[out->tensor_count++];
}

wire_tensor *builder_add_file_tensor(message *out, const char *name, size_t position, error *err) {
    out->is_unnamed = !name;
    return builder_add_tensor(out, span_of(name ? name : "input"), position, err);
}

bool builder_add_null(message *out, span name, error *err) {
    const char **list =
        with_room_for_one_more(out, out->null_names, out->null_count, sizeof *list, err);
    const char *copy = list ? builder_copy_text(out, name, err) : NULL;
    if (!copy)
        return false;
    out->null_names = list;
    list[out->null_count++] = copy;
    return true;
}

/* Compares pointers to a name. A tensor starts with one. */
static int compare_names(const void *a, const void *b) {
    return strcmp(**(const char *const *const *)a, **(const char *const *const *)b);
}

static int compare_texts(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool refuse_repeat(const char *name, size_t position, error *err) {
    error_set(err, ERR_MALFORMED_BODY, NULL, "the name \"%.100s\" is repeated", name);
    if (position > 0)
        error_append(err, ", at byte %zu", position);
    error_set_field(err, "inputs.%s", name);
    return false;
}

static bool check_null_names(message *out, error *err) {
    if (out->null_count > 1)
        qsort(out->null_names, out->null_count, sizeof *out->null_names, compare_texts);
    for (size_t i = 0; i < out->null_count; i++) {
        const char *name = out->null_names[i];
        const wire_tensor *given = message_find(out, name);
        if (given || (i > 0 && !strcmp(name, out->null_names[i - 1])))
            return refuse_repeat(name, given ? given->position : 0, err);
    }
    return true;
}

bool builder_finish(message *out, error *err) {
    const wire_tensor **sorted = builder_allocate(out, out->tensor_count * sizeof(void *), err);
    if (!sorted)
        return false;
    for (size_t i = 0; i < out->tensor_count; i++)
        sorted[i] = &out->tensors[i];
    qsort(sorted, out->tensor_count, sizeof(void *), compare_names);
    for (size_t i = 1; i < out->tensor_count; i++)
        if (!strcmp(sorted[i - 1]->name, sorted[i]->name))
            return refuse_repeat(sorted[i]->name,
                                 max_size(sorted[i - 1]->position, sorted[i]->position), err);
    out->held.by_name = sorted;
    return check_null_names(out, err);
}

const wire_tensor *message_find(const message *parsed, const char *name) {
    if (parsed->held.by_name) {
        const char *const *key = &name;
        const wire_tensor *const *found =
            bsearch(&key, parsed->held.by_name, parsed->tensor_count, sizeof key, compare_names);
        return found ? *found : NULL;
    }
    for (size_t i = 0; i < parsed->tensor_count; i++)
        if (!strcmp(parsed->tensors[i].name, name))
            return &parsed->tensors[i];
    return NULL;
}

void message_free(message *parsed) {
    json_decref(parsed->params);
    json_decref(parsed->fields);
    json_decref(parsed->graph);
    json_decref(parsed->config);
    json_decref(parsed->metadata);
    while (parsed->held.blocks) {
        struct message_block *block = parsed->held.blocks;
        parsed->held.blocks = block->next;
        free(block);
    }
    if (parsed->held.charged > 0)
        budget_refund(parsed->held.charged);
    *parsed = (message){0};
}

message message_keep(message *parsed) {
    message kept = *parsed;
    *parsed = (message){0};
    if (kept.held.charged > 0)
        budget_refund(kept.held.charged);
    kept.held.charged = 0;
    kept.held.budgeted = false;
    return kept;
}

bool blame_tensor(const char *name, error *err) {
    if (err->code != ERR_OVERLOADED && err->field[0] == '\0') {
        error_set_field(err, "inputs.%s", name);
        error_prepend(err, "%.100s: ", name);
    }
    return false;
}

bool is_input_name(const char *name) {
    static const char *const names[] = {
        "input",       "weight",   "bias",      "grad_output", "grad_grad_input",
        "indices",     "other",    "a",         "b",           "c",
        "offset",      "mask",     "footprint", "grid",        "running_mean",
        "running_var", "exponent", "condition", "target",      "pos_weight"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!strcmp(name, names[i]))
            return true;
    return span_starts_with(span_of(name), "tensors.");
}

/* One number as `index` is the param of select. */
bool is_input_value(const char *name, span text) {
    return is_input_name(name) || (!strcmp(name, "index") && span_starts_with(text, "["));
}
