/* JPEG, by libjpeg-turbo. Each band of rows is compressed as an image of its own, with the same
 * tables. Restart markers then join their data into one scan. */
#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include "codec/media/writers.h"

enum { USUAL_QUALITY = 95, BAND_PIXELS = 1 << 19, MCU_ROWS = 2 * DCTSIZE, HEADER_ROOM = 2048 };
enum { RESTART_MARKERS = 8, MAX_JPEG_PROFILE = 255 * 65519 };

/* A result loses no more of its colour's detail than its source had lost. */
static int luma_per_chroma(const media_writer *self) {
    return self->size.channels > 1 && self->source.file && self->source.file->halved_chroma ? 2 : 1;
}

bool jpeg_plan(media_writer *self, error *err) {
    const media_size *size = &self->size;
    if (size->pages > 1 || (size->channels != 1 && size->channels != 3) ||
        max_i64(size->height, size->width) > JPEG_MAX_DIMENSION)
        return refuse_shape(self, "one image of 1 or 3 channels, up to 65500 pixels on a side",
                            err);
    const int64_t width = round_up(size->width, MCU_ROWS);
    self->band_length = round_up(min_i64(BAND_PIXELS / width, size->height), MCU_ROWS);
    self->bands = ceil_div(size->height, self->band_length);
    /* Two bytes a sample is the bound that TurboJPEG uses. */
    const int64_t pixel = size->channels == 1 ? 2 : luma_per_chroma(self) == 2 ? 3 : 6;
    self->band_bytes = (size_t)(self->band_length * width * pixel) + HEADER_ROOM;
    self->head_bytes = HEADER_ROOM + profile_to_keep(self).size * 2;
    self->slot_bytes = (size_t)size->width * pixel_bytes(self);
    return true;
}

typedef struct {
    struct jpeg_compress_struct info; /* First, so that a callback finds the rest. */
    struct jpeg_error_mgr errors;
    struct jpeg_destination_mgr destination;
    jmp_buf on_failure;
} compressor;

static void on_error(j_common_ptr info) {
    longjmp(((compressor *)info)->on_failure, 1);
}

static void on_nothing(j_compress_ptr info) {
    (void)info;
}

static boolean on_full(j_compress_ptr info) {
    on_error((j_common_ptr)info);
    return FALSE;
}

/* Writes all that comes before the scan's data. */
static void begin(compressor *self, const media_writer *plan, int64_t height, span profile) {
    struct jpeg_compress_struct *info = &self->info;
    info->err = jpeg_std_error(&self->errors);
    self->errors.error_exit = on_error;
    jpeg_create_compress(info);
    info->dest = &self->destination;
    info->image_width = (JDIMENSION)plan->size.width;
    info->image_height = (JDIMENSION)height;
    info->input_components = (int)plan->size.channels;
    info->in_color_space = plan->size.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(info);
    jpeg_set_quality(info, plan->options.quality ? plan->options.quality : USUAL_QUALITY, TRUE);
    info->comp_info[0].h_samp_factor = info->comp_info[0].v_samp_factor = luma_per_chroma(plan);
    if (plan->bands > 1)
        info->restart_in_rows = (int)plan->band_length / (luma_per_chroma(plan) * DCTSIZE);
    jpeg_start_compress(info, TRUE);
    if (profile.size > 0 && profile.size <= MAX_JPEG_PROFILE)
        jpeg_write_icc_profile(info, (const JOCTET *)profile.data, (unsigned)profile.size);
    jpeg_write_scanlines(info, NULL, 0);
}

/* Band -1 is the head. */
static bool compress(compressor *self, media_run *run, int64_t band, int worker_slot) {
    if (setjmp(self->on_failure))
        return false;
    const media_writer *plan = run->plan;
    if (band < 0) {
        begin(self, plan, plan->size.height, profile_to_keep(plan));
        return true;
    }
    const int64_t first = band * plan->band_length, width = plan->size.width;
    const int64_t rows = min_i64(plan->band_length, plan->size.height - first);
    const struct jpeg_destination_mgr empty = self->destination;
    begin(self, plan, rows, (span){0});
    self->destination = empty;
    for (int64_t y = first; y < first + rows; y++) {
        JSAMPROW row = (JSAMPROW)samples_of(run, y * width, width, slot_memory(run, worker_slot));
        jpeg_write_scanlines(&self->info, &row, 1);
    }
    jpeg_finish_compress(&self->info);
    if (band + 1 < plan->bands)
        self->destination.next_output_byte[-1] = (JOCTET)(JPEG_RST0 + band % RESTART_MARKERS);
    return true;
}

// NOLINTNEXTLINE(readability-non-const-parameter)
static size_t write_band(media_run *run, int64_t band, char *target, int worker_slot) {
    const size_t room = band < 0 ? run->plan->head_bytes : run->plan->band_bytes;
    compressor self = {.destination = {(JOCTET *)target, room, on_nothing, on_full, on_nothing}};
    if (!compress(&self, run, band, worker_slot))
        run->out_of_memory = true;
    jpeg_destroy_compress(&self.info);
    return room - self.destination.free_in_buffer;
}

bool jpeg_encode(media_run *run, error *err) {
    run->file.size = write_band(run, -1, run->file.data, 0);
    return write_bands(run, write_band, err);
}
