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

static void drop_opaque_alpha(wire_tensor *tensor, char *pixels) {
    size_t sample = dtype_size(tensor->dtype), channels = (size_t)tensor->shape.dim[2];
    size_t pixel = channels * sample, colour = pixel - sample, count = tensor->values.size / pixel;
    for (size_t i = 0; i < count; i++)
        if (memcmp(pixels + i * pixel + colour, "\xFF\xFF", sample) != 0)
            return;
    for (size_t i = 0; i < count; i++)
        memmove(pixels + i * colour, pixels + i * pixel, colour);
    tensor->shape.dim[2]--;
    tensor->values.size = count * colour;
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
    if (png_get_color_type(png, info) & PNG_COLOR_MASK_ALPHA)
        drop_opaque_alpha(tensor, pixels);
    if (tensor->shape.dim[2] == 1)
        tensor->shape.rank = 2;
    png_destroy_read_struct(&png, &info, NULL);
}

void image_put_channels_first(wire_tensor *tensor) {
    if (tensor->shape.rank == 2)
        return;
    const int64_t *size = tensor->shape.dim;
    size_t sample = dtype_size(tensor->dtype), area = (size_t)(size[0] * size[1]);
    const char *source = tensor->values.data;
    char *planes = lasting(tensor->values.size);
    for (size_t pixel = 0; pixel < area; pixel++)
        for (size_t channel = 0; channel < (size_t)size[2]; channel++, source += sample)
            memcpy(planes + (channel * area + pixel) * sample, source, sample);
    tensor->shape = (shape){3, {size[2], size[0], size[1]}};
    tensor->values.data = planes;
}

typedef struct {
    size_t height, width, channels;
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

/* Interleaved, and big-endian, as the file has them. */
static unsigned char *samples_of(const convd_tensor *tensor, frame size, image_style style) {
    double white = style.deep ? UINT16_MAX : UINT8_MAX;
    levels range = style.normalize ? finite_range(tensor) : (levels){0, white};
    double scale = range.high > range.low ? white / (range.high - range.low) : 0;
    size_t area = size.height * size.width, clipped = 0;
    unsigned char *samples = lasting(area * size.channels << style.deep), *next = samples;
    for (size_t pixel = 0; pixel < area; pixel++) {
        for (size_t channel = 0; channel < size.channels; channel++) {
            size_t index =
                style.channels_last ? pixel * size.channels + channel : channel * area + pixel;
            double value = value_at(tensor->data, (dtype)tensor->dtype, index);
            double level = nearbyint((value - range.low) * scale);
            double held = fmin(fmax(level, 0), white);
            clipped += held != level;
            if (style.deep)
                *next++ = (unsigned char)((unsigned)held >> 8);
            *next++ = (unsigned char)(unsigned)held;
        }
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
    png_structp png = allocated(
        png_create_write_struct(PNG_LIBPNG_VER_STRING, (void *)path, on_error, on_warning));
    png_infop info = allocated(png_create_info_struct(png));
    png_init_io(png, file);
    png_set_IHDR(png, info, (png_uint_32)size.width, (png_uint_32)size.height, style.deep ? 16 : 8,
                 colour_types[size.channels - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png, info);
    png_write_image(
        png, rows_over(samples_of(tensor, size, style), size.height, png_get_rowbytes(png, info)));
    png_write_end(png, NULL);
    png_destroy_write_struct(&png, &info);
}
