/* Images, sound, CSV and .npz. What is read is decoded in two layouts that must agree, and written
 * in a format that must then be readable, and if it is lossless must give the same samples.
 *
 * The first line's bytes choose the format and the options to write with. */
#include <png.h>

#include "base/arena.h"
#include "codec/media/png_chunks.h"
#include "codec/media/writer.h"
#include "fuzz/fuzz.h"

enum { MAX_DECODED = 1 << 20, MAX_SCRATCH = 16 << 20 };

/* Filled, so that a sample that no decoder wrote shows as a difference. */
static void *filled(size_t size, int byte) {
    void *memory = aligned_alloc(CACHE_LINE, size_round_up(max_size(size, 1), CACHE_LINE));
    require(memory, "there is memory");
    return memset(memory, byte, size);
}

static bool decode(const media_file *file, media_view view, int fill, media_target *out) {
    const shape of = media_shape(file, view);
    *out = (media_target){filled(shape_bytes(&of, file->dtype), fill), view,
                          filled((size_t)media_pixels(&file->size) * dtype_size(file->dtype), fill),
                          filled(file->scratch_bytes, fill)};
    error err;
    bool decoded = media_decode(file, out, &(media_workers){0}, &err);
    if (!decoded)
        require_refusal(&err);
    return decoded;
}

static void free_target(const media_target *target) {
    free(target->values);
    free(target->alpha);
    free(target->scratch);
}

static void require_same(const media_file *file, const media_target *planar, const char *pixels) {
    const size_t size = dtype_size(file->dtype), count = (size_t)media_pixels(&file->size);
    for (size_t i = 0; i < count; i++) {
        for (size_t channel = 0; channel < (size_t)file->size.channels; channel++, pixels += size)
            require(!memcmp((char *)planar->values + (channel * count + i) * size, pixels, size),
                    "both layouts have the same samples");
        if (file->has_alpha)
            require(!memcmp((char *)planar->alpha + i * size, pixels, size), "alpha is the same");
        pixels += file->has_alpha ? size : 0;
    }
}

static void require_readable(const media_writer *writer, span bytes, const void *values) {
    const wire_format format = writer->options.format;
    const tensor_info *info = writer->tensors;
    message again;
    error err;
    require(message_parse(
                &again, bytes,
                &(message_options){.content_type = format == FORMAT_CSV ? "text/csv" : ""}, &err) ||
                shape_count(&info->shape) == 0,
            "what was written can be read");
    if (format != FORMAT_JPEG && format_is_image(format) && writer->sample_dtype == info->dtype &&
        !writer->options.normalize && writer->has_alpha == writer->carries_alpha &&
        !writer->source.channels_last)
        require(!memcmp(again.tensors->values.data, values, shape_bytes(&info->shape, info->dtype)),
                "samples survive a lossless format");
    message_free(&again);
}

static void write_back(const tensor_info *info, const media_file *file, const media_target *decoded,
                       const unsigned char *choices) {
    media_writer writer = {
        .options = {.format =
                        (wire_format)(FORMAT_JPEG + choices[0] % (FORMAT_COUNT - FORMAT_JPEG)),
                    .dtype = choices[1] & 1 ? (dtype)(choices[2] % DTYPE_COUNT) : DTYPE_NONE,
                    .quality = choices[3] % 101,
                    .sample_rate = 8000,
                    .normalize = choices[1] & 2},
        .source = {.file = file,
                   .dtype = info->dtype,
                   .channels_last = choices[1] & 4,
                   .is_volume = file && file->size.pages > 1,
                   .has_spare_alpha = file && file->has_alpha},
        .tensors = info,
        .tensor_count = 1,
        .worker_slots = 1};
    error err;
    media_output out;
    bool written = media_writer_plan(&writer, &err);
    char *memory = filled(written ? media_writer_memory(&writer) : 0, 0);
    const media_values values = {(const void *[]){decoded->values}, decoded->alpha};
    if (written && media_write(&writer, &values, memory, &(media_workers){0}, &out, &err))
        require_readable(&writer, out.bytes, decoded->values);
    else
        require_refusal(&err);
    free(memory);
}

static void check_samples(const wire_tensor *tensor, const unsigned char *choices) {
    const media_file *file = tensor->file;
    if (media_decode_bytes(file) > MAX_SCRATCH)
        return;
    media_target planar, interleaved;
    bool decoded = decode(file, (media_view){0}, 0x11, &planar);
    require(decode(file, (media_view){true, true}, 0xEE, &interleaved) == decoded,
            "a file decodes in both layouts or in neither");
    if (decoded) {
        require_same(file, &planar, interleaved.values);
        write_back(&(tensor_info){"x", file->dtype, tensor->shape}, file, &planar, choices);
    }
    free_target(&planar);
    free_target(&interleaved);
}

static void check_values(const wire_tensor *tensor, const unsigned char *choices) {
    const dtype type = tensor->dtype == DTYPE_NONE ? DTYPE_F64 : tensor->dtype;
    if (tensor->encoding != VALUES_TEXT && tensor->encoding != VALUES_BINARY)
        return;
    media_target decoded = {.values = filled(shape_bytes(&tensor->shape, type), 0)};
    error err;
    if (wire_tensor_decode(tensor, type, decoded.values, &err))
        write_back(&(tensor_info){"x", type, tensor->shape}, NULL, &decoded, choices);
    else
        require_refusal(&err);
    free_target(&decoded);
}

/* Otherwise nearly every change to a PNG would be refused for its checksum. */
static void mend_png_checksums(char *file, size_t size) {
    for (size_t at = PNG_SIGNATURE_SIZE, length; at + CHUNK_FRAME <= size;
         at += CHUNK_FRAME + length) {
        length = png_get_uint_32((png_bytep)file + at);
        if (length > size - at - CHUNK_FRAME)
            return;
        png_save_uint_32((png_bytep)file + at + CHUNK_HEAD + length,
                         chunk_checksum(file + at, length));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char line[FIRST_LINE_ROOM] = "";
    const span given = take_first_line(data, size, line);
    char *copy = malloc(max_size(given.size, 1));
    require(copy, "there is memory");
    const span body = {memcpy(copy, given.data, given.size), given.size};
    if (span_starts_with(body, PNG_SIGNATURE))
        mend_png_checksums(copy, body.size);
    const message_options options = {
        .content_type = "text/csv", .keep_files = true, .max_decoded = MAX_DECODED};
    message parsed;
    error err;
    if (!message_parse(&parsed, body, &options, &err))
        require_refusal(&err);
    else if (parsed.tensor_count > 0)
        (parsed.tensors->file ? check_samples : check_values)(parsed.tensors,
                                                              (unsigned char *)line);
    message_free(&parsed);
    free(copy);
    return 0;
}
