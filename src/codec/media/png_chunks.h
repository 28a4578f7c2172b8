/* What PNG's reader and writer both know of the format. */
#ifndef CONVD_CODEC_MEDIA_PNG_CHUNKS_H
#define CONVD_CODEC_MEDIA_PNG_CHUNKS_H

#include <isa-l/crc.h>

#include "codec/slice.h"

#define PNG_SIGNATURE "\x89PNG\r\n\x1A\n"

/* The most that libpng reads by default. */
enum { PNG_MAX_SIDE = 1000000 };

/* A chunk is its data's length, its type, its data and a checksum of the last two. */
enum { PNG_SIGNATURE_SIZE = 8, CHUNK_TYPE_AT = 4, CHUNK_HEAD = 8, CHUNK_FRAME = 12 };

static inline uint32_t chunk_checksum(const void *chunk, size_t data_size) {
    return crc32_gzip_refl(0, (const unsigned char *)chunk + CHUNK_TYPE_AT,
                           CHUNK_HEAD - CHUNK_TYPE_AT + data_size);
}

#endif
