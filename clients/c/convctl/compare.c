/* convctl compare: checks someone else's result against the reference algorithm. */
#include <stdlib.h>

#include "convctl/order.h"
#include "convctl/process.h"
#include "convctl/verdict.h"

typedef struct {
    wire_tensor *tensors; /* One whose name is NULL stands for the job's only output. */
    size_t count;
} claims;

static void add_claim(claims *all, wire_tensor tensor, const char *name) {
    all->tensors = allocated(reallocarray(all->tensors, all->count + 1, sizeof tensor));
    tensor.name = name;
    all->tensors[all->count++] = tensor;
}

static void read_claims(claims *all, assignment given, bool channels_last) {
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
    if (file->is_image && !channels_last)
        image_put_channels_first(tensors);
    for (size_t i = 0; i < count; i++)
        add_claim(all, tensors[i], given.name || file->is_bare ? given.name : tensors[i].name);
}

static void ask_for_reference(order *wanted, const claims *all) {
    if (!wanted->is_op)
        fail_usage("compare takes an op, not a graph");
    order_set(wanted, "algorithm", "reference");
    if (!order_has(wanted, "dtype"))
        order_set(wanted, "dtype", "float64");
    const char **names = lasting(all->count * sizeof *names);
    for (size_t i = 0; i < all->count; i++)
        if (!(names[i] = all->tensors[i].name))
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

int command_compare(const invocation *call) {
    size_t given = call->line->given[OPTION_RESULT].count;
    if (given == 0)
        fail_usage("compare needs your result, as --result FILE or --result NAME=FILE");
    order *wanted = order_for_target(call->words);
    claims all = {0};
    for (size_t i = 0; i < given; i++)
        read_claims(&all, split_assignment(call->line->given[OPTION_RESULT].values[i]),
                    wanted->images.channels_last);
    ask_for_reference(wanted, &all);
    const convd_job *job = order_job(wanted, call->client, false);
    convd_result *reference;
    require_success(call->client, convd_run(call->client, wanted->target, job, &reference));
    bool agrees = true;
    for (size_t i = 0; i < all.count; i++)
        agrees &= verdict_print(call, wanted, all.tensors[i],
                                counterpart(reference, all.tensors[i].name));
    convd_result_free(reference);
    free(all.tensors);
    return agrees ? EXIT_SUCCESS : EXIT_DIFFERENT;
}
