/* From a file's rows to a tensor. */
#include "base/arith.h"
#include "codec/media/readers.h"
#include "codec/media/strided.h"

/* EXIF's orientations: how the stored image becomes the upright one. It is transposed first. */
static const struct {
    bool transposes, flips_x, flips_y;
} turns[] = {[2] = {false, true, false}, [3] = {false, true, true}, [4] = {false, false, true},
             [5] = {true, false, false}, [6] = {true, true, false}, [7] = {true, true, true},
             [8] = {true, false, true}};

media_size media_stored_size(const media_file *file) {
    media_size size = file->size;
    size.channels += file->has_alpha;
    if (turns[file->orientation].transposes) {
        size.height = file->size.width;
        size.width = file->size.height;
    }
    return size;
}

/* The number of a stored pixel among the upright ones. */
static int64_t upright_index(const media_file *file, int64_t page, int64_t y, int64_t x) {
    const media_size *size = &file->size;
    int64_t row = turns[file->orientation].transposes ? x : y;
    int64_t column = turns[file->orientation].transposes ? y : x;
    row = turns[file->orientation].flips_y ? size->height - 1 - row : row;
    column = turns[file->orientation].flips_x ? size->width - 1 - column : column;
    return (page * size->height + row) * size->width + column;
}

void *pixels_row_in_place(const media_file *file, const media_target *target, int64_t page,
                          int64_t y) {
    int64_t channels = media_channels(file, target->view);
    if (file->orientation > 1 || channels != file->size.channels + file->has_alpha ||
        (channels > 1 && !target->view.channels_last))
        return NULL;
    return (char *)target->values +
           upright_index(file, page, y, 0) * channels * (int64_t)dtype_size(file->dtype);
}

void pixels_put(const media_file *file, const media_target *target, pixel_run run,
                const void *samples) {
    const int64_t size = (int64_t)dtype_size(file->dtype), given_step = run.channels * size;
    const int64_t first = upright_index(file, run.page, run.y, run.x);
    const int64_t step = upright_index(file, run.page, run.y, run.x + run.step) - first;
    const int64_t channels = media_channels(file, target->view);
    const int64_t kept = min_i64(run.channels, channels - run.first_channel);
    const char *given = samples;
    char *values = target->values;
    if (target->view.channels_last && kept > 0)
        copy_strided(values + (first * channels + run.first_channel) * size, step * channels * size,
                     given, given_step, kept * size, run.count);
    for (int64_t i = 0; i < kept && !target->view.channels_last; i++)
        copy_strided(values + ((run.first_channel + i) * media_pixels(&file->size) + first) * size,
                     step * size, given + i * size, given_step, size, run.count);
    if (kept < run.channels && target->alpha)
        copy_strided((char *)target->alpha + first * size, step * size, given + kept * size,
                     given_step, size, run.count);
}
