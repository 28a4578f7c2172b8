/* The guard of a forward pass or an input gradient. It takes each pixel's largest magnitude over a
 * group's channels, and then asks of each band whether every window has a pixel that is loud
 * enough beside the loudest. */
#include "kernels/conv/guard/guard.h"
#include "kernels/conv/part.h"
#include "kernels/simd/epilogue.h"
#include "kernels/simd/shuffle.h"
#include "kernels/tiling.h"

enum { TILE_VALUES = 1 << 15, PIECE_PIXELS = 1024, PLANES_AT_ONCE = 4 };

typedef struct {
    const conv_problem *problem;
    bool forward;
    /* The source, as pieces of runs of evenly spaced pixels. */
    const real *source;
    const image_strides *strides;
    int64_t channels, size[AXES], pixels;
    int64_t runs[AXES], piece_pixels, run_pieces, pieces, tile_pieces;
    real *peaks; /* [item][group][pixel] */

    window_axis live[AXES]; /* With only the filter's live box. */
    const transform_noise *noise;
    magnitude_range allowed;
    double least_ratio; /* Of a window's largest magnitude to its band's. */
    conv_damage *damage;
    int64_t tile_bands;
} image_guard;

static image_guard describe_source(const conv_problem *problem) {
    const bool forward = problem->pass == PASS_FORWARD;
    image_guard self = {.problem = problem,
                        .forward = forward,
                        .strides = forward ? &problem->input : &problem->output,
                        .channels = forward ? problem->in_channels : problem->out_channels,
                        .pixels =
                            forward ? conv_input_pixels(problem) : conv_output_pixels(problem)};
    for (int axis = 0; axis < AXES; axis++)
        self.runs[axis] = self.size[axis] =
            forward ? problem->axis[axis].in : problem->axis[axis].out;
    const int64_t *steps = self.strides->axis;
    for (int axis = AXIS_H; axis >= AXIS_D && self.runs[AXIS_W] * steps[AXIS_W] == steps[axis];
         axis--) {
        self.runs[AXIS_W] *= self.runs[axis];
        self.runs[axis] = 1;
    }
    const int64_t most =
        steps[AXIS_W] == 1 ? PIECE_PIXELS : TILE_VALUES / self.channels / problem->groups;
    self.piece_pixels = equal_units(self.runs[AXIS_W], most, LANES);
    self.run_pieces = ceil_div(self.runs[AXIS_W], self.piece_pixels);
    self.pieces =
        problem->batch * self.runs[AXIS_D] * self.runs[AXIS_H] * self.run_pieces * problem->groups;
    self.tile_pieces = ceil_div(TILE_VALUES, self.piece_pixels * self.channels);
    return self;
}

SPECIALIZED vec watch_planes(const real *const planes[PLANES_AT_ONCE], int64_t at, int64_t left,
                             real *peaks) {
    vec peak = vec_load_up_to(peaks + at, left), sum = vec_zero();
    UNROLL
    for (int i = 0; i < PLANES_AT_ONCE; i++) {
        const vec size = vec_abs(vec_load_up_to(planes[i] + at, left));
        peak = vec_max(peak, size);
        sum += size;
    }
    vec_store_up_to(peaks + at, peak, left);
    return sum;
}

/* These two return a sum that is finite only if all the values are. */
static vec peaks_of_planes(const image_guard *self, const real *values, int64_t count,
                           real *peaks) {
    vec sum = vec_zero();
    memset(peaks, 0, (size_t)count * sizeof(real));
    for (int64_t first = 0; first < self->channels; first += PLANES_AT_ONCE) {
        const real *planes[PLANES_AT_ONCE];
        for (int i = 0; i < PLANES_AT_ONCE; i++)
            planes[i] = values + min_i64(first + i, self->channels - 1) * self->strides->channel;
        int64_t at = 0;
        for (; at + LANES <= count; at += LANES)
            sum += watch_planes(planes, at, LANES, peaks);
        if (at < count)
            sum += watch_planes(planes, at, count - at, peaks);
    }
    return sum;
}

static vec peaks_of_pixels(const image_guard *self, const real *values, int64_t count,
                           real *peaks) {
    const int64_t channels = self->channels, step = self->strides->axis[AXIS_W];
    const int64_t last = (channels - 1) / LANES * LANES;
    vec total = vec_zero();
    for (int64_t at = 0; at < count; at += LANES) {
        vec rows[LANES];
        for (int lane = 0; lane < LANES; lane++) {
            const real *pixel = values + min_i64(at + lane, count - 1) * step;
            vec peak = vec_abs(vec_load_first(pixel + last, channels - last)), sum = peak;
            for (int64_t channel = 0; channel < last; channel += LANES) {
                const vec size = vec_abs(vec_load(pixel + channel));
                peak = vec_max(peak, size);
                sum += size;
            }
            rows[lane] = peak;
            total += sum;
        }
        vec_store_up_to(peaks + at, vec_largest_of_each(rows), count - at);
    }
    return total;
}

static void measure_piece(const image_guard *self, int64_t piece) {
    const int64_t groups = self->problem->groups, group = piece % groups;
    const int64_t rows = self->runs[AXIS_D] * self->runs[AXIS_H];
    const int64_t run = piece / groups / self->run_pieces, item = run / rows, row = run % rows;
    const range pixels =
        range_piece(piece / groups % self->run_pieces, self->piece_pixels, self->runs[AXIS_W]);
    const real *values = self->source + image_offset(self->strides, item, group * self->channels,
                                                     row / self->runs[AXIS_H],
                                                     row % self->runs[AXIS_H], pixels.begin);
    real *peaks = self->peaks + (item * groups + group) * self->pixels + row * self->runs[AXIS_W] +
                  pixels.begin;
    const int64_t count = range_size(pixels);
    const vec sum = self->strides->axis[AXIS_W] == 1 ? peaks_of_planes(self, values, count, peaks)
                                                     : peaks_of_pixels(self, values, count, peaks);
    if (!isfinite(vec_total(sum))) /* A maximum loses NaN. */
        for (int64_t i = 0; i < count; i++)
            peaks[i] = INFINITY;
}

static void measure_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const image_guard *self = context;
    const range pieces = range_piece(tile, self->tile_pieces, self->pieces);
    for (int64_t piece = pieces.begin; piece < pieces.end; piece++)
        measure_piece(self, piece);
}

/* The source's positions that one result reads along an axis. */
typedef struct {
    int64_t first, count, step;
} samples;

static samples samples_of(const image_guard *self, int index, int64_t result) {
    const window_axis *axis = &self->live[index];
    if (self->forward) {
        const range taps = window_taps(axis, result);
        return (samples){window_position(axis, result, taps.begin), range_size(taps),
                         axis->dilation};
    }
    const window_meetings met = window_meetings_at(axis, result);
    return (samples){met.output, met.count, met.output_step};
}

/* Those of the other image that these positions of one image may meet, from first to last. */
static range span_of(const window_axis *axis, range positions, bool of_outputs) {
    if (!of_outputs)
        return window_outputs_over(axis, positions);
    const int64_t begin = clamp_i64(window_position(axis, positions.begin, 0), 0, axis->in);
    const int64_t last = window_position(axis, positions.end - 1, axis->kernel - 1);
    return (range){begin, clamp_i64(last + 1, begin, axis->in)};
}

static range results_that_read(const conv_problem *problem, int index) {
    const window_axis *axis = &problem->axis[index];
    const bool forward = problem->pass == PASS_FORWARD;
    return span_of(axis, (range){0, forward ? axis->in : axis->out}, !forward);
}

/* Only the ends of each phase can lack samples, unless the taps can step over the whole source. */
static bool all_have_samples(const image_guard *self, int axis, range results) {
    const window_axis *window = &self->live[axis];
    const bool steps_over = window->kernel > 1 && window->dilation > self->size[axis];
    const int64_t tried = min_i64(range_size(results), steps_over ? INT64_MAX : window->stride);
    for (int64_t i = 0; i < tried; i++)
        if (samples_of(self, axis, results.begin + i).count == 0 ||
            samples_of(self, axis, results.end - 1 - i).count == 0)
            return false;
    return true;
}

/* The source's rows that one row of results reads. */
typedef struct {
    const real *peaks;
    samples depth, height;
    real loud;
} row_windows;

static uint64_t loud_columns(const image_guard *self, const row_windows *rows, int64_t column,
                             int64_t count) {
    vec peak = vec_zero();
    for (int64_t z = 0; z < rows->depth.count; z++) {
        const int64_t slice = (rows->depth.first + z * rows->depth.step) * self->size[AXIS_H];
        for (int64_t y = 0; y < rows->height.count; y++) {
            const int64_t row = slice + rows->height.first + y * rows->height.step;
            peak = vec_max(peak,
                           vec_load_up_to(rows->peaks + row * self->size[AXIS_W] + column, count));
        }
    }
    return vec_at_least(peak, vec_splat(rows->loud));
}

static bool window_is_loud(const image_guard *self, const row_windows *rows, int64_t result) {
    const samples along = samples_of(self, AXIS_W, result);
    for (int64_t x = 0; x < along.count; x++)
        if (loud_columns(self, rows, along.first + x * along.step, 1) & 1)
            return true;
    return false;
}

/* A quiet window is made of quiet columns, which are rare, so only their windows are looked at. */
static bool row_is_loud(const image_guard *self, const row_windows *rows, range results) {
    const window_axis *axis = &self->live[AXIS_W];
    const range columns = span_of(axis, results, self->forward);
    for (int64_t first = columns.begin; first < columns.end; first += LANES) {
        const int64_t count = min_i64(columns.end - first, LANES);
        uint64_t quiet = ~loud_columns(self, rows, first, count) & ((UINT64_C(1) << count) - 1);
        for (; quiet; quiet &= quiet - 1) {
            const int64_t column = first + __builtin_ctzll(quiet);
            const range near = span_of(axis, (range){column, column + 1}, !self->forward);
            results.begin = max_i64(results.begin, near.begin);
            for (; results.begin < min_i64(near.end, results.end); results.begin++)
                if (!window_is_loud(self, rows, results.begin))
                    return false;
        }
    }
    return true;
}

static bool windows_are_loud(const image_guard *self, const real *peaks, const range box[AXES],
                             real loud) {
    row_windows rows = {.peaks = peaks, .loud = loud};
    for (int64_t d = box[AXIS_D].begin; d < box[AXIS_D].end; d++) {
        rows.depth = samples_of(self, AXIS_D, d);
        for (int64_t h = box[AXIS_H].begin; h < box[AXIS_H].end; h++) {
            rows.height = samples_of(self, AXIS_H, h);
            if (!row_is_loud(self, &rows, box[AXIS_W]))
                return false;
        }
    }
    return true;
}

static magnitude_range range_of(const real *values, int64_t count) {
    if (count == 0)
        return (magnitude_range){0, 0};
    vec least = vec_splat(values[0]), most = least;
    for (int64_t i = 0; i < count; i += LANES) {
        const vec_int present = vec_lane_numbers() < (lane_int)min_i64(count - i, LANES);
        const vec loaded = vec_load_up_to(values + i, count - i);
        least = vec_min(least, vec_select(present, loaded, least));
        most = vec_max(most, loaded);
    }
    return (magnitude_range){-vec_largest(-least), vec_largest(most)};
}

/* The pixels that the transform may mix into a band, which are one run. */
static range pixels_near(const image_guard *self, const range box[AXES]) {
    const int axis = self->damage->axis;
    const int64_t reach = self->noise->reach[axis];
    for (int outer = 0; outer < axis; outer++)
        if (self->size[outer] > 1)
            return (range){0, self->pixels};
    const range near = {box[axis].begin - reach, box[axis].end + reach};
    const range positions = span_of(&self->problem->axis[axis], near, self->forward);
    const int64_t step = self->pixels / self->size[axis];
    return (range){positions.begin * step, positions.end * step};
}

static bool band_is_safe(const image_guard *self, int64_t item, int64_t band) {
    range box[AXES];
    conv_band_box(self->damage, band, box);
    const range near = pixels_near(self, box);
    bool all_read = true;
    for (int axis = 0; axis < AXES; axis++) {
        const range reading = results_that_read(self->problem, axis);
        box[axis].begin = clamp_i64(reading.begin, box[axis].begin, box[axis].end);
        box[axis].end = clamp_i64(reading.end, box[axis].begin, box[axis].end);
        all_read = all_read && all_have_samples(self, axis, box[axis]);
    }
    for (int64_t group = 0; group < self->problem->groups; group++) {
        const real *peaks = self->peaks + (item * self->problem->groups + group) * self->pixels;
        const magnitude_range seen = range_of(peaks + near.begin, range_size(near));
        const real loud = (real)(seen.most * self->least_ratio);
        if (seen.most == 0)
            continue;
        if (!all_read || seen.most < self->allowed.least || seen.most >= self->allowed.most ||
            (seen.least < loud && !windows_are_loud(self, peaks, box, loud)))
            return false;
    }
    return true;
}

static void judge_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const image_guard *self = context;
    const int64_t bands = self->damage->bands;
    const range all = range_piece(tile, self->tile_bands, self->problem->batch * bands);
    for (int64_t index = all.begin; index < all.end; index++)
        if (!band_is_safe(self, index / bands, index % bands))
            conv_damage_mark_band(self->damage, index / bands, index % bands);
}

size_t guard_image_bytes(const conv_problem *problem) {
    const size_t images = size_mul((size_t)problem->batch, (size_t)problem->groups);
    const size_t peaks = size_mul(images, (size_t)describe_source(problem).pixels);
    return size_add(filter_summary_bytes(problem), size_mul(peaks, sizeof(real)));
}

/* False if the filter alone rules the transform out. */
static bool take_filter(image_guard *self, const filter_summary *filter) {
    const tensor_summary *all = &filter->all;
    const transform_noise *noise = self->noise;
    conv_part live = {.problem = *self->problem};
    for (int axis = 0; axis < AXES; axis++)
        conv_part_taps(&live, axis, filter->live[axis]);
    memcpy(self->live, live.problem.axis, sizeof self->live);
    self->allowed = transform_range(all->least_magnitude, all->most_magnitude, noise->spread);
    self->least_ratio = noise->share * (noise->of_2_norm ? all->concentration : 1) / LOCAL_ERROR;
    const bool promises_more = all->most_magnitude > 0 && (all->may_be_whole || !all->negative);
    return all->finite && !promises_more && self->least_ratio <= 1 && self->allowed.most > 0 &&
           range_size(filter->live[AXIS_W]) > 0;
}

void guard_image(const conv_problem *problem, const conv_operands *operands,
                 const filter_summary *filter, const transform_noise *noise, conv_damage *damage,
                 const workspace *space) {
    image_guard self = describe_source(problem);
    self.source = self.forward ? operands->input : operands->output;
    self.peaks = (real *)(space->shared + filter_summary_bytes(problem));
    self.noise = noise;
    self.damage = damage;
    self.tile_bands = ceil_div(TILE_VALUES, problem->groups * self.pixels / damage->bands + LANES);
    const tile_loop measuring = {ceil_div(self.pieces, self.tile_pieces), measure_tile, &self};
    const filter_summary summary =
        filter ? *filter : filter_summary_of(problem, operands->weight, measuring, space);
    damage->everywhere = !take_filter(&self, &summary);
    if (damage->everywhere)
        return;
    if (filter)
        parallel_for(space->team, measuring.tiles, measure_tile, &self);
    parallel_for(space->team, ceil_div(problem->batch * damage->bands, self.tile_bands), judge_tile,
                 &self);
}

static void clear_box(const image_box *box, real *image, const image_strides *strides,
                      const epilogue *after) {
    const vec_epilogue finish = vec_epilogue_of(after);
    const image_box pixels = box_of_first_channel(box);
    image_point pixel = box_first(&pixels);
    do {
        const int64_t offset = image_point_offset(strides, &pixel);
        for (int64_t channel = 0; channel < box->channels.end; channel++)
            epilogue_put(&finish, image, offset + channel * strides->channel,
                         finish.bias ? finish.bias[channel] : 0);
        epilogue_run_chain(after, image + offset, (pixel_rows){offset, 0, 1, 0, box->channels.end});
    } while (box_next(&pixels, &pixel, BY_VALUE));
}

typedef struct {
    const conv_problem *problem;
    const conv_operands *operands;
} unread_job;

static void clear_item(const void *context, int64_t item, int worker_slot) {
    (void)worker_slot;
    const unread_job *job = context;
    const conv_problem *problem = job->problem;
    const bool forward = problem->pass == PASS_FORWARD;
    const conv_extent result = conv_result_extent(problem);
    for (int edge = 0; edge < 2 * AXES; edge++) {
        image_box box = {
            {item, item + 1},
            {0, result.channels},
            {{0, result.size[AXIS_D]}, {0, result.size[AXIS_H]}, {0, result.size[AXIS_W]}}};
        const range reading = results_that_read(problem, edge / 2);
        box.axis[edge / 2] =
            edge % 2 ? (range){reading.end, result.size[edge / 2]} : (range){0, reading.begin};
        if (box_pixels(&box) > 0)
            clear_box(&box, forward ? job->operands->output : job->operands->input,
                      forward ? &problem->output : &problem->input, &job->operands->epilogue);
    }
}

void guard_clear_unread(const conv_problem *problem, const conv_operands *operands, team *crew) {
    const conv_extent result = conv_result_extent(problem);
    bool all_read = true;
    for (int axis = 0; axis < AXES; axis++)
        all_read &= range_size(results_that_read(problem, axis)) == result.size[axis];
    if (!all_read)
        parallel_for(crew, problem->batch, clear_item, &(unread_job){problem, operands});
}
