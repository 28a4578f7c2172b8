/* PNG. libpng compresses on one core, and slowly. Here ISA-L deflates each band of rows into a
 * chunk of its own, and together they are one zlib stream. */
#include <isa-l/igzip_lib.h>
#include <png.h>
#include <zlib.h>

#include "base/arena.h"
#include "codec/media/png_chunks.h"
#include "codec/media/writers.h"

enum { BAND_BYTES = 384 << 10, HEADER_SIZE = 13, ZLIB_HEAD = 2, ZLIB_TAIL = 4 };

/* At levels 1 and 2, the bytes that ISA-L writes depend on where its state is in memory. */
enum { LEVEL = 3, LEVEL_BYTES = ISAL_DEF_LVL3_DEFAULT };

#define PROFILE_NAME "ICC profile\0" /* With the terminator, a name and a method. */

typedef struct {
    struct isal_zstream *stream;
    uint8_t *level, *filtered;
    char *rows[2];
} slot_layout;

static size_t row_bytes(const media_writer *plan) {
    return (size_t)plan->size.width * pixel_bytes(plan);
}

static slot_layout lay_out(const media_writer *plan, arena *memory) {
    slot_layout worker_slot;
    worker_slot.stream = arena_take(memory, sizeof *worker_slot.stream);
    worker_slot.level = arena_take(memory, LEVEL_BYTES);
    worker_slot.filtered = arena_take(memory, (size_t)plan->band_length * (row_bytes(plan) + 1));
    for (int i = 0; i < 2; i++)
        worker_slot.rows[i] = arena_take(memory, row_bytes(plan));
    return worker_slot;
}

bool png_plan(media_writer *self, error *err) {
    const media_size *size = &self->size;
    if (size->pages > 1 || size->channels > 4 || max_i64(size->height, size->width) > PNG_MAX_SIDE)
        return refuse_shape(self, "one image of 1 to 4 channels, up to 1000000 pixels on a side",
                            err);
    self->band_length = clamp_i64(BAND_BYTES / (int64_t)(row_bytes(self) + 1), 1, size->height);
    self->bands = ceil_div(size->height, self->band_length);
    self->band_bytes = compressBound((size_t)self->band_length * (row_bytes(self) + 1)) + KIB;
    self->head_bytes = compressBound(profile_to_keep(self).size) + KIB;
    self->tail_bytes = ZLIB_TAIL + CHUNK_FRAME;
    arena memory = {0};
    lay_out(self, &memory);
    self->slot_bytes = memory.used;
    return true;
}

/* Frames the data that is at `chunk` + CHUNK_HEAD, and gives the chunk's size. */
static size_t frame_chunk(char *chunk, const char *type, size_t size) {
    png_save_uint_32((png_bytep)chunk, (png_uint_32)size);
    memcpy(chunk + CHUNK_TYPE_AT, type, CHUNK_HEAD - CHUNK_TYPE_AT);
    png_save_uint_32((png_bytep)chunk + CHUNK_HEAD + size, chunk_checksum(chunk, size));
    return size + CHUNK_FRAME;
}

/* The filter "Up", which on photographs is within a few percent of the best, and quick to undo. */
static void filter_row(uint8_t *restrict out, const uint8_t *row, const uint8_t *above, size_t size,
                       bool is_deep) {
    *out++ = above ? PNG_FILTER_VALUE_UP : PNG_FILTER_VALUE_NONE;
    if (!above)
        memcpy(out, row, size);
    else
        for (size_t i = 0; i < size; i++)
            out[i] = (uint8_t)(row[i] - above[i]);
    for (size_t i = 0; is_deep && i < size; i += 2) {
        uint16_t sample;
        memcpy(&sample, out + i, sizeof sample);
        sample = (uint16_t)(sample << 8 | sample >> 8);
        memcpy(out + i, &sample, sizeof sample);
    }
}

static size_t filtered_bytes(const media_writer *plan, int64_t band) {
    return (size_t)min_i64(plan->band_length, plan->size.height - band * plan->band_length) *
           (row_bytes(plan) + 1);
}

static void filter_band(media_run *run, int64_t band, const slot_layout *worker_slot) {
    const media_writer *plan = run->plan;
    const int64_t first = band * plan->band_length, width = plan->size.width;
    const uint8_t *above = NULL;
    if (first > 0) {
        /* Another band counts what that row clips. */
        media_run uncounted = {.plan = plan, .values = run->values, .levels = run->levels};
        above =
            samples_of(&uncounted, (first - 1) * width, width, worker_slot->rows[(first - 1) % 2]);
    }
    uint8_t *out = worker_slot->filtered, *end = out + filtered_bytes(plan, band);
    for (int64_t y = first; out < end; y++, out += row_bytes(plan) + 1) {
        const uint8_t *row = samples_of(run, y * width, width, worker_slot->rows[y % 2]);
        filter_row(out, row, above, row_bytes(plan), plan->sample_dtype == DTYPE_U16);
        above = row;
    }
}

static size_t write_band(media_run *run, int64_t band, char *target, int slot_number) {
    const media_writer *plan = run->plan;
    const slot_layout worker_slot = lay_out(plan, &(arena){.base = slot_memory(run, slot_number)});
    const size_t size = filtered_bytes(plan, band), head = band == 0 ? ZLIB_HEAD : 0;
    filter_band(run, band, &worker_slot);
    run->band_checksums[band] = isal_adler32(1, worker_slot.filtered, size);
    memcpy(target + CHUNK_HEAD, "\x78\x01", head);
    struct isal_zstream *stream = worker_slot.stream;
    isal_deflate_stateless_init(stream);
    stream->level = LEVEL; // NOLINT(clang-analyzer-core.NullDereference): a run has memory.
    stream->level_buf = worker_slot.level;
    stream->level_buf_size = LEVEL_BYTES;
    stream->end_of_stream = band + 1 == plan->bands;
    stream->flush = stream->end_of_stream ? NO_FLUSH : FULL_FLUSH;
    stream->next_in = worker_slot.filtered;
    stream->avail_in = (uint32_t)size;
    stream->next_out = (uint8_t *)target + CHUNK_HEAD + head;
    stream->avail_out = (uint32_t)(plan->band_bytes - CHUNK_FRAME - head);
    if (isal_deflate_stateless(stream) != COMP_OK)
        run->out_of_memory = true;
    return frame_chunk(target, "IDAT", head + stream->total_out);
}

static void end_chunk(memory_file *file, const char *type, size_t size) {
    file->position = file->size += frame_chunk(file->data + file->size, type, size);
}

static bool write_head(memory_file *file, const media_writer *plan, error *err) {
    static const png_byte colour_types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
                                            PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};
    png_byte header[HEADER_SIZE] = {[8] = (png_byte)(8 * dtype_size(plan->sample_dtype)),
                                    colour_types[file_channels(plan) - 1]};
    png_save_uint_32(header, (png_uint_32)plan->size.width);
    png_save_uint_32(header + 4, (png_uint_32)plan->size.height);
    memory_file_write(file, PNG_SIGNATURE, PNG_SIGNATURE_SIZE);
    memcpy(file->data + file->size + CHUNK_HEAD, header, sizeof header);
    end_chunk(file, "IHDR", sizeof header);
    if (keeps_colours(plan))
        memory_file_write(file, plan->source.file->colour_chunks.data,
                          plan->source.file->colour_chunks.size);
    const span profile = profile_to_keep(plan);
    if (profile.size == 0)
        return true;
    char *packed = mempcpy(file->data + file->size + CHUNK_HEAD, PROFILE_NAME, sizeof PROFILE_NAME);
    uLongf size = compressBound(profile.size);
    if (compress2((Bytef *)packed, &size, (const Bytef *)profile.data, profile.size, Z_BEST_SPEED))
        return FAIL_OUT_OF_MEMORY(err);
    end_chunk(file, "iCCP", sizeof PROFILE_NAME + size);
    return true;
}

bool png_encode(media_run *run, error *err) {
    const media_writer *plan = run->plan;
    memory_file *file = &run->file;
    if (!write_head(file, plan, err) || !write_bands(run, write_band, err))
        return false;
    uLong checksum = 1;
    for (int64_t band = 0; band < plan->bands; band++)
        checksum = adler32_combine(checksum, run->band_checksums[band],
                                   (z_off_t)filtered_bytes(plan, band));
    /* The last chunk grows by the stream's checksum. */
    const size_t last = run->band_sizes[plan->bands - 1];
    png_save_uint_32((png_bytep)file->data + file->size - ZLIB_TAIL, (png_uint_32)checksum);
    file->size -= last;
    end_chunk(file, "IDAT", last - CHUNK_FRAME + ZLIB_TAIL);
    end_chunk(file, "IEND", 0);
    return true;
}
