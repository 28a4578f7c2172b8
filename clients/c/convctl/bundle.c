/* convctl bundle. */
#include <stdlib.h>

#include "convctl/order.h"
#include "convctl/process.h"
#include "convctl/saving.h"
#include "convctl/terminal.h"

int command_bundle_list(const invocation *call) {
    char *json;
    require_success(call->client, convd_bundle_list(call->client, &json));
    if (option_text(call->line, OPTION_JSON)) {
        answer_print(json);
        return EXIT_SUCCESS;
    }
    size_t index;
    json_t *bundle, *bundles = json_object_get(answer_parse(json), "bundles");
    printf("%-32s %-7s %8s %14s  %s\n", "NAME", "KIND", "TENSORS", "BYTES", "STATE");
    json_array_foreach(bundles, index, bundle) {
        const char *detail = member_text(bundle, "detail");
        terminal_print("%-32s %-7s %8zu %14.0f  %s%s%s\n", member_text(bundle, "name"),
                       json_is_true(json_object_get(bundle, "model")) ? "model" : "tensors",
                       json_object_size(json_object_get(bundle, "tensors")),
                       json_number_value(json_object_get(bundle, "bytes")),
                       member_text(bundle, "state"), detail[0] ? ": " : "", detail);
    }
    return EXIT_SUCCESS;
}

int command_bundle_put(const invocation *call) {
    const char *name = call->words[0];
    order *contents = order_for_bundle(call->words + 1);
    const input_file *file = contents->last_file;
    bool is_checkpoint = !call->words[2] && file && file->contents.format == FORMAT_SAFETENSORS;
    /* A lone checkpoint goes as it is, to keep its metadata. */
    require_success(
        call->client,
        is_checkpoint ? convd_bundle_upload(call->client, name, file->bytes.data, file->bytes.size)
                      : convd_bundle_put(call->client, name, order_job(contents, NULL, false)));
    return EXIT_SUCCESS;
}

int command_bundle_get(const invocation *call) {
    const char *name = call->words[0];
    saving to = saving_open(call->line, FORMAT_SAFETENSORS);
    if (to.count == 1 && !to.names[0] && to.files[0]->format == FORMAT_SAFETENSORS) {
        require_success(call->client,
                        convd_bundle_download(call->client, name, output_file_write, to.files[0]));
    } else {
        convd_result *result;
        require_success(call->client, convd_bundle_get(call->client, name, &result));
        for (size_t i = 0; i < to.count; i++)
            saving_write(&to, i, result);
        convd_result_free(result);
    }
    saving_commit(&to);
    return EXIT_SUCCESS;
}

int command_bundle_delete(const invocation *call) {
    require_success(call->client, convd_bundle_delete(call->client, call->words[0]));
    return EXIT_SUCCESS;
}
