/* convctl compare: checks someone else's result against the reference algorithm. */
#include <stdlib.h>

#include "convctl/order.h"
#include "convctl/process.h"
#include "convctl/verdict.h"

typedef struct {
    wire_tensor tensor; /* If its name is NULL, it stands for the job's only output. */
    bool is_image;
} claim;

typedef struct {
    claim *items;
    size_t count;
} claims;

static void add_claim(claims *all, wire_tensor tensor, const char *name, bool is_image) {
    all->items = allocated(reallocarray(all->items, all->count + 1, sizeof *all->items));
    tensor.name = name;
    all->items[all->count++] = (claim){tensor, is_image};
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
        add_claim(all, tensors[i], given.name || file->is_bare ? given.name : tensors[i].name,
                  file->is_image);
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
        if (!(names[i] = all->items[i].tensor.name))
            return;
    order_ask_for(wanted, names, all->count);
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

/* An image's alpha was only carried over, unless the output has a channel for it. */
static wire_tensor claimed_tensor(const claim *given, const order *job,
                                  const convd_tensor *reference) {
    if (!given->is_image)
        return given->tensor;
    bool with_alpha = (size_t)shape_count(&given->tensor.shape) == convd_tensor_count(reference);
    return image_tensor(&given->tensor, job->images.channels_last, with_alpha);
}

int command_compare(const invocation *call) {
    size_t given = call->line->given[OPTION_RESULT].count;
    if (given == 0)
        fail_usage("compare needs your result, as --result FILE or --result NAME=FILE");
    order *wanted = order_for_target(call->words);
    claims all = {0};
    for (size_t i = 0; i < given; i++)
        read_claims(&all, split_assignment(call->line->given[OPTION_RESULT].values[i]));
    dtype least = order_widen_for_integers(wanted, DTYPE_F32);
    ask_for_reference(wanted, &all);
    const convd_job *job = order_job(wanted, call->client, false);
    convd_result *reference;
    require_success(call->client, convd_run(call->client, wanted->target, job, &reference));
    bool agrees = true, as_json = option_text(call->line, OPTION_JSON);
    json_t *outputs = allocated(json_object());
    for (const claim *each = all.items; each < all.items + all.count; each++) {
        const convd_tensor *exact = counterpart(reference, each->tensor.name);
        verdict found =
            verdict_for_job(call, wanted, claimed_tensor(each, wanted, exact), exact, least);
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
