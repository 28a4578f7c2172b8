/* libtiff over memory, with its errors kept for the caller. */
#ifndef CONVD_CODEC_MEDIA_TIFF_FILE_H
#define CONVD_CODEC_MEDIA_TIFF_FILE_H

#include <tiffio.h>

#include "base/checkpoint.h"
#include "codec/media/memory_file.h"
#include "tensor/dtype.h"

/* Older releases of libtiff number them in 16 bits. */
enum { TIFF_MAX_PAGES = 65535 };

typedef struct {
    memory_file bytes;
    TIFF *tiff;
    char complaint[256]; /* The first error since it was emptied. */
} tiff_file;

/* `self` has its `bytes`, and must stay where it is. `mode` is TIFFOpen's. */
bool tiff_file_open(tiff_file *self, const char *mode);
void tiff_file_close(tiff_file *self);

/* Of the current page, if it is compressed with Deflate. */
bool tiff_verify_checksums(const tiff_file *file, void *scratch, checkpoint *point, error *err);
extern const size_t tiff_checksum_scratch;

/* Its SAMPLEFORMAT_ value, or 0 if TIFF can't hold it. */
uint16_t tiff_sample_format(dtype type);

#endif
