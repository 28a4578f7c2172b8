#include "codec/foreign.h"

#include "base/arith.h"
#include "codec/slice.h"

typedef struct {
    span start;
    /* So short a start could also be text, or what curl -d leaves of a binary file. */
    bool needs_nul;
    const char *advice;
} foreign_kind;

#define KIND(start, needs_nul, advice) \
    { SPAN_OF_LITERAL(start), needs_nul, advice }

#define SAVE_TENSORS ", so save its tensors with numpy.save or as safetensors"

static const foreign_kind data_kinds[] = {
    KIND("\x89HDF", false, "HDF5" SAVE_TENSORS),
    KIND("MATLAB", false, "a MATLAB file" SAVE_TENSORS),
    KIND("GGUF", false, "GGUF" SAVE_TENSORS),
    KIND("SIMPLE  =", false, "FITS" SAVE_TENSORS),
    KIND("PAR1", true, "Parquet" SAVE_TENSORS),
    KIND("NRRD000", false, "NRRD" SAVE_TENSORS),
    KIND("\x5C\x01\0\0", false, "NIfTI" SAVE_TENSORS),
    KIND("\xD0\xCF\x11\xE0", false, "an Excel workbook, so save it as CSV"),
    KIND("\x80", true, "a pickle" SAVE_TENSORS),
    KIND("\x08", true,
         "an ONNX model, so PUT it to /v1/bundles/NAME, with curl -T FILE or -F model=@FILE"),
    KIND("version https://git-lfs", false,
         "a Git LFS pointer, so fetch the file with git lfs pull"),
    KIND("\x1F\x8B", false, "gzip, so unpack it, or send a whole body with Content-Encoding: gzip"),
};

#define IMAGE(name) name ", which convd doesn't read: convert it to PNG, JPEG or TIFF"
#define SOUND(name) name ", which convd doesn't read: convert it to WAV or FLAC"
#define VIDEO(name) \
    name ", which convd doesn't read: convert its sound to WAV or FLAC, or its frames to TIFF"

static const foreign_kind media_kinds[] = {
    KIND("GIF8", false, IMAGE("a GIF image or animation")),
    KIND("RIFF????WEBP", false, IMAGE("a WebP image or animation")),
    KIND("\0\0??ftypavi", false, IMAGE("an AVIF image")),
    KIND("\0\0??ftypmif1????avif", false, IMAGE("an AVIF image")),
    KIND("\0\0??ftyphe", false, IMAGE("a HEIC (HEIF) image")),
    KIND("\0\0??ftypmif", false, IMAGE("a HEIC (HEIF) image")),
    KIND("\0\0??ftypmsf", false, IMAGE("a HEIC (HEIF) animation")),
    KIND("\0\0??ftypcrx", false, IMAGE("a camera's raw file (CR3)")),
    KIND("BM", true, IMAGE("a BMP image")),
    KIND("\xFF\x0A", false, IMAGE("a JPEG XL image")),
    KIND("\0\0\0\x0CJXL ", false, IMAGE("a JPEG XL image")),
    KIND("\0\0\0\x0CjP  ", false, IMAGE("a JPEG 2000 image")),
    KIND("\xFF\x4F\xFF\x51", false, IMAGE("a JPEG 2000 image")),
    KIND("8BPS", true, IMAGE("a Photoshop (PSD) image")),
    KIND("\x76\x2F\x31\x01", false, IMAGE("an OpenEXR image")),
    KIND("#?RADIANCE", false, IMAGE("a Radiance HDR image")),
    KIND("qoif", true, IMAGE("a QOI image")),
    KIND("\0\0\1\0?\0", false, IMAGE("an icon (ICO)")),
    KIND("P?\n", false, IMAGE("a Netpbm (PBM, PGM or PPM) image")),
    KIND("<svg", false, IMAGE("an SVG drawing")),
    KIND("<?xml", false, IMAGE("an SVG drawing or other XML")),
    KIND("%PDF-", false, IMAGE("a PDF document")),
    KIND("????????????????????????????????????????????????????????????????"
         "????????????????????????????????????????????????????????????????DICM",
         false, IMAGE("a DICOM image")),
    KIND("ID3", true, SOUND("MP3 sound")),
    KIND("\xFF\xFB", false, SOUND("MP3 sound")),
    KIND("\xFF\xFA", false, SOUND("MP3 sound")),
    KIND("\xFF\xF3", false, SOUND("MP3 sound")),
    KIND("\xFF\xF2", false, SOUND("MP3 sound")),
    KIND("\xFF\xE3", false, SOUND("MP3 sound")),
    KIND("\xFF\xF1", false, SOUND("AAC sound")),
    KIND("\xFF\xF9", false, SOUND("AAC sound")),
    KIND("OggS", true, SOUND("Ogg (Vorbis or Opus) sound")),
    KIND("FORM????AIF", false, SOUND("AIFF sound")),
    KIND("caff\0", false, SOUND("CAF sound")),
    KIND(".snd\0", false, SOUND("AU sound")),
    KIND("riff\x2E\x91", false, SOUND("Wave64 sound")),
    KIND("\x30\x26\xB2\x75", false, SOUND("WMA sound")),
    KIND("\0\0??ftypM4A", false, SOUND("M4A (AAC) sound")),
    KIND("\0\0??ftyp", false, VIDEO("an MP4 or QuickTime video")),
    KIND("\x1A\x45\xDF\xA3", false, VIDEO("a WebM or Matroska video")),
    KIND("RIFF????AVI ", false, VIDEO("an AVI video")),
};

static const char *advice_among(const foreign_kind *kinds, size_t count, span file) {
    for (size_t i = 0; i < count; i++)
        if (span_matches(file, kinds[i].start) &&
            (!kinds[i].needs_nul || memchr(file.data, '\0', file.size)))
            return kinds[i].advice;
    return NULL;
}

const char *foreign_file_advice(span file) {
    return advice_among(data_kinds, COUNT_OF(data_kinds), file);
}

bool foreign_check_media(span file, const char *what, error *err) {
    const char *advice = advice_among(media_kinds, COUNT_OF(media_kinds), file);
    return !advice || FAIL(err, ERR_UNSUPPORTED_MEDIA_TYPE, NULL, "%s looks like %s", what, advice);
}
