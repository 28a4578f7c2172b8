/* Lets long work that can't be cut into tiles, such as parsing, be paused and stopped. */
#ifndef CONVD_BASE_CHECKPOINT_H
#define CONVD_BASE_CHECKPOINT_H

#include <stddef.h>

#include "base/error.h"

/* Work is counted in bytes read. This many take under a millisecond. */
enum { CHECKPOINT_STRIDE = 128 << 10 };

typedef struct {
    /* May wait. Once it has given false, with the reason to stop, it always does. */
    bool (*pass)(void *context, error *err);
    void *context;
    size_t work; /* Since it was last passed. */
} checkpoint;

/* Counts work, and passes the checkpoint once in each stride. Work with a NULL one never stops. */
static inline bool checkpoint_count(checkpoint *point, size_t work, error *err) {
    if (!point || (point->work += work) < CHECKPOINT_STRIDE)
        return true;
    if (!point->pass(point->context, err))
        return false;
    point->work = 0;
    return true;
}

#endif
