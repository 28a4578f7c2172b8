/* PNG, by libpng. Most of its time would go to zlib. So ISA-L inflates the data instead, on another
 * core, and libpng gets it as stored blocks. Of the other chunks it sees only those that it needs.
 */
#include <isa-l/igzip_lib.h>
#include <png.h>
#include <stdlib.h>

#include "base/arith.h"
#include "codec/inflate.h"
#include "codec/media/png_chunks.h"
#include "codec/media/readers.h"
#include "codec/text_buffer.h"

enum { MAX_PROFILE = 8 << 20, MAX_COLOUR_CHUNKS = 256 };
enum { STORED_HEAD = 5, STORED_BLOCK = 60 << 10, BLOCKS_AT_ONCE = 8 };

typedef struct {
    span whole, data;
} chunk;

static bool is_type(chunk any, const char *type) {
    return span_starts_with(span_after(any.whole, CHUNK_TYPE_AT), type);
}

static bool take_chunk(span *rest, chunk *out) {
    if (rest->size < CHUNK_FRAME)
        return false;
    const size_t size = png_get_uint_32((png_const_bytep)rest->data);
    if (size > rest->size - CHUNK_FRAME)
        return false;
    *out = (chunk){{rest->data, size + CHUNK_FRAME}, {rest->data + CHUNK_HEAD, size}};
    *rest = span_after(*rest, out->whole.size);
    return true;
}

static bool is_intact(chunk any) {
    return chunk_checksum(any.whole.data, any.data.size) ==
           png_get_uint_32((png_const_bytep)span_end(any.data));
}

typedef struct {
    const media_file *file;
    const media_target *target;
    png_structp png;
    png_infop info;
    bool failed;
    error err;
    int64_t pixels_left;
} reader;

static void on_error(png_structp png, png_const_charp reason) {
    reader *self = png_get_error_ptr(png);
    if (strcasestr(reason, "memory"))
        (void)FAIL_OUT_OF_MEMORY(&self->err);
    else
        media_damaged(FORMAT_PNG, reason, &self->err);
    self->failed = true;
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp reason) {
    (void)png, (void)reason;
}

static void on_header(png_structp png, png_infop info) {
    reader *self = png_get_progressive_ptr(png);
    if (png_get_image_width(png, info) > PNG_MAX_SIDE ||
        png_get_image_height(png, info) > PNG_MAX_SIDE) {
        error_set(
            &self->err, ERR_TOO_LARGE, NULL,
            "a PNG file may have %d pixels on a side, a fixed limit, but this one has %u by %u",
            PNG_MAX_SIDE, png_get_image_width(png, info), png_get_image_height(png, info));
        self->failed = true;
        png_longjmp(png, 1);
    }
    png_set_expand(png);
    png_set_swap(png);
    png_read_update_info(png, info);
}

static void on_row(png_structp png, png_bytep samples, png_uint_32 row, int pass) {
    reader *self = png_get_progressive_ptr(png);
    const media_size size = media_stored_size(self->file);
    pixel_run run = {0, row, 0, size.width, 1, 0, size.channels};
    if (png_get_interlace_type(png, self->info) != PNG_INTERLACE_NONE) {
        run.y = PNG_ROW_FROM_PASS_ROW((int64_t)row, pass);
        run.x = PNG_PASS_START_COL(pass);
        run.step = PNG_PASS_COL_OFFSET(pass);
        run.count = PNG_PASS_COLS(size.width, pass);
    }
    pixels_put(self->file, self->target, run, samples);
    self->pixels_left -= run.count;
}

static void push(reader *self, span bytes) {
    if (!self->failed && !setjmp(png_jmpbuf(self->png)))
        png_process_data(self->png, self->info, (png_bytep)bytes.data, bytes.size);
}

/* Reads up to the image's data, and leaves `rest` at its first chunk. Call png_destroy_read_struct
 * whether or not it succeeds. */
static bool read_header(reader *self, span *rest) {
    /* A chunk of the greatest length, and a zlib header. */
    static const span endless_data = {"\x7F\xFF\xFF\xFFIDAT\x78\x01", CHUNK_HEAD + 2};
    self->png = png_create_read_struct(PNG_LIBPNG_VER_STRING, self, on_error, on_warning);
    self->info = png_create_info_struct(self->png);
    if (!self->info)
        return FAIL_OUT_OF_MEMORY(&self->err);
    png_set_user_limits(self->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_crc_action(self->png, PNG_CRC_QUIET_USE, PNG_CRC_QUIET_USE);
    png_set_option(self->png, PNG_IGNORE_ADLER32, PNG_OPTION_ON);
    png_set_progressive_read_fn(self->png, self, on_header, on_row, NULL);
    push(self, span_of(PNG_SIGNATURE));
    *rest = span_after(self->file->bytes, PNG_SIGNATURE_SIZE);
    chunk next;
    for (span after = *rest; take_chunk(&after, &next) && !is_type(next, "IDAT"); *rest = after) {
        if (!is_type(next, "IHDR") && !is_type(next, "PLTE") && !is_type(next, "tRNS"))
            continue;
        if (!is_intact(next))
            return media_damaged(FORMAT_PNG, "a checksum is wrong", &self->err);
        push(self, next.whole);
    }
    push(self, endless_data);
    return !self->failed;
}

static bool read_profile(media_file *file, span data, message *owner, error *err) {
    span_split(&data, '\0');
    data = span_after(data, data.size > 0);
    inflater *stream;
    if (!inflater_create(&stream, "deflate", err))
        return false;
    text_buffer profile = {0};
    bool read = true;
    for (size_t written = CHECKPOINT_STRIDE; read && written == CHECKPOINT_STRIDE;) {
        read = profile.size < MAX_PROFILE ||
               FAIL(err, ERR_TOO_LARGE, NULL,
                    "a colour profile may have %d bytes, a fixed limit, and this one has more",
                    MAX_PROFILE);
        read = read && (text_reserve(&profile, CHECKPOINT_STRIDE) || FAIL_OUT_OF_MEMORY(err)) &&
               inflater_run(stream, &data, profile.data + profile.size, CHECKPOINT_STRIDE, &written,
                            err);
        profile.size += written;
    }
    file->profile = (span){profile.data, profile.size};
    read = read && inflater_finish(stream, err) && media_keep(owner, &file->profile, err);
    if (!read && err->code == ERR_MALFORMED_BODY)
        media_damaged(FORMAT_PNG, "its colour profile can't be read", err);
    inflater_free(stream);
    free(profile.data);
    return read;
}

static bool is_about_colour(chunk any) {
    return is_type(any, "sRGB") || is_type(any, "gAMA") || is_type(any, "cHRM") ||
           is_type(any, "cICP");
}

static bool check_kind(chunk any, error *err) {
    if (is_type(any, "CgBI"))
        return media_unsupported(FORMAT_PNG, "is Apple's CgBI variant; save it as a plain PNG",
                                 err);
    if (is_type(any, "acTL") && any.data.size >= 4 &&
        png_get_uint_32((png_const_bytep)any.data.data) > 1)
        return media_unsupported(
            FORMAT_PNG, "is an animation (APNG); send one frame, or all as a TIFF stack", err);
    return true;
}

/* This goes through the whole file, so a cut one is refused before it is decoded. */
static bool read_metadata(media_file *file, message *owner, error *err) {
    if (!span_starts_with(file->bytes, PNG_SIGNATURE))
        return media_damaged(FORMAT_PNG, "the line ends in its signature have been changed", err);
    char colour[MAX_COLOUR_CHUNKS];
    size_t colour_size = 0;
    span rest = span_after(file->bytes, PNG_SIGNATURE_SIZE), exif = {0}, profile = {0};
    chunk next;
    do {
        if (!take_chunk(&rest, &next))
            return media_damaged(FORMAT_PNG, "it ends before its last chunk", err);
        if (!check_kind(next, err) || !checkpoint_count(owner->held.checkpoint, CHUNK_FRAME, err))
            return false;
        exif = is_type(next, "eXIf") ? next.data : exif;
        profile = is_type(next, "iCCP") ? next.data : profile;
        if (is_about_colour(next) && next.whole.size <= sizeof colour - colour_size &&
            is_intact(next)) {
            memcpy(colour + colour_size, next.whole.data, next.whole.size);
            colour_size += next.whole.size;
        }
    } while (!is_type(next, "IEND"));
    /* Some programs copy a JPEG's whole marker. */
    exif = span_starts_with(exif, "Exif") ? span_after(exif, min_size(6, exif.size)) : exif;
    if (exif.size > 0 && (file->orientation = exif_orientation(exif)) < 0)
        return FAIL_OUT_OF_MEMORY(err);
    file->colour_chunks = (span){colour_size > 0 ? colour : NULL, colour_size};
    return media_keep(owner, &file->colour_chunks, err) &&
           (profile.size == 0 || read_profile(file, profile, owner, err));
}

typedef struct {
    unsigned char bytes[BLOCKS_AT_ONCE * (STORED_HEAD + STORED_BLOCK)];
    size_t size;
} stored_blocks;

typedef struct {
    struct inflate_state state;
    stored_blocks blocks[2]; /* One is filled while libpng reads the other. */
    span rest;               /* Of the file. */
    const char *fault;
} inflation;

bool png_probe(media_file *file, message *owner, error *err) {
    if (!read_metadata(file, owner, err))
        return false;
    reader self = {.file = file};
    bool read = read_header(&self, &(span){0});
    if (read) {
        const int channels = png_get_channels(self.png, self.info);
        file->dtype = png_get_bit_depth(self.png, self.info) == 16 ? DTYPE_U16 : DTYPE_U8;
        file->has_alpha = channels % 2 == 0;
        file->size =
            (media_size){1, png_get_image_height(self.png, self.info),
                         png_get_image_width(self.png, self.info), channels - file->has_alpha};
        file->scratch_bytes = sizeof(inflation);
        file->library_bytes = 2 * png_get_rowbytes(self.png, self.info);
    } else {
        *err = self.err;
    }
    png_destroy_read_struct(&self.png, &self.info, NULL);
    return read;
}

static bool has_ended(const inflation *self) {
    return self->fault || self->state.block_state == ISAL_BLOCK_FINISH;
}

static void take_data(inflation *self) {
    chunk next;
    if (!take_chunk(&self->rest, &next) || !is_type(next, "IDAT")) {
        self->fault = "its compressed data stops early";
    } else if (!is_intact(next)) {
        self->fault = "a checksum is wrong";
    } else {
        self->state.next_in = (uint8_t *)next.data.data;
        self->state.avail_in = (uint32_t)next.data.size;
    }
}

/* A file can hold any amount of data that inflates to nothing, so what is read is bounded too. */
static size_t inflate_block(inflation *self, unsigned char *target) {
    struct inflate_state *state = &self->state;
    state->next_out = target;
    state->avail_out = STORED_BLOCK;
    for (size_t read = 0; state->avail_out > 0 && read < STORED_BLOCK && !has_ended(self);) {
        const uint32_t held_back =
            state->avail_in - (uint32_t)min_size(state->avail_in, STORED_BLOCK);
        state->avail_in -= held_back;
        read += state->avail_in + CHUNK_FRAME;
        if (isal_inflate(state) != ISAL_DECOMP_OK)
            self->fault = "its compressed data is not valid";
        state->avail_in += held_back;
        if (state->avail_in == 0 && state->avail_out > 0 && !has_ended(self))
            take_data(self);
    }
    return STORED_BLOCK - state->avail_out;
}

static void inflate_blocks(inflation *self, stored_blocks *out) {
    out->size = 0;
    for (int i = 0; i < BLOCKS_AT_ONCE && !has_ended(self); i++) {
        unsigned char *head = out->bytes + out->size;
        const uint16_t size = (uint16_t)inflate_block(self, head + STORED_HEAD);
        head[0] = 0;
        memcpy(head + 1, (uint16_t[]){size, (uint16_t)~size}, STORED_HEAD - 1);
        out->size += STORED_HEAD + (size_t)size;
    }
}

typedef struct {
    reader *rows;
    inflation *data;
    size_t number;
} round_of_tiles;

static void decode_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const round_of_tiles *round = context;
    stored_blocks *blocks = &round->data->blocks[(round->number + (size_t)tile) % 2];
    if (tile == 0)
        push(round->rows, (span){(const char *)blocks->bytes, blocks->size});
    else
        inflate_blocks(round->data, blocks);
}

static bool decode_rounds(reader *self, inflation *data, const media_workers *workers, error *err) {
    isal_inflate_init(&data->state);
    data->state.crc_flag = ISAL_ZLIB;
    data->fault = NULL;
    data->blocks[0].size = 0;
    take_data(data);
    size_t pushed = 2;
    for (round_of_tiles round = {self, data, 0}; self->pixels_left > 0; round.number++) {
        const size_t size = data->blocks[round.number % 2].size;
        if (data->fault || (size == 0 && has_ended(data)))
            return media_damaged(FORMAT_PNG, data->fault ? data->fault : "it lacks some rows", err);
        /* libpng takes it all for one chunk. */
        if ((pushed += size) > PNG_UINT_31_MAX)
            return FAIL(err, ERR_TOO_LARGE, NULL,
                        "a PNG file may inflate to 2 GiB, a fixed limit, and this one has more");
        if (!media_run_tiles(workers, 2, decode_tile, &round, err))
            return false;
        if (self->failed) {
            *err = self->err;
            return false;
        }
    }
    return !data->fault || media_damaged(FORMAT_PNG, data->fault, err);
}

bool png_decode(const media_file *file, const media_target *target, const media_workers *workers,
                error *err) {
    reader self = {.file = file, .target = target, .pixels_left = media_pixels(&file->size)};
    inflation *data = target->scratch;
    bool decoded = read_header(&self, &data->rest);
    if (decoded)
        decoded = decode_rounds(&self, data, workers, err);
    else
        *err = self.err;
    png_destroy_read_struct(&self.png, &self.info, NULL);
    return decoded;
}
