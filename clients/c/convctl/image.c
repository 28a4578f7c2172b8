#include "convctl/image.h"

#include <math.h>
#include <png.h>

#include "base/arith.h"
#include "codec/slice.h"
#include "convctl/process.h"
#include "library/tensor.h"
#include "tensor/convert.h"

enum { MAX_CHANNELS = 4 };

bool image_recognise(span file) {
    return span_starts_with(file, "\x89PNG");
}

static void on_error(png_structp png, png_const_charp reason) {
    fail("%s: %s", (const char *)png_get_error_ptr(png), reason);
}

/* They are about colour profiles and the like, which leave the samples as they are. */
static void on_warning(png_structp png, png_const_charp reason) {
    (void)png, (void)reason;
}

static void on_read(png_structp png, png_bytep target, size_t size) {
    span *rest = png_get_io_ptr(png);
    if (size > rest->size)
        png_error(png, "the PNG file is cut short");
    memcpy(target, rest->data, size);
    *rest = span_after(*rest, size);
}

static png_bytep *rows_over(void *pixels, size_t height, size_t row_bytes) {
    png_bytep *rows = lasting(size_mul(height, sizeof *rows));
    for (size_t y = 0; y < height; y++)
        rows[y] = (png_bytep)pixels + y * row_bytes;
    return rows;
}

void image_read(wire_tensor *tensor, span file, const char *path) {
    png_structp png = allocated(
        png_create_read_struct(PNG_LIBPNG_VER_STRING, (void *)path, on_error, on_warning));
    png_infop info = allocated(png_create_info_struct(png));
    png_set_read_fn(png, &file, on_read);
    png_read_info(png, info);
    png_set_expand(png);
    png_set_swap(png);
    png_set_interlace_handling(png);
    png_read_update_info(png, info);

    size_t height = png_get_image_height(png, info), row_bytes = png_get_rowbytes(png, info);
    char *pixels = lasting(size_mul(height, row_bytes));
    png_read_image(png, rows_over(pixels, height, row_bytes));
    tensor->dtype = png_get_bit_depth(png, info) == 16 ? DTYPE_U16 : DTYPE_U8;
    tensor->shape =
        (shape){3, {(int64_t)height, png_get_image_width(png, info), png_get_channels(png, info)}};
    tensor->encoding = VALUES_BINARY;
    tensor->values = (span){pixels, height * row_bytes};
    png_destroy_read_struct(&png, &info, NULL);
}

wire_tensor image_tensor(const wire_tensor *pixels, bool channels_last, bool with_alpha) {
    const int64_t *size = pixels->shape.dim;
    size_t sample = dtype_size(pixels->dtype), area = (size_t)(size[0] * size[1]);
    size_t given = (size_t)size[2], kept = given - (image_has_alpha(pixels) && !with_alpha);
    char *values = lasting(area * kept * sample);
    for (size_t pixel = 0; pixel < area; pixel++) {
        for (size_t channel = 0; channel < kept; channel++) {
            size_t index = channels_last ? pixel * kept + channel : channel * area + pixel;
            memcpy(values + index * sample,
                   pixels->values.data + (pixel * given + channel) * sample, sample);
        }
    }
    wire_tensor tensor = *pixels;
    tensor.shape = kept == 1 || channels_last
                       ? (shape){kept == 1 ? 2 : 3, {size[0], size[1], (int64_t)kept}}
                       : (shape){3, {(int64_t)kept, size[0], size[1]}};
    tensor.values = (span){values, area * kept * sample};
    return tensor;
}

typedef struct {
    size_t height, width, channels; /* Of the tensor. */
} frame;

static frame frame_of(const convd_tensor *tensor, bool channels_last, const char *path) {
    const int64_t *size = tensor->shape;
    int rank = tensor->rank;
    for (; rank > 3 && size[0] == 1; rank--)
        size++;
    frame found = {(size_t)size[0], (size_t)size[1], 1};
    if (rank == 3 && channels_last)
        found.channels = (size_t)size[2];
    else if (rank == 3)
        found = (frame){(size_t)size[1], (size_t)size[2], (size_t)size[0]};
    tensor_info info = tensor_info_of(tensor);
    if (rank < 2 || rank > 3 || found.channels > MAX_CHANNELS || shape_count(&info.shape) == 0 ||
        max_size(found.height, found.width) > PNG_UINT_31_MAX)
        fail("%s: a PNG holds one image of 1 to %d channels, %s, but %s is %s; write .npy instead",
             path, MAX_CHANNELS,
             channels_last ? "[height, width, channels]" : "[channels, height, width]",
             tensor->name, shape_text(&info.shape).text);
    return found;
}

/* The values that become black and white. */
typedef struct {
    double low, high;
} levels;

static levels finite_range(const convd_tensor *tensor) {
    levels range = {INFINITY, -INFINITY};
    for (size_t i = 0, count = convd_tensor_count(tensor); i < count; i++) {
        double value = value_at(tensor->data, (dtype)tensor->dtype, i);
        if (isfinite(value))
            range = (levels){fmin(range.low, value), fmax(range.high, value)};
    }
    return range;
}

static levels choose_levels(const convd_tensor *tensor, const char *path, image_style style) {
    levels range = finite_range(tensor);
    if (style.normalize)
        return range;
    if (!style.from_image && range.low >= -1 && range.high <= 1)
        fail("%s: all of %s is within -1 to 1, which as samples would be black; give --normalize "
             "to stretch it",
             path, tensor->name);
    return (levels){0, style.deep ? UINT16_MAX : UINT8_MAX};
}

/* The source's pixel that is nearest to the result's. */
static size_t nearest(sampling along, size_t index, size_t count, int64_t source_count) {
    double size = (double)source_count;
    if (along.step <= 1 && (double)count == size)
        return index;
    double step = along.step > 0 ? along.step : size / (double)count;
    double place = (size - 1) / 2 + along.shift + ((double)index - ((double)count - 1) / 2) * step;
    return (size_t)fmin(fmax(ceil(place - 0.5), 0), size - 1);
}

/* From 0 to 1. */
static double alpha_at(const alpha_source *alpha, frame size, size_t pixel) {
    const int64_t *source = alpha->pixels.shape.dim;
    size_t y = nearest(alpha->axes[0], pixel / size.width, size.height, source[0]);
    size_t x = nearest(alpha->axes[1], pixel % size.width, size.width, source[1]);
    size_t index = (y * (size_t)source[1] + x + 1) * (size_t)source[2] - 1;
    return value_at(alpha->pixels.values.data, alpha->pixels.dtype, index) /
           (alpha->pixels.dtype == DTYPE_U16 ? UINT16_MAX : UINT8_MAX);
}

static unsigned char *put_sample(unsigned char *next, double level, bool deep) {
    if (deep)
        *next++ = (unsigned char)((unsigned)level >> 8);
    *next++ = (unsigned char)(unsigned)level;
    return next;
}

/* Interleaved, and big-endian, as the file has them. */
static unsigned char *samples_of(const convd_tensor *tensor, frame size, levels range,
                                 image_style style) {
    double white = style.deep ? UINT16_MAX : UINT8_MAX;
    double scale = range.high > range.low ? white / (range.high - range.low) : 0;
    size_t area = size.height * size.width, clipped = 0;
    unsigned char *samples = lasting(area * (size.channels + !!style.alpha) << style.deep);
    unsigned char *next = samples;
    for (size_t pixel = 0; pixel < area; pixel++) {
        for (size_t channel = 0; channel < size.channels; channel++) {
            size_t index =
                style.channels_last ? pixel * size.channels + channel : channel * area + pixel;
            double value = value_at(tensor->data, (dtype)tensor->dtype, index);
            double level = nearbyint((value - range.low) * scale);
            double held = fmin(fmax(level, 0), white);
            clipped += held != level;
            next = put_sample(next, held, style.deep);
        }
        if (style.alpha)
            next = put_sample(next, round(white * alpha_at(style.alpha, size, pixel)), style.deep);
    }
    if (clipped > 0)
        note("%zu values of %s are outside 0 to %.0f, and were clipped%s", clipped, tensor->name,
             white, style.normalize ? "" : "; --normalize would fit them in");
    return samples;
}

void image_write(FILE *file, const char *path, const convd_tensor *tensor, image_style style) {
    static const int colour_types[MAX_CHANNELS] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
                                                   PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};
    frame size = frame_of(tensor, style.channels_last, path);
    if (size.channels % 2 == 0)
        style.alpha = NULL;
    unsigned char *samples = samples_of(tensor, size, choose_levels(tensor, path, style), style);
    png_structp png = allocated(
        png_create_write_struct(PNG_LIBPNG_VER_STRING, (void *)path, on_error, on_warning));
    png_infop info = allocated(png_create_info_struct(png));
    png_init_io(png, file);
    png_set_IHDR(png, info, (png_uint_32)size.width, (png_uint_32)size.height, style.deep ? 16 : 8,
                 colour_types[size.channels - !style.alpha], PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png, info);
    png_write_image(png, rows_over(samples, size.height, png_get_rowbytes(png, info)));
    png_write_end(png, NULL);
    png_destroy_write_struct(&png, &info);
}
