/* Puts a convolution on the grid, and chooses the transform's size, the box and the tiles. */
#include <math.h>

#include "kernels/conv/fft/bitmap.h"
#include "kernels/conv/fft/overlap_save.h"

enum {
    MAX_FFT_SIZE = 1 << 24,
    /* Larger sizes than the least that holds the filter, in doublings. */
    SIZES_TRIED = 9,
    /* For the filters of one result channel, which are held together. */
    MAX_SPECTRA_BYTES = 512 << 20,
    /* The spectra that a tile sums into should stay in L2. */
    TILE_SPECTRA_BYTES = L2_BYTES,
    /* The most that the signals of LANES groups may take, side by side. */
    SIDE_BY_SIDE_BYTES = 1200 << 10,
    /* Rows shorter than this are slow to copy, so boxes lean towards the last axis. */
    SHORT_ROW = 16,
    WANTED_TILES = 64,
    MIN_TILE_CYCLES = 25000,
    MAX_TILE_CYCLES = 1000000,
    /* Each tile of a weight gradient ends with inverse transforms, and sums in `real` until then.
     */
    MIN_SUMMED_PAIRS = 4,
    MAX_SUMMED_PAIRS = 256,
    /* Preparing counts this many times in choosing a size, since few cores can share it. */
    SETUP_WEIGHT = 3,
    /* Wide strides and dilations leave the grid nearly empty. Jobs are admitted by their flops, so
     * one that would cost far more than those is refused. */
    MAX_CYCLES_FOR_A_FLOP = 40,
    AFFORDABLE_CYCLES = 200000000
};

static lattice image_lattice(const image_strides *strides) {
    lattice image = {.batch = strides->batch, .channel = strides->channel};
    for (int axis = 0; axis < AXES; axis++)
        image.axis[axis].stride = strides->axis[axis];
    return image;
}

static void place_axis(lattice_axis *axis, int64_t count, int64_t origin, int64_t spacing) {
    axis->count = count;
    axis->origin = origin;
    axis->spacing = count > 1 ? spacing : 1;
}

static int64_t lattice_span(const lattice_axis *axis) {
    return (axis->count - 1) * axis->spacing + 1;
}

static fft_plan grid_of(const conv_problem *problem) {
    bool flipped = problem->pass == PASS_INPUT_GRAD;
    const filter_strides *weight = &problem->weight;
    fft_plan plan = {.problem = *problem,
                     .groups = problem->groups,
                     .reads = flipped ? problem->out_channels : problem->in_channels,
                     .writes = flipped ? problem->in_channels : problem->out_channels,
                     .source = image_lattice(flipped ? &problem->output : &problem->input),
                     .result = image_lattice(flipped ? &problem->input : &problem->output),
                     .weight_group = problem->out_channels * weight->out_channel,
                     .weight_read = flipped ? weight->out_channel : weight->in_channel,
                     .weight_write = flipped ? weight->in_channel : weight->out_channel};
    for (int axis = 0; axis < AXES; axis++) {
        const window_axis *window = &problem->axis[axis];
        lattice_axis *filter = &plan.filter.axis[axis];
        place_axis(filter, window->kernel, 0, window->dilation);
        filter->stride = flipped ? -weight->axis[axis] : weight->axis[axis];
        if (flipped) {
            plan.filter.first += (window->kernel - 1) * weight->axis[axis];
            place_axis(&plan.source.axis[axis], window->out, lattice_span(filter) - 1 - window->pad,
                       window->stride);
            place_axis(&plan.result.axis[axis], window->in, 0, 1);
        } else {
            place_axis(&plan.source.axis[axis], window->in, window->pad, 1);
            place_axis(&plan.result.axis[axis], window->out, 0, window->stride);
        }
    }
    return plan;
}

static int64_t filter_span(const fft_plan *plan, int axis) {
    return lattice_span(&plan->filter.axis[axis]);
}

/* A box wastes least when its sides are in these proportions. 0 for an axis with no overlap. */
static double side_share(const fft_plan *plan, int axis) {
    return (double)(filter_span(plan, axis) - 1 + (axis == AXIS_W ? SHORT_ROW : 0));
}

/* Of the axes that have no side yet, the one that the image will limit soonest. */
static int tightest_axis(const fft_plan *plan) {
    int tightest = -1;
    double most = -1;
    for (int axis = 0; axis < AXES; axis++) {
        double filled = side_share(plan, axis) /
                        (double)(lattice_span(&plan->result.axis[axis]) + filter_span(plan, axis));
        if (plan->box[axis] == 0 && filled > most) {
            most = filled;
            tightest = axis;
        }
    }
    return tightest;
}

/* The side that this axis should have, when it and those with none yet share `points`. */
static int64_t fair_side(const fft_plan *plan, int axis, int64_t points) {
    double shares = 1, sharers = 0;
    int64_t most = points;
    for (int other = 0; other < AXES; other++) {
        if (plan->box[other] != 0 || side_share(plan, other) == 0)
            continue;
        shares *= side_share(plan, other);
        sharers++;
        most /= other == axis ? 1 : filter_span(plan, other);
    }
    if (sharers <= 1)
        return most;
    double side = side_share(plan, axis) * pow((double)points / shares, 1 / sharers);
    return clamp_i64((int64_t)side, filter_span(plan, axis), most);
}

static void choose_box(fft_plan *plan, int64_t batch) {
    int64_t points = plan->size;
    plan->places = batch;
    for (int turn = 0; turn < AXES; turn++) {
        int axis = tightest_axis(plan);
        int64_t results = lattice_span(&plan->result.axis[axis]);
        int64_t overlap = filter_span(plan, axis) - 1;
        plan->boxes[axis] = ceil_div(results, fair_side(plan, axis, points) - overlap);
        plan->useful[axis] = ceil_div(results, plan->boxes[axis]);
        plan->box[axis] = plan->useful[axis] + overlap;
        plan->places = count_mul(plan->places, plan->boxes[axis]);
        points /= plan->box[axis];
    }
    const int64_t runs = plan->problem.pass == PASS_WEIGHT_GRAD ? 1 : batch;
    plan->paired_places = plan->places / runs;
    plan->pairs = runs * ceil_div(plan->paired_places, 2);
}

static int64_t spectrum_bytes(const fft_plan *plan) {
    return fft_signal_values(plan->size) * (int64_t)sizeof(real);
}

static double signal_vectors(const fft_plan *plan) {
    return (double)plan->size / LANES;
}

static void count_transforms(work_count *work, const fft_plan *plan, double count) {
    const double vectors = count * signal_vectors(plan),
                 levels = __builtin_ctzll((uint64_t)plan->size);
    const size_t bytes = (size_t)spectrum_bytes(plan);
    work->amount[WORK_FFT_BUTTERFLY] += vectors * levels;
    work->amount[WORK_FFT_SIGNAL] += count;
    /* A signal, a filter and the tables outgrow a cache at about a quarter of its size. */
    work->amount[WORK_FFT_SPILT] += vectors * levels *
                                    (bytes < L2_BYTES / 3   ? 0
                                     : bytes < L3_BYTES / 4 ? 1
                                                            : 3);
}

static void count_products(work_count *work, const fft_plan *plan, double count) {
    const double filters =
        (double)(plan->tile_reads * plan->tile_writes) * (double)spectrum_bytes(plan);
    work->amount[WORK_FFT_PRODUCT] += count * signal_vectors(plan);
    work->amount[WORK_L3_VECTOR] += filters > L2_BYTES ? 4 * count * signal_vectors(plan) : 0;
}

/* Gathering a pair of boxes and transforming them, or the reverse. */
static void count_pairs(work_count *work, const fft_plan *plan, const lattice *image,
                        double count) {
    const lattice_axis *row = &image->axis[AXIS_W];
    count_transforms(work, plan, count);
    work->amount[WORK_PATCH_ROW] += 2 * count * (double)(plan->box[AXIS_D] * plan->box[AXIS_H]);
    work->amount[WORK_FFT_MOVE] += 2 * count * signal_vectors(plan);
    if (plan->tile_groups > 1)
        work->amount[WORK_TRANSPOSE] += 2 * count * signal_vectors(plan);
    else if (row->stride != 1 || row->spacing != 1)
        work->amount[WORK_LONE_VALUE] += 2 * count * (double)plan->size / (double)row->spacing;
}

double fft_pair_cycles(const fft_plan *plan, const lattice *image) {
    work_count work = {0};
    count_pairs(&work, plan, image, 1);
    return work_cycles(&work, VEC_BYTES);
}

static bool rows_are_pixels(const lattice *image) {
    return image->channel == 1 && image->axis[AXIS_W].spacing == 1;
}

static void choose_channels(fft_plan *plan) {
    const bool side_by_side = plan->reads == 1 && plan->writes == 1 && plan->groups >= LANES &&
                              rows_are_pixels(&plan->source) && rows_are_pixels(&plan->result) &&
                              spectrum_bytes(plan) * LANES <= SIDE_BY_SIDE_BYTES;
    plan->tile_groups = side_by_side ? LANES : 1;
    int64_t spectra = max_i64(TILE_SPECTRA_BYTES / spectrum_bytes(plan), 4);
    if (plan->problem.pass == PASS_WEIGHT_GRAD) {
        plan->tile_reads = min_i64(plan->reads, (int64_t)sqrt((double)spectra));
        spectra /= plan->tile_reads;
    } else {
        plan->tile_reads = plan->reads;
        int64_t affordable = MAX_SPECTRA_BYTES / 16 / spectrum_bytes(plan) / plan->reads;
        spectra = clamp_i64(affordable, 1, spectra);
    }
    plan->tile_writes = min_i64(plan->writes, spectra);
}

static double channel_tiles(const fft_plan *plan) {
    return (double)plan->groups * (double)ceil_div(plan->reads, plan->tile_reads) *
           (double)ceil_div(plan->writes, plan->tile_writes);
}

/* Of this many pairs, each in one tile's channels. */
static work_count work_of_pairs(const fft_plan *plan, double count) {
    const double reads = (double)plan->tile_reads, writes = (double)plan->tile_writes;
    work_count work = {0};
    count_pairs(&work, plan, &plan->source, count * reads);
    count_pairs(&work, plan, &plan->result, count * writes);
    count_products(&work, plan, count * reads * writes);
    return work;
}

/* The tables, and preparing the filters or finishing them. */
static void count_setup(work_count *work, const fft_plan *plan) {
    const double times = plan->problem.pass == PASS_WEIGHT_GRAD ? (double)plan->pair_tiles : 1;
    const double filters =
        times * channel_tiles(plan) * (double)(plan->tile_reads * plan->tile_writes);
    count_transforms(work, plan, filters);
    work->amount[WORK_FFT_MOVE] += (2 * filters + 4) * signal_vectors(plan);
    work->amount[WORK_STAGE] += 3;
}

work_count fft_work(const fft_plan *plan) {
    work_count work = work_of_pairs(plan, (double)plan->pairs * channel_tiles(plan));
    count_setup(&work, plan);
    return work;
}

/* Returns its cycles, with more weight on those that few cores can share. */
static double choose_tiles(fft_plan *plan) {
    choose_channels(plan);
    const work_count one = work_of_pairs(plan, 1);
    const double pair = work_cycles(&one, VEC_BYTES),
                 all = pair * (double)plan->pairs * channel_tiles(plan);
    const double tile = fmin(fmax(all / WANTED_TILES, MIN_TILE_CYCLES), MAX_TILE_CYCLES);
    plan->tile_pairs = (int64_t)(tile / pair) / plan->tile_groups + 1;
    if (plan->problem.pass == PASS_WEIGHT_GRAD &&
        pair * (double)plan->tile_groups < MAX_TILE_CYCLES)
        plan->tile_pairs = clamp_i64(plan->tile_pairs, MIN_SUMMED_PAIRS, MAX_SUMMED_PAIRS);
    plan->pair_tiles = ceil_div(plan->pairs, plan->tile_pairs);
    work_count setup = {0};
    count_setup(&setup, plan);
    const bool shared = plan->groups > 1 || plan->problem.pass == PASS_WEIGHT_GRAD;
    return all + work_cycles(&setup, VEC_BYTES) * (shared ? 1 : SETUP_WEIGHT);
}

/* Measured on tones, constants and spikes, whose errors gather in a few results. A long sum of
 * equal spectra drifts on top of that. */
double fft_noise(const fft_plan *plan, double concentration) {
    const double levels = __builtin_ctzll((uint64_t)plan->size);
    const int64_t summed = plan->problem.pass == PASS_WEIGHT_GRAD
                               ? plan->tile_pairs
                               : min_i64(plan->reads, READS_IN_CHAIN);
    return (levels * (0.8 + 1.2 * concentration) + (double)summed / 4) * REAL(EPSILON) / 2;
}

bool fft_plan_make(fft_plan *plan, const conv_problem *problem) {
    const fft_plan grid = grid_of(problem);
    int64_t least = 1, size = max_i64(MIN_FFT_SIZE, WORD_BITS);
    for (int axis = 0; axis < AXES; axis++)
        least = count_mul(least, filter_span(&grid, axis));
    while (size < least && size <= MAX_FFT_SIZE)
        size *= 2;

    double best = INFINITY;
    for (int tried = 0; tried < SIZES_TRIED && size <= MAX_FFT_SIZE; tried++, size *= 2) {
        fft_plan trial = grid;
        trial.size = size;
        if (count_mul(spectrum_bytes(&trial), grid.reads) > MAX_SPECTRA_BYTES)
            break;
        choose_box(&trial, problem->batch);
        const double score = choose_tiles(&trial);
        if (score < best && trial.places <= MAX_POSITION / grid.groups / grid.writes) {
            best = score;
            *plan = trial;
        }
        if (trial.places == problem->batch)
            break;
    }
    return best <= fmax(MAX_CYCLES_FOR_A_FLOP * conv_flops(problem), AFFORDABLE_CYCLES);
}
