/* How a file's decoding or encoding uses the cores, and is stopped. */
#ifndef CONVD_CODEC_MEDIA_WORKERS_H
#define CONVD_CODEC_MEDIA_WORKERS_H

#include <stdint.h>

#include "base/checkpoint.h"

/* About a millisecond of work. No two tiles that run at once share a `worker_slot`. */
typedef void media_tile(const void *task, int64_t tile, int worker_slot);

/* Zeroed, it does all on the calling thread, and never stops. */
typedef struct {
    checkpoint *point;
    /* Runs tiles 0 to `tiles` - 1 in any order, or skips some once `point` would stop the work. */
    void (*run)(void *context, int64_t tiles, media_tile *tile, const void *task);
    void *context;
} media_workers;

/* False if the work was stopped. */
static inline bool media_run_tiles(const media_workers *workers, int64_t tiles, media_tile *tile,
                                   const void *task, error *err) {
    if (workers->run) {
        workers->run(workers->context, tiles, tile, task);
        return checkpoint_count(workers->point, CHECKPOINT_STRIDE, err);
    }
    for (int64_t i = 0; i < tiles; i++) {
        tile(task, i, 0);
        if (!checkpoint_count(workers->point, CHECKPOINT_STRIDE, err))
            return false;
    }
    return true;
}

#endif
