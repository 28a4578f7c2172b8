#include "convctl/cases/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "codec/npy.h"
#include "convctl/command.h"
#include "convctl/process.h"

static const char *const tensor_lists[] = {"inputs", "outputs", NULL};
static const char *const file_keys[] = {"file", "bound_file", NULL};

const char *folder_tensor_path(const char *folder, const char *prefix, const char *name,
                               bool is_raw) {
    return lasting_text("%s/%s%s.%s", folder, prefix, name, is_raw ? "bin" : "npy");
}

static FILE *create(const char *path) {
    FILE *file = fopen(path, "wbx");
    if (!file)
        fail("%s: %s", path, strerror(errno));
    remove_on_failure(path);
    return file;
}

static void finish(FILE *file, const char *path) {
    if (ferror(file) || fclose(file) != 0)
        fail("%s: %s", path, strerror(errno));
}

void folder_write_tensor(const char *path, bool is_raw, const tensor_info *info,
                         const void *values) {
    FILE *file = create(path);
    char header[NPY_HEADER_ROOM];
    if (!is_raw)
        fwrite(header, 1, npy_write_header(header, info), file);
    if (shape_count(&info->shape) > 0)
        fwrite(values, 1, shape_bytes(&info->shape, info->dtype), file);
    finish(file, path);
}

static void put_flat(FILE *file, const json_t *value) {
    for (size_t i = 0; i < json_array_size(value); i++)
        put_flat(file, json_array_get(value, i));
    if (json_is_boolean(value))
        fprintf(file, " %d", json_is_true(value));
    else if (json_is_string(value))
        fprintf(file, " %s", json_string_value(value));
    else if (!json_is_array(value))
        fprintf(file, " %s", lasting_json_text(value));
}

static void put_lines(FILE *file, json_t *object, const char *key) {
    const char *name;
    json_t *value;
    json_object_foreach(object, name, value) {
        fputs(name, file);
        put_flat(file, key ? json_object_get(value, key) : value);
        putc('\n', file);
    }
}

void folder_write_description(const char *folder, const json_t *entry) {
    const char *path = lasting_text("%s/case.json", folder);
    FILE *file = create(path);
    json_dumpf(entry, file, 0);
    putc('\n', file);
    finish(file, path);
    file = create(path = lasting_text("%s/case.txt", folder));
    for (const char *const *list = tensor_lists; *list; list++)
        put_lines(file, json_object_get(entry, *list), "shape");
    put_lines(file, json_object_get(entry, "params"), NULL);
    finish(file, path);
}

static read_tensor decode(span bytes, bool is_raw, tensor_info expected) {
    wire_tensor tensor = {.name = expected.name,
                          .dtype = expected.dtype,
                          .shape = expected.shape,
                          .encoding = VALUES_BINARY,
                          .values = bytes};
    size_t size = shape_bytes(&expected.shape, expected.dtype);
    error err;
    if (is_raw && bytes.size != size)
        return (read_tensor){.fault = lasting_text("it has %zu bytes, but %s of %s takes %zu",
                                                   bytes.size, shape_text(&expected.shape).text,
                                                   dtype_name(expected.dtype), size)};
    if (!is_raw && !npy_recognise(bytes))
        return (read_tensor){.fault = "it is not in NumPy's format"};
    if (!is_raw && !npy_parse(&tensor, bytes, &err))
        return (read_tensor){.fault = lasting_text("%s", err.detail)};
    double *values = zeroed((size_t)shape_count(&tensor.shape), sizeof *values);
    if (wire_tensor_decode(&tensor, DTYPE_F64, values, &err))
        return (read_tensor){{expected.name, tensor.dtype, tensor.shape}, values, NULL};
    free(values);
    return (read_tensor){.fault = lasting_text("%s", err.detail)};
}

read_tensor folder_read_tensor(const char *path, bool is_raw, tensor_info expected) {
    int descriptor = open(path, O_RDONLY | O_NONBLOCK);
    if (descriptor < 0)
        return (read_tensor){.fault = errno == ENOENT ? "it is missing"
                                                      : lasting_text("%s", strerror(errno))};
    struct stat status;
    size_t size = fstat(descriptor, &status) == 0 ? (size_t)status.st_size : 0;
    void *bytes = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : NULL;
    close(descriptor);
    if (bytes == MAP_FAILED)
        return (read_tensor){.fault = "it can't be read"};
    read_tensor read = decode((span){bytes ? bytes : "", size}, is_raw, expected);
    if (bytes)
        munmap(bytes, size);
    return read;
}

tensor_info folder_tensor_info(const char *name, const json_t *entry) {
    tensor_info info = {.name = name, .dtype = dtype_parse(member_text(entry, "dtype"))};
    if (!shape_from_json(json_object_get(entry, "shape"), &info.shape))
        info.dtype = DTYPE_NONE;
    return info;
}

static bool is_plain_name(const char *name) {
    return *name && *name != '.' && !strchr(name, '/');
}

static bool is_whole(const json_t *entry) {
    const char *name;
    json_t *tensor;
    for (const char *const *list = tensor_lists; *list; list++) {
        json_object_foreach(json_object_get(entry, *list), name, tensor) {
            bool has_bounds = json_object_get(tensor, "bound_file") != NULL;
            if (!is_plain_name(name) || !is_plain_name(member_text(tensor, "file")) ||
                (has_bounds && !is_plain_name(member_text(tensor, "bound_file"))) ||
                folder_tensor_info(name, tensor).dtype == DTYPE_NONE)
                return false;
        }
    }
    return is_plain_name(member_text(entry, "name")) &&
           dtype_is_float(dtype_parse(member_text(entry, "dtype"))) &&
           json_object_size(json_object_get(entry, "outputs")) > 0;
}

const json_t *folder_read_index(const char *folder) {
    const char *path = lasting_text("%s/index.json", folder);
    if (access(path, R_OK) != 0)
        fail("%s: %s; 'convctl cases' writes it", path, strerror(errno));
    json_error_t why;
    json_t **index = lasting(sizeof(json_t *));
    if (!(*index = json_load_file(path, 0, &why)))
        fail("%s, line %d: %s", path, why.line, why.text);
    const json_t *cases = json_object_get(*index, "cases");
    if (json_array_size(cases) == 0)
        fail("%s is not an index of cases", path);
    for (size_t i = 0; i < json_array_size(cases); i++)
        if (!is_whole(json_array_get(cases, i)))
            fail("%s: case %zu is not as 'convctl cases' writes one", path, i);
    return *index;
}

static void remove_case(const char *folder, const json_t *entry) {
    const char *name;
    json_t *tensor;
    for (const char *const *list = tensor_lists; *list; list++) {
        json_object_foreach(json_object_get(entry, *list), name, tensor) {
            for (const char *const *key = file_keys; *key; key++)
                if (json_object_get(tensor, *key))
                    unlink(lasting_text("%s/%s", folder, member_text(tensor, *key)));
        }
    }
    unlink(lasting_text("%s/case.json", folder));
    unlink(lasting_text("%s/case.txt", folder));
    rmdir(folder);
}

void folder_remove_cases(const char *folder, const json_t *index) {
    size_t number;
    json_t *entry;
    json_array_foreach(json_object_get(index, "cases"), number, entry) {
        remove_case(lasting_text("%s/%s", folder, member_text(entry, "name")), entry);
    }
    unlink(lasting_text("%s/index.json", folder));
}
