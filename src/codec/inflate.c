#define ZLIB_CONST
#include "codec/inflate.h"

#include <limits.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/arith.h"
#include "codec/slice.h"

struct inflater {
    z_stream zlib;
    bool gzip;
    bool begun, ended;
    size_t taken; /* Compressed bytes so far. */
};

static const char *encoding_name(const inflater *stream) {
    return stream->gzip ? "gzip" : "deflate";
}

bool inflater_create(inflater **out, const char *content_encoding, error *err) {
    *out = NULL;
    span name = span_trim(span_of(content_encoding ? content_encoding : ""));
    if (name.size == 0 || span_equals_any_case(name, "identity"))
        return true;
    bool gzip = span_equals_any_case(name, "gzip") || span_equals_any_case(name, "x-gzip");
    if (!gzip && !span_equals_any_case(name, "deflate"))
        return FAIL(err, ERR_UNSUPPORTED_MEDIA_TYPE, NULL,
                    "Content-Encoding must be gzip, deflate or identity, but is \"%.*s\"",
                    span_quoted_length(name), name.data);
    *out = calloc(1, sizeof **out);
    if (!*out)
        return FAIL_OUT_OF_MEMORY(err);
    (*out)->gzip = gzip;
    return true;
}

void inflater_free(inflater *any) {
    if (any && any->begun)
        inflateEnd(&any->zlib);
    free(any);
}

/* "deflate" means zlib's wrapper, but some clients leave it out. The wrapper's first byte ends in
 * the bits 1000, which no compressor starts a bare stream with. */
static bool begin(inflater *stream, unsigned char first_byte, error *err) {
    enum { GZIP_WRAPPER = 16 };
    int bits = (first_byte & 0x0F) == Z_DEFLATED ? MAX_WBITS : -MAX_WBITS;
    stream->begun =
        inflateInit2(&stream->zlib, stream->gzip ? MAX_WBITS + GZIP_WRAPPER : bits) == Z_OK;
    return stream->begun || FAIL_OUT_OF_MEMORY(err);
}

/* gzip files may be joined end to end. */
static bool begin_again(inflater *stream, error *err) {
    stream->ended = false;
    return (stream->gzip && inflateReset(&stream->zlib) == Z_OK) ||
           FAIL(err, ERR_MALFORMED_BODY, NULL,
                "the deflate stream ends at byte %zu, but the body goes on", stream->taken);
}

static bool step(inflater *stream, span *input, char *output, size_t room, size_t *written,
                 error *err) {
    z_stream *zlib = &stream->zlib;
    zlib->next_in = (const Bytef *)input->data;
    zlib->avail_in = (uInt)min_size(input->size, UINT_MAX);
    zlib->next_out = (Bytef *)output;
    zlib->avail_out = (uInt)min_size(room, UINT_MAX);
    int status = inflate(zlib, Z_NO_FLUSH);
    size_t taken = min_size(input->size, UINT_MAX) - zlib->avail_in;
    if (taken > 0)
        *input = span_after(*input, taken);
    stream->taken += taken;
    *written += min_size(room, UINT_MAX) - zlib->avail_out;
    stream->ended = status == Z_STREAM_END;
    if (status == Z_MEM_ERROR)
        return FAIL_OUT_OF_MEMORY(err);
    return status == Z_OK || status == Z_STREAM_END || status == Z_BUF_ERROR ||
           FAIL(err, ERR_MALFORMED_BODY, NULL,
                "Content-Encoding is %s, but the body is not valid %s at byte %zu: %s",
                encoding_name(stream), encoding_name(stream), stream->taken,
                zlib->msg ? zlib->msg : "it needs a dictionary");
}

bool inflater_run(inflater *stream, span *input, char *output, size_t room, size_t *written,
                  error *err) {
    *written = 0;
    while (*written < room) {
        if (input->size == 0 && (!stream->begun || stream->ended))
            break;
        if (!stream->begun && !begin(stream, (unsigned char)input->data[0], err))
            return false;
        if (stream->ended && !begin_again(stream, err))
            return false;
        if (!step(stream, input, output + *written, room - *written, written, err))
            return false;
        if (input->size == 0 && stream->zlib.avail_out > 0)
            break;
    }
    return true;
}

bool inflater_finish(const inflater *stream, error *err) {
    return stream->ended ||
           FAIL(err, ERR_MALFORMED_BODY, NULL, "the %s stream is cut short at byte %zu",
                encoding_name(stream), stream->taken);
}
