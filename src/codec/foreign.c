#include "codec/foreign.h"

#include "base/arith.h"
#include "codec/slice.h"

#define SAVE_TENSORS ", so save its tensors with numpy.save or as safetensors"
#define IMAGE(kind) kind " image, so save its pixels with numpy.save, or give convctl a PNG"

static const struct {
    const char *start;
    /* So short a start could also be what curl -d leaves of a binary file, which has no NUL. */
    bool needs_nul;
    const char *advice;
} kinds[] = {
    {"PK\x03\x04", false, "a zip archive (.npz or .pt)" SAVE_TENSORS},
    {"\x89HDF", false, "HDF5" SAVE_TENSORS},
    {"MATLAB", false, "a MATLAB file" SAVE_TENSORS},
    {"GGUF", false, "GGUF" SAVE_TENSORS},
    {"\x80", true, "a pickle" SAVE_TENSORS},
    {"\x08", true, "an ONNX model, so store it with the Python client's from_onnx"},
    {"version https://git-lfs", false, "a Git LFS pointer, so fetch the file with git lfs pull"},
    {"\x1F\x8B", false, "gzip, so unpack it, or send a whole body with Content-Encoding: gzip"},
    {"\x89PNG", false, IMAGE("a PNG")},
    {"\xFF\xD8\xFF", false, IMAGE("a JPEG")},
    {"GIF8", false, IMAGE("a GIF")},
    {"II*", true, IMAGE("a TIFF")},
    {"BM", true, IMAGE("a BMP")},
    {"RIFF", false, "WAV sound or a WebP image, so save its samples with numpy.save"},
};

const char *foreign_file_advice(span file) {
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (span_starts_with(file, kinds[i].start) &&
            (!kinds[i].needs_nul || memchr(file.data, '\0', file.size)))
            return kinds[i].advice;
    return NULL;
}
