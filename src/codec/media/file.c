#include "base/arena.h"
#include "base/buffer.h"
#include "codec/foreign.h"
#include "codec/media/readers.h"
#include "codec/media_type.h"

static const struct {
    media_probe *probe;
    media_decoder *decode;
} readers[FORMAT_COUNT] = {[FORMAT_JPEG] = {jpeg_probe, jpeg_decode},
                           [FORMAT_PNG] = {png_probe, png_decode},
                           [FORMAT_TIFF] = {tiff_probe, tiff_decode},
                           [FORMAT_WAV] = {sound_probe, sound_decode},
                           [FORMAT_FLAC] = {sound_probe, sound_decode}};

span skip_id3(span file) {
    enum { HEADER = 10, SIZE_AT = 6 };
    if (file.size < HEADER || !span_starts_with(file, "ID3"))
        return file;
    size_t size = 0;
    for (size_t i = SIZE_AT; i < HEADER; i++)
        size = size << 7 | (file.data[i] & 0x7F);
    return span_after(file, min_size(HEADER + size, file.size));
}

wire_format media_recognise(span file) {
    static const struct {
        span start;
        wire_format format;
    } kinds[] = {
        {SPAN_OF_LITERAL("\xFF\xD8\xFF"), FORMAT_JPEG},
        {SPAN_OF_LITERAL("\x89PNG"), FORMAT_PNG},
        {SPAN_OF_LITERAL("II*\0"), FORMAT_TIFF},
        {SPAN_OF_LITERAL("MM\0*"), FORMAT_TIFF},
        {SPAN_OF_LITERAL("II+\0"), FORMAT_TIFF},
        {SPAN_OF_LITERAL("MM\0+"), FORMAT_TIFF},
        {SPAN_OF_LITERAL("RIF?????WAVE"), FORMAT_WAV},
        {SPAN_OF_LITERAL("RF64????WAVE"), FORMAT_WAV},
        {SPAN_OF_LITERAL("PK\x03\x04"), FORMAT_NPZ},
        {SPAN_OF_LITERAL("PK\x05\x06"), FORMAT_NPZ},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (span_matches(file, kinds[i].start))
            return kinds[i].format;
    return span_matches(skip_id3(file), (span){"fLaC?\0", 6}) ? FORMAT_FLAC : FORMAT_UNKNOWN;
}

bool media_damaged(wire_format format, const char *reason, error *err) {
    return FAIL(err, ERR_MALFORMED_BODY, NULL, "the %s file is damaged or cut short: %.300s",
                file_formats[format].title, reason);
}

bool media_unsupported(wire_format format, const char *what, error *err) {
    return FAIL(err, ERR_UNSUPPORTED_MEDIA_TYPE, NULL, "the %s file %s", file_formats[format].title,
                what);
}

bool media_keep(message *owner, span *bytes, error *err) {
    if (bytes->size > 0)
        bytes->data = builder_copy_text(owner, *bytes, err);
    return bytes->size == 0 || bytes->data;
}

int64_t media_channels(const media_file *file, media_view view) {
    return file->size.channels + (file->has_alpha && view.with_alpha);
}

shape media_shape(const media_file *file, media_view view) {
    const bool is_image = format_is_image(file->format);
    const int64_t channels = media_channels(file, view);
    const bool has_channels = channels > 1 || !is_image;
    shape made = {0};
    if (has_channels && !view.channels_last)
        made.dim[made.rank++] = channels;
    if (file->size.pages > 1)
        made.dim[made.rank++] = file->size.pages;
    if (is_image)
        made.dim[made.rank++] = file->size.height;
    made.dim[made.rank++] = file->size.width;
    if (has_channels && view.channels_last)
        made.dim[made.rank++] = channels;
    return made;
}

static bool add_samples(message *owner, wire_tensor *tensor, wire_format format, span bytes,
                        error *err) {
    media_file *file = builder_allocate(owner, sizeof *file, err);
    if (!file)
        return false;
    *file = (media_file){.format = format, .bytes = bytes};
    if (!readers[format].probe(file, owner, err))
        return false;
    /* Turning it again undoes the turn. */
    const media_size upright = media_stored_size(file);
    file->size.height = upright.height;
    file->size.width = upright.width;
    tensor->encoding = VALUES_FILE;
    tensor->file = file;
    tensor->values = bytes;
    tensor->dtype = file->dtype;
    tensor->shape = media_shape(file, (media_view){0});
    const shape whole = media_shape(file, (media_view){.with_alpha = true});
    if (builder_expand(owner, bytes.size, shape_bytes(&whole, file->dtype), err))
        return true;
    error_prepend(err, "the %s file holds %s of %s: ", file_formats[format].title,
                  shape_text(&whole).text, dtype_name(file->dtype));
    return false;
}

/* Clients name every file as text, since they leave it to the daemon to tell what it is. */
static bool add_text_matrix(message *out, wire_tensor *tensor, span file, error *err) {
    if (csv_read(out, tensor, file, err))
        return true;
    foreign_check_media(file, "the file", err);
    return false;
}

bool media_add_file(message *out, wire_format format, span file, const char *name, size_t position,
                    error *err) {
    if (format == FORMAT_NPZ)
        return npz_read(out, file, name, position, err);
    wire_tensor *tensor = builder_add_file_tensor(out, name, position, err);
    return tensor && (format == FORMAT_CSV ? add_text_matrix(out, tensor, file, err)
                                           : add_samples(out, tensor, format, file, err));
}

bool media_decode(const media_file *file, const media_target *target, const media_workers *workers,
                  error *err) {
    return readers[file->format].decode(file, target, workers, err);
}

bool media_decode_into(message *owner, wire_tensor *tensor, media_view view, error *err) {
    const media_file *file = tensor->file;
    const shape made = media_shape(file, view);
    const size_t size = shape_bytes(&made, file->dtype);
    char *values = builder_allocate(owner, size, err);
    buffer scratch;
    if (!values || !builder_acquire(owner, &scratch, media_decode_bytes(file), err))
        return false;
    bool decoded =
        media_decode(file, &(media_target){.values = values, .view = view, .scratch = scratch.data},
                     &(media_workers){.point = owner->held.checkpoint}, err);
    buffer_release(&scratch);
    if (decoded) {
        tensor->shape = made;
        tensor->encoding = VALUES_BINARY;
        tensor->values = (span){values, size};
    }
    return decoded;
}
