/* A result as a file's interleaved samples, a few pixels at a time. */
#include <math.h>

#include "codec/media/strided.h"
#include "codec/media/writers.h"

enum { BLOCK = 2048 };

/* The source's pixel that is nearest to the result's. */
static int64_t nearest(sampling along, int64_t index, int64_t count, int64_t source_count) {
    if (along.step <= 1 && count == source_count)
        return index;
    const double size = (double)source_count;
    const double step = along.step > 0 ? along.step : size / (double)count;
    const double place =
        (size - 1) / 2 + along.shift + ((double)index - ((double)count - 1) / 2) * step;
    return clamp_i64((int64_t)fmin(fmax(ceil(place - 0.5), 0), size), 0, source_count - 1);
}

/* For up to a block of pixels within one row. */
static void carry_alpha(const media_run *run, int64_t first, int64_t count, char *pixels) {
    const media_writer *plan = run->plan;
    const media_size *to = &plan->size, *from = &plan->source.file->size;
    const sampling *axes = plan->source.axes;
    const dtype type = plan->source.file->dtype;
    const int64_t size = (int64_t)dtype_size(type), row = first / to->width, x = first % to->width;
    const int64_t page = nearest(axes[0], row / to->height, to->pages, from->pages);
    const int64_t y = nearest(axes[1], row % to->height, to->height, from->height);
    const char *source_row =
        (const char *)run->values->alpha + (page * from->height + y) * from->width * size;
    double picked[BLOCK], samples[BLOCK];
    const bool is_aligned = axes[2].step <= 1 && to->width == from->width;
    for (int64_t i = 0; i < count && !is_aligned; i++)
        memcpy((char *)picked + i * size,
               source_row + nearest(axes[2], x + i, to->width, from->width) * size, (size_t)size);
    saturation map = saturation_to(plan->sample_dtype);
    map.scale = dtype_white(plan->sample_dtype) / dtype_white(type);
    saturate_values(samples, plan->sample_dtype,
                    is_aligned ? source_row + x * size : (const char *)picked, type, (size_t)count,
                    &map);
    const int64_t sample = (int64_t)dtype_size(plan->sample_dtype);
    copy_strided(pixels + to->channels * sample, (int64_t)pixel_bytes(plan), samples, sample,
                 sample, count);
}

static size_t convert(const media_run *run, void *target, int64_t first, int64_t count) {
    const dtype type = run->plan->tensors->dtype;
    return saturate_values(target, run->plan->sample_dtype,
                           (const char *)run->values->tensors[0] + (size_t)first * dtype_size(type),
                           type, (size_t)count, &run->levels);
}

static bool is_interleaved(const media_run *run) {
    return run->plan->source.channels_last || run->plan->source.is_interleaved ||
           run->plan->size.channels == 1;
}

/* Converts `count` pixels, whose samples in one plane fit a block. */
static size_t gather(const media_run *run, int64_t first, int64_t count, char *pixels) {
    const media_writer *plan = run->plan;
    const int64_t together = is_interleaved(run) ? plan->size.channels : 1;
    const int64_t size = together * (int64_t)dtype_size(plan->sample_dtype);
    size_t clipped = 0;
    double block[BLOCK];
    for (int64_t plane = 0; plane < plan->size.channels / together; plane++) {
        char *target = count == 1 ? pixels + plane * size : (char *)block;
        clipped += convert(run, target, plane * media_pixels(&plan->size) + first * together,
                           count * together);
        if (count > 1)
            copy_strided(pixels + plane * size, (int64_t)pixel_bytes(plan), block, size, size,
                         count);
    }
    if (plan->carries_alpha)
        carry_alpha(run, first, count, pixels);
    return clipped;
}

const void *samples_of(media_run *run, int64_t first_pixel, int64_t count, void *room) {
    const media_writer *plan = run->plan;
    const int64_t channels = plan->size.channels, end = first_pixel + count;
    size_t clipped = 0;
    if (is_interleaved(run) && !plan->carries_alpha) {
        if (plan->tensors->dtype == plan->sample_dtype && plan->pcm_bits == 0 &&
            run->levels.origin == 0 && run->levels.scale == 1)
            return (const char *)run->values->tensors[0] + (size_t)first_pixel * pixel_bytes(plan);
        clipped = convert(run, room, first_pixel * channels, count * channels);
    } else {
        const int64_t most = is_interleaved(run) ? max_i64(BLOCK / channels, 1) : BLOCK;
        for (int64_t at = first_pixel, length; at < end; at += length) {
            length = min_i64(min_i64(most, end - at), plan->size.width - at % plan->size.width);
            clipped += gather(run, at, length,
                              (char *)room + (size_t)(at - first_pixel) * pixel_bytes(plan));
        }
    }
    if (clipped > 0)
        run->clipped += clipped;
    return room;
}
