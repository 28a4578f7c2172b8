/* One writer for each format, and what they share. */
#ifndef CONVD_CODEC_MEDIA_WRITERS_H
#define CONVD_CODEC_MEDIA_WRITERS_H

#include <stdatomic.h>

#include "codec/media/memory_file.h"
#include "codec/media/writer.h"
#include "codec/slice.h"
#include "tensor/saturate.h"

typedef struct {
    const media_writer *plan;
    const media_values *values;
    const media_workers *workers;
    saturation levels;
    atomic_size_t clipped;
    atomic_bool out_of_memory;
    char *worker_slots;
    size_t *band_sizes;
    uint32_t *band_checksums; /* For a format that has them. */
    memory_file file;
} media_run;

/* Refuses what the format can't hold, and sets the sizes of the file's parts. */
typedef bool media_planner(media_writer *self, error *err);
media_planner jpeg_plan, png_plan, tiff_plan, sound_plan, csv_plan, npz_plan;

typedef bool media_encoder(media_run *run, error *err);
media_encoder jpeg_encode, png_encode, tiff_encode, sound_encode, csv_encode, npz_encode;

/* Finds the tensor's channels and other axes, and the samples' type. */
bool frame_plan(media_writer *self, error *err);

/* Always false. `holds` follows "holds". */
bool refuse_shape(const media_writer *self, const char *holds, error *err);

static inline int64_t file_channels(const media_writer *self) {
    return self->size.channels + self->carries_alpha;
}

static inline size_t pixel_bytes(const media_writer *self) {
    return (size_t)file_channels(self) * dtype_size(self->sample_dtype);
}

/* The source's profile, if it is one for the result's colours. */
span profile_to_keep(const media_writer *self);
bool keeps_colours(const media_writer *self);

/* Sets the run's `levels`. Refuses a result that rounding would flatten. */
bool levels_choose(media_run *run, error *err);

/* The file's samples for some pixels, interleaved and with any carried alpha: in `room`, which is
 * aligned, or where they are already. */
const void *samples_of(media_run *run, int64_t first_pixel, int64_t count, void *room);

static inline char *slot_memory(const media_run *run, int worker_slot) {
    return run->worker_slots + (size_t)worker_slot * run->plan->slot_bytes;
}

/* Writes a band to `target`, and gives its size. */
typedef size_t band_writer(media_run *run, int64_t band, char *target, int worker_slot);

/* Appends all the bands to the file. */
bool write_bands(media_run *run, band_writer *write, error *err);

#endif
