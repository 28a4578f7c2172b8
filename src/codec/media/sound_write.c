/* WAV and FLAC, by libsndfile. A WAV's samples are put in their place by all the workers first. */
#include "codec/media/sound_file.h"
#include "codec/media/strided.h"
#include "codec/media/writers.h"

enum { BLOCK_SAMPLES = 8192, SAMPLES_PER_TILE = 1 << 19, HEADER_ROOM = 64 << 10 };

static int sample_rate(const media_writer *plan) {
    return plan->options.sample_rate ? plan->options.sample_rate : plan->source.sample_rate;
}

static size_t stored_bytes(const media_writer *plan) {
    return plan->pcm_bits > 0 ? (size_t)plan->pcm_bits / 8 : dtype_size(plan->sample_dtype);
}

static size_t data_bytes(const media_writer *plan) {
    return size_mul((size_t)shape_count(&plan->tensors->shape), stored_bytes(plan));
}

bool sound_plan(media_writer *self, error *err) {
    enum { MAX_WAV_CHANNELS = 1024, MAX_FLAC_CHANNELS = 8, ANY_FLAC_RATE = 65535 };
    const bool is_flac = self->options.format == FORMAT_FLAC;
    if (self->size.channels > (is_flac ? MAX_FLAC_CHANNELS : MAX_WAV_CHANNELS))
        return refuse_shape(self,
                            is_flac ? "up to 8 channels, as [channels, samples]"
                                    : "up to 1024 channels, as [channels, samples]",
                            err);
    const int rate = sample_rate(self);
    if (rate == 0)
        return FAIL(err, ERR_INVALID_PARAM, "sample_rate",
                    "the result doesn't come from a sound file, so give its sample_rate in hertz");
    if (is_flac && rate > ANY_FLAC_RATE && (rate % 10 != 0 || rate / 10 > ANY_FLAC_RATE))
        return FAIL(err, ERR_INVALID_PARAM, "sample_rate",
                    "FLAC holds a sample_rate up to 65535, or in tens up to 655350, but it is %d",
                    rate);
    self->head_bytes = HEADER_ROOM;
    /* FLAC stores noise as it is, with a bit more for the difference of two channels. */
    self->tail_bytes = size_add(data_bytes(self), is_flac ? data_bytes(self) / 8 : 0);
    return true;
}

static int library_format(const media_writer *plan) {
    const bool is_flac = plan->options.format == FORMAT_FLAC;
    const int container = is_flac                                       ? SF_FORMAT_FLAC
                          : data_bytes(plan) > UINT32_MAX - HEADER_ROOM ? SF_FORMAT_RF64
                                                                        : SF_FORMAT_WAV;
    static const int subtypes[] = {0, SF_FORMAT_PCM_U8, SF_FORMAT_PCM_16, SF_FORMAT_PCM_24,
                                   SF_FORMAT_PCM_32};
    if (plan->pcm_bits == 0)
        return container | (plan->sample_dtype == DTYPE_F64 ? SF_FORMAT_DOUBLE : SF_FORMAT_FLOAT);
    return container |
           (is_flac && plan->pcm_bits == 8 ? SF_FORMAT_PCM_S8 : subtypes[plan->pcm_bits / 8]);
}

typedef struct {
    media_run *run;
    char *data;
    int64_t frames_per_tile;
} wav_task;

static void write_wav_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const wav_task *task = context;
    const media_writer *plan = task->run->plan;
    const int64_t channels = plan->size.channels, size = (int64_t)stored_bytes(plan);
    const int64_t end = min_i64((tile + 1) * task->frames_per_tile, plan->size.width);
    double room[BLOCK_SAMPLES];
    for (int64_t at = tile * task->frames_per_tile, count; at < end; at += count) {
        count = min_i64(BLOCK_SAMPLES / channels, end - at);
        unsigned char *target = (unsigned char *)task->data + at * channels * size;
        copy_strided(target, size, samples_of(task->run, at, count, room),
                     (int64_t)dtype_size(plan->sample_dtype), size, count * channels);
        for (int64_t i = 0; size == 1 && i < count * channels; i++)
            target[i] ^= 0x80; /* Samples of 8 bits have no sign. */
    }
}

static bool write_wav(media_run *run, sound_file *file, error *err) {
    const media_writer *plan = run->plan;
    /* That chunk has the time of day in it. */
    sf_command(file->sound, SFC_SET_ADD_PEAK_CHUNK, NULL, SF_FALSE);
    const wav_task task = {run, file->bytes.data + file->bytes.position,
                           SAMPLES_PER_TILE / plan->size.channels};
    const sf_count_t size = (sf_count_t)data_bytes(plan);
    return media_run_tiles(run->workers, ceil_div(plan->size.width, task.frames_per_tile),
                           write_wav_tile, &task, err) &&
           (sf_write_raw(file->sound, task.data, size) == size || FAIL_OUT_OF_MEMORY(err));
}

static bool write_flac(media_run *run, const sound_file *file, error *err) {
    const media_writer *plan = run->plan;
    int32_t room[BLOCK_SAMPLES], scaled[BLOCK_SAMPLES];
    /* The library takes a sample's bits from the top of an int. */
    const int32_t unit = (int32_t)(INT64_C(1) << (32 - plan->pcm_bits));
    for (int64_t at = 0, count; at < plan->size.width; at += count) {
        count = min_i64(BLOCK_SAMPLES / plan->size.channels, plan->size.width - at);
        const void *samples = samples_of(run, at, count, room);
        for (int64_t i = 0; i < count * plan->size.channels; i++)
            scaled[i] = unit * (plan->sample_dtype == DTYPE_I16 ? ((const int16_t *)samples)[i]
                                                                : ((const int32_t *)samples)[i]);
        if (sf_writef_int(file->sound, scaled, count) != count)
            return FAIL_OUT_OF_MEMORY(err);
        if (!checkpoint_count(run->workers->point, sizeof scaled, err))
            return false;
    }
    return true;
}

bool sound_encode(media_run *run, error *err) {
    const media_writer *plan = run->plan;
    sound_file file = {.bytes = run->file,
                       .info = {.samplerate = sample_rate(plan),
                                .channels = (int)plan->size.channels,
                                .format = library_format(plan)}};
    if (!sound_file_open(&file, SFM_WRITE))
        return FAIL_OUT_OF_MEMORY(err);
    bool written = plan->options.format == FORMAT_FLAC ? write_flac(run, &file, err)
                                                       : write_wav(run, &file, err);
    if (sf_close(file.sound) != 0 && written)
        written = FAIL_OUT_OF_MEMORY(err);
    run->file = file.bytes;
    return written;
}
