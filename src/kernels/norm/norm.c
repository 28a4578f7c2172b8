/* A norm runs in three stages: it measures each block, merges those sums in float64 into a map for
 * each plane, and applies the maps. Where a block holds whole planes that share nothing, it goes
 * through all three while it is in the cache. */
#include <math.h>

#include "kernels/kernel_set.h"
#include "kernels/norm/kernel.h"
#include "kernels/scalar.h"
#include "kernels/tensor/box.h"

/* The chunks are short enough to be summed in float32. */
enum { BLOCK_VALUES = 1 << 13, LONGEST_CHUNK = 4096, LONGEST_STRIDED_CHUNK = 256 };
enum { BLOCKS_IN_TILE = 2, PIXELS_SUMMED_AT_ONCE = 256 };

typedef struct {
    norm_problem problem;
    const norm_operands *operands;
    const norm_kernel *kernel;
    int64_t chunk, chunks;                  /* Of a plane's pixels. */
    int64_t block_channels, channel_blocks; /* A block has one chunk of each of its channels. */
    int64_t blocks;
    bool is_fused;
    moments *sums;      /* [items][chunks][channels] */
    plane_map *maps;    /* [items][channels] */
    double *pixel_sums; /* [channels / MOST_BLOCK_CHANNELS][weight, bias][pixels] */
} norm_work;

static bool has_one_layout(const norm_problem *of) {
    return of->input.pixel == of->grad_output.pixel && of->input.pixel == of->result.pixel;
}

static norm_work cut_into_blocks(const norm_problem *problem, bool only_result) {
    norm_work work = {.problem = *problem};
    norm_problem *own = &work.problem;
    const bool strided = own->input.pixel != 1;
    if (strided && has_one_layout(own) && own->statistics != STATISTICS_OF_GROUPS) {
        own->pixels *= own->items;
        own->items = 1;
    }
    work.chunk = clamp_i64(own->pixels, 1, strided ? LONGEST_STRIDED_CHUNK : LONGEST_CHUNK);
    work.chunks = ceil_div(own->pixels, work.chunk);
    work.block_channels =
        strided ? MOST_BLOCK_CHANNELS : min_i64(BLOCK_VALUES / work.chunk, MOST_BLOCK_CHANNELS);
    work.channel_blocks = ceil_div(own->channels, work.block_channels);
    work.blocks = own->items * work.chunks * work.channel_blocks;
    work.is_fused = only_result && work.chunks == 1 && own->group_size == 1 &&
                    own->statistics == STATISTICS_OF_GROUPS;
    return work;
}

static int64_t pixel_sum_rows(const norm_problem *of) {
    return of->weighs_pixels ? ceil_div(of->channels, MOST_BLOCK_CHANNELS) : 0;
}

static size_t lay_out(norm_work *work, char *memory, bool only_result) {
    const norm_problem *of = &work->problem;
    const size_t planes = (size_t)(of->items * of->channels);
    arena room = {.base = memory};
    if (work->is_fused)
        return 0;
    work->sums = arena_take(&room, size_mul(planes * (size_t)work->chunks, sizeof(moments)));
    work->maps = arena_take(&room, size_mul(planes, sizeof(plane_map)));
    if (!only_result)
        work->pixel_sums =
            arena_take(&room, (size_t)(2 * pixel_sum_rows(of) * of->pixels) * sizeof(double));
    return room.used;
}

scratch_size norm_scratch(const norm_problem *problem, bool only_result) {
    norm_work work = cut_into_blocks(problem, only_result);
    return (scratch_size){.shared = lay_out(&work, NULL, only_result)};
}

static double value_or(const norm_work *work, const void *values, int64_t index, double absent) {
    return values ? scalar_load(values, work->problem.dtype, index) : absent;
}

static double of_channel(const norm_work *work, const void *values, int64_t channel,
                         double absent) {
    return value_or(work, work->problem.weighs_pixels ? NULL : values, channel, absent);
}

/* The same sums, about another centre. */
static moments recentred(moments of, double centre, double count) {
    const double moved = of.centre - centre;
    return (moments){centre, of.d + count * moved, of.d_d + moved * (2 * of.d + count * moved),
                     of.g, of.g_d + moved * of.g};
}

static void add_moments(moments *total, moments more, double weight) {
    total->d += more.d;
    total->d_d += more.d_d;
    total->g += weight * more.g;
    total->g_d += weight * more.g_d;
}

/* `total` is of all `count` values that share this channel's statistics, with g weighted. */
static inline plane_map map_of(const norm_work *work, const moments *total, double count,
                               int64_t channel) {
    const norm_operands *operands = work->operands;
    const double share = 1 / count, offset = total->d * share;
    plane_map map = {total->centre + offset, .variance = total->d_d * share - offset * offset};
    if (map.variance < 0)
        map.variance = 0;
    const double inverse = map.inverse_deviation = 1 / sqrt(map.variance + work->problem.eps);
    const double scale = inverse * of_channel(work, operands->weight, channel, 1);
    if (operands->grad_output) {
        map.scale = -inverse * inverse * inverse * (total->g_d - offset * total->g) * share;
        map.shift = -inverse * total->g * share;
        map.grad_scale = scale;
    } else {
        map.scale = scale;
        map.shift = of_channel(work, operands->bias, channel, 0);
    }
    return map;
}

static double chunk_pixels(const norm_work *work, int64_t chunk) {
    return (double)range_size(range_piece(chunk, work->chunk, work->problem.pixels));
}

static moments *sums_at(const norm_work *work, int64_t item, int64_t chunk, int64_t channel) {
    return &work->sums[(item * work->chunks + chunk) * work->problem.channels + channel];
}

static plane_map *map_at(const norm_work *work, int64_t item, int64_t channel) {
    return &work->maps[item * work->problem.channels + channel];
}

static moments plane_total(const norm_work *work, int64_t item, int64_t channel, double centre) {
    moments total = {.centre = centre};
    for (int64_t chunk = 0; chunk < work->chunks; chunk++)
        add_moments(
            &total,
            recentred(*sums_at(work, item, chunk, channel), centre, chunk_pixels(work, chunk)), 1);
    return total;
}

static moments group_total(const norm_work *work, range items, range channels, double centre) {
    moments total = {.centre = centre};
    for (int64_t item = items.begin; item < items.end; item++)
        for (int64_t c = channels.begin; c < channels.end; c++)
            add_moments(&total, plane_total(work, item, c, centre),
                        of_channel(work, work->operands->weight, c, 1));
    return total;
}

static void map_groups(const void *context, const box_run *run) {
    const norm_work *work = context;
    const norm_problem *of = &work->problem;
    for (int64_t group = run->at[1]; group < run->at[1] + run->count; group++) {
        const range channels = range_piece(group, of->group_size, of->channels);
        const range items = of->statistics == STATISTICS_OF_BATCH
                                ? (range){0, of->items}
                                : (range){run->at[0], run->at[0] + 1};
        const double count = (double)(range_size(items) * of->group_size * of->pixels);
        /* A lone chunk keeps its centre, so that run_fused gives the same bytes. */
        const double centre = count == (double)work->chunk
                                  ? sums_at(work, items.begin, 0, channels.begin)->centre
                                  : group_total(work, items, channels, 0).d / count;
        const moments total = group_total(work, items, channels, centre);
        for (int64_t item = items.begin; item < items.end; item++)
            for (int64_t c = channels.begin; c < channels.end; c++)
                *map_at(work, item, c) = map_of(work, &total, count, c);
    }
}

static void map_planes(const norm_work *work, team *crew) {
    const norm_problem *of = &work->problem;
    const bool across_items = of->statistics == STATISTICS_OF_BATCH;
    const box groups = {2, {{0, across_items ? 1 : of->items}, {0, of->channels / of->group_size}}};
    const int64_t sums = (across_items ? of->items : of->group_size) * work->chunks;
    box_walk(crew, &groups, count_mul(sums + 2, 16), map_groups, work);
}

typedef enum { STAGE_MEASURE, STAGE_APPLY, STAGE_ALL } norm_stage;

typedef struct {
    const norm_work *work;
    norm_stage stage;
} block_stage;

static void run_fused(const norm_work *work, const norm_block *block) {
    moments sums[MOST_BLOCK_CHANNELS];
    plane_map maps[MOST_BLOCK_CHANNELS];
    work->kernel->measure(block, sums);
    for (int64_t i = 0; i < range_size(block->channels); i++) {
        const int64_t channel = block->channels.begin + i;
        const double weight = of_channel(work, work->operands->weight, channel, 1);
        sums[i].g *= weight;
        sums[i].g_d *= weight;
        maps[i] = map_of(work, &sums[i], (double)work->chunk, channel);
    }
    work->kernel->apply(block, maps);
}

static void run_blocks(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const block_stage *task = context;
    const norm_work *work = task->work;
    const range blocks = range_piece(tile, BLOCKS_IN_TILE, work->blocks);
    for (int64_t index = blocks.begin; index < blocks.end; index++) {
        const int64_t chunk = index / work->channel_blocks % work->chunks;
        const norm_block block = {
            &work->problem, work->operands, index / work->channel_blocks / work->chunks,
            range_piece(index % work->channel_blocks, work->block_channels, work->problem.channels),
            range_piece(chunk, work->chunk, work->problem.pixels)};
        if (task->stage == STAGE_MEASURE)
            work->kernel->measure(&block, sums_at(work, block.item, chunk, block.channels.begin));
        else if (task->stage == STAGE_APPLY)
            work->kernel->apply(&block, map_at(work, block.item, block.channels.begin));
        else
            run_fused(work, &block);
    }
}

static void run_stage(const norm_work *work, team *crew, norm_stage stage) {
    parallel_for(crew, ceil_div(work->blocks, BLOCKS_IN_TILE), run_blocks,
                 &(block_stage){work, stage});
}

static void put(const norm_work *work, void *values, int64_t index, double value) {
    if (values)
        scalar_store(values, work->problem.dtype, index, value);
}

static void sum_channel_gradients(const void *context, const box_run *run) {
    const norm_work *work = context;
    const norm_operands *operands = work->operands;
    for (int64_t c = run->at[0]; c < run->at[0] + run->count; c++) {
        const double variance = value_or(work, operands->running_var, c, 1);
        const plane_map given = {value_or(work, operands->running_mean, c, 0), variance,
                                 .inverse_deviation = 1 / sqrt(variance + work->problem.eps)};
        double by_weight = 0, by_bias = 0;
        for (int64_t item = 0; work->blocks > 0 && item < work->problem.items; item++) {
            const plane_map *map =
                work->problem.statistics == STATISTICS_GIVEN ? &given : map_at(work, item, c);
            const moments total = plane_total(work, item, c, map->mean);
            by_weight += total.g_d * map->inverse_deviation;
            by_bias += total.g;
        }
        put(work, operands->grad_weight, c, by_weight);
        put(work, operands->grad_bias, c, by_bias);
    }
}

/* As in PyTorch: by the unbiased variance, averaged over the items that have their own. */
static void update_running(const void *context, const box_run *run) {
    const norm_work *work = context;
    const norm_problem *of = &work->problem;
    const norm_operands *operands = work->operands;
    const bool across_items = of->statistics == STATISTICS_OF_BATCH;
    const int64_t samples = work->blocks == 0 ? 0 : across_items ? 1 : of->items;
    const double count = (double)(of->pixels * (across_items ? of->items : 1));
    for (int64_t c = run->at[0]; c < run->at[0] + run->count; c++) {
        const double kept = samples ? 1 - of->momentum : 1;
        double mean = kept * value_or(work, operands->running_mean, c, 0);
        double variance = kept * value_or(work, operands->running_var, c, 1);
        for (int64_t item = 0; item < samples; item++) {
            const double share = of->momentum / (double)samples;
            mean += share * map_at(work, item, c)->mean;
            variance += share * map_at(work, item, c)->variance * count / (count - 1);
        }
        put(work, operands->new_mean, c, mean);
        put(work, operands->new_var, c, variance);
    }
}

static void sum_pixel_block(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const norm_work *work = context;
    const norm_problem *of = &work->problem;
    const int64_t pieces = ceil_div(of->pixels, PIXELS_SUMMED_AT_ONCE), row = tile / pieces;
    const norm_block block = {of, work->operands, 0,
                              range_piece(row, MOST_BLOCK_CHANNELS, of->channels),
                              range_piece(tile % pieces, PIXELS_SUMMED_AT_ONCE, of->pixels)};
    double *by_weight = work->pixel_sums + 2 * row * of->pixels + block.pixels.begin;
    work->kernel->sum_pixels(&block, map_at(work, 0, block.channels.begin), by_weight,
                             by_weight + of->pixels);
}

static void merge_pixel_sums(const void *context, const box_run *run) {
    const norm_work *work = context;
    const int64_t pixels = work->problem.pixels, rows = pixel_sum_rows(&work->problem);
    for (int64_t p = run->at[0]; p < run->at[0] + run->count; p++) {
        double by_weight = 0, by_bias = 0;
        for (int64_t row = 0; row < rows; row++) {
            by_weight += work->pixel_sums[2 * row * pixels + p];
            by_bias += work->pixel_sums[(2 * row + 1) * pixels + p];
        }
        put(work, work->operands->grad_weight, p, by_weight);
        put(work, work->operands->grad_bias, p, by_bias);
    }
}

static void write_vectors(const norm_work *work, team *crew) {
    const norm_problem *of = &work->problem;
    if (of->weighs_pixels) {
        parallel_for(crew, pixel_sum_rows(of) * ceil_div(of->pixels, PIXELS_SUMMED_AT_ONCE),
                     sum_pixel_block, work);
        box_walk(crew, &(box){1, {{0, of->pixels}}}, 2 * pixel_sum_rows(of), merge_pixel_sums,
                 work);
    } else {
        box_walk(crew, &(box){1, {{0, of->channels}}}, count_mul(of->items * work->chunks + 2, 8),
                 work->operands->grad_output ? sum_channel_gradients : update_running, work);
    }
}

void norm_run(const norm_problem *problem, const norm_operands *operands, const workspace *space) {
    const bool only_result =
        !(operands->grad_weight || operands->grad_bias || operands->new_mean || operands->new_var);
    norm_work work = cut_into_blocks(problem, only_result);
    lay_out(&work, space->shared, only_result);
    work.operands = operands;
    work.kernel = problem->reference || !has_one_layout(problem)
                      ? &norm_reference
                      : kernels_for(problem->dtype)->norm;
    if (work.is_fused) {
        run_stage(&work, space->team, STAGE_ALL);
        return;
    }
    run_stage(&work, space->team, STAGE_MEASURE);
    if (work.blocks > 0 && problem->statistics != STATISTICS_GIVEN)
        map_planes(&work, space->team);
    if (!only_result)
        write_vectors(&work, space->team);
    if (operands->result)
        run_stage(&work, space->team, STAGE_APPLY);
}
