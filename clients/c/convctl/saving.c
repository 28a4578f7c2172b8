#include "convctl/saving.h"

#include "base/arith.h"
#include "codec/encoder.h"
#include "codec/slice.h"
#include "convctl/order.h"
#include "convctl/process.h"
#include "library/result.h"
#include "library/tensor.h"

static file_type choose_type(const command_line *line, const char *path, file_type usual) {
    const char *format = option_text(line, OPTION_FORMAT);
    file_type type = format ? file_type_named(format) : file_type_of(path);
    if (type != FILE_UNKNOWN)
        return type;
    if (format)
        fail_usage("--format must be json, npy, safetensors or png, but is \"%s\"", format);
    if (strcmp(path, "-") != 0 && !span_starts_with(span_of(path), "/dev/"))
        fail_usage("%s must end in .json, .npy, .safetensors or .png, or else give --format", path);
    return usual;
}

saving saving_open(const command_line *line, file_type usual) {
    size_t given = line->given[OPTION_OUTPUT].count;
    saving to = {.count = max_size(given, 1)};
    to.files = lasting(to.count * sizeof(output_file *));
    to.names = lasting(to.count * sizeof *to.names);
    for (size_t i = 0; i < to.count; i++) {
        assignment place = split_assignment(given ? line->given[OPTION_OUTPUT].values[i] : "-");
        to.names[i] = place.name;
        to.files[i] = output_file_open(place.value, choose_type(line, place.value, usual));
        for (size_t earlier = 0; earlier < i; earlier++)
            if (to.files[i]->draft && strcmp(to.files[earlier]->path, place.value) == 0)
                fail_usage("%s is named twice as an output", place.value);
    }
    return to;
}

typedef struct {
    const convd_tensor **tensors;
    size_t count, next;
    json_t *metadata; /* Of a whole bundle, or NULL. */
} tensor_list;

static bool next_values(void *context, span *values, error *err) {
    (void)err;
    tensor_list *list = context;
    do {
        const convd_tensor *tensor = list->tensors[list->next++];
        *values = (span){tensor->data, tensor_bytes(tensor)};
    } while (values->size == 0);
    return true;
}

static bool is_json_object(const char *text) {
    json_t *parsed = json_loads(text, 0, NULL);
    bool is_object = json_is_object(parsed);
    json_decref(parsed);
    return is_object;
}

/* A bundle with a graph or params is written as a job, which is the only JSON that holds them. This
 * writes its start, and gives how much of the start of a result that replaces. */
static size_t begin_job_body(output_file *file, json_t *metadata) {
    const char *key, *members = "";
    json_t *value;
    json_object_foreach(metadata, key, value) {
        const char *text = member_text(metadata, key);
        bool is_of_job = strcmp(key, "graph") == 0 || strcmp(key, "params") == 0;
        /* These two describe the safetensors file, and not what it holds. */
        bool is_of_file = strcmp(key, "format") == 0 || strcmp(key, "convd_format") == 0;
        if (is_of_job && is_json_object(text))
            members = lasting_text("%s\"%s\":%s,", members, key, text);
        else if (!is_of_file)
            fail(
                "%s: JSON can't hold the bundle's metadata \"%s\"; write .safetensors, or choose a "
                "tensor with -o NAME=FILE",
                file->path, key);
    }
    if (!*members)
        return 0;
    const char *start = lasting_text("{%s\"inputs\"", members);
    output_file_write(file, start, strlen(start));
    return strlen("{\"outputs\"");
}

static void write_encoded(output_file *file, tensor_list list) {
    tensor_info *infos = lasting(list.count * sizeof *infos);
    for (size_t i = 0; i < list.count; i++)
        infos[i] = tensor_info_of(list.tensors[i]);
    encoder_options options = {.format = file->type == FILE_JSON  ? FORMAT_JSON
                                         : file->type == FILE_NPY ? FORMAT_NPY
                                                                  : FORMAT_SAFETENSORS,
                               .tensors = infos,
                               .tensor_count = list.count,
                               .metadata = list.metadata};
    size_t replaced = file->type == FILE_JSON ? begin_job_body(file, list.metadata) : 0;
    error err;
    encoder *writer = encoder_create(&options, (value_source){next_values, &list}, &err);
    for (span piece; !writer || !encoder_finished(writer);) {
        if (!writer || !encoder_next(writer, &piece, &err))
            fail("%s: %s", file->path, err.detail);
        size_t skipped = min_size(replaced, piece.size);
        output_file_write(file, piece.data + skipped, piece.size - skipped);
        replaced -= skipped;
    }
    encoder_free(writer);
}

static const char *names_in(const convd_result *result) {
    enum { MOST_LISTED = 12 };
    size_t count = convd_result_count(result);
    const char *names = count > 0 ? convd_result_at(result, 0)->name : "nothing";
    for (size_t i = 1; i < min_size(count, MOST_LISTED); i++)
        names = lasting_text("%s, %s", names, convd_result_at(result, i)->name);
    return count > MOST_LISTED ? lasting_text("%s and more", names) : names;
}

static tensor_list select_tensors(const convd_result *result, const char *name) {
    tensor_list list = {.count = name ? 1 : convd_result_count(result),
                        .metadata = name ? NULL : result_metadata(result)};
    list.tensors = lasting(list.count * sizeof(convd_tensor *));
    for (size_t i = 0; i < list.count; i++)
        list.tensors[i] = name ? convd_result_find(result, name) : convd_result_at(result, i);
    if (name && !list.tensors[0])
        fail("there is no \"%s\" among %s", name, names_in(result));
    return list;
}

void saving_write(const saving *to, const convd_result *result, image_style style) {
    for (size_t i = 0; i < to->count; i++) {
        output_file *file = to->files[i];
        tensor_list list = select_tensors(result, to->names[i]);
        if (list.count != 1 && (file->type == FILE_NPY || file->type == FILE_PNG))
            fail("%s holds one tensor, so choose among %s with -o NAME=FILE, or write .safetensors",
                 file->path, names_in(result));
        if (file->type == FILE_PNG)
            image_write(file->stream, file->path, list.tensors[0], style);
        else
            write_encoded(file, list);
    }
}

void saving_commit(const saving *to) {
    for (size_t i = 0; i < to->count; i++)
        output_file_finish(to->files[i]);
    for (size_t i = 0; i < to->count; i++)
        output_file_commit(to->files[i]);
}
