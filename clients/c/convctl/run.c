/* convctl run, graph and plan. */
#include <stdlib.h>

#include "convctl/alpha.h"
#include "convctl/process.h"
#include "convctl/saving.h"

enum { HTTP_NOT_ACCEPTABLE = 406 };

/* The daemon writes the file's bytes, so a result of any size takes no memory here. */
static void download(const invocation *call, order *wanted, output_file *file) {
    convd_format format = file->type == FILE_JSON  ? CONVD_JSON
                          : file->type == FILE_NPY ? CONVD_NPY
                                                   : CONVD_SAFETENSORS;
    const convd_job *job = order_job(wanted, call->client, false);
    convd_status status =
        convd_download(call->client, wanted->target, job, format, output_file_write, file);
    if (convd_client_error(call->client)->http_status == HTTP_NOT_ACCEPTABLE && format == CONVD_NPY)
        fail("%s: .npy holds one tensor, and no bfloat16; write .safetensors, or choose an output "
             "with -o NAME=FILE",
             file->path);
    require_success(call->client, status);
}

static void run_and_save(const invocation *call, order *wanted, const saving *to) {
    size_t named = 0;
    while (named < to->count && to->names[named])
        named++;
    if (named == to->count)
        order_ask_for(wanted, to->names, to->count);
    const convd_job *job = order_job(wanted, call->client, false);
    convd_result *result;
    require_success(call->client, convd_run(call->client, wanted->target, job, &result));
    wanted->images.normalize = option_text(call->line, OPTION_NORMALIZE) != NULL;
    wanted->images.alpha = alpha_to_carry(wanted, call->client);
    saving_write(to, result, wanted->images);
    convd_result_free(result);
}

static int run(const invocation *call, order *wanted) {
    saving to = saving_open(call->line, FILE_JSON);
    if (to.count == 1 && !to.names[0] && to.files[0]->type != FILE_PNG)
        download(call, wanted, to.files[0]);
    else
        run_and_save(call, wanted, &to);
    saving_commit(&to);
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
