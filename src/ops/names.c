/* Finds an op's inputs, params and outputs by name, and says what an unknown name may have meant.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "ops/op.h"

typedef enum { KIND_INPUT, KIND_PARAM, KIND_OUTPUT } name_kind;

static const char *const kind_names[] = {"input", "param", "output"};

/* What other frameworks call things. An entry applies if the op has its second name. */
static const char *const synonyms[][2] = {
    {"x", "input"},
    {"data", "input"},
    {"image", "input"},
    {"self", "input"},
    {"a", "input"},
    {"w", "weight"},
    {"kernel", "weight"},
    {"filter", "weight"},
    {"filters", "weight"},
    {"b", "bias"},
    {"b", "other"},
    {"y", "other"},
    {"y", "output"},
    {"dy", "grad_output"},
    {"grad", "grad_output"},
    {"pads", "padding"},
    {"pad", "padding"},
    {"auto_pad", "padding"},
    {"pads", "pad"},
    {"padding", "pad"},
    {"paddings", "pad"},
    {"pad_width", "pad"},
    {"mode", "padding_mode"},
    {"padding_mode", "mode"},
    {"constant_value", "value"},
    {"constant_values", "value"},
    {"dilation_rate", "dilation"},
    {"kernel", "kernel_size"},
    {"kernel_shape", "kernel_size"},
    {"ksize", "kernel_size"},
    {"pool_size", "kernel_size"},
    {"data_format", "layout"},
    {"padding_out", "output_padding"},
    {"axis", "dim"},
    {"epsilon", "eps"},
    {"scale", "weight"},
    {"gamma", "weight"},
    {"beta", "bias"},
    {"mean", "running_mean"},
    {"var", "running_var"},
    {"transpose_a", "trans_a"},
    {"transpose_b", "trans_b"},
};

static const char *const request_options[] = {"format", "stream", "nested", "timeout"};

const param_def *op_param_at(const op_def *op, int index) {
    static const param_def *const common[] = {&dtype_param, &algorithm_param, &outputs_param};
    int own = 0;
    while (own < (int)COUNT_OF(op->family->params) && op->family->params[own])
        own++;
    if (index < own)
        return op->family->params[index];
    return index - own < (int)COUNT_OF(common) ? common[index - own] : NULL;
}

/* NULL past the last. */
static const char *name_at(const op_def *op, name_kind kind, int index) {
    if (kind == KIND_INPUT)
        return index < MAX_INPUT_PORTS ? op->family->inputs[index].name : NULL;
    if (kind == KIND_OUTPUT)
        return index < MAX_OUTPUT_PORTS ? op->family->outputs[index].name : NULL;
    const param_def *def = op_param_at(op, index);
    return def ? def->name : NULL;
}

static int count_names(const op_def *op, name_kind kind) {
    int count = 0;
    while (name_at(op, kind, count))
        count++;
    return count;
}

static int find_name(const op_def *op, name_kind kind, const char *name) {
    for (int index = 0;; index++) {
        const char *known = name_at(op, kind, index);
        if (!known)
            return -1;
        if (strcmp(known, name) == 0)
            return index;
    }
}

static const char *likely_name(const op_def *op, name_kind kind, const char *name) {
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (strcasecmp(synonyms[i][0], name) == 0 && find_name(op, kind, synonyms[i][1]) >= 0)
            return synonyms[i][1];
    nearest_name search = {.given = name};
    for (int index = 0; name_at(op, kind, index); index++)
        nearest_name_offer(&search, name_at(op, kind, index));
    for (size_t i = 0; kind == KIND_PARAM && i < COUNT_OF(request_options); i++) {
        nearest_name widened = search;
        nearest_name_offer(&widened, request_options[i]);
        if (widened.distance <= 2)
            search = widened;
    }
    return search.best;
}

/* NULL unless the name is known elsewhere in a request. */
static const char *proper_place(const op_def *op, name_kind kind, const char *name) {
    for (size_t i = 0; i < COUNT_OF(request_options); i++)
        if (strcmp(request_options[i], name) == 0)
            return "it is the request's own option, and belongs in the query string";
    if (kind == KIND_PARAM && find_name(op, KIND_INPUT, name) >= 0)
        return "it is a tensor, and belongs in \"inputs\"";
    if (kind == KIND_INPUT && find_name(op, KIND_PARAM, name) >= 0)
        return "it is a param, and belongs in \"params\"";
    if (kind == KIND_PARAM && op->family->convolves &&
        (strcmp(name, "kernel_size") == 0 || strcmp(name, "kernel_shape") == 0))
        return "the kernel's size comes from the shape of \"weight\"";
    if (kind == KIND_PARAM && strcmp(name, "inplace") == 0)
        return "no op changes its input, so leave it out";
    if (kind == KIND_PARAM && (strcmp(name, "gradients") == 0 || strcmp(name, "loss") == 0))
        return "it is the option of a whole graph or model, under /v1/graph";
    return NULL;
}

static int look_up(const op_def *op, name_kind kind, const char *name, error *err) {
    int index = find_name(op, kind, name);
    if (index >= 0 || !err)
        return index;

    error_set(err, kind == KIND_INPUT ? ERR_INVALID_INPUT : ERR_INVALID_PARAM, NULL,
              "%s has no %s \"%.64s\"", op->name, kind_names[kind], name);
    error_set_field(err, "%ss.%s", kind_names[kind], name);
    const char *place = proper_place(op, kind, name);
    if (place) {
        error_append(err, ": %s", place);
        return -1;
    }
    error_append(err, "; did you mean \"%s\"? Its %ss are", likely_name(op, kind, name),
                 kind_names[kind]);
    for (int known = 0; name_at(op, kind, known); known++)
        error_append(err, "%s %s", known ? "," : "", name_at(op, kind, known));
    return -1;
}

int op_input_count(const op_def *op) {
    return count_names(op, KIND_INPUT);
}

int op_output_count(const op_def *op) {
    return count_names(op, KIND_OUTPUT);
}

const op_port *op_input_port(const op_def *op, int slot) {
    return &op->family->inputs[min_i64(slot, op_input_count(op) - 1)];
}

const op_port *op_output_port(const op_def *op, int slot) {
    return &op->family->outputs[min_i64(slot, op_output_count(op) - 1)];
}

static slot_name name_of(const op_port *ports, const op_port *port, int slot) {
    slot_name name;
    if (port->is_list)
        snprintf(name.text, sizeof name.text, "%s.%td", port->name, slot - (port - ports));
    else
        snprintf(name.text, sizeof name.text, "%s", port->name);
    return name;
}

slot_name op_input_name(const op_def *op, int slot) {
    return name_of(op->family->inputs, op_input_port(op, slot), slot);
}

slot_name op_output_name(const op_def *op, int slot) {
    return name_of(op->family->outputs, op_output_port(op, slot), slot);
}

/* -1 unless the name is that of an item of the op's list. */
static int find_list_item(const op_def *op, const char *name) {
    const char *dot = strrchr(name, '.');
    int last = op_input_count(op) - 1;
    if (!dot || last < 0 || !op->family->inputs[last].is_list)
        return -1;
    long item = strtol(dot + 1, NULL, 10);
    int slot = item >= 0 && item < MAX_LIST_ITEMS ? last + (int)item : last;
    return strcmp(op_input_name(op, slot).text, name) == 0 ? slot : -1;
}

int op_input_slot(const op_def *op, const char *name, error *err) {
    int item = find_list_item(op, name);
    return item >= 0 ? item : look_up(op, KIND_INPUT, name, err);
}

bool op_names_list(const op_def *op, int slot, const char *name) {
    const op_port *port = op_input_port(op, slot);
    return port->is_list && strcmp(name, port->name) == 0;
}

int op_output_slot(const op_def *op, const char *name, error *err) {
    return look_up(op, KIND_OUTPUT, name, err);
}

const param_def *op_param(const op_def *op, const char *name, error *err) {
    int index = look_up(op, KIND_PARAM, name, err);
    return index < 0 ? NULL : op_param_at(op, index);
}
