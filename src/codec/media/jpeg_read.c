/* JPEG, by libjpeg-turbo. A scan can only be read from its start, but skipping rows is about twice
 * as quick as decoding them. So on a second core another decompressor runs ahead, and decodes the
 * end of the image. The samples are the same wherever the two meet. */
#include <setjmp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include <jerror.h>
#include <jpeglib.h>

#include "base/arith.h"
#include "base/clock.h"
#include "codec/media/readers.h"

enum { MAX_SCANS = 500, ROWS_AT_ONCE = 16, SKIP_PIXELS = 1 << 20, LEAST_SHARED_PIXELS = 3 << 20 };

#define TILE_SECONDS 1e-3

typedef struct {
    struct jpeg_decompress_struct info; /* First, so that a callback finds the rest. */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf on_failure;
    checkpoint *point;
    bool failed;
    error err;
    JDIMENSION end; /* Of the rows that are its to decode. */
    JSAMPARRAY rows;
} decompressor;

static _Noreturn void give_up(decompressor *self) {
    self->failed = true;
    longjmp(self->on_failure, 1);
}

static void on_error(j_common_ptr info) {
    decompressor *self = (decompressor *)info;
    char reason[JMSG_LENGTH_MAX];
    info->err->format_message(info, reason);
    const int code = info->err->msg_code;
    if (code == JERR_OUT_OF_MEMORY)
        (void)FAIL_OUT_OF_MEMORY(&self->err);
    else if (code == JERR_BAD_PRECISION || code == JERR_SOF_UNSUPPORTED)
        media_unsupported(FORMAT_JPEG, "is lossless, hierarchical or of 12 bits; save it as TIFF",
                          &self->err);
    else if (code == JERR_IMAGE_TOO_BIG)
        error_set(&self->err, ERR_TOO_LARGE, NULL, "the JPEG file is too large: %s", reason);
    else
        media_damaged(FORMAT_JPEG, reason, &self->err);
    give_up(self);
}

/* Some cameras pad a file with zeros before its last marker. Any other bytes that are left over
 * after a scan mean that it was misread. */
static bool is_padding(const struct jpeg_decompress_struct *info) {
    const int count = info->err->msg_parm.i[0], marker = info->err->msg_parm.i[1];
    int zeros = 0;
    while (zeros < count && info->src->next_input_byte[-1 - zeros] == 0)
        zeros++;
    return info->input_scan_number == 0 || (marker == JPEG_EOI && zeros == count);
}

/* After most warnings the library would go on, and fill the rest of the image with grey. */
static void on_message(j_common_ptr info, int level) {
    const int code = info->err->msg_code;
    if (level >= 0 || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
        code == JWRN_NOT_SEQUENTIAL || code == JWRN_BOGUS_ICC)
        return;
    if (code != JWRN_EXTRANEOUS_DATA || !is_padding((j_decompress_ptr)info))
        on_error(info);
}

static void on_progress(j_common_ptr info) {
    decompressor *self = (decompressor *)info;
    if (self->info.input_scan_number > MAX_SCANS) {
        error_set(&self->err, ERR_TOO_LARGE, NULL,
                  "a JPEG file may have %d scans, a fixed limit, and this one has more", MAX_SCANS);
        give_up(self);
    }
    if (!checkpoint_count(self->point, (size_t)self->info.image_width * DCTSIZE, &self->err))
        give_up(self);
}

/* Call jpeg_destroy_decompress whether or not it returns. */
static void read_header(decompressor *self, span bytes, bool with_metadata) {
    self->info.err = jpeg_std_error(&self->errors);
    self->errors.error_exit = on_error;
    self->errors.emit_message = on_message;
    jpeg_create_decompress(&self->info);
    jpeg_mem_src(&self->info, (const unsigned char *)bytes.data, bytes.size);
    for (int marker = JPEG_APP0 + 1; with_metadata && marker <= JPEG_APP0 + 2; marker++)
        jpeg_save_markers(&self->info, marker, UINT16_MAX);
    jpeg_read_header(&self->info, TRUE);
}

static bool read_metadata(decompressor *self, media_file *file, message *owner) {
    static const span exif = {"Exif\0", 6};
    for (jpeg_saved_marker_ptr at = self->info.marker_list; at; at = at->next) {
        const span data = {(const char *)at->data, at->data_length};
        if (at->marker == JPEG_APP0 + 1 && span_matches(data, exif)) {
            file->orientation = exif_orientation(span_after(data, exif.size));
            break;
        }
    }
    if (file->orientation < 0)
        return FAIL_OUT_OF_MEMORY(&self->err);
    JOCTET *profile;
    unsigned size;
    /* A profile of inks says nothing of the colours that they become here. */
    if (self->info.out_color_space == JCS_CMYK ||
        !jpeg_read_icc_profile(&self->info, &profile, &size))
        return true;
    file->profile = (span){(const char *)profile, size};
    bool kept = media_keep(owner, &file->profile, &self->err);
    free(profile);
    return kept;
}

static bool describe(decompressor *self, media_file *file, message *owner) {
    if (setjmp(self->on_failure))
        return false;
    read_header(self, file->bytes, true);
    struct jpeg_decompress_struct *info = &self->info;
    if (info->out_color_space == JCS_UNKNOWN)
        return media_unsupported(FORMAT_JPEG, "is neither grey, RGB nor CMYK", &self->err);
    file->dtype = DTYPE_U8;
    file->size =
        (media_size){1, info->image_height, info->image_width, info->num_components == 1 ? 1 : 3};
    file->halved_chroma =
        info->num_components > 1 && info->comp_info[1].h_samp_factor < info->max_h_samp_factor;
    /* With several scans, every coefficient is held until the last. */
    for (int i = 0; i < info->num_components; i++) {
        const jpeg_component_info *plane = &info->comp_info[i];
        const size_t rows = jpeg_has_multiple_scans(info) ? plane->height_in_blocks : 0;
        file->library_bytes += (rows + 2 * ROWS_AT_ONCE) * plane->width_in_blocks * sizeof(JBLOCK);
    }
    return read_metadata(self, file, owner);
}

bool jpeg_probe(media_file *file, message *owner, error *err) {
    decompressor self = {0};
    bool described = describe(&self, file, owner);
    jpeg_destroy_decompress(&self.info);
    if (!described)
        *err = self.err;
    return described;
}

typedef struct {
    const media_file *file;
    const media_target *target;
    decompressor first, second;
    bool second_skips;
    atomic_int first_slot; /* In this round; -1 until the first has begun. */
    atomic_bool second_is_busy;
} decoding;

/* With several scans, this reads the whole file. */
static void start(decompressor *self, const media_file *file, checkpoint *point) {
    if (setjmp(self->on_failure))
        return;
    read_header(self, file->bytes, false);
    self->point = point;
    self->progress.progress_monitor = on_progress;
    self->info.progress = &self->progress;
    jpeg_start_decompress(&self->info);
    self->info.progress = NULL;
    self->end = self->info.output_height;
    self->rows = self->info.mem->alloc_sarray(
        (j_common_ptr)&self->info, JPOOL_IMAGE,
        self->info.output_width * (JDIMENSION)self->info.output_components, ROWS_AT_ONCE);
}

/* Adobe's programs store 255 for no ink. */
static void inks_to_rgb(JSAMPLE *row, JDIMENSION width, bool is_inverted) {
    const unsigned flip = is_inverted ? 0 : UINT8_MAX;
    for (size_t x = 0; x < width; x++) {
        const unsigned white = row[4 * x + 3] ^ flip;
        for (size_t i = 0; i < 3; i++)
            row[3 * x + i] = (JSAMPLE)(((row[4 * x + i] ^ flip) * white + 127) / UINT8_MAX);
    }
}

static void read_rows(const decoding *task, decompressor *self) {
    struct jpeg_decompress_struct *info = &self->info;
    const bool has_inks = info->out_color_space == JCS_CMYK;
    const JDIMENSION y = info->output_scanline;
    const JDIMENSION most = (JDIMENSION)min_size(ROWS_AT_ONCE, self->end - y);
    JSAMPROW rows[ROWS_AT_ONCE];
    for (JDIMENSION i = 0; i < most; i++) {
        rows[i] = has_inks ? NULL : pixels_row_in_place(task->file, task->target, 0, y + i);
        rows[i] = rows[i] ? rows[i] : self->rows[i];
    }
    const JDIMENSION count = jpeg_read_scanlines(info, rows, most);
    for (JDIMENSION i = 0; i < count && rows[i] == self->rows[i]; i++) {
        if (has_inks)
            inks_to_rgb(rows[i], info->output_width, info->saw_Adobe_marker);
        pixels_put(task->file, task->target,
                   (pixel_run){0, y + i, 0, info->output_width, 1, 0, task->file->size.channels},
                   rows[i]);
    }
    if (info->output_scanline == info->output_height)
        jpeg_finish_decompress(info);
}

static JDIMENSION rows_left(const decompressor *self) {
    return self->end - self->info.output_scanline;
}

/* The second aims for the middle of what the first has left, which moves on by about a third of
 * what is skipped. It never quite gets there, so near is enough. It skips whole rows of blocks. */
static JDIMENSION rows_to_skip(const decoding *task) {
    const size_t unit = MAX_SAMP_FACTOR * DCTSIZE;
    const size_t half = rows_left(&task->first) / 2, left = rows_left(&task->second);
    if (left <= half + half / 8)
        return 0;
    const size_t usual = size_round_up(SKIP_PIXELS / task->first.info.output_width, unit);
    return (JDIMENSION)min_size(usual, min_size((left - half) * 3 / 2, left - 1) / unit * unit);
}

typedef struct {
    decoding *task;
    JDIMENSION skip; /* What the second decompressor does in this round, if it isn't 0. */
} round_of_tiles;

static void advance(const round_of_tiles *round, decompressor *self) {
    if (setjmp(self->on_failure))
        return;
    decoding *task = round->task;
    const bool is_first = self == &task->first;
    if (!is_first && round->skip > 0) {
        jpeg_skip_scanlines(&self->info, round->skip);
        return;
    }
    const double until = clock_now() + TILE_SECONDS;
    while (rows_left(self) > 0 && (clock_now() < until || (is_first && task->second_is_busy)))
        read_rows(task, self);
}

static void decode_tile(const void *context, int64_t tile, int worker_slot) {
    const round_of_tiles *round = context;
    decoding *task = round->task;
    if (tile == 0) {
        task->first_slot = worker_slot;
        advance(round, &task->first);
    } else if (round->skip == 0 ||
               task->first_slot != worker_slot) { /* One core gains nothing by it. */
        task->second_is_busy = true;
        advance(round, &task->second);
        task->second_is_busy = false;
    }
}

static bool decode_rounds(decoding *task, const media_workers *workers, error *err) {
    decompressor *first = &task->first, *second = &task->second;
    while (!first->failed && !second->failed) {
        const round_of_tiles round = {task, task->second_skips ? rows_to_skip(task) : 0};
        if (task->second_skips && round.skip == 0) {
            task->second_skips = false;
            /* Without a core of its own, the second may have fallen behind. */
            if (second->info.output_scanline > first->info.output_scanline)
                first->end = second->info.output_scanline;
            else
                second->end = second->info.output_scanline;
        }
        const bool is_shared = rows_left(second) > 0 && (rows_left(first) > 0 || round.skip == 0);
        if (rows_left(first) == 0 && !is_shared)
            return true;
        task->first_slot = -1;
        if (!media_run_tiles(workers, 1 + is_shared, decode_tile, &round, err))
            return false;
    }
    *err = first->failed ? first->err : second->err;
    return false;
}

bool jpeg_decode(const media_file *file, const media_target *target, const media_workers *workers,
                 error *err) {
    decoding task = {.file = file, .target = target};
    start(&task.first, file, workers->point);
    task.second_skips = workers->run && !task.first.failed &&
                        media_pixels(&file->size) >= LEAST_SHARED_PIXELS &&
                        !jpeg_has_multiple_scans(&task.first.info);
    if (task.second_skips)
        start(&task.second, file, NULL);
    bool decoded = decode_rounds(&task, workers, err);
    jpeg_destroy_decompress(&task.first.info);
    jpeg_destroy_decompress(&task.second.info);
    return decoded;
}
