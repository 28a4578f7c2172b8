#include "base/arena.h"
#include "codec/media/writers.h"
#include "codec/media_type.h"

static const struct {
    media_planner *plan;
    media_encoder *encode;
} writers[FORMAT_COUNT] = {
    [FORMAT_JPEG] = {jpeg_plan, jpeg_encode},   [FORMAT_PNG] = {png_plan, png_encode},
    [FORMAT_TIFF] = {tiff_plan, tiff_encode},   [FORMAT_WAV] = {sound_plan, sound_encode},
    [FORMAT_FLAC] = {sound_plan, sound_encode}, [FORMAT_CSV] = {csv_plan, csv_encode},
    [FORMAT_NPZ] = {npz_plan, npz_encode}};

bool refuse_shape(const media_writer *self, const char *holds, error *err) {
    return FAIL(err, ERR_NOT_ACCEPTABLE, NULL,
                "%s holds %s, but %.100s is %s; ask for another format, such as npy",
                file_formats[self->options.format].title, holds, self->tensors->name,
                shape_text(&self->tensors->shape).text);
}

bool media_writer_plan(media_writer *self, error *err) {
    const wire_format format = self->options.format;
    if (!format_holds_several(format) &&
        !format_check_one_tensor(format, self->tensors, self->tensor_count, err))
        return false;
    if ((format_has_samples(format) && !frame_plan(self, err)) || !writers[format].plan(self, err))
        return false;
    self->slot_bytes = size_round_up(self->slot_bytes, CACHE_LINE);
    return true;
}

static void lay_out(const media_writer *self, arena *memory, media_run *run) {
    const size_t bands = (size_t)self->bands;
    run->worker_slots = arena_take(memory, size_mul(self->slot_bytes, (size_t)self->worker_slots));
    run->band_sizes = arena_take(memory, size_mul(bands, sizeof(size_t)));
    run->band_checksums = arena_take(memory, size_mul(bands, sizeof(uint32_t)));
    run->file.capacity =
        size_add(size_add(self->head_bytes, self->tail_bytes), size_mul(bands, self->band_bytes));
    run->file.data = arena_take(memory, run->file.capacity);
}

size_t media_writer_memory(const media_writer *self) {
    arena memory = {0};
    lay_out(self, &memory, &(media_run){0});
    return memory.used;
}

typedef struct {
    media_run *run;
    band_writer *write;
} band_task;

static char *band_room(const media_run *run, int64_t band) {
    return run->file.data + run->plan->head_bytes + (size_t)band * run->plan->band_bytes;
}

static void write_band(const void *context, int64_t band, int worker_slot) {
    const band_task *task = context;
    task->run->band_sizes[band] =
        task->write(task->run, band, band_room(task->run, band), worker_slot);
}

bool write_bands(media_run *run, band_writer *write, error *err) {
    if (!media_run_tiles(run->workers, run->plan->bands, write_band, &(band_task){run, write}, err))
        return false;
    if (run->out_of_memory)
        return FAIL_OUT_OF_MEMORY(err);
    memory_file *file = &run->file;
    for (int64_t band = 0; band < run->plan->bands; band++) {
        memmove(file->data + file->size, band_room(run, band), run->band_sizes[band]);
        file->position = file->size += run->band_sizes[band];
        if (!checkpoint_count(run->workers->point, run->band_sizes[band] / 8, err))
            return false;
    }
    return true;
}

// NOLINTNEXTLINE(readability-non-const-parameter)
bool media_write(const media_writer *self, const media_values *values, char *memory,
                 const media_workers *workers, media_output *out, error *err) {
    media_run run = {.plan = self, .values = values, .workers = workers};
    lay_out(self, &(arena){.base = memory}, &run);
    if ((format_has_samples(self->options.format) && !levels_choose(&run, err)) ||
        !writers[self->options.format].encode(&run, err))
        return false;
    *out = (media_output){{run.file.data, run.file.size}, run.clipped};
    return true;
}
