/* libtiff stops inflating a strip once it has enough bytes, and so never comes to the checksum that
 * would show them to be wrong. */
#include <isa-l/igzip_lib.h>

#include "codec/media/readers.h"
#include "codec/media/tiff_file.h"

enum { PIECE = 64 << 10 };

typedef struct {
    struct inflate_state state;
    uint8_t discarded[PIECE];
} checker;

const size_t tiff_checksum_scratch = sizeof(checker);

static bool check_stream(checker *self, span rest, size_t most, checkpoint *point, error *err) {
    struct inflate_state *state = &self->state;
    isal_inflate_init(state);
    state->crc_flag = ISAL_ZLIB;
    for (size_t inflated = 0; state->block_state != ISAL_BLOCK_FINISH;) {
        const uint32_t offered = (uint32_t)min_size(rest.size, PIECE);
        state->next_in = (uint8_t *)rest.data;
        state->avail_in = offered;
        state->next_out = self->discarded;
        state->avail_out = PIECE;
        const bool is_valid = isal_inflate(state) == ISAL_DECOMP_OK;
        const size_t read = offered - state->avail_in, written = PIECE - state->avail_out;
        if (!is_valid || (inflated += written) > most ||
            (read + written == 0 && state->block_state != ISAL_BLOCK_FINISH))
            return media_damaged(FORMAT_TIFF, "its compressed data is not valid", err);
        rest = span_after(rest, read);
        if (!checkpoint_count(point, KIB + read + written, err))
            return false;
    }
    return true;
}

bool tiff_verify_checksums(const tiff_file *file, void *scratch, checkpoint *point, error *err) {
    TIFF *tiff = file->tiff;
    uint16_t compression = 0, bit_order = 0;
    TIFFGetFieldDefaulted(tiff, TIFFTAG_COMPRESSION, &compression);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_FILLORDER, &bit_order);
    if ((compression != COMPRESSION_ADOBE_DEFLATE && compression != COMPRESSION_DEFLATE) ||
        bit_order != FILLORDER_MSB2LSB)
        return true;
    const bool is_tiled = TIFFIsTiled(tiff);
    const uint32_t count = is_tiled ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
    /* Some programs fill a strip with more rows than the image has. */
    const size_t most =
        size_add(size_mul(is_tiled ? TIFFTileSize64(tiff) : TIFFStripSize64(tiff), 2), PIECE);
    const span whole = {file->bytes.data, file->bytes.size};
    for (uint32_t i = 0; i < count; i++) {
        span data = span_after(whole, min_size(TIFFGetStrileOffset(tiff, i), whole.size));
        data.size = min_size(data.size, TIFFGetStrileByteCount(tiff, i));
        if (!check_stream(scratch, data, most, point, err))
            return false;
    }
    return true;
}
