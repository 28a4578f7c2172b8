/* A request's body in memory, and who gives way when the budget runs out.
 *
 * A body is charged as it arrives, so a client can't hold memory with a mere Content-Length. When
 * there is no room, unfinished bodies are shed, newest first, so that the oldest always finish. */
#ifndef CONVD_SERVER_HTTP_BODY_H
#define CONVD_SERVER_HTTP_BODY_H

#include <pthread.h>
#include <stdint.h>
#include <sys/queue.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/span.h"

/* Starts out zeroed. Read `memory` and `size` only after body_finish. */
typedef struct body {
    buffer memory;
    size_t size;
    size_t expected; /* 0 if unknown. */
    uint64_t ticket; /* Rises with each body; 0 until body_begin. */
    bool arriving, shed;
    pthread_mutex_t lock;
    TAILQ_ENTRY(body) siblings;
} body;

void body_begin(body *self, size_t expected);

/* Expects these bytes too, if that takes no more memory. */
bool body_expect_more(body *self, size_t bytes);

/* Both fail with ERR_OVERLOADED if the body has been shed. */
bool body_append(body *self, span bytes, error *err);
bool body_finish(body *self, error *err);

void body_free(body *self);

/* Calls `take`, which charges `bytes` to the budget, after making room for them at the expense of
 * newer bodies. If that fails, this body is freed at once, so that of several requests that each
 * hold what another needs, one goes ahead. */
bool body_claim(body *self, size_t bytes, bool (*take)(void *context), void *context, error *err);

#endif
