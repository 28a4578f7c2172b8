#include "kernels/conv/gradient_copies.h"

#include <string.h>

#include "kernels/scalar.h"

/* A round has about ROUND_TILES tiles, if that many copies fit COPIES_BYTES. */
enum { ROUND_TILES = 128, COPIES_BYTES = 4 << 20, MIN_COPIES = 4, VALUES_IN_TILE = 1 << 15 };

typedef struct {
    const gradient_copies *copies;
    gradient_tile_function *function;
    const void *context;
    int64_t first_places; /* Of the round. */
    void *weight;
} copies_job;

static int64_t copy_rows(const conv_problem *problem) {
    return problem->groups * problem->out_channels * problem->in_channels;
}

static int64_t copy_size(const conv_problem *problem) {
    return copy_rows(problem) * conv_taps(problem);
}

gradient_copies gradient_copies_take(arena *from, const conv_problem *problem, int64_t place_tiles,
                                     int64_t channel_tiles) {
    size_t bytes = size_mul((size_t)copy_size(problem), sizeof(double));
    int64_t affordable = max_i64((int64_t)(COPIES_BYTES / bytes), MIN_COPIES);
    int64_t count = min_i64(min_i64(ceil_div(ROUND_TILES, channel_tiles), place_tiles), affordable);
    return (gradient_copies){.problem = problem,
                             .place_tiles = place_tiles,
                             .channel_tiles = channel_tiles,
                             .count = count,
                             .values = arena_take(from, size_mul(bytes, (size_t)count))};
}

double *gradient_totals(const gradient_share *share, int64_t out_channel, int64_t in_channel,
                        int64_t count) {
    int64_t taps = conv_taps(share->problem);
    double *totals = share->copy + (out_channel * share->problem->in_channels + in_channel) * taps;
    if (share->first)
        memset(totals, 0, (size_t)(count * taps) * sizeof *totals);
    return totals;
}

static void share_tile(const void *context, int64_t tile, int worker_slot) {
    const copies_job *job = context;
    const gradient_copies *copies = job->copies;
    int64_t copy = tile / copies->channel_tiles;
    gradient_share share = {.problem = copies->problem,
                            .places = job->first_places + copy,
                            .channels = tile % copies->channel_tiles,
                            .copy = copies->values + copy * copy_size(copies->problem),
                            .first = job->first_places == 0};
    job->function(job->context, &share, worker_slot);
}

static int64_t rows_in_tile(const gradient_copies *copies) {
    return ceil_div(VALUES_IN_TILE, conv_taps(copies->problem) * copies->count);
}

static void write_row(const conv_problem *problem, void *weight, int64_t row,
                      const double *totals) {
    int64_t out_channel = row / problem->in_channels, in_channel = row % problem->in_channels;
    for (int64_t d = 0; d < problem->axis[AXIS_D].kernel; d++)
        for (int64_t h = 0; h < problem->axis[AXIS_H].kernel; h++)
            for (int64_t w = 0; w < problem->axis[AXIS_W].kernel; w++)
                scalar_store(weight, problem->dtype,
                             filter_offset(&problem->weight, out_channel, in_channel, d, h, w),
                             *totals++);
}

static void total_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const copies_job *job = context;
    const gradient_copies *copies = job->copies;
    const conv_problem *problem = copies->problem;
    const int64_t taps = conv_taps(problem), size = copy_size(problem);
    range rows = range_piece(tile, rows_in_tile(copies), copy_rows(problem));
    double *totals = copies->values;
    for (int64_t copy = 1; copy < copies->count; copy++)
        for (int64_t i = rows.begin * taps; i < rows.end * taps; i++)
            totals[i] += totals[copy * size + i];
    for (int64_t row = rows.begin; row < rows.end; row++)
        write_row(problem, job->weight, row, totals + row * taps);
}

void gradient_copies_run(const gradient_copies *copies, team *crew,
                         gradient_tile_function *function, const void *context, void *weight) {
    copies_job job = {.copies = copies, .function = function, .context = context, .weight = weight};
    while (job.first_places < copies->place_tiles && !team_stopped(crew)) {
        int64_t count = min_i64(copies->count, copies->place_tiles - job.first_places);
        parallel_for(crew, count * copies->channel_tiles, share_tile, &job);
        job.first_places += count;
    }
    parallel_for(crew, ceil_div(copy_rows(copies->problem), rows_in_tile(copies)), total_tile,
                 &job);
}
