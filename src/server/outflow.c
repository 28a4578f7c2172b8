#include "server/outflow.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

#define STAGE_BYTES (64 * KIB)
/* Blocks of 4K reach a sixth of the speed of these. */
#define BLOCK_BYTES (256 * KIB)
enum { MAX_PIECES = 32 };

struct outflow {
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
    outflow *flow = context;
    if (!flow->source.next(flow->source.context, values, err))
        return false;
    flow->last_run = *values;
    return true;
}

outflow *outflow_create(request *req, const encoder_options *options, value_source source,
                        bool lasting, error *err) {
    outflow *flow = malloc(sizeof *flow);
    if (!flow) {
        (void)FAIL_OUT_OF_MEMORY(err);
        return NULL;
    }
    memset(flow, 0, offsetof(outflow, stage));
    flow->req = req;
    flow->source = source;
    flow->lasting = lasting;
    flow->writer = encoder_create(options, (value_source){next_run, flow}, err);
    if (flow->writer)
        return flow;
    free(flow);
    return NULL;
}

void outflow_free(outflow *flow) {
    if (flow)
        encoder_free(flow->writer);
    free(flow);
}

encoder *outflow_encoder(const outflow *flow) {
    return flow->writer;
}

size_t outflow_cost(size_t value_bytes) {
    enum { TEXT_PER_BYTE = 8 };
    return min_size(size_mul(value_bytes, TEXT_PER_BYTE), STAGE_BYTES + BLOCK_BYTES);
}

static void stage_piece(outflow *flow, span piece) {
    char *target = flow->stage + flow->staged;
    memcpy(target, piece.data, piece.size);
    flow->staged += piece.size;
    span *last = flow->piece_count > 0 ? &flow->pieces[flow->piece_count - 1] : NULL;
    if (last && last->data + last->size == target)
        last->size += piece.size;
    else
        flow->pieces[flow->piece_count++] = (span){target, piece.size};
}

static bool lasts(const outflow *flow, span piece) {
    return flow->lasting &&
           (uintptr_t)piece.data - (uintptr_t)flow->last_run.data < flow->last_run.size;
}

/* Runs the encoder for as long as its pieces can be kept. */
static bool gather(outflow *flow, error *err) {
    while (flow->piece_count < MAX_PIECES) {
        span piece;
        if (!encoder_next(flow->writer, &piece, err))
            return false;
        flow->ended = piece.size == 0;
        if (flow->ended)
            break;
        if (piece.size <= STAGE_BYTES - flow->staged) {
            stage_piece(flow, piece);
            continue;
        }
        flow->pieces[flow->piece_count++] = piece;
        if (!lasts(flow, piece))
            break;
    }
    return true;
}

/* Leaves an empty piece at the end of the output. */
static span *current_piece(outflow *flow) {
    while (flow->next_piece + 1 < flow->piece_count && flow->pieces[flow->next_piece].size == 0)
        flow->next_piece++;
    span *piece = &flow->pieces[flow->next_piece];
    if (piece->size > 0 || flow->ended)
        return piece;
    if (!encoder_next(flow->writer, piece, &flow->req->failure))
        return NULL;
    flow->ended = piece->size == 0;
    return piece;
}

/* A block ends with a large piece, so that what is ready goes out before more is computed. */
static ssize_t fill_block(outflow *flow, char *block, size_t capacity) {
    size_t filled = 0;
    while (filled < min_size(capacity, STAGE_BYTES / 4)) {
        span *piece = current_piece(flow);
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
    outflow *flow = context;
    connection_pause(flow->req->link);
    ssize_t result = fill_block(flow, block, capacity);
    size_t filled = result > 0 ? (size_t)result : 0;
    flow->req->bytes_sent += filled;
    connection_resume(flow->req->link, filled);
    return result;
}

static struct MHD_Response *gathered_response(const outflow *flow) {
    struct MHD_IoVec vectors[MAX_PIECES];
    for (size_t i = 0; i < flow->piece_count; i++) {
        vectors[i] = (struct MHD_IoVec){flow->pieces[i].data, flow->pieces[i].size};
        flow->req->reply_size += flow->pieces[i].size;
    }
    return MHD_create_response_from_iovec(vectors, (unsigned)flow->piece_count, NULL, NULL);
}

bool outflow_start(outflow *flow, struct MHD_Response **response, error *err) {
    if (!gather(flow, err))
        return false;
    bool all_staged = flow->piece_count == 1 && flow->pieces[0].data == flow->stage;
    if (flow->ended && (all_staged || connection_is_metered(flow->req->link))) {
        *response = gathered_response(flow);
        return true;
    }
    size_t length = encoder_length(flow->writer);
    *response = MHD_create_response_from_callback(
        length == LENGTH_UNKNOWN ? MHD_SIZE_UNKNOWN : length, BLOCK_BYTES, read_block, flow, NULL);
    return true;
}
