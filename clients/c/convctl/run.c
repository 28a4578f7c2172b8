/* convctl run, graph and plan. */
#include <stdlib.h>

#include "codec/media_type.h"
#include "convctl/order.h"
#include "convctl/process.h"
#include "convctl/profile.h"
#include "convctl/saving.h"
#include "library/tensor.h"

enum { HTTP_NOT_ACCEPTABLE = 406 };

/* The daemon writes the file's bytes, so a result of any size takes no memory here. */
static void download(const invocation *call, const order *whole, const saving *to, size_t index) {
    output_file *file = to->files[index];
    order wanted = order_copy(whole);
    if (to->names[index]) {
        /* Replacing `outputs` would change what is differentiated. */
        if (order_has(whole, "outputs") && order_has(whole, "gradients"))
            fail_usage("%s: with both outputs= and gradients=, a result can't be an image or a "
                       "sound; write .npy",
                       file->path);
        json_object_del(wanted.pairs, "outputs");
        if (json_object_set_new(wanted.params, "outputs", json_pack("[s]", to->names[index])) != 0)
            fail_usage("the name %s is not UTF-8", to->names[index]);
    }
    if (to->normalize && format_has_samples(file->format))
        order_set(&wanted, "normalize", "true");
    convd_format format = 0;
    while (wire_format_of(format) != file->format)
        format++;
    const convd_job *job = order_job(&wanted, call->client, false);
    convd_status status =
        convd_download(call->client, wanted.target, job, format, output_file_write, file);
    const convd_error *why = convd_client_error(call->client);
    if (why->http_status == HTTP_NOT_ACCEPTABLE &&
        (file->format == FORMAT_NPY || strstr(why->detail, "holds one tensor")))
        fail("%s: %s holds one tensor, and no bfloat16; write .safetensors, or choose an output "
             "with -o NAME=FILE",
             file->path, file_formats[file->format].title);
    require_success(call->client, status);
    saving_note_clipped(file, convd_client_clipped(call->client));
    order_release(&wanted);
}

/* An image or a sound takes its depth, alpha and so on from its source, which only the daemon
 * decodes. So each is a job of its own. */
static bool is_downloaded(const saving *to, size_t index) {
    return (to->count == 1 && !to->names[0]) || format_has_samples(to->files[index]->format);
}

static convd_result *run_for_the_rest(const invocation *call, order *wanted, const saving *to) {
    const char **names = lasting(to->count * sizeof *names);
    size_t count = 0, named = 0;
    for (size_t i = 0; i < to->count; i++)
        if (!is_downloaded(to, i))
            named += (names[count++] = to->names[i]) != NULL;
    if (count == 0)
        return NULL;
    if (named == count)
        order_ask_for(wanted, names, count);
    const convd_job *job = order_job(wanted, call->client, false);
    convd_result *result;
    require_success(call->client, convd_run(call->client, wanted->target, job, &result));
    return result;
}

static void run_and_save(const invocation *call, order *wanted) {
    saving to = saving_open(call->line, FORMAT_JSON);
    const char *top = order_text(wanted, "top");
    if (top && !strchr(top, '/') &&
        (to.count > 1 || to.names[0] || to.files[0]->format != FORMAT_JSON))
        fail_usage("the answer to top= is one JSON file");
    for (size_t i = 0; i < to.count; i++)
        if (is_downloaded(&to, i))
            download(call, wanted, &to, i);
    convd_result *rest = run_for_the_rest(call, wanted, &to);
    for (size_t i = 0; i < to.count; i++)
        if (!is_downloaded(&to, i))
            saving_write(&to, i, rest);
    convd_result_free(rest);
    saving_commit(&to);
}

static int run(const invocation *call, order *wanted) {
    const char *asked = order_text(wanted, "profile");
    const bool as_param = asked && strcmp(asked, "true") == 0;
    const bool profiles = as_param || option_text(call->line, OPTION_PROFILE);
    if (as_param)
        json_object_del(wanted->pairs, "profile");
    if (!profiles || option_text(call->line, OPTION_OUTPUT))
        run_and_save(call, wanted);
    if (profiles)
        profile_print(call, wanted);
    return EXIT_SUCCESS;
}

int command_run(const invocation *call) {
    return run(call, order_for_target(call->words));
}

int command_graph(const invocation *call) {
    return run(call, order_for_graph(call->words));
}

int command_plan(const invocation *call) {
    answer_print(order_plan(order_for_target(call->words), call->client));
    return EXIT_SUCCESS;
}
