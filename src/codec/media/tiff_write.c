/* TIFF, by libtiff, in uncompressed strips. */
#include "codec/media/tiff_file.h"
#include "codec/media/writers.h"

enum { STRIP_BYTES = 64 << 10, MAX_CHANNELS = 1024, DIRECTORY_ROOM = 1024 };

static size_t row_bytes(const media_writer *plan) {
    return size_mul((size_t)plan->size.width, pixel_bytes(plan));
}

bool tiff_plan(media_writer *self, error *err) {
    const media_size *size = &self->size;
    if (file_channels(self) > MAX_CHANNELS || size->pages > TIFF_MAX_PAGES ||
        max_i64(size->height, size->width) > INT32_MAX)
        return refuse_shape(self, "up to 1024 channels and 65535 pages", err);
    self->band_length = clamp_i64((int64_t)(STRIP_BYTES / row_bytes(self)), 1, size->height);
    self->slot_bytes = (size_t)self->band_length * row_bytes(self);
    const size_t strips = (size_t)ceil_div(size->height, self->band_length);
    const size_t directory = DIRECTORY_ROOM + 2 * sizeof(uint64_t) * strips +
                             (size_t)file_channels(self) * sizeof(uint64_t);
    const size_t page = size_add(size_mul((size_t)size->height, row_bytes(self)), directory);
    self->head_bytes = size_add(size_mul(page, (size_t)size->pages), profile_to_keep(self).size);
    return true;
}

static bool set_tags(TIFF *tiff, const media_writer *plan, span profile) {
    const int channels = (int)file_channels(plan), colours = channels - plan->has_alpha < 3 ? 1 : 3;
    uint16_t extras[MAX_CHANNELS] = {EXTRASAMPLE_UNSPECIFIED};
    if (plan->has_alpha)
        extras[channels - colours - 1] = EXTRASAMPLE_UNASSALPHA;
    return TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)plan->size.width) &&
           TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)plan->size.height) &&
           TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, (uint32_t)plan->band_length) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, channels) &&
           TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8 * (int)dtype_size(plan->sample_dtype)) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, tiff_sample_format(plan->sample_dtype)) &&
           TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG) &&
           TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC,
                        colours == 1 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB) &&
           (channels == colours ||
            TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, channels - colours, extras)) &&
           (profile.size == 0 ||
            TIFFSetField(tiff, TIFFTAG_ICCPROFILE, (uint32_t)profile.size, profile.data));
}

static bool write_page(media_run *run, TIFF *tiff, int64_t page, error *err) {
    const media_writer *plan = run->plan;
    const media_size *size = &plan->size;
    if (!set_tags(tiff, plan, page == 0 ? profile_to_keep(plan) : (span){0}))
        return FAIL_OUT_OF_MEMORY(err);
    for (int64_t y = 0; y < size->height; y += plan->band_length) {
        const int64_t rows = min_i64(plan->band_length, size->height - y);
        const tmsize_t bytes = rows * (tmsize_t)row_bytes(plan);
        const void *strip = samples_of(run, (page * size->height + y) * size->width,
                                       rows * size->width, slot_memory(run, 0));
        if (TIFFWriteRawStrip(tiff, (uint32_t)(y / plan->band_length), (void *)strip, bytes) !=
            bytes)
            return FAIL_OUT_OF_MEMORY(err);
        if (!checkpoint_count(run->workers->point, (size_t)bytes + 8 * KIB, err))
            return false;
    }
    return TIFFWriteDirectory(tiff) || FAIL_OUT_OF_MEMORY(err);
}

bool tiff_encode(media_run *run, error *err) {
    tiff_file file = {.bytes = run->file};
    bool written = tiff_file_open(&file, file.bytes.capacity > UINT32_MAX ? "w8" : "w") ||
                   FAIL_OUT_OF_MEMORY(err);
    for (int64_t page = 0; written && page < run->plan->size.pages; page++)
        written = write_page(run, file.tiff, page, err);
    tiff_file_close(&file);
    run->file = file.bytes;
    return written;
}
