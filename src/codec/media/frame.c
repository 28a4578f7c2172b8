/* How a result's axes and its source decide the size and the depth of an image or a sound. */
#include "codec/media/writers.h"
#include "codec/media_type.h"

enum { MAX_COLOUR_CHANNELS = 4 };

static bool comes_from_image(const media_writer *self) {
    return self->source.file && format_is_image(self->source.file->format);
}

/* The axes besides the channels'. A TIFF's third is a depth if the job says so, or if it is too
 * long for colours. */
static int spatial_axes(const media_writer *self, const int64_t *sizes, int rank) {
    if (!format_is_image(self->options.format))
        return 1;
    if (self->source.is_volume)
        return rank > 2 ? 3 : 2;
    if (self->options.format != FORMAT_TIFF || rank < 3)
        return 2;
    const bool has_channels =
        comes_from_image(self) || self->source.channels_last || sizes[0] <= MAX_COLOUR_CHANNELS;
    return rank == 3 && has_channels ? 2 : 3;
}

static bool find_axes(media_writer *self, error *err) {
    const shape *of = &self->tensors->shape;
    const bool is_image = format_is_image(self->options.format);
    int first = 0;
    while (of->rank - first > (is_image ? 3 + self->source.is_volume : 2) && of->dim[first] == 1)
        first++;
    const int rank = of->rank - first, axes = spatial_axes(self, of->dim + first, rank);
    if (self->source.is_prepared && is_image && rank <= 2 && of->dim[first] == 1)
        return refuse_shape(self, "an image, and not scores, which ?top=5 would rank", err);
    if (rank < axes || rank > axes + 1 || shape_count(of) == 0)
        return refuse_shape(self,
                            !is_image ? "one sound, as [samples] or with an axis of channels"
                                      : "one image, as [height, width] or with an axis of channels",
                            err);
    self->channel_axis = rank == axes ? -1 : self->source.channels_last ? of->rank - 1 : first;
    const int64_t *last = of->dim + of->rank - 1 - (self->channel_axis == of->rank - 1);
    self->size = (media_size){axes > 2 ? last[-2] : 1, axes > 1 ? last[-1] : 1, last[0],
                              self->channel_axis < 0 ? 1 : of->dim[self->channel_axis]};
    return true;
}

static void plan_alpha(media_writer *self) {
    const media_file *source = comes_from_image(self) ? self->source.file : NULL;
    const int64_t channels = self->size.channels;
    const bool is_tiff = self->options.format == FORMAT_TIFF;
    const bool has_sources_channels = is_tiff && source && channels == source->size.channels;
    self->carries_alpha = source && self->source.has_spare_alpha &&
                          self->options.format != FORMAT_JPEG &&
                          (channels == 1 || channels == 3 || has_sources_channels);
    self->has_alpha =
        self->carries_alpha || ((channels == 2 || channels == 4) && !has_sources_channels);
}

static dtype usual_image_dtype(const media_writer *self) {
    const dtype source = self->source.dtype, result = self->tensors->dtype;
    const bool is_integer = source >= DTYPE_U8;
    switch (self->options.format) {
    case FORMAT_JPEG:
        return DTYPE_U8;
    case FORMAT_PNG:
        return source == DTYPE_U16 ||
                       (comes_from_image(self) && is_integer && dtype_size(source) > 1)
                   ? DTYPE_U16
                   : DTYPE_U8;
    default:
        if (comes_from_image(self) || (is_integer && dtype_size(source) <= 2))
            return source;
        return result == DTYPE_BF16 ? DTYPE_F32 : result == DTYPE_BOOL ? DTYPE_U8 : result;
    }
}

static bool refuse_dtype(const media_writer *self, const char *held, error *err) {
    return FAIL(err, ERR_INVALID_PARAM, "result_dtype", "%s holds %s, but result_dtype is %s",
                file_formats[self->options.format].title, held, dtype_name(self->options.dtype));
}

static bool plan_image_samples(media_writer *self, error *err) {
    const dtype asked = self->options.dtype;
    self->sample_dtype = asked != DTYPE_NONE ? asked : usual_image_dtype(self);
    const dtype type = self->sample_dtype;
    if (self->options.format == FORMAT_JPEG)
        return type == DTYPE_U8 || refuse_dtype(self, "uint8", err);
    if (self->options.format == FORMAT_PNG)
        return type == DTYPE_U8 || type == DTYPE_U16 || refuse_dtype(self, "uint8 or uint16", err);
    return (type != DTYPE_BF16 && type != DTYPE_BOOL) ||
           refuse_dtype(self, "no bfloat16 or bool", err);
}

/* Whole samples are held in the narrowest signed type that has their bits. */
static bool plan_sound_samples(media_writer *self, error *err) {
    const media_file *source = comes_from_image(self) ? NULL : self->source.file;
    const dtype asked = self->options.dtype;
    const bool is_flac = self->options.format == FORMAT_FLAC;
    self->pcm_bits = source ? source->pcm_bits : 16;
    self->sample_dtype = source ? source->dtype : DTYPE_NONE;
    if (asked == DTYPE_F32 || asked == DTYPE_F64) {
        self->pcm_bits = 0;
        self->sample_dtype = asked;
    } else if (asked != DTYPE_NONE) {
        self->pcm_bits = 8 * (int)dtype_size(asked);
    }
    const bool is_held = asked == DTYPE_NONE || asked == DTYPE_U8 || asked == DTYPE_I8 ||
                         asked == DTYPE_I16 || asked == DTYPE_I32 || (!is_flac && !self->pcm_bits);
    if (!is_held)
        return refuse_dtype(self,
                            is_flac ? "int8, int16 or int32 (as 24 bits)"
                                    : "uint8, int16, int32, float32 or float64",
                            err);
    if (is_flac && (self->pcm_bits == 0 || self->pcm_bits > 24))
        self->pcm_bits = 24;
    if (self->pcm_bits > 0)
        self->sample_dtype = self->pcm_bits <= 16 ? DTYPE_I16 : DTYPE_I32;
    return true;
}

bool frame_plan(media_writer *self, error *err) {
    if (!find_axes(self, err))
        return false;
    if (!format_is_image(self->options.format))
        return plan_sound_samples(self, err);
    plan_alpha(self);
    return plan_image_samples(self, err);
}

bool keeps_colours(const media_writer *self) {
    return comes_from_image(self) &&
           (self->source.file->size.channels < 3) == (file_channels(self) - self->has_alpha < 3);
}

span profile_to_keep(const media_writer *self) {
    return keeps_colours(self) ? self->source.file->profile : (span){0};
}
