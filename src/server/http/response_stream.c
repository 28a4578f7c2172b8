#include "server/http/response_stream.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

#define STAGE_BYTES (64 * KIB)
/* Blocks of 4K reach a sixth of the speed of these. */
#define BLOCK_BYTES (256 * KIB)
/* Enough to send all of a large network's gradients from where they lie. */
enum { MAX_PIECES = 1024 };

struct response_stream {
    request *req;
    encoder *writer;
    value_source source;
    bool lasting;
    span last_run;

    /* Encoded and not yet sent. The last may be the encoder's own, valid only until its next call.
     */
    span pieces[MAX_PIECES];
    size_t piece_count, next_piece;
    bool ended;

    size_t staged;
    char stage[STAGE_BYTES]; /* Small pieces are copied together here. */
};

static bool next_run(void *context, span *values, error *err) {
    response_stream *stream = context;
    if (!stream->source.next(stream->source.context, values, err))
        return false;
    stream->last_run = *values;
    return true;
}

response_stream *response_stream_create(request *req, const encoder_options *options,
                                        value_source source, bool lasting, error *err) {
    response_stream *stream = malloc(sizeof *stream);
    if (!stream) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    memset(stream, 0, offsetof(response_stream, stage));
    stream->req = req;
    stream->source = source;
    stream->lasting = lasting;
    stream->writer = encoder_create(options, (value_source){next_run, stream}, err);
    if (stream->writer)
        return stream;
    free(stream);
    return NULL;
}

void response_stream_free(response_stream *stream) {
    if (stream)
        encoder_free(stream->writer);
    free(stream);
}

encoder *response_stream_encoder(const response_stream *stream) {
    return stream->writer;
}

size_t response_stream_cost(size_t value_bytes) {
    enum { TEXT_PER_BYTE = 8 };
    return min_size(size_mul(value_bytes, TEXT_PER_BYTE), STAGE_BYTES + BLOCK_BYTES);
}

static void stage_piece(response_stream *stream, span piece) {
    char *target = stream->stage + stream->staged;
    memcpy(target, piece.data, piece.size);
    stream->staged += piece.size;
    span *last = stream->piece_count > 0 ? &stream->pieces[stream->piece_count - 1] : NULL;
    if (last && last->data + last->size == target)
        last->size += piece.size;
    else
        stream->pieces[stream->piece_count++] = (span){target, piece.size};
}

static bool lasts(const response_stream *stream, span piece) {
    return stream->lasting &&
           (uintptr_t)piece.data - (uintptr_t)stream->last_run.data < stream->last_run.size;
}

/* Runs the encoder for as long as its pieces can be kept. */
static bool gather(response_stream *stream, error *err) {
    while (stream->piece_count < MAX_PIECES) {
        span piece;
        if (!encoder_next(stream->writer, &piece, err))
            return false;
        stream->ended = piece.size == 0;
        if (stream->ended)
            break;
        if (piece.size <= STAGE_BYTES - stream->staged) {
            stage_piece(stream, piece);
            continue;
        }
        stream->pieces[stream->piece_count++] = piece;
        if (!lasts(stream, piece))
            break;
    }
    return true;
}

/* Leaves an empty piece at the end of the output. */
static span *current_piece(response_stream *stream) {
    while (stream->next_piece + 1 < stream->piece_count &&
           stream->pieces[stream->next_piece].size == 0)
        stream->next_piece++;
    span *piece = &stream->pieces[stream->next_piece];
    if (piece->size > 0 || stream->ended)
        return piece;
    if (!encoder_next(stream->writer, piece, &stream->req->failure))
        return NULL;
    stream->ended = piece->size == 0;
    return piece;
}

/* A block ends with a large piece, so that what is ready goes out before more is computed. */
static ssize_t fill_block(response_stream *stream, char *block, size_t capacity) {
    size_t filled = 0;
    while (filled < min_size(capacity, STAGE_BYTES / 4)) {
        span *piece = current_piece(stream);
        if (!piece)
            return MHD_CONTENT_READER_END_WITH_ERROR;
        if (piece->size == 0)
            return filled > 0 ? (ssize_t)filled : MHD_CONTENT_READER_END_OF_STREAM;
        size_t count = min_size(piece->size, capacity - filled);
        memcpy(block + filled, piece->data, count);
        *piece = (span){piece->data + count, piece->size - count};
        filled += count;
    }
    return (ssize_t)filled;
}

static ssize_t read_block(void *context, uint64_t position, char *block, size_t capacity) {
    (void)position;
    response_stream *stream = context;
    connection_pause(stream->req->link);
    ssize_t result = fill_block(stream, block, capacity);
    size_t filled = result > 0 ? (size_t)result : 0;
    stream->req->bytes_sent += filled;
    connection_resume(stream->req->link, filled);
    return result;
}

static struct MHD_Response *gathered_response(const response_stream *stream) {
    struct MHD_IoVec vectors[MAX_PIECES];
    for (size_t i = 0; i < stream->piece_count; i++) {
        vectors[i] = (struct MHD_IoVec){stream->pieces[i].data, stream->pieces[i].size};
        stream->req->reply_size += stream->pieces[i].size;
    }
    return MHD_create_response_from_iovec(vectors, (unsigned)stream->piece_count, NULL, NULL);
}

bool response_stream_start(response_stream *stream, struct MHD_Response **response, error *err) {
    if (!gather(stream, err))
        return false;
    bool all_staged = stream->piece_count == 1 && stream->pieces[0].data == stream->stage;
    if (stream->ended && (all_staged || connection_counts_acks(stream->req->link))) {
        *response = gathered_response(stream);
        return true;
    }
    size_t length = encoder_length(stream->writer);
    *response =
        MHD_create_response_from_callback(length == LENGTH_UNKNOWN ? MHD_SIZE_UNKNOWN : length,
                                          BLOCK_BYTES, read_block, stream, NULL);
    return true;
}
