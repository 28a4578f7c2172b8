/* TIFF, by libtiff. Grey and RGB samples are taken as they are, in any type. Palettes, inks and
 * other colour spaces go through the library's conversion to 8-bit RGB. */
#include <stdio.h>
#include <stdlib.h>

#include "base/arena.h"
#include "codec/media/readers.h"
#include "codec/media/strided.h"
#include "codec/media/tiff_file.h"
#include "tensor/convert.h"
#include "tensor/saturate.h"

/* A longer strip is read a row at a time, so that the work can be stopped. */
enum { MAX_WHOLE_STRIP = 1 << 20 };

typedef struct {
    media_size size; /* Of the decoded pixels, with any alpha. */
    dtype dtype;
    bool has_alpha, is_premultiplied, is_inverted, is_converted, by_rows;
    uint16_t bits, orientation, planes;
    /* A strip or a tile, as it is read. */
    uint32_t block_width, block_height;
    size_t row_bytes;
} page_layout;

static bool refuse(const tiff_file *file, error *err) {
    if (strcasestr(file->complaint, "memory") || strstr(file->complaint, "No space"))
        return FAIL_OUT_OF_MEMORY(err);
    return media_damaged(FORMAT_TIFF, file->complaint[0] ? file->complaint : "it lacks some data",
                         err);
}

static uint16_t short_tag(TIFF *tiff, uint32_t tag) {
    uint16_t value = 0;
    TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

static uint32_t long_tag(TIFF *tiff, uint32_t tag) {
    uint32_t value = 0;
    TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

static dtype sample_dtype(uint16_t format, uint16_t bits) {
    format = format == SAMPLEFORMAT_VOID ? SAMPLEFORMAT_UINT : format;
    if (format == SAMPLEFORMAT_UINT && bits > 0 && bits < 16)
        return bits <= 8 ? DTYPE_U8 : DTYPE_U16;
    for (dtype type = DTYPE_F16; type < DTYPE_COUNT; type++)
        if (format != 0 && tiff_sample_format(type) == format && dtype_size(type) * 8 == bits)
            return type;
    return DTYPE_NONE;
}

static bool refuse_form(const char *reason, error *err) {
    media_unsupported(FORMAT_TIFF, "can't be read: ", err);
    error_append(err, "%.300s", reason);
    return false;
}

static bool read_colours(TIFF *tiff, page_layout *page, error *err) {
    uint16_t colours = PHOTOMETRIC_MINISBLACK, extra_count = 0, *extras;
    TIFFGetField(tiff, TIFFTAG_PHOTOMETRIC, &colours);
    TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
    if (colours == PHOTOMETRIC_YCBCR && short_tag(tiff, TIFFTAG_COMPRESSION) == COMPRESSION_JPEG &&
        page->planes == 1 && TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB))
        colours = PHOTOMETRIC_RGB;
    if (colours > PHOTOMETRIC_RGB) {
        char reason[1024];
        page->is_converted = true;
        page->size.channels = 3;
        page->planes = 1;
        page->dtype = DTYPE_U8;
        return TIFFRGBAImageOK(tiff, reason) || refuse_form(reason, err);
    }
    page->dtype = sample_dtype(short_tag(tiff, TIFFTAG_SAMPLEFORMAT), page->bits);
    page->is_inverted =
        colours == PHOTOMETRIC_MINISWHITE && tiff_sample_format(page->dtype) == SAMPLEFORMAT_UINT;
    page->has_alpha =
        extra_count == 1 && page->size.channels > 1 && extras[0] != EXTRASAMPLE_UNSPECIFIED;
    page->is_premultiplied = page->has_alpha && extras[0] == EXTRASAMPLE_ASSOCALPHA;
    if (page->is_premultiplied && page->planes > 1)
        return refuse_form("its alpha is premultiplied, and in a plane of its own", err);
    return page->dtype != DTYPE_NONE ||
           refuse_form("its samples are complex, or of a size that no dtype has", err);
}

static bool read_blocks(const tiff_file *file, page_layout *page, error *err) {
    TIFF *tiff = file->tiff;
    const bool is_tiled = TIFFIsTiled(tiff);
    page->block_width = long_tag(tiff, is_tiled ? TIFFTAG_TILEWIDTH : TIFFTAG_IMAGEWIDTH);
    page->block_height =
        is_tiled ? long_tag(tiff, TIFFTAG_TILELENGTH)
                 : (uint32_t)min_i64(long_tag(tiff, TIFFTAG_ROWSPERSTRIP), page->size.height);
    page->row_bytes = page->is_converted ? page->block_width * sizeof(uint32_t)
                      : is_tiled         ? TIFFTileRowSize64(tiff)
                                         : TIFFScanlineSize64(tiff);
    page->by_rows = !is_tiled && !page->is_converted &&
                    short_tag(tiff, TIFFTAG_COMPRESSION) != COMPRESSION_JBIG &&
                    size_mul(page->row_bytes, page->block_height) > MAX_WHOLE_STRIP;
    page->block_height = page->by_rows ? 1 : page->block_height;
    return (page->row_bytes > 0 && page->block_height > 0 && page->size.height > 0 &&
            page->size.width > 0) ||
           refuse(file, err);
}

static bool read_layout(const tiff_file *file, page_layout *page, error *err) {
    TIFF *tiff = file->tiff;
    const uint16_t samples = short_tag(tiff, TIFFTAG_SAMPLESPERPIXEL);
    *page = (page_layout){
        .size = {1, long_tag(tiff, TIFFTAG_IMAGELENGTH), long_tag(tiff, TIFFTAG_IMAGEWIDTH),
                 samples},
        .bits = short_tag(tiff, TIFFTAG_BITSPERSAMPLE),
        .orientation = short_tag(tiff, TIFFTAG_ORIENTATION),
        .planes = short_tag(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? samples : 1};
    if (!TIFFIsCODECConfigured(short_tag(tiff, TIFFTAG_COMPRESSION)))
        return refuse_form("libtiff lacks its compression; save it with LZW or Deflate", err);
    if (long_tag(tiff, TIFFTAG_IMAGEDEPTH) > 1)
        return refuse_form("it is a volume in one page; save it with a page for each slice", err);
    return read_colours(tiff, page, err) && read_blocks(file, page, err);
}

typedef struct {
    char *block, *row; /* The second holds a row's samples once they are whole bytes. */
} block_memory;

static block_memory lay_out(const page_layout *page, arena *memory) {
    const size_t samples = size_mul(page->block_width, (size_t)page->size.channels);
    char *block = arena_take(memory, size_mul(page->row_bytes, page->block_height));
    return (block_memory){block, arena_take(memory, size_mul(samples, dtype_size(page->dtype)))};
}

/* Visits each page that is no thumbnail, level of a pyramid or mask. */
typedef bool page_visitor(tiff_file *file, const page_layout *page, int64_t number, void *context,
                          error *err);

static bool visit_pages(span bytes, page_visitor *visit, void *context, checkpoint *point,
                        error *err) {
    tiff_file file = {.bytes = memory_file_over(bytes)};
    bool read = tiff_file_open(&file, "r") || refuse(&file, err);
    for (int64_t number = 0, seen = 1; read; seen++) {
        page_layout page;
        if (!(long_tag(file.tiff, TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)))
            read = read_layout(&file, &page, err) && visit(&file, &page, number++, context, err);
        if (!read || TIFFLastDirectory(file.tiff))
            break;
        file.complaint[0] = '\0';
        read = (seen < TIFF_MAX_PAGES ||
                FAIL(err, ERR_TOO_LARGE, NULL,
                     "a TIFF file may have %d pages, a fixed limit, and this one has more",
                     TIFF_MAX_PAGES)) &&
               checkpoint_count(point, CHECKPOINT_STRIDE / 16, err) &&
               (TIFFReadDirectory(file.tiff) || refuse(&file, err));
    }
    tiff_file_close(&file);
    return read;
}

typedef struct {
    media_file *file;
    message *owner;
    page_layout first;
    int64_t claimed_pages;
} probing;

/* ImageJ and tifffile can list only a stack's first page, and describe the rest in its text. */
static int64_t least_pages(TIFF *tiff) {
    const char *text, *count;
    if (!TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &text))
        return 1;
    if (span_starts_with(span_of(text), "ImageJ=") && (count = strstr(text, "\nimages=")))
        return strtoll(strchr(count, '=') + 1, NULL, 10);
    return strstr(text, "\"truncated\": true") ? 2 : 1;
}

static bool read_profile(TIFF *tiff, const probing *self, error *err) {
    uint32_t size;
    const char *profile;
    /* A profile of inks says nothing of the colours that they become here. */
    if ((self->first.is_converted && short_tag(tiff, TIFFTAG_PHOTOMETRIC) != PHOTOMETRIC_PALETTE &&
         short_tag(tiff, TIFFTAG_PHOTOMETRIC) != PHOTOMETRIC_YCBCR) ||
        !TIFFGetField(tiff, TIFFTAG_ICCPROFILE, &size, &profile))
        return true;
    self->file->profile = (span){profile, size};
    return media_keep(self->owner, &self->file->profile, err);
}

static bool check_alike(const page_layout *first, const page_layout *page, int64_t number,
                        error *err) {
    if (!memcmp(&first->size, &page->size, sizeof page->size) && first->dtype == page->dtype &&
        first->has_alpha == page->has_alpha && first->orientation == page->orientation)
        return true;
    const shape sizes[] = {{3, {first->size.height, first->size.width, first->size.channels}},
                           {3, {page->size.height, page->size.width, page->size.channels}}};
    return FAIL(err, ERR_INVALID_INPUT, NULL,
                "the pages of a TIFF stack must be alike in size, type, alpha and orientation, but "
                "page 1 is %s of %s, and page %d is %s of %s",
                shape_text(&sizes[0]).text, dtype_name(first->dtype), (int)number + 1,
                shape_text(&sizes[1]).text, dtype_name(page->dtype));
}

static bool probe_page(tiff_file *source, const page_layout *page, int64_t number, void *context,
                       error *err) {
    probing *self = context;
    media_file *file = self->file;
    if (number == 0) {
        self->first = *page;
        self->claimed_pages = least_pages(source->tiff);
        file->scratch_bytes = tiff_checksum_scratch;
        file->dtype = page->dtype;
        file->size = page->size;
        file->size.channels -= file->has_alpha = page->has_alpha;
        file->orientation = page->orientation <= ORIENTATION_LEFTBOT ? page->orientation : 0;
    }
    file->size.pages = number + 1;
    arena memory = {0};
    lay_out(page, &memory);
    file->scratch_bytes = max_size(file->scratch_bytes, memory.used);
    /* Its conversion, and some of its decoders, hold a whole strip or tile. */
    const size_t block =
        TIFFIsTiled(source->tiff) ? TIFFTileSize64(source->tiff) : TIFFStripSize64(source->tiff);
    file->library_bytes =
        max_size(file->library_bytes, size_mul(block, page->is_converted ? 4 : 1));
    return number == 0 ? read_profile(source->tiff, self, err)
                       : check_alike(&self->first, page, number, err);
}

bool tiff_probe(media_file *file, message *owner, error *err) {
    static const char raw[] = "holds only a thumbnail, or is a camera's raw file (DNG, CR2, NEF); "
                              "export it as TIFF or JPEG";
    if (span_matches(file->bytes, (span){"II*\0\x10\0\0\0CR", 10}))
        return media_unsupported(FORMAT_TIFF, raw, err);
    probing self = {.file = file, .owner = owner};
    return visit_pages(file->bytes, probe_page, &self, owner->held.checkpoint, err) &&
           (file->size.pages > 0 || media_unsupported(FORMAT_TIFF, raw, err)) &&
           (file->size.pages > 1 || self.claimed_pages <= 1 ||
            refuse_form("it describes a stack, but lists only its first page; save it with a page "
                        "for each slice, as BigTIFF if it is large",
                        err));
}

typedef struct {
    const media_file *file;
    const media_target *target;
    checkpoint *point;
    TIFFRGBAImage converter;
} decoding;

/* Samples of under 8 bits are stretched to 8, as in a PNG. Those of 9 to 15 are counts. */
static void unpack_bits(char *row, const unsigned char *packed, size_t count, unsigned bits) {
    const unsigned most = (1U << bits) - 1;
    unsigned held = 0, held_bits = 0;
    for (size_t i = 0; i < count; i++) {
        for (; held_bits < bits; held_bits += 8)
            held = held << 8 | *packed++;
        held_bits -= bits;
        const unsigned value = held >> held_bits & most;
        if (bits < 8)
            ((uint8_t *)row)[i] = (uint8_t)((value * UINT8_MAX + most / 2) / most);
        else
            ((uint16_t *)row)[i] = (uint16_t)value;
    }
}

static void invert(char *packed, size_t size) {
    for (size_t i = 0; i < size; i++)
        packed[i] = (char)~packed[i];
}

/* Colours that were stored multiplied by their alpha, as macOS saves them. */
static void divide_by_alpha(char *pixels, dtype type, pixel_run run) {
    const double opaque = dtype_white(type);
    const size_t colours = (size_t)run.channels - 1, size = dtype_size(type);
    saturation map = saturation_to(type);
    for (int64_t i = 0; i < run.count; i++, pixels += (colours + 1) * size) {
        const double alpha = value_at(pixels, type, colours);
        map.scale = alpha > 0 ? opaque / alpha : 1;
        for (size_t colour = 0; colour < colours && map.scale != 1; colour++)
            saturate_values(pixels + colour * size, type, &(double){value_at(pixels, type, colour)},
                            DTYPE_F64, 1, &map);
    }
}

static void put_row(const decoding *self, const page_layout *page, pixel_run run, char *samples,
                    char *room) {
    if (page->is_inverted)
        invert(samples, page->row_bytes);
    if (page->is_converted)
        copy_strided(room, 3, samples, sizeof(uint32_t), 3, run.count);
    else if (page->bits % 8 != 0)
        unpack_bits(room, (unsigned char *)samples, (size_t)(run.count * run.channels), page->bits);
    else
        room = samples;
    if (page->is_premultiplied)
        divide_by_alpha(room, page->dtype, run);
    pixels_put(self->file, self->target, run, room);
}

static bool read_block(decoding *self, TIFF *tiff, const page_layout *page, pixel_run at,
                       uint32_t rows, char *block) {
    const uint32_t x = (uint32_t)at.x, y = (uint32_t)at.y;
    const uint16_t plane = (uint16_t)at.first_channel;
    const tmsize_t size = (tmsize_t)(page->row_bytes * rows);
    /* A decoder may leave part of it as it was, which is some other job's. */
    memset(block, 0, (size_t)size); // NOLINT(clang-analyzer-core.NonNullParamChecker)
    if (page->is_converted) {
        self->converter.row_offset = (int)y;
        self->converter.col_offset = (int)x;
        return TIFFRGBAImageGet(&self->converter, (uint32_t *)block, (uint32_t)at.count, rows);
    }
    if (page->by_rows)
        return TIFFReadScanline(tiff, block, y, plane) == 1;
    if (TIFFIsTiled(tiff))
        return TIFFReadTile(tiff, block, x, y, 0, plane) >= size;
    return TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, y, plane), block, size) == size;
}

static bool decode_plane(decoding *self, tiff_file *file, const page_layout *page, pixel_run at,
                         error *err) {
    const block_memory memory = lay_out(page, &(arena){.base = self->target->scratch});
    for (at.y = 0; at.y < page->size.height; at.y += page->block_height) {
        const uint32_t rows = (uint32_t)min_i64(page->block_height, page->size.height - at.y);
        for (at.x = 0; at.x < page->size.width; at.x += page->block_width) {
            at.count = min_i64(page->block_width, page->size.width - at.x);
            if (!read_block(self, file->tiff, page, at, rows, memory.block) || file->complaint[0])
                return refuse(file, err);
            const size_t step =
                page->is_converted ? (size_t)at.count * sizeof(uint32_t) : page->row_bytes;
            pixel_run run = at;
            for (uint32_t i = 0; i < rows; i++, run.y++)
                put_row(self, page, run, memory.block + i * step, memory.row);
            if (!checkpoint_count(self->point, KIB + rows * page->row_bytes, err))
                return false;
        }
    }
    return true;
}

static bool decode_page(tiff_file *file, const page_layout *page, int64_t number, void *context,
                        error *err) {
    decoding *self = context;
    if (!tiff_verify_checksums(file, self->target->scratch, self->point, err))
        return false;
    char reason[1024];
    if (page->is_converted && !TIFFRGBAImageBegin(&self->converter, file->tiff, 1, reason))
        return refuse_form(reason, err);
    self->converter.req_orientation = self->converter.orientation;
    file->complaint[0] = '\0';
    pixel_run at = {.page = number, .step = 1, .channels = page->size.channels / page->planes};
    bool decoded = true;
    for (; decoded && at.first_channel < page->planes; at.first_channel++)
        decoded = decode_plane(self, file, page, at, err);
    if (page->is_converted)
        TIFFRGBAImageEnd(&self->converter);
    return decoded;
}

bool tiff_decode(const media_file *file, const media_target *target, const media_workers *workers,
                 error *err) {
    decoding self = {.file = file, .target = target, .point = workers->point};
    return visit_pages(file->bytes, decode_page, &self, workers->point, err);
}
