#include "convctl/saving.h"

#include <stdlib.h>

#include "base/arena.h"
#include "base/arith.h"
#include "codec/encoder.h"
#include "codec/media/writer.h"
#include "codec/media_type.h"
#include "codec/slice.h"
#include "convctl/order.h"
#include "convctl/process.h"
#include "library/result.h"
#include "library/tensor.h"

static wire_format choose_format(const command_line *line, const char *path, wire_format usual) {
    const char *named = option_text(line, OPTION_FORMAT);
    wire_format format = named ? format_named(span_of(named)) : format_of_path(span_of(path));
    if (format != FORMAT_UNKNOWN)
        return format;
    if (named)
        fail_usage("--format must be " FORMAT_NAMES ", but is \"%s\"", named);
    if (strcmp(path, "-") != 0 && !span_starts_with(span_of(path), "/dev/"))
        fail_usage("the extension of %s must be " FORMAT_NAMES ", or else give --format", path);
    return usual;
}

saving saving_open(const command_line *line, wire_format usual) {
    size_t given = line->given[OPTION_OUTPUT].count;
    saving to = {.count = max_size(given, 1),
                 .normalize = option_text(line, OPTION_NORMALIZE) != NULL};
    to.files = lasting(to.count * sizeof(output_file *));
    to.names = lasting(to.count * sizeof *to.names);
    for (size_t i = 0; i < to.count; i++) {
        assignment place = split_assignment(given ? line->given[OPTION_OUTPUT].values[i] : "-");
        to.names[i] = place.name;
        to.files[i] = output_file_open(place.value, choose_format(line, place.value, usual));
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

static tensor_info *infos_of(tensor_list list) {
    tensor_info *infos = lasting(list.count * sizeof *infos);
    for (size_t i = 0; i < list.count; i++)
        infos[i] = tensor_info_of(list.tensors[i]);
    return infos;
}

void saving_note_clipped(const output_file *file, uint64_t count) {
    if (count > 0)
        note("%s: %llu samples were clipped; --normalize would stretch them to fit", file->path,
             (unsigned long long)count);
}

static void write_media(output_file *file, tensor_list list, bool normalize) {
    if (format_is_sound(file->format))
        fail("%s: a stored tensor has no sample rate; give one, as in: convctl run pad pad=[] "
             "input=BUNDLE/TENSOR sample_rate=44100 -o FILE",
             file->path);
    const void **values = lasting(list.count * sizeof *values);
    for (size_t i = 0; i < list.count; i++)
        values[i] = list.tensors[i]->data;
    media_writer writer = {.options = {file->format, .normalize = normalize},
                           .source.dtype =
                               list.count == 1 ? (dtype)list.tensors[0]->dtype : DTYPE_NONE,
                           .tensors = infos_of(list),
                           .tensor_count = list.count,
                           .worker_slots = 1};
    error err;
    media_output written;
    if (!media_writer_plan(&writer, &err))
        fail("%s: %s", file->path, err.detail);
    char *memory = allocated(aligned_alloc(
        CACHE_LINE, size_round_up(max_size(media_writer_memory(&writer), 1), CACHE_LINE)));
    if (!media_write(&writer, &(media_values){.tensors = values}, memory, &(media_workers){0},
                     &written, &err))
        fail("%s: %s", file->path, err.detail);
    output_file_write(file, written.bytes.data, written.bytes.size);
    saving_note_clipped(file, written.clipped);
    free(memory);
}

static void write_encoded(output_file *file, tensor_list list) {
    encoder_options options = {.format = file->format,
                               .tensors = infos_of(list),
                               .tensor_count = list.count,
                               .metadata = file->format == FORMAT_JSON ? NULL : list.metadata};
    size_t replaced = file->format == FORMAT_JSON ? begin_job_body(file, list.metadata) : 0;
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

void saving_write(const saving *to, size_t index, const convd_result *result) {
    output_file *file = to->files[index];
    tensor_list list = select_tensors(result, to->names[index]);
    if (list.count != 1 && !format_holds_several(file->format))
        fail("%s holds one tensor, so choose among %s with -o NAME=FILE, or write .safetensors",
             file->path, names_in(result));
    if (format_is_media(file->format))
        write_media(file, list, to->normalize);
    else
        write_encoded(file, list);
}

void saving_commit(const saving *to) {
    for (size_t i = 0; i < to->count; i++)
        output_file_finish(to->files[i]);
    for (size_t i = 0; i < to->count; i++)
        output_file_commit(to->files[i]);
}
