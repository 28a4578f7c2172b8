/* WAV and FLAC, by libsndfile. */
#include <stdatomic.h>

#include "codec/media/readers.h"
#include "codec/media/sound_file.h"
#include "codec/word.h"

enum { BLOCK_BYTES = 32 << 10, SAMPLES_PER_TILE = 1 << 20 };

static bool open_sound(sound_file *source, const media_file *file, error *err) {
    *source = (sound_file){.bytes = memory_file_over(skip_id3(file->bytes))};
    if (sound_file_open(source, SFM_READ))
        return true;
    return strstr(source->complaint, "malloc")
               ? FAIL_OUT_OF_MEMORY(err)
               : media_damaged(file->format, source->complaint, err);
}

/* A compressed WAV counts as 16 bits. */
static int pcm_bits_of(int subtype) {
    switch (subtype) {
    case SF_FORMAT_PCM_S8:
    case SF_FORMAT_PCM_U8:
        return 8;
    case SF_FORMAT_PCM_24:
        return 24;
    case SF_FORMAT_PCM_32:
        return 32;
    case SF_FORMAT_FLOAT:
    case SF_FORMAT_DOUBLE:
        return 0;
    default:
        return 16;
    }
}

/* The library would take a cut file for a shorter one. A program that writes to a pipe can't know
 * the size, and gives about the greatest that 31 or 32 bits hold. */
static bool is_cut_short(const sound_file *source) {
    enum { CHUNK_HEAD = 8, RF64_SIZE_AT = 28, LEAST_UNKNOWN_SIZE = 0x7FFF0000 };
    SF_CHUNK_INFO data = {.id = "data", .id_size = 4};
    const SF_CHUNK_ITERATOR *found = sf_get_chunk_iterator(source->sound, &data);
    if (!found || sf_get_chunk_size(found, &data) != SF_ERR_NO_ERROR)
        return false;
    const memory_file *bytes = &source->bytes;
    uint64_t stated = data.datalen;
    if ((source->info.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_RF64)
        stated = word_load(bytes->data + RF64_SIZE_AT, bytes->data + bytes->size);
    else if (stated >= LEAST_UNKNOWN_SIZE)
        return false;
    /* Opening it leaves the position at the samples, or a block into them if they are compressed.
     */
    size_t start = min_size(bytes->position, bytes->size);
    while (start >= CHUNK_HEAD && memcmp(bytes->data + start - CHUNK_HEAD, "data", 4) != 0)
        start--;
    return size_add(stated, start) > bytes->size;
}

/* Reads up to `most` frames, as the file's dtype. -1 if it is damaged. */
static int64_t read_frames(const sound_file *source, dtype type, void *block, int64_t most) {
    most = min_i64(most, BLOCK_BYTES / (int64_t)dtype_size(type) / source->info.channels);
    const int64_t count = type == DTYPE_F64 ? sf_readf_double(source->sound, block, most)
                                            : sf_readf_float(source->sound, block, most);
    return sf_error(source->sound) == SF_ERR_NO_ERROR ? count : -1;
}

/* For a FLAC file that was written to a pipe. It stops once it is past the limit on bodies. */
static bool count_frames(const sound_file *source, media_file *file, message *owner, error *err) {
    double block[BLOCK_BYTES / sizeof(double)];
    const size_t most = owner->held.max_decoded / dtype_size(file->dtype);
    file->size.width = 0;
    while (most == 0 || (size_t)(file->size.width * file->size.channels) <= most) {
        const int64_t count = read_frames(source, file->dtype, block, BLOCK_BYTES);
        if (count <= 0)
            return count == 0 || media_damaged(file->format, sf_strerror(source->sound), err);
        file->size.width += count;
        if (!checkpoint_count(owner->held.checkpoint, BLOCK_BYTES, err))
            return false;
    }
    return true;
}

static bool describe(const sound_file *source, media_file *file, message *owner, error *err) {
    enum { FIRST_MPEG_SUBTYPE = 0x80, FLAC_BLOCK_BYTES = 3 * 65536 * 4 };
    const SF_INFO *info = &source->info;
    const int subtype = info->format & SF_FORMAT_SUBMASK;
    if (subtype >= FIRST_MPEG_SUBTYPE)
        return media_unsupported(file->format, "holds MP3 sound; convert it to PCM or FLAC", err);
    if (file->format == FORMAT_WAV && is_cut_short(source))
        return media_damaged(file->format, "it has fewer samples than its header says", err);
    file->pcm_bits = pcm_bits_of(subtype);
    file->dtype = subtype == SF_FORMAT_DOUBLE || file->pcm_bits == 32 ? DTYPE_F64 : DTYPE_F32;
    file->sample_rate = info->samplerate;
    file->size = (media_size){1, 1, info->frames, info->channels};
    if (file->format == FORMAT_FLAC)
        file->library_bytes = (size_t)info->channels * FLAC_BLOCK_BYTES;
    if (info->frames == SF_COUNT_MAX && !count_frames(source, file, owner, err))
        return false;
    return file->size.width > 0 || media_damaged(file->format, "it holds no samples", err);
}

bool sound_probe(media_file *file, message *owner, error *err) {
    sound_file source;
    if (!open_sound(&source, file, err))
        return false;
    bool described = describe(&source, file, owner, err);
    sf_close(source.sound);
    return described;
}

typedef struct {
    const media_file *file;
    const media_target *target;
    int64_t frames_per_tile;
    atomic_bool *failed;
    error *err; /* For the first tile that fails. */
} decoding;

static bool decode_frames(const decoding *task, int64_t first, int64_t end, checkpoint *point,
                          error *err) {
    const media_file *file = task->file;
    sound_file source;
    if (!open_sound(&source, file, err))
        return false;
    double block[BLOCK_BYTES / sizeof(double)];
    bool read = first == 0 || sf_seek(source.sound, first, SEEK_SET) == first ||
                media_damaged(file->format, sf_strerror(source.sound), err);
    for (pixel_run run = {.x = first, .step = 1, .channels = file->size.channels};
         read && run.x < end; run.x += run.count) {
        run.count = read_frames(&source, file->dtype, block, end - run.x);
        if (run.count > 0)
            pixels_put(file, task->target, run, block);
        read = run.count > 0 ? checkpoint_count(point, BLOCK_BYTES, err)
                             : media_damaged(file->format,
                                             run.count < 0 ? sf_strerror(source.sound)
                                                           : "it has fewer samples than it says",
                                             err);
    }
    sf_close(source.sound);
    return read;
}

static void decode_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const decoding *task = context;
    const int64_t first = tile * task->frames_per_tile;
    error err;
    if (!decode_frames(task, first, min_i64(first + task->frames_per_tile, task->file->size.width),
                       NULL, &err) &&
        !atomic_exchange(task->failed, true))
        *task->err = err;
}

bool sound_decode(const media_file *file, const media_target *target, const media_workers *workers,
                  error *err) {
    atomic_bool failed = false;
    const decoding task = {file, target, SAMPLES_PER_TILE / file->size.channels, &failed, err};
    /* Only samples that are stored whole can be found without reading those before them. */
    const size_t least_plain = (size_t)(file->size.width * file->size.channels) * sizeof(int16_t);
    if (file->format != FORMAT_WAV || file->bytes.size < least_plain)
        return decode_frames(&task, 0, file->size.width, workers->point, err);
    return media_run_tiles(workers, ceil_div(file->size.width, task.frames_per_tile), decode_tile,
                           &task, err) &&
           !failed;
}
