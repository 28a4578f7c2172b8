#include "kernels/conv/channel_sum.h"

#include "kernels/geometry.h"
#include "kernels/scalar.h"

enum { VALUES_PER_TILE = 1 << 17, MAX_SHARES = 256 };
/* Independent sums, which fill vector registers and hide an addition's latency. */
enum { CHAINS = 16 };
/* Channels that a tile sums side by side when they are adjacent in memory. */
enum { ADJACENT_CHANNELS = 512 };

/* Each channel's values are cut into shares, whose sums are then added in order. */
typedef struct {
    const channel_sum_problem *problem;
    int64_t tile_channels, share_size, shares;
    const void *image;
    double *partial; /* [shares][channels] */
    void *sums;
} sum_job;

static sum_job job_of(const channel_sum_problem *problem) {
    int64_t per_channel = problem->outer * problem->inner;
    int64_t channels = problem->inner == 1 ? ADJACENT_CHANNELS : VALUES_PER_TILE / per_channel;
    sum_job task = {.problem = problem, .tile_channels = clamp_i64(channels, 1, problem->channels)};
    task.share_size =
        max_i64(VALUES_PER_TILE / task.tile_channels, ceil_div(per_channel, MAX_SHARES));
    task.shares = ceil_div(per_channel, task.share_size);
    return task;
}

static inline void add_values(double *restrict sums, const void *image, dtype type, int64_t start,
                              int64_t count) {
    if (type == DTYPE_F64)
        for (int64_t i = 0; i < count; i++)
            sums[i] += ((const double *)image)[start + i];
    else
        for (int64_t i = 0; i < count; i++)
            sums[i] += ((const float *)image)[start + i];
}

static double sum_share(const sum_job *task, int64_t channel, range share) {
    const channel_sum_problem *problem = task->problem;
    double chains[CHAINS] = {0}, total = 0;
    for (int64_t done = share.begin; done < share.end;) {
        int64_t within = done % problem->inner;
        int64_t length = min_i64(problem->inner - within, share.end - done);
        int64_t at =
            (done / problem->inner * problem->channels + channel) * problem->inner + within;
        int64_t end = at + length;
        for (; at + CHAINS <= end; at += CHAINS)
            add_values(chains, task->image, problem->dtype, at, CHAINS);
        for (; at < end; at++)
            total += scalar_load(task->image, problem->dtype, at);
        done += length;
    }
    for (int i = 0; i < CHAINS; i++)
        total += chains[i];
    return total;
}

static void sum_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const sum_job *task = context;
    const channel_sum_problem *problem = task->problem;
    range channels = range_piece(tile / task->shares, task->tile_channels, problem->channels);
    range share =
        range_piece(tile % task->shares, task->share_size, problem->outer * problem->inner);
    double *partial = task->partial + tile % task->shares * problem->channels;
    for (int64_t channel = channels.begin; channel < channels.end; channel++)
        partial[channel] = problem->inner == 1 ? 0 : sum_share(task, channel, share);
    if (problem->inner == 1)
        for (int64_t row = share.begin; row < share.end; row++)
            add_values(partial + channels.begin, task->image, problem->dtype,
                       row * problem->channels + channels.begin, range_size(channels));
}

static void total_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const sum_job *task = context;
    range channels = range_piece(tile, ADJACENT_CHANNELS, task->problem->channels);
    for (int64_t channel = channels.begin; channel < channels.end; channel++) {
        double total = 0;
        for (int64_t share = 0; share < task->shares; share++)
            total += task->partial[share * task->problem->channels + channel];
        scalar_store(task->sums, task->problem->dtype, channel, total);
    }
}

scratch_size channel_sum_scratch(const channel_sum_problem *problem) {
    size_t partials = size_mul((size_t)job_of(problem).shares, (size_t)problem->channels);
    return (scratch_size){.shared = size_mul(partials, sizeof(double))};
}

void channel_sum(const channel_sum_problem *problem, const void *image, void *sums,
                 const workspace *space) {
    sum_job task = job_of(problem);
    task.image = image;
    task.partial = (double *)space->shared;
    task.sums = sums;
    int64_t tiles = task.shares * ceil_div(problem->channels, task.tile_channels);
    parallel_for(space->team, tiles, sum_tile, &task);
    parallel_for(space->team, ceil_div(problem->channels, ADJACENT_CHANNELS), total_tile, &task);
}
