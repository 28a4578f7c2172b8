#include "jobs/gradients.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "graph/executable.h"
#include "graph/gradient/request.h"

#define GRADIENTS "gradients"
#define LOSS "loss"
#define TARGET "target"
#define EVERY_STORED "*"

#define FAIL_KEY(err, key, ...) FAIL(err, ERR_INVALID_PARAM, "params." key, __VA_ARGS__)
#define FAIL_TENSOR(err, code, name, ...) \
    (error_set(err, code, NULL, __VA_ARGS__), error_set_field(err, "inputs.%s", name), false)

bool is_gradient_key(const char *key) {
    return strcmp(key, GRADIENTS) == 0 || strcmp(key, LOSS) == 0;
}

static const char *after_prefix(const char *name) {
    const size_t length = strlen(GRADIENT_PREFIX);
    return strncmp(name, GRADIENT_PREFIX, length) == 0 ? name + length : NULL;
}

bool is_gradient_tensor(const char *name) {
    return strcmp(name, TARGET) == 0 || after_prefix(name);
}

bool is_gradient_result(const gradient_keys *self, const char *name) {
    return (self->loss && strcmp(name, LOSS) == 0) || (self->asked.names && after_prefix(name));
}

static bool is_loss(const op_def *op) {
    return op_input_slot(op, TARGET, NULL) == 1 && op_param(op, "reduction", NULL);
}

static bool read_loss(gradient_keys *self, const char *name, error *err) {
    const op_def *op = name ? op_find(name, NULL) : NULL;
    if (op && self->loss && op != self->loss)
        return FAIL_KEY(err, LOSS, "loss is given twice, as %s and as %s", self->loss->name, name);
    if (op && is_loss(op)) {
        self->loss = op;
        return true;
    }
    (void)FAIL_KEY(err, LOSS, "loss is \"%.64s\", but must be one of:", name ? name : "no name");
    for (size_t i = 0; i < op_count(); i++)
        if (is_loss(op_at(i)))
            error_append(err, " %s", op_at(i)->name);
    return false;
}

bool gradient_keys_read(gradient_keys *self, const char *key, json_t *given, const char *text,
                        error *err) {
    if (json_is_null(given))
        return true;
    text = given ? json_string_value(given) : text;
    return strcmp(key, LOSS) == 0 ? read_loss(self, text, err)
                                  : name_list_add(&self->asked, key, given, text, err);
}

void gradient_keys_free(gradient_keys *self) {
    name_list_free(&self->asked);
    name_list_free(&self->sent);
}

typedef struct {
    binding *tensors;
    graph *graph;
    const gradient_keys *keys;
    named_value *names; /* Sorted. */
    size_t name_count;
} gradient_job;

static int compare_names(const void *a, const void *b) {
    return strcmp(((const named_value *)a)->name, ((const named_value *)b)->name);
}

static const named_value *find_value(const gradient_job *self, const char *name) {
    return bsearch(&(named_value){.name = name}, self->names, self->name_count, sizeof *self->names,
                   compare_names);
}

static graph_value *find_output(const graph *in, const char *name) {
    for (size_t i = 0; i < in->output_count; i++)
        if (strcmp(in->outputs[i].name, name) == 0)
            return in->outputs[i].use.value;
    return NULL;
}

/* A tensor of the request's body, or a reference in its query or form. */
typedef struct {
    const char *name, *reference;
    const wire_tensor *tensor;
} given_tensor;

/* Goes through the body, the form and the query. Stops when `visit` gives false. */
static bool each_given(const gradient_job *self, void *context,
                       bool (*visit)(const gradient_job *, given_tensor, void *, error *),
                       error *err) {
    const job_request *request = self->tensors->request;
    const message *body = request->message;
    bool ok = true;
    for (size_t i = 0; ok && i < body->tensor_count; i++)
        ok = visit(self, (given_tensor){body->tensors[i].name, NULL, &body->tensors[i]}, context,
                   err);
    const char *key;
    const json_t *text;
    json_object_foreach(body->fields, key, text) {
        ok = ok && visit(self, (given_tensor){key, json_string_value(text), NULL}, context, err);
    }
    for (size_t i = 0; ok && i < request->query_count; i++) {
        const query_pair *pair = &request->query[i];
        ok = visit(self, (given_tensor){pair->key, pair->value ? pair->value : "", NULL}, context,
                   err);
    }
    return ok;
}

static const bound_tensor *follow(const gradient_job *self, given_tensor given, error *err) {
    if (given.tensor)
        return binding_add(self->tensors, (bound_tensor){.tensor = given.tensor}, err);
    const bound_tensor *found =
        binding_add_reference(self->tensors, given.reference, (bound_tensor){0}, err);
    if (!found)
        error_set_field(err, "inputs.%s", given.name);
    return found;
}

/* These tensors come after the graph is built, so they take its dtypes, and don't choose them. */
static graph_value *add_tensor(const gradient_job *self, const bound_tensor *found, dtype type,
                               error *err) {
    const job_request *request = self->tensors->request;
    const bool asked_for_dtype = self->graph->dtype && !self->graph->least_dtype;
    dtype needed = type;
    if (dtype_is_float(type) && !asked_for_dtype &&
        !wire_tensor_fit_integers(found->tensor, &needed, request->checkpoint, err))
        return NULL;
    if (needed != type) {
        (void)FAIL_TENSOR(err, ERR_INVALID_INPUT, found->tensor->name,
                          "%.128s has an integer that %s would round: ask for a dtype",
                          found->tensor->name, dtype_name(type));
        return NULL;
    }
    return binding_add_value(self->tensors, found, type, err);
}

static bool seed_with_one(graph *into, graph_value *scalar, error *err) {
    return graph_add_seed(into, scalar, graph_add_fill(into, scalar->dtype, &scalar->shape, 1, err),
                          err);
}

static bool check_float_output(const char *name, const graph_value *output, error *err) {
    return dtype_is_float(output->dtype) ||
           FAIL_KEY(err, GRADIENTS, "the output \"%.128s\" holds %s, which has no gradient", name,
                    dtype_name(output->dtype));
}

static bool weigh_output(const gradient_job *self, given_tensor given, graph_value *output,
                         error *err) {
    const char *name = after_prefix(given.name);
    const bound_tensor *found =
        check_float_output(name, output, err) ? follow(self, given, err) : NULL;
    graph_value *weight = found ? add_tensor(self, found, output->dtype, err) : NULL;
    if (!weight)
        return false;
    const shape *sent = &weight->shape;
    if (!shape_equal(sent, &output->shape) &&
        !(shape_count(sent) == 1 && shape_count(&output->shape) == 1))
        return FAIL_TENSOR(err, ERR_INVALID_SHAPE, given.name,
                           "%.128s must have the shape of the output \"%.128s\", %s, but has %s",
                           given.name, name, shape_text(&output->shape).text,
                           shape_text(sent).text);
    if (!shape_equal(sent, &output->shape))
        weight = graph_reshape(self->graph, weight, &output->shape, err);
    return weight && graph_add_seed(self->graph, output, weight, err);
}

static bool refuse_unused(const gradient_job *self, const char *name, error *err) {
    (void)FAIL_TENSOR(err, ERR_INVALID_INPUT, name, "no step reads \"%.128s\"", name);
    if (!after_prefix(name))
        error_append(err, ", and the request has no ?loss= for it to be the target of");
    else if (!self->keys->asked.names)
        error_append(err, ", and the request has no ?gradients= for it to weigh");
    else
        error_append(err, ", and \"%.128s\" is not an output; the first is \"%.128s\"",
                     after_prefix(name), self->graph->outputs[0].name);
    return false;
}

typedef struct {
    json_t *seen; /* Its keys are the names so far. */
    const bound_tensor *target;
} tensor_search;

static bool take_tensor(const gradient_job *self, given_tensor given, void *context, error *err) {
    tensor_search *search = context;
    if (!is_gradient_tensor(given.name))
        return true;
    const char *of = after_prefix(given.name);
    graph_value *output = of && self->keys->asked.names ? find_output(self->graph, of) : NULL;
    if (of ? !output : !self->keys->loss)
        return find_value(self, given.name) || refuse_unused(self, given.name, err);
    if (json_object_get(search->seen, given.name))
        return FAIL_TENSOR(err, ERR_INVALID_INPUT, given.name, "\"%.128s\" is given twice",
                           given.name);
    if (json_object_set_nocheck(search->seen, given.name, json_true()) != 0)
        return FAIL_OUT_OF_MEMORY(err);
    if (!graph_pace(self->graph, self->graph->output_count, err))
        return false;
    if (!of)
        return (search->target = follow(self, given, err)) != NULL;
    return self->keys->loss || weigh_output(self, given, output, err);
}

/* A batch of one may have its class as a plain number. */
static graph_value *add_target(const gradient_job *self, const bound_tensor *target, error *err) {
    const graph_output *only = &self->graph->outputs[0];
    const graph_value *output = only->use.value;
    const int rank = target->tensor->shape.rank;
    if (!check_float_output(only->name, output, err))
        return NULL;
    if (!op_input_port(self->keys->loss, 1)->may_be_index || rank >= output->shape.rank)
        return add_tensor(self, target, output->dtype, err);
    graph_value *classes = add_tensor(self, target, DTYPE_I64, err);
    return classes && rank == 0 && output->shape.rank == 2 && output->shape.dim[0] == 1
               ? graph_reshape(self->graph, classes, &(shape){1, {1}}, err)
               : classes;
}

static bool add_loss(const gradient_job *self, const bound_tensor *target, error *err) {
    graph *into = self->graph;
    const op_def *op = self->keys->loss;
    if (into->output_count != 1)
        return FAIL_KEY(err, LOSS,
                        "a loss is of the only output, but there are %zu: choose one with "
                        "?outputs=",
                        into->output_count);
    if (strcmp(into->outputs[0].name, LOSS) == 0)
        return FAIL_KEY(err, LOSS, "the graph's output is \"loss\" already: leave out ?loss=");
    if (!target)
        return FAIL_TENSOR(err, ERR_INVALID_INPUT, TARGET,
                           "the loss %s needs the tensor \"target\", which is missing", op->name);
    graph_value *const inputs[] = {into->outputs[0].use.value, add_target(self, target, err)};
    if (!inputs[1])
        return false;
    graph_value *loss =
        graph_apply(into, &(node_spec){op, .inputs = inputs, .input_count = 2}, err);
    if (!loss) {
        error_prepend(err, "the loss %s of \"%.128s\": ", op->name, into->outputs[0].name);
        return false;
    }
    return graph_reserve_outputs(into, 1, err) && graph_add_output(into, loss, LOSS, err) &&
           (!self->keys->asked.names || seed_with_one(into, loss, err));
}

static bool seed_only_output(graph *into, error *err) {
    const graph_output *first = &into->outputs[0];
    if (into->output_count == 1 && shape_count(&first->use.value->shape) == 1)
        return check_float_output(first->name, first->use.value, err) &&
               seed_with_one(into, first->use.value, err);
    if (into->output_count == 1)
        (void)FAIL_KEY(err, GRADIENTS, "the output \"%.128s\" has the shape %s", first->name,
                       shape_text(&first->use.value->shape).text);
    else
        (void)FAIL_KEY(err, GRADIENTS, "there are %zu outputs", into->output_count);
    error_append(err,
                 ", and a gradient is of one number: add ?loss= and a tensor \"target\", or a "
                 "tensor \"" GRADIENT_PREFIX "%.128s\" that weighs the output",
                 first->name);
    return false;
}

static bool refuse_unknown(const gradient_job *self, const char *name, error *err) {
    (void)FAIL_KEY(err, GRADIENTS, "gradients has \"%.128s\", which is not a value of the graph",
                   name);
    nearest_name search = {.given = name};
    for (size_t i = 0; i < self->name_count; i++)
        nearest_name_offer(&search, self->names[i].name);
    if (search.best)
        error_append(err, "; the nearest name is \"%.128s\"", search.best);
    return false;
}

typedef enum { NOT_ASKED, ASKED_BY_STAR, ASKED_BY_NAME, ASKED_ALREADY } asking;

static bool mark_asked(const gradient_job *self, const char *name, asking *asked, error *err) {
    const named_value *named = find_value(self, name);
    if (!named)
        return refuse_unknown(self, name, err);
    asked[named - self->names] = ASKED_BY_NAME;
    if (named->value->is_baked_in && dtype_is_float(named->value->dtype))
        return FAIL_KEY(err, GRADIENTS,
                        "\"%.128s\" has no gradient, since the model reads it as a fixed setting",
                        name);
    return dtype_is_float(named->value->dtype) ||
           FAIL_KEY(err, GRADIENTS, "\"%.128s\" holds %s, and only floats have gradients", name,
                    dtype_name(named->value->dtype));
}

static bool mark_stored(const gradient_job *self, asking *asked, error *err) {
    bool any = false;
    for (size_t i = 0; i < self->name_count; i++) {
        const named_value *named = &self->names[i];
        const bool has_one = named->is_stored_float && dtype_is_float(named->value->dtype) &&
                             !named->value->is_baked_in;
        if (has_one && asked[i] == NOT_ASKED)
            asked[i] = ASKED_BY_STAR;
        any |= has_one;
    }
    return any || FAIL_KEY(err, GRADIENTS,
                           "\"*\" stands for the stored float tensors, but the graph reads none: "
                           "name the request's tensors instead");
}

static bool check_outputs_differ(const gradient_job *self, const asking *asked, error *err) {
    for (size_t i = 0; i < self->graph->output_count; i++) {
        const char *output = self->graph->outputs[i].name, *of = after_prefix(output);
        const named_value *named = of ? find_value(self, of) : NULL;
        if (named && asked[named - self->names] != NOT_ASKED)
            return FAIL_KEY(err, GRADIENTS,
                            "the gradient of \"%.128s\" would be \"%.128s\", which is an output "
                            "already",
                            of, output);
    }
    return true;
}

static bool ask(const gradient_job *self, size_t index, asking *asked, error *err) {
    const asking how = asked[index];
    asked[index] = ASKED_ALREADY;
    return how == NOT_ASKED || how == ASKED_ALREADY ||
           graph_ask_gradient(self->graph, self->names[index].value, self->names[index].name,
                              how == ASKED_BY_STAR, err);
}

static bool ask_for_sent(const gradient_job *self, asking *asked, error *err) {
    size_t index;
    const json_t *item;
    json_array_foreach(self->keys->sent.names, index, item) {
        const char *name = json_string_value(item), *of = after_prefix(name);
        if (!of || find_output(self->graph, name))
            continue;
        const named_value *named = find_value(self, of);
        if (!named || asked[named - self->names] == NOT_ASKED)
            return FAIL_KEY(err, "outputs",
                            "outputs has \"%.128s\", but gradients lacks \"%.128s\"", name, of);
        asked[named - self->names] = ASKED_BY_NAME;
        if (!ask(self, (size_t)(named - self->names), asked, err))
            return false;
    }
    return true;
}

/* The seeds keep what the gradients need of the others. */
static void keep_sent_outputs(const gradient_job *self) {
    graph *into = self->graph;
    const size_t count = into->output_count;
    into->output_count = 0;
    for (graph_output *output = into->outputs; output < into->outputs + count; output++) {
        graph_value *value = output->use.value;
        use_set(&output->use, NULL);
        if (json_object_get(self->keys->sent.seen, output->name)) {
            graph_output *kept = &into->outputs[into->output_count++];
            kept->name = output->name;
            use_set(&kept->use, value);
        }
    }
}

/* Those that are named come first, in their order. */
static bool ask_for_all(const gradient_job *self, error *err) {
    asking *asked = region_take(&self->graph->memory, self->name_count, sizeof *asked, err);
    bool ok = asked != NULL, has_star = false;
    size_t index;
    const json_t *item;
    json_array_foreach(self->keys->asked.names, index, item) {
        const bool is_star = strcmp(json_string_value(item), EVERY_STORED) == 0;
        has_star |= is_star;
        ok = ok && (is_star || mark_asked(self, json_string_value(item), asked, err));
    }
    ok = ok && (!has_star || mark_stored(self, asked, err)) &&
         check_outputs_differ(self, asked, err);
    if (self->keys->sent.names)
        return ok && ask_for_sent(self, asked, err);
    json_array_foreach(self->keys->asked.names, index, item) {
        const named_value *named = find_value(self, json_string_value(item));
        ok = ok && (!named || ask(self, (size_t)(named - self->names), asked, err));
    }
    for (index = 0; ok && index < self->name_count; index++)
        ok = ask(self, index, asked, err);
    return ok;
}

bool request_gradients(binding *tensors, const gradient_keys *keys, named_value *names,
                       size_t name_count, error *err) {
    const gradient_job self = {tensors, tensors->graph, keys, names, name_count};
    qsort(names, name_count, sizeof *names, compare_names);
    tensor_search search = {.seen = json_object()};
    const bool found =
        search.seen ? each_given(&self, &search, take_tensor, err) : FAIL_OUT_OF_MEMORY(err);
    json_decref(search.seen);
    if (!found || (keys->loss && !add_loss(&self, search.target, err)))
        return false;
    if (keys->asked.names &&
        !((self.graph->gradients || seed_only_output(self.graph, err)) && ask_for_all(&self, err)))
        return false;
    if (keys->sent.names)
        keep_sent_outputs(&self);
    return !self.graph->gradients || graph_rewrite(self.graph, err);
}
