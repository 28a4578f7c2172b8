/* From the words of the command line to an order. */
#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"
#include "codec/json_tree.h"
#include "codec/number.h"
#include "convctl/order.h"
#include "convctl/process.h"

/* Such as runs/lr=0.1/y.npy. */
static bool lies_in_a_folder(const char *word, size_t equals) {
    const char *slash = strchr(word + equals, '/');
    return slash && access(lasting_text("%.*s/", (int)(slash - word), word), F_OK) == 0;
}

assignment split_assignment(const char *word) {
    size_t length = strcspn(word, "=");
    bool is_path = word[0] == '@' || word[0] == '/' || word[0] == '.';
    if (!word[length] || length == 0 || is_path || lies_in_a_folder(word, length))
        return (assignment){NULL, word};
    return (assignment){lasting_text("%.*s", (int)length, word), word + length + 1};
}

static void take_name(order *self, const char *name) {
    if (json_object_get(self->names, name))
        fail_usage("%s is given twice", name);
    if (json_object_set_new(self->names, name, json_true()) != 0)
        fail_usage("the name %s is not UTF-8", name);
}

void order_set(order *self, const char *param, const char *value) {
    json_object_del(self->params, param);
    if (json_object_set_new(self->pairs, param, json_string(value)) != 0)
        fail_usage("the value of %s is not UTF-8", param);
}

static const json_t *find_param(const order *self, const char *param) {
    const json_t *pair = json_object_get(self->pairs, param);
    return pair ? pair : json_object_get(self->params, param);
}

bool order_has(const order *self, const char *param) {
    return find_param(self, param) && !json_is_null(find_param(self, param));
}

const char *order_text(const order *self, const char *param) {
    return json_string_value(find_param(self, param));
}

/* NHWC and its kin end in C. The daemon checks the rest of the word. */
bool order_is_channels_last(const order *self) {
    const char *layout = order_text(self, "layout");
    size_t length = layout ? strlen(layout) : 0;
    return length > 0 &&
           (strcasecmp(layout, "channels_last") == 0 || (layout[length - 1] | 0x20) == 'c');
}

const order_input *order_find_input(const order *self, const char *name) {
    const order_input *input = self->inputs;
    while (input && strcmp(input->tensor.name, name) != 0)
        input = input->next;
    return input;
}

void order_ask_for(order *self, const char *const *outputs, size_t count) {
    if (!self->is_op || order_has(self, "outputs"))
        return;
    json_t *names = json_array();
    for (size_t i = 0; i < count; i++) {
        size_t first = 0;
        while (strcmp(outputs[first], outputs[i]) != 0)
            first++;
        if (first == i)
            json_array_append_new(names, json_string(outputs[i]));
    }
    order_set(self, "outputs", lasting_json_text(names));
    json_decref(names);
}

static void add_input(order *self, const char *name, const wire_tensor *tensor, span file) {
    take_name(self, name);
    if (tensor->encoding == VALUES_REF) {
        order_set(self, name, tensor->ref);
        return;
    }
    order_input *added = lasting(sizeof *added);
    *added = (order_input){.tensor = *tensor, .file = file};
    added->tensor.name = name;
    *(self->last_input ? &self->last_input->next : &self->inputs) = added;
    self->last_input = added;
}

/* A checkpoint may keep something other than a job's params under that key. */
static void add_params(order *self, input_file *file) {
    message *contents = &file->contents;
    const char *text = json_string_value(json_object_get(contents->metadata, "params"));
    error err;
    if (text && self->target &&
        !parse_tree(contents, span_of(text), "__metadata__.params", TREE_PARAMS, &err))
        fail("%s: %s", file->path, err.detail);
    const char *name;
    json_t *value;
    json_object_foreach(contents->params, name, value) {
        if (json_object_get(self->params, name))
            fail_usage("%s is given in two files", name);
        if (!json_object_get(self->pairs, name))
            json_object_set(self->params, name, value);
    }
}

static void add_whole_file(order *self, const char *path) {
    input_file *file = input_file_read(path, "the tensor");
    const message *contents = &file->contents;
    if (file->is_bare)
        fail_usage("%s doesn't name its tensor, so give it as NAME=FILE, such as input=%s", path,
                   path);
    if (contents->graph && self->graph)
        fail_usage("%s holds a second graph", path);
    if (contents->graph)
        self->graph = contents->graph;
    self->last_file = file;
    add_params(self, file);
    for (size_t i = 0; i < contents->tensor_count; i++)
        add_input(self, contents->tensors[i].name, &contents->tensors[i], (span){0});
}

/* Such as 8x3x224x224, or for one axis 64x. */
static bool read_shape(const char *text, shape *out) {
    bool has_separator = strchr(text, 'x') != NULL;
    for (out->rank = 0; out->rank < MAX_RANK && is_digit(*text);) {
        char *end;
        out->dim[out->rank++] = strtoll(text, &end, 10);
        text = end + (*end == 'x');
    }
    return has_separator && *text == '\0';
}

static bool is_json_tensor(const char *text) {
    const char *end = text + strlen(text);
    return text[0] == '[' || text[0] == '{' || number_end(text, end) == end;
}

static void add_from_file(order *self, assignment given) {
    const input_file *file;
    const wire_tensor *tensor = input_file_pick(given.value, given.name, &file);
    add_input(self, given.name, tensor, file->is_bare ? file->bytes : (span){0});
}

static void add_from_json(order *self, assignment given) {
    const message *contents = &input_file_from_text(given.value, given.name)->contents;
    if (contents->tensor_count != 1)
        fail_usage("the value of %s is not one tensor", given.name);
    add_input(self, given.name, contents->tensors, span_of(given.value));
}

/* A graph or a bundle may call a tensor anything but these. */
static bool is_request_option(assignment given) {
    const char *name = given.name;
    if (strcmp(name, "layout") == 0 && isalpha((unsigned char)given.value[0]))
        return true;
    static const char *const options[] = {
        "dtype",   "outputs",    "top",       "profile", "format",       "nested",     "stream",
        "timeout", "with_alpha", "normalize", "quality", "result_dtype", "sample_rate"};
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (strcmp(name, options[i]) == 0)
            return true;
    return false;
}

/* A file, if there is one, comes before the stored tensor of the same name. */
static bool is_reference_or_null(const char *value) {
    return (strchr(value, '/') || strcmp(value, "null") == 0) && access(value, F_OK) != 0;
}

/* A tensor may have one of these names too, so the value decides. */
static bool asks_for_gradients(const order *self, assignment given) {
    shape unused;
    return self->target &&
           (strcmp(given.name, "gradients") == 0 || strcmp(given.name, "loss") == 0) &&
           !is_json_tensor(given.value) && !read_shape(given.value, &unused);
}

static void add_assignment(order *self, assignment given) {
    bool is_tensor = self->is_op ? is_input_value(given.name, span_of(given.value))
                                 : !is_request_option(given) && !asks_for_gradients(self, given);
    wire_tensor outline = {.encoding = VALUES_ABSENT};
    if (is_tensor && is_json_tensor(given.value)) {
        add_from_json(self, given);
    } else if (is_tensor && read_shape(given.value, &outline.shape)) {
        add_input(self, given.name, &outline, (span){0});
    } else if (names_file(given.value) || (is_tensor && !is_reference_or_null(given.value))) {
        add_from_file(self, given);
    } else {
        take_name(self, given.name);
        order_set(self, given.name, given.value);
    }
}

bool order_has_samples(const order *self) {
    const order_input *input = self->inputs;
    while (input && input->tensor.encoding != VALUES_FILE)
        input = input->next;
    return input != NULL;
}

static order *read_order(const char *target, bool is_op, char **words) {
    order *self = lasting(sizeof *self);
    *self = (order){.target = target,
                    .is_op = is_op,
                    .names = allocated(json_object()),
                    .pairs = allocated(json_object()),
                    .params = allocated(json_object())};
    for (; *words; words++) {
        assignment given = split_assignment(*words);
        if (given.name)
            add_assignment(self, given);
        else
            add_whole_file(self, given.value);
    }
    return self;
}

order *order_for_graph(char **words) {
    if (!words[0] || split_assignment(words[0]).name)
        fail_usage("name the graph's file, or a stored model, first");
    if (names_file(words[0]))
        return read_order("graph", false, words);
    return read_order(lasting_text("graph/%s", words[0]), false, words + 1);
}

order *order_for_target(char **words) {
    if (strchr(words[0], '=') || names_file(words[0]))
        fail_usage("name the op first, before %s; 'convctl ops' lists them", words[0]);
    if (strcmp(words[0], "graph") == 0)
        return order_for_graph(words + 1);
    return read_order(words[0], true, words + 1);
}

order *order_for_bundle(char **words) {
    return read_order(NULL, false, words);
}
