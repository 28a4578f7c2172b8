/* convctl bundle. */
#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"
#include "codec/formats.h"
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

static bool has_suffix(const char *path, const char *suffix) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, suffix) == 0;
}

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static span add_file(convd_job *job, const char *name, const char *path) {
    const span bytes = input_file_bytes(path + (path[0] == '@'));
    convd_job_add_file(job, name, bytes.data, bytes.size);
    return bytes;
}

/* Takes the first word that gives such a file, as NAME=FILE or perhaps just FILE, out of the list.
 */
static const char *take_file(char **words, const char *name, bool needs_name, const char *suffix) {
    for (; *words; words++) {
        const assignment given = split_assignment(*words);
        if ((given.name ? strcmp(given.name, name) != 0 : needs_name) ||
            !has_suffix(given.value, suffix))
            continue;
        while ((words[0] = words[1]))
            words++;
        return given.value;
    }
    return NULL;
}

/* The other words are external data. Without any, PyTorch's FILE.data goes, if the model names it.
 */
static convd_job *onnx_job(const char *path, char **words) {
    convd_job *job = allocated(convd_job_create());
    const span model = add_file(job, "model", path);
    const char *beside = lasting_text("%s.data", path + (path[0] == '@')),
               *name = base_name(beside);
    if (!*words && access(beside, F_OK) == 0 && memmem(model.data, model.size, name, strlen(name)))
        add_file(job, name, beside);
    for (; *words; words++) {
        const assignment given = split_assignment(*words);
        add_file(job, given.name ? given.name : base_name(given.value + (given.value[0] == '@')),
                 given.value);
    }
    return job;
}

static int put(const invocation *call, convd_job *job, const char *config) {
    if (config)
        add_file(job, "config", config);
    require_success(call->client, convd_bundle_put(call->client, call->words[0], job));
    convd_job_free(job);
    return EXIT_SUCCESS;
}

int command_bundle_put(const invocation *call) {
    char **words = call->words + 1;
    const char *onnx = take_file(words, "model", false, ".onnx");
    const char *config = take_file(words, "config", !onnx, ".json");
    if (onnx)
        return put(call, onnx_job(onnx, words), config);
    order *contents = order_for_bundle(words);
    const input_file *file = contents->last_file;
    /* A lone checkpoint goes as it is, to keep its metadata. */
    if (file && !words[1] && file->contents.format == FORMAT_SAFETENSORS) {
        convd_job *job = allocated(convd_job_create());
        convd_job_add_file(job, "model", file->bytes.data, file->bytes.size);
        return put(call, job, config);
    }
    order_job(contents, NULL, false);
    convd_job *job = contents->job;
    contents->job = NULL;
    return put(call, job, config);
}

int command_bundle_describe(const invocation *call) {
    char *json;
    require_success(call->client, convd_model_describe(call->client, call->words[0], &json));
    answer_print(json);
    return EXIT_SUCCESS;
}

typedef struct {
    output_file *file;
    char start[sizeof(uint64_t)];
    size_t known;
} onnx_download;

static int write_onnx(void *context, const void *bytes, size_t size) {
    onnx_download *self = context;
    const size_t taken = min_size(size, sizeof self->start - self->known);
    memcpy(self->start + self->known, bytes, taken);
    if (safetensors_recognise((span){self->start, self->known += taken}))
        fail("%s: the bundle is not an ONNX model; write .safetensors", self->file->path);
    return output_file_write(self->file, bytes, size);
}

static int get_onnx(const invocation *call, const char *path) {
    onnx_download to = {.file = output_file_open(path, FORMAT_ONNX)};
    require_success(call->client,
                    convd_bundle_download(call->client, call->words[0], write_onnx, &to));
    output_file_finish(to.file);
    output_file_commit(to.file);
    return EXIT_SUCCESS;
}

int command_bundle_get(const invocation *call) {
    const char *name = call->words[0], *path = option_text(call->line, OPTION_OUTPUT);
    const char *format = option_text(call->line, OPTION_FORMAT);
    if (call->line->given[OPTION_OUTPUT].count <= 1 &&
        (format ? strcasecmp(format, "onnx") == 0 : path && has_suffix(path, ".onnx")))
        return get_onnx(call, path ? path : "-");
    saving to = saving_open(call->line, FORMAT_SAFETENSORS);
    if (to.count == 1 && !to.names[0] && to.files[0]->format == FORMAT_SAFETENSORS) {
        require_success(call->client, convd_bundle_download_tensors(
                                          call->client, name, output_file_write, to.files[0]));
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
