/* NumPy's .npz: a zip archive of .npy files, read by libzip. */
#include <zip.h>

#include "base/arith.h"
#include "codec/media/readers.h"
#include "codec/npy.h"
#include "codec/unicode.h"

#define EXTENSION ".npy"

static bool refuse(zip_error_t *why, error *err) {
    const int code = zip_error_code_zip(why);
    if (code == ZIP_ER_MEMORY)
        return FAIL_OUT_OF_MEMORY(err);
    if (code == ZIP_ER_NOPASSWD || code == ZIP_ER_ENCRNOTSUPP || code == ZIP_ER_COMPNOTSUPP)
        return media_unsupported(FORMAT_NPZ, "is encrypted, or compressed as NumPy never does",
                                 err);
    return media_damaged(FORMAT_NPZ, zip_error_strerror(why), err);
}

/* Checks the names and the sizes before anything is inflated. */
static bool check_members(zip_t *archive, size_t count, size_t archive_size, message *owner,
                          error *err) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        zip_stat_t member;
        if (zip_stat_index(archive, i, 0, &member) != 0)
            return refuse(zip_get_error(archive), err);
        if (!span_ends_with(span_of(member.name), EXTENSION) ||
            !utf8_is_valid(span_of(member.name)))
            return FAIL(
                err, ERR_MALFORMED_BODY, NULL,
                "it is a zip archive but no .npz, since it holds \"%.100s\"; if it is a .pt "
                "or a spreadsheet, save its tensors with numpy.savez, as safetensors or as "
                "CSV",
                member.name);
        total = size_add(total, member.size);
    }
    return builder_expand(owner, archive_size, total, err);
}

/* Reading past the end is what makes the library compare the checksum. */
static bool inflate_member(zip_file_t *member, char *target, size_t size, checkpoint *point,
                           error *err) {
    size_t done = 0;
    for (zip_int64_t count = 1; count > 0 && done <= size; done += (size_t)count) {
        count = zip_fread(member, target + done, min_size(size + 1 - done, CHECKPOINT_STRIDE));
        if (count < 0)
            return refuse(zip_file_get_error(member), err);
        if (!checkpoint_count(point, (size_t)count + KIB, err))
            return false;
    }
    return done == size || media_damaged(FORMAT_NPZ, "an array has another size than it says", err);
}

static bool read_member(message *out, zip_t *archive, const zip_stat_t *entry, wire_tensor *tensor,
                        error *err) {
    char *bytes = builder_allocate(out, size_add(entry->size, 1), err);
    if (!bytes)
        return false;
    zip_file_t *member = zip_fopen_index(archive, entry->index, 0);
    if (!member)
        return refuse(zip_get_error(archive), err);
    bool read = inflate_member(member, bytes, entry->size, out->held.checkpoint, err);
    zip_fclose(member);
    return read && npy_parse(tensor, (span){bytes, entry->size}, err);
}

static bool read_members(message *out, zip_t *archive, size_t count, const char *name,
                         size_t position, error *err) {
    for (size_t i = 0; i < count; i++) {
        zip_stat_t entry;
        if (zip_stat_index(archive, i, 0, &entry) != 0)
            return refuse(zip_get_error(archive), err);
        const span own = {entry.name, strlen(entry.name) - strlen(EXTENSION)};
        /* That is what numpy.savez calls an array that was given no name. */
        const bool is_unnamed = count == 1 && span_equals(own, "arr_0");
        wire_tensor *tensor = is_unnamed ? builder_add_file_tensor(out, name, position, err)
                                         : builder_add_tensor(out, own, position, err);
        if (!tensor)
            return false;
        if (!read_member(out, archive, &entry, tensor, err))
            return !is_unnamed && blame_tensor(tensor->name, err);
    }
    return true;
}

bool npz_read(message *out, span file, const char *name, size_t position, error *err) {
    zip_error_t why;
    zip_error_init(&why);
    zip_source_t *source = zip_source_buffer_create(file.data, file.size, 0, &why);
    zip_t *archive = source ? zip_open_from_source(source, ZIP_RDONLY, &why) : NULL;
    bool read = archive || refuse(&why, err);
    zip_error_fini(&why);
    if (!read) {
        zip_source_free(source);
        return false;
    }
    const size_t count = (size_t)zip_get_num_entries(archive, 0);
    read = check_members(archive, count, file.size, out, err) &&
           read_members(out, archive, count, name, position, err);
    zip_discard(archive);
    return read;
}
