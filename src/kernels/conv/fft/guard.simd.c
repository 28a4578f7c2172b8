/* A pair that fails the quick checks is taken in rounds. Each transforms the values below a
 * ceiling, keeps the results that read one of the loudest of them, and lowers the ceiling to below
 * those, which no remaining result reads. A few loud values are instead left out, and their
 * products added at the end. A few results are instead summed directly. */
#include "kernels/conv/fft/guard.h"

#include "kernels/simd/shuffle.h"

/* Whole numbers are exact up to this. */
#define WHOLE_LIMIT (1 / UNIT_ROUNDOFF)

/* The most that a pair may spend: a share of summing it directly, and a number of rounds. */
#define DIRECT_SHARE 0.75
enum { MAX_ROUNDS = 64, CYCLES_PER_SCATTERED = 2, DOT_CHAIN = 256 * LANES };

static int64_t tap_count(const fft_guard *guard) {
    return conv_taps(&guard->plan->problem);
}

bool fft_guard_init(fft_guard *guard, const fft_plan *plan, const fft_tables *tables,
                    const filter_summary *filter) {
    *guard =
        (fft_guard){.plan = plan,
                    .tables = tables,
                    .filter = filter,
                    .taps = fft_overlap(plan, &plan->filter, &(grid_place){0}, plan->box),
                    .noise = fft_noise(plan, filter->all.concentration),
                    .allowed = transform_range(filter->all.least_magnitude,
                                               filter->all.most_magnitude, 16 * (double)plan->size),
                    .fractional_filter = !filter->all.may_be_whole};
    guard->least_ratio = guard->noise / LOCAL_ERROR;
    for (int axis = 0; axis < AXES; axis++) {
        const range live = filter->live[axis];
        const int64_t taps = plan->filter.axis[axis].count;
        const bool flipped = plan->problem.pass == PASS_INPUT_GRAD;
        guard->live[axis] = flipped ? (range){taps - live.end, taps - live.begin} : live;
        /* Where the source has gaps, each result meets only a share of the filter. */
        guard->least_ratio *= (double)min_i64(plan->source.axis[axis].spacing, taps);
    }
    return filter->all.finite && guard->allowed.most > 0 && guard->least_ratio < 1 &&
           range_size(filter->live[AXIS_W]) > 0;
}

/* To the nearest whole number, for magnitudes under a quarter of WHOLE_LIMIT. */
SPECIALIZED vec vec_round(vec value) {
    const vec shift = vec_splat((real)(0.75 * WHOLE_LIMIT));
    return value + shift - shift;
}

static bool all_whole(const real *values, int64_t count) {
    const vec all_whole_from = vec_splat((real)(WHOLE_LIMIT / 2));
    for (int64_t i = 0; i < count; i += LANES) {
        const vec size = vec_min(vec_abs(vec_load(values + i)), all_whole_from);
        if (vec_any(size + all_whole_from - all_whole_from != size))
            return false;
    }
    return true;
}

void fft_guard_watch_filter(fft_guard *guard, const real *box) {
    if (!guard->fractional_filter && !all_whole(box, guard->plan->size))
        guard->fractional_filter = true;
}

fft_guard_slot fft_guard_slot_take(arena *from, const fft_plan *plan) {
    fft_guard_slot worker_slot = {0};
    real *signals = fft_signals_take(from, plan->size, 2);
    if (signals) {
        worker_slot.source = fft_signal_at(signals, plan->size, 0);
        worker_slot.spare = fft_signal_at(signals, plan->size, 1);
    }
    worker_slot.wanted = bitmap_take(from, plan->size);
    worker_slot.pending = bitmap_take(from, plan->size);
    worker_slot.loud = bitmap_take(from, plan->size);
    worker_slot.chosen = bitmap_take(from, plan->size);
    return worker_slot;
}

static void want_row(bitmap wanted, int64_t first, int64_t count, int64_t step) {
    if (step == 1)
        bitmap_set_run(wanted, (uint64_t)first, (uint64_t)count);
    else
        for (int64_t x = 0; x < count; x++)
            bitmap_set_run(wanted, (uint64_t)(first + x * step), 1);
}

void fft_guard_begin_pair(const fft_plan *plan, fft_guard_slot *worker_slot,
                          const box_overlap results[2]) {
    bitmap_clear(worker_slot->wanted);
    for (int half = 0; half < 2; half++) {
        const range *elements = results[half].elements;
        const int64_t *step = results[half].box_step, first = half * plan->size + results[half].box;
        for (int64_t d = 0; d < range_size(elements[AXIS_D]); d++)
            for (int64_t h = 0; h < range_size(elements[AXIS_H]); h++)
                want_row(worker_slot->wanted, first + d * step[AXIS_D] + h * step[AXIS_H],
                         range_size(elements[AXIS_W]), step[AXIS_W]);
    }
}

static void watch_levels(const fft_guard *guard, fft_signal source, fft_levels *levels) {
    const int64_t size = guard->plan->size;
    vec least[2] = {0}, most[2] = {0}, probe[2] = {0};
    for (int64_t i = 0; i < size; i += 2 * (int64_t)LANES) {
        UNROLL
        for (int64_t j = 0; j < 2; j++) {
            const vec re = vec_load(source.re + i + j * LANES),
                      im = vec_load(source.im + i + j * LANES);
            least[j] = vec_min(least[j], vec_min(re, im));
            most[j] = vec_max(most[j], vec_max(re, im));
            probe[j] += re + im;
        }
    }
    const real below = vec_largest(-vec_min(least[0], least[1]));
    const real peak = (real)fmax(vec_largest(vec_max(most[0], most[1])), below);
    levels->peak =
        isnan(vec_total(probe[0] + probe[1])) ? INFINITY : (real)fmax(levels->peak, peak);
    levels->positive = levels->positive && below == 0;
    levels->whole = levels->whole && all_whole(source.re, size) && all_whole(source.im, size);
}

static void keep_larger(real *magnitudes, const real *values, int64_t count, bool first) {
    for (int64_t i = 0; i < count; i += LANES) {
        const vec size = vec_abs(vec_load(values + i));
        vec_store(magnitudes + i, first ? size : vec_max(size, vec_load(magnitudes + i)));
    }
}

static real loud_level(const fft_guard *guard, const fft_levels *levels) {
    return (real)(levels->peak * guard->least_ratio);
}

/* Takes in one source channel. After the last it sets `worker_slot->loud`, and returns true. */
static bool watch(const fft_guard *guard, fft_guard_slot *worker_slot, fft_signal source,
                  int64_t read, fft_levels *levels) {
    const fft_plan *plan = guard->plan;
    if (read == 0)
        *levels = (fft_levels){.whole = !guard->fractional_filter,
                               .positive = !guard->filter->all.negative};
    watch_levels(guard, source, levels);
    if (plan->reads > 1) {
        keep_larger(worker_slot->spare.re, source.re, plan->size, read == 0);
        keep_larger(worker_slot->spare.im, source.im, plan->size, read == 0);
    }
    if (read < plan->reads - 1)
        return false;
    bitmap_of_large(worker_slot->loud, plan->reads > 1 ? worker_slot->spare : source,
                    loud_level(guard, levels));
    return true;
}

/* From source points to the results that read one through these taps. */
static void spread_over(const fft_guard *guard, bitmap map, const range taps[AXES]) {
    int64_t first = 0;
    for (int axis = 0; axis < AXES; axis++) {
        first += taps[axis].begin * guard->taps.box_step[axis];
        bitmap_dilate(map, range_size(taps[axis]), guard->taps.box_step[axis]);
    }
    if (first > 0)
        bitmap_pull(map, first, false);
}

static double error_of(const fft_guard *guard, const fft_levels *levels, double filter_magnitude) {
    return guard->noise * levels->peak * filter_magnitude;
}

static bool rounds_to_exact(const fft_guard *guard, const fft_levels *levels) {
    return levels->whole && error_of(guard, levels, guard->filter->all.most_magnitude) < 0.5;
}

static bool is_all_zero(const fft_guard *guard, const fft_levels *levels) {
    return levels->peak == 0 || guard->filter->all.most_magnitude == 0;
}

bool fft_guard_admit(const fft_guard *guard, fft_guard_slot *worker_slot, fft_signal source,
                     int64_t read, fft_levels *levels) {
    if (!watch(guard, worker_slot, source, read, levels))
        return true;
    if (levels->peak >= guard->allowed.most)
        return false;
    if (is_all_zero(guard, levels) || rounds_to_exact(guard, levels))
        return true;
    spread_over(guard, worker_slot->loud, guard->live);
    return levels->peak >= guard->allowed.least &&
           bitmap_covers(worker_slot->loud, worker_slot->wanted);
}

/* The magnitude from which a result keeps the promises for whole and for positive data. */
static real least_result(const fft_guard *guard, const fft_convolution *one,
                         const fft_levels *levels) {
    const fft_plan *plan = guard->plan;
    double least = 0;
    if (levels->positive) {
        double sum = 0; /* The filter's is at the frequency zero. */
        for (int64_t read = 0; read < plan->reads; read++)
            sum += fft_signal_at(one->spectra, plan->size, read).re[0] * (double)plan->size;
        least = error_of(guard, levels, sum) / RELATIVE_ERROR;
    }
    if (levels->whole)
        least =
            fmax(least, WHOLE_LIMIT + error_of(guard, levels, guard->filter->all.most_magnitude));
    return (real)least;
}

static void round_signal(fft_signal signal, int64_t size) {
    for (int64_t i = 0; i < size; i += LANES) {
        vec_store(signal.re + i, vec_round(vec_load(signal.re + i)));
        vec_store(signal.im + i, vec_round(vec_load(signal.im + i)));
    }
}

bool fft_guard_accept(const fft_guard *guard, fft_guard_slot *worker_slot,
                      const fft_convolution *one, const fft_levels *levels, fft_signal results) {
    if (is_all_zero(guard, levels) || (!levels->whole && !levels->positive))
        return true;
    if (rounds_to_exact(guard, levels)) {
        round_signal(results, guard->plan->size);
        return true;
    }
    bitmap_of_large(worker_slot->chosen, results, least_result(guard, one, levels));
    return bitmap_covers(worker_slot->chosen, worker_slot->wanted);
}

typedef struct {
    const fft_guard *guard;
    fft_guard_slot *worker_slot;
    const fft_convolution *one;
    fft_signal results;
    real ceiling;  /* Values that are not below it count as zeros. */
    real outliers; /* Those that are not below this are added at the end. */
    double round_cycles, dot_cycles, cycles_left;
} rounds;

static real *point_of(fft_signal signal, int64_t size, int64_t bit) {
    return bit < size ? signal.re + bit : signal.im + bit - size;
}

static bool afford(rounds *self, double cycles) {
    self->cycles_left -= cycles;
    return self->cycles_left >= 0;
}

static void gather_read(const rounds *self, int64_t read) {
    const fft_plan *plan = self->guard->plan;
    fft_gather_pair(plan, self->worker_slot->source, &plan->source,
                    self->one->source + read * plan->source.channel, self->one->pair);
}

/* Returns how many values it left out. */
static int64_t gather_below_ceiling(const rounds *self, int64_t read) {
    const vec ceiling = vec_splat(self->ceiling);
    vec_int left_out = {0};
    gather_read(self, read);
    for (int half = 0; half < 2; half++) {
        real *values = half ? self->worker_slot->source.im : self->worker_slot->source.re;
        for (int64_t i = 0; i < self->guard->plan->size; i += LANES) {
            const vec value = vec_load(values + i);
            const vec_int below = vec_abs(value) < ceiling;
            left_out -= ~below;
            vec_store(values + i, vec_select(below, value, vec_zero()));
        }
    }
    return (int64_t)vec_total(__builtin_convertvector(left_out, vec));
}

static double scatter_cycles(const rounds *self, int64_t values) {
    return (double)values * (double)tap_count(self->guard) * CYCLES_PER_SCATTERED;
}

/* Leaves the pair's sum in `worker_slot->spare`. */
static void transform(const rounds *self) {
    const fft_plan *plan = self->guard->plan;
    const fft_guard_slot *worker_slot = self->worker_slot;
    for (int64_t read = 0; read < plan->reads; read++) {
        if (plan->reads > 1)
            gather_below_ceiling(self, read);
        fft_forward(self->guard->tables, worker_slot->source);
        fft_correlate(plan->size, worker_slot->spare, worker_slot->source,
                      fft_signal_at(self->one->spectra, plan->size, read), read > 0);
    }
    fft_inverse(self->guard->tables, worker_slot->spare);
}

/* Gives the chosen results their values, or zeros for NULL. */
static void settle_chosen(const rounds *self, const fft_signal *from) {
    const bitmap chosen = self->worker_slot->chosen;
    const int64_t size = self->guard->plan->size;
    const vec_int lane_bits = ((vec_int){0} + 1) << vec_lane_numbers();
    for (int64_t bit = 0; bit < 2 * size; bit += LANES) {
        const uint64_t bits =
            chosen.words[bit / WORD_BITS] >> bit % WORD_BITS & ((1U << LANES) - 1);
        real *to = point_of(self->results, size, bit);
        const vec value = from ? vec_load(point_of(*from, size, bit)) : vec_zero();
        vec_store(to, vec_select((lane_bits & (lane_int)bits) != 0, value, vec_load(to)));
    }
    bitmap_subtract(self->worker_slot->pending, chosen);
}

static void keep_trusted(const rounds *self, const fft_levels *levels) {
    const fft_guard *guard = self->guard;
    fft_guard_slot *worker_slot = self->worker_slot;
    if (rounds_to_exact(guard, levels)) {
        round_signal(worker_slot->spare, guard->plan->size);
        bitmap_copy(worker_slot->chosen, worker_slot->pending);
    } else {
        bitmap_copy(worker_slot->chosen, worker_slot->loud);
        spread_over(guard, worker_slot->chosen, guard->live);
        bitmap_intersect(worker_slot->chosen, worker_slot->pending);
        bitmap_keep_large(worker_slot->chosen, worker_slot->spare,
                          least_result(guard, self->one, levels));
    }
    settle_chosen(self, &worker_slot->spare);
}

static double dot(const fft_guard *guard, const real *source, const real *filter) {
    const box_overlap *taps = &guard->taps;
    const int64_t width = (range_size(taps->elements[AXIS_W]) - 1) * taps->box_step[AXIS_W] + 1;
    double total = 0;
    vec sums[2] = {0};
    for (int64_t d = 0, chain = 0; d < taps->elements[AXIS_D].end; d++) {
        for (int64_t h = 0; h < taps->elements[AXIS_H].end; h++) {
            const int64_t row = d * taps->box_step[AXIS_D] + h * taps->box_step[AXIS_H];
            for (int64_t x = 0; x < width; x += LANES) {
                const vec sum = vec_fma(vec_load_up_to(source + row + x, width - x),
                                        vec_load(filter + row + x), sums[0]);
                sums[0] = sums[1];
                sums[1] = sum;
                if ((chain += LANES) < DOT_CHAIN)
                    continue;
                total += vec_total(sums[0] + sums[1]);
                sums[0] = sums[1] = vec_zero();
                chain = 0;
            }
        }
    }
    return total + vec_total(sums[0] + sums[1]);
}

static void sum_chosen(const rounds *self) {
    const fft_plan *plan = self->guard->plan;
    const fft_guard_slot *worker_slot = self->worker_slot;
    settle_chosen(self, NULL);
    for (int64_t read = 0; read < plan->reads; read++) {
        gather_below_ceiling(self, read);
        fft_gather(plan, worker_slot->spare.re, self->one->weight + read * plan->weight_read,
                   &self->guard->taps);
        memset(worker_slot->spare.re + plan->size, 0, sizeof(vec));
        for (int64_t bit = 0; (bit = bitmap_next(worker_slot->chosen, bit)) >= 0; bit++)
            *point_of(self->results, plan->size, bit) += (real)dot(
                self->guard, point_of(worker_slot->source, plan->size, bit), worker_slot->spare.re);
    }
}

/* Sums the pending results that read a loud value, which the next round would lack, or else all of
 * them if that is quicker than another round. */
static bool sum_rest(rounds *self, bool all) {
    const fft_guard_slot *worker_slot = self->worker_slot;
    bitmap_copy(worker_slot->chosen, worker_slot->pending);
    if (!all &&
        (double)bitmap_population(worker_slot->pending) * self->dot_cycles > self->round_cycles) {
        spread_over(self->guard, worker_slot->loud, self->guard->taps.elements);
        bitmap_intersect(worker_slot->chosen, worker_slot->loud);
    }
    const int64_t count = bitmap_population(worker_slot->chosen);
    if (!afford(self, (double)count * self->dot_cycles))
        return false;
    if (count > 0)
        sum_chosen(self);
    return true;
}

static bool run_round(rounds *self) {
    const fft_guard *guard = self->guard;
    fft_levels levels = {0};
    int64_t left_out = 0;
    for (int64_t read = 0; read < guard->plan->reads; read++) {
        left_out += gather_below_ceiling(self, read);
        watch(guard, self->worker_slot, self->worker_slot->source, read, &levels);
    }
    const bool all_pending = self->ceiling == self->outliers;
    if (!afford(self, self->round_cycles / 4) ||
        (all_pending && scatter_cycles(self, left_out) > self->cycles_left))
        return false;
    if (is_all_zero(guard, &levels)) {
        bitmap_copy(self->worker_slot->chosen, self->worker_slot->pending);
        settle_chosen(self, NULL);
        return true;
    }
    if (levels.peak < guard->allowed.least)
        return sum_rest(self, true);
    const int64_t loud = bitmap_population(self->worker_slot->loud) * guard->plan->reads;
    if (all_pending && scatter_cycles(self, loud) < self->round_cycles) {
        self->ceiling = self->outliers = loud_level(guard, &levels);
        return true;
    }
    if (!afford(self, self->round_cycles))
        return false;
    transform(self);
    keep_trusted(self, &levels);
    const bool summed = sum_rest(self, false);
    self->ceiling = loud_level(guard, &levels);
    return summed;
}

/* What would fall before a row's start lands on points that are not results. */
static void scatter(const box_overlap *taps, const real *weight, real value, real *results,
                    int64_t at) {
    const int64_t width = range_size(taps->elements[AXIS_W]), step = taps->box_step[AXIS_W];
    for (int64_t row = 0; row < overlap_rows(taps); row++) {
        const row_start start = overlap_row(taps, row);
        for (int64_t x = 0; x < width && start.box + x * step <= at; x++)
            results[at - start.box - x * step] +=
                value * weight[start.tensor + x * taps->tensor_step[AXIS_W]];
    }
}

static void add_outliers(const rounds *self) {
    const fft_plan *plan = self->guard->plan;
    const vec outliers = vec_splat(self->outliers);
    for (int64_t read = 0; read < plan->reads; read++) {
        gather_read(self, read);
        for (int64_t bit = 0; bit < 2 * plan->size; bit += LANES) {
            const real *values = point_of(self->worker_slot->source, plan->size, bit);
            if (!vec_any(~(vec_abs(vec_load(values)) < outliers)))
                continue;
            for (int lane = 0; lane < LANES; lane++)
                if (!(fabs(values[lane]) < self->outliers))
                    scatter(&self->guard->taps, self->one->weight + read * plan->weight_read,
                            values[lane], bit < plan->size ? self->results.re : self->results.im,
                            bit % plan->size + lane);
        }
    }
}

bool fft_guard_recompute(const fft_guard *guard, fft_guard_slot *worker_slot,
                         const fft_convolution *one, fft_signal results) {
    const fft_plan *plan = guard->plan;
    const double reads = (double)plan->reads, rows = (double)overlap_rows(&guard->taps);
    const int64_t width = (plan->filter.axis[AXIS_W].count - 1) * guard->taps.box_step[AXIS_W] + 1;
    rounds self = {.guard = guard,
                   .worker_slot = worker_slot,
                   .one = one,
                   .results = results,
                   .ceiling = (real)guard->allowed.most,
                   .outliers = (real)guard->allowed.most,
                   .round_cycles = (reads + 1) * fft_pair_cycles(plan, &plan->source),
                   .dot_cycles = reads * (rows * (double)(2 * ceil_div(width, LANES) + 1) + 20)};
    const double channel_pairs = (double)plan->pairs * (double)(plan->groups * plan->writes);
    const double direct = conv_flops(&plan->problem) / 2 / LANES / channel_pairs;
    self.cycles_left = fmin(DIRECT_SHARE * direct, MAX_ROUNDS * self.round_cycles);
    bitmap_copy(worker_slot->pending, worker_slot->wanted);
    while (bitmap_next(worker_slot->pending, 0) >= 0)
        if (plan->reads > READS_IN_CHAIN || !run_round(&self))
            return false;
    add_outliers(&self);
    return true;
}
