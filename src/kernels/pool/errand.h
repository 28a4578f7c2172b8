/* What memory does while gradients are summed: it takes in the last sums, if they are streamed, or
 * else brings the lines that will be cleared next. It goes a line at a time between the sums, since
 * stores leave in order, and a burst of streamed ones would hold up all the rest. */
#ifndef CONVD_KERNELS_POOL_ERRAND_H
#define CONVD_KERNELS_POOL_ERRAND_H

#include "base/arith.h"
#include "kernels/simd/prefetch.h"
#include "kernels/simd/stream.h"

typedef struct {
    real *tensor;
    real *sums; /* Cleared as they go. NULL to prefetch. */
    int64_t done, values;
    int64_t pace; /* Lines for each step. */
} errand;

static inline errand errand_to_prefetch(real *tensor, int64_t values) {
    return (errand){.tensor = tensor, .values = values};
}

/* A line that it fills only in part can't be streamed. The first is written at once, and the last
 * is sent for. */
static inline errand errand_to_stream(real *tensor, real *sums, int64_t values) {
    const int64_t head = min_i64(values_before_line(tensor), values);
    memcpy(tensor, sums, (size_t)head * sizeof(real));
    memset(sums, 0, (size_t)head * sizeof(real));
    if (values_before_line(tensor + values) > 0)
        prefetch_to_write(tensor + values - 1);
    return (errand){.tensor = tensor, .sums = sums, .done = head, .values = values};
}

/* Sets the pace at which this many values would take about that many steps. */
static inline void errand_spread(errand *task, int64_t values, int64_t steps) {
    task->pace = max_i64((values / max_i64(steps, 1) + LINE_VALUES / 2) / LINE_VALUES, 1);
}

static inline int64_t errand_steps_left(const errand *task) {
    return task->pace > 0 ? (task->values - task->done) / (task->pace * LINE_VALUES) : 0;
}

SPECIALIZED void errand_step(errand *task, int64_t pace, bool streams) {
    for (int64_t line = 0; line < pace; line++, task->done += LINE_VALUES) {
        if (streams) {
            stream_line(task->tensor + task->done, task->sums + task->done);
            UNROLL
            for (int i = 0; i < LINE_VALUES; i += LANES)
                vec_store(task->sums + task->done + i, vec_zero());
        } else {
            prefetch_to_write(bytes_after(task->tensor, task->done * (int64_t)sizeof(real)));
        }
    }
}

/* For one that streams, or is empty. */
static inline void errand_finish(errand *task) {
    const int64_t left = task->values - task->done;
    if (left > 0) {
        stream_copy(task->tensor + task->done, task->sums + task->done, left);
        memset(task->sums + task->done, 0, (size_t)left * sizeof(real));
    }
    task->done = task->values;
}

#endif
