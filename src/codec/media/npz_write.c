/* NumPy's .npz, uncompressed as numpy.savez writes it, by libzip. */
#include <stdlib.h>
#include <zip.h>

#include "codec/media/writers.h"
#include "codec/media_type.h"
#include "codec/npy.h"

enum { MEMBER_ROOM = 256, MAX_NAME = 4096 };

/* Whoever unzips the file gets the names as paths. */
static bool is_safe_name(const char *name) {
    return name[0] != '/' && !strstr(name, "..") && !strchr(name, '\\') && strlen(name) <= MAX_NAME;
}

bool npz_plan(media_writer *self, error *err) {
    self->head_bytes = MEMBER_ROOM;
    for (const tensor_info *at = self->tensors; at < self->tensors + self->tensor_count; at++) {
        if (!format_check_numpy_dtype(FORMAT_NPZ, at->dtype, err))
            return false;
        if (!is_safe_name(at->name))
            return FAIL(err, ERR_NOT_ACCEPTABLE, NULL,
                        "\"%.100s\" is no name for a member of a .npz file; ask for safetensors",
                        at->name);
        const size_t frame = MEMBER_ROOM + NPY_HEADER_ROOM + 2 * strlen(at->name);
        self->head_bytes =
            size_add(self->head_bytes, size_add(frame, shape_bytes(&at->shape, at->dtype)));
    }
    self->slot_bytes = self->tensor_count * NPY_HEADER_ROOM;
    return true;
}

typedef struct {
    media_run *run;
    zip_error_t why;
    bool stopped;
    error *err;
} archive_target;

/* An empty archive that is only ever written. */
static zip_int64_t on_command(void *context, void *data, zip_uint64_t size,
                              zip_source_cmd_t command) {
    archive_target *self = context;
    memory_file *file = &self->run->file;
    const zip_source_args_seek_t *seek = data;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
    case ZIP_SOURCE_STAT:
        ((zip_stat_t *)data)->valid = ZIP_STAT_SIZE;
        ((zip_stat_t *)data)->size = 0;
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_WRITE:
        self->stopped = !checkpoint_count(self->run->workers->point, size, self->err);
        return !self->stopped && memory_file_write(file, data, size) == size ? (zip_int64_t)size
                                                                             : -1;
    case ZIP_SOURCE_SEEK_WRITE:
        return memory_file_seek(file, seek->offset, seek->whence) < 0 ? -1 : 0;
    case ZIP_SOURCE_TELL_WRITE:
        return (zip_int64_t)file->position;
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&self->why, data, size);
    default:
        return 0;
    }
}

static bool add_member(zip_t *archive, const media_run *run, size_t index) {
    enum { FIRST_DOS_DATE = 1 << 5 | 1 };
    const tensor_info *tensor = &run->plan->tensors[index];
    char *header = slot_memory(run, 0) + index * NPY_HEADER_ROOM, name[MAX_NAME + sizeof ".npy"];
    const zip_buffer_fragment_t parts[] = {
        {(zip_uint8_t *)header, npy_write_header(header, tensor)},
        {(zip_uint8_t *)run->values->tensors[index], shape_bytes(&tensor->shape, tensor->dtype)}};
    snprintf(name, sizeof name, "%s.npy", tensor->name);
    zip_source_t *source = zip_source_buffer_fragment(archive, parts, 1 + (parts[1].length > 0), 0);
    if (!source || zip_file_add(archive, name, source, ZIP_FL_ENC_UTF_8) < 0) {
        zip_source_free(source);
        return false;
    }
    return zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
           zip_file_set_dostime(archive, index, 0, FIRST_DOS_DATE, 0) == 0;
}

bool npz_encode(media_run *run, error *err) {
    archive_target target = {.run = run, .err = err};
    zip_error_init(&target.why);
    zip_source_t *source = zip_source_function_create(on_command, &target, NULL);
    zip_t *archive = source ? zip_open_from_source(source, ZIP_TRUNCATE, NULL) : NULL;
    if (!archive) {
        zip_source_free(source);
        return FAIL_OUT_OF_MEMORY(err);
    }
    bool written = true;
    for (size_t i = 0; written && i < run->plan->tensor_count; i++)
        written = add_member(archive, run, i);
    if (written && zip_close(archive) == 0)
        return true;
    zip_discard(archive);
    return !target.stopped && FAIL_OUT_OF_MEMORY(err);
}
