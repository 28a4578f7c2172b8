/* convctl compare: checks someone else's result against the reference algorithm. */
#include <stdlib.h>
#include <string.h>

#include "convctl/order.h"
#include "convctl/process.h"
#include "convctl/verdict.h"

/* One whose name is NULL stands for the job's only output. */
typedef struct {
    wire_tensor *items;
    size_t count;
} claims;

static void add_claim(claims *all, wire_tensor tensor, const char *name) {
    all->items = allocated(reallocarray(all->items, all->count + 1, sizeof *all->items));
    tensor.name = name;
    all->items[all->count++] = tensor;
}

static void read_claims(claims *all, assignment given) {
    const input_file *file;
    wire_tensor *tensors;
    size_t count = 1;
    if (given.name) {
        tensors = input_file_pick(given.value, given.name, &file);
    } else {
        file = input_file_read(given.value, "the result");
        tensors = file->contents.tensors;
        count = file->contents.tensor_count;
    }
    if (count == 0)
        fail("%s holds no tensor", file->path);
    for (size_t i = 0; i < count; i++)
        add_claim(all, tensors[i], given.name || file->is_bare ? given.name : tensors[i].name);
}

/* A stored model keeps its own algorithms, whose errors in float64 are far below float32's. */
static void choose_reference_steps(const json_t *graph) {
    size_t index;
    json_t *step;
    json_array_foreach(json_object_get(graph, "steps"), index, step) {
        const json_t *params = json_object_get(step, "params");
        if (!params || json_is_null(params))
            json_object_set_new(step, "params", json_object());
        json_object_set_new(json_object_get(step, "params"), "algorithm", json_string("reference"));
    }
}

static void ask_for_reference(order *wanted, const claims *all) {
    if (wanted->is_op)
        order_set(wanted, "algorithm", "reference");
    choose_reference_steps(wanted->graph);
    if (!order_has(wanted, "dtype"))
        order_set(wanted, "dtype", "float64");
    const char **names = lasting(all->count * sizeof *names);
    for (size_t i = 0; i < all->count; i++)
        if (!(names[i] = all->items[i].name))
            return;
    order_ask_for(wanted, names, all->count);
    if (order_has(wanted, "outputs"))
        return;
    /* A graph's may be intermediate values. */
    const char *list = names[0];
    for (size_t i = 1; i < all->count; i++)
        list = lasting_text("%s,%s", list, names[i]);
    order_set(wanted, "outputs", list);
}

static const convd_tensor *counterpart(const convd_result *reference, const char *name) {
    if (!name && convd_result_count(reference) != 1)
        fail_usage("the job has several outputs, so say which a result is, as in --result %s=FILE",
                   convd_result_count(reference) ? convd_result_at(reference, 0)->name : "NAME");
    const convd_tensor *found =
        name ? convd_result_find(reference, name) : convd_result_at(reference, 0);
    if (!found)
        fail("the job has no output \"%s\"", name);
    return found;
}

/* An image's alpha is a channel if the tensor that it stands for has room for it. */
static void decode_as(wire_tensor *file, size_t count, bool channels_last) {
    decode_samples(file, (media_view){channels_last, (size_t)shape_count(&file->shape) < count});
}

static size_t planned_count(const json_t *plan, const char *file) {
    const json_t *planned = json_object_get(json_object_get(plan, "files"), file);
    size_t axis, count = 1;
    json_t *size;
    json_array_foreach(json_object_get(planned, "shape"), axis, size) {
        count *= (size_t)json_integer_value(size);
    }
    return count;
}

static bool takes_layout(convd_client *client, const char *op) {
    char *about;
    require_success(client, convd_ops(client, op, &about));
    size_t index;
    json_t *param, *params = json_object_get(answer_parse(about), "params");
    json_array_foreach(params, index, param) {
        if (strcmp(member_text(param, "name"), "layout") == 0)
            return true;
    }
    return false;
}

/* The bounds come from the inputs' values, so the job's images and sounds become plain tensors. */
static void decode_inputs(order *job, convd_client *client) {
    const json_t *plan = answer_parse(order_plan(job, client));
    const bool channels_last = order_is_channels_last(job);
    bool needs_layout = false;
    for (order_input *input = job->inputs; input; input = input->next) {
        wire_tensor *tensor = &input->tensor;
        if (tensor->encoding != VALUES_FILE)
            continue;
        decode_as(tensor, planned_count(plan, tensor->name), channels_last);
        const bool is_weight = strcmp(tensor->name, "weight") == 0;
        needs_layout |= !is_weight;
        if (!is_weight || !format_is_sound(tensor->file->format))
            continue;
        if (tensor->file->size.channels > 1)
            fail_usage("compare takes a sound as weight only if it is mono; give this one as .npy");
        tensor->shape = (shape){1, {tensor->file->size.width}};
    }
    if (!takes_layout(client, job->target)) {
        json_object_del(job->pairs, "layout");
        json_object_del(job->params, "layout");
    } else if (needs_layout && !order_has(job, "layout")) {
        order_set(job, "layout", "channels_first");
    }
}

int command_compare(const invocation *call) {
    size_t given = call->line->given[OPTION_RESULT].count;
    if (given == 0)
        fail_usage("compare needs your result, as --result FILE or --result NAME=FILE");
    order *wanted = order_for_target(call->words);
    claims all = {0};
    for (size_t i = 0; i < given; i++)
        read_claims(&all, split_assignment(call->line->given[OPTION_RESULT].values[i]));
    const bool channels_last = order_is_channels_last(wanted);
    if (wanted->is_op && order_has_samples(wanted))
        decode_inputs(wanted, call->client);
    dtype least = order_widen_for_integers(wanted, DTYPE_F32);
    ask_for_reference(wanted, &all);
    const convd_job *job = order_job(wanted, call->client, false);
    convd_result *reference;
    require_success(call->client, convd_run(call->client, wanted->target, job, &reference));
    bool agrees = true, as_json = option_text(call->line, OPTION_JSON);
    json_t *outputs = allocated(json_object());
    for (wire_tensor *each = all.items; each < all.items + all.count; each++) {
        const convd_tensor *exact = counterpart(reference, each->name);
        each->name = exact->name;
        if (each->encoding == VALUES_FILE)
            decode_as(each, convd_tensor_count(exact), channels_last);
        verdict found = verdict_for_job(call, wanted, *each, exact, least);
        agrees &= verdict_agrees(&found);
        if (as_json)
            json_object_set_new(outputs, exact->name, verdict_json(&found));
        else
            verdict_print(&found);
    }
    if (as_json)
        json_print(json_pack("{sb sO}", "ok", agrees, "outputs", outputs));
    json_decref(outputs);
    convd_result_free(reference);
    free(all.items);
    return agrees ? EXIT_SUCCESS : EXIT_DIFFERENT;
}
