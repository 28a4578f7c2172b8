#include "kernels/filter/strip.h"

#include <math.h>
#include <string.h>

#include "kernels/simd/prefetch.h"
#include "kernels/tensor/row.h"
#include "sched/long_tile.h"

enum { ROWS_AHEAD = 2, BYTES_BETWEEN_CHECKS = 1 << 26 };

range filter_present(const filter_problem *problem, int axis) {
    const window_axis *along = &problem->axis[axis];
    return problem->has_mode ? (range){0, along->pad + along->in + problem->pad_after[axis]}
                             : (range){along->pad, along->pad + along->in};
}

filter_strip strip_take(arena *from, const filter_plan *plan, int64_t values) {
    const filter_problem *problem = &plan->problem;
    const int64_t padding = problem->axis[AXIS_W].pad + problem->pad_after[AXIS_W];
    const int64_t copies =
        problem->mode == PAD_CONSTANT ? 0 : min_i64(values, count_mul(padding, problem->channels));
    const size_t size =
        max_size(dtype_size(problem->input_dtype), dtype_size(problem->output_dtype));
    filter_strip strip = {.border = arena_take(from, (size_t)copies * sizeof(int64_t))};
    strip.raw = arena_take(from, size_mul((size_t)values, size));
    return strip;
}

static range part_within(range columns, range of) {
    const int64_t begin = clamp_i64(of.begin, columns.begin, columns.end);
    return (range){begin - columns.begin, clamp_i64(of.end, begin, columns.end) - columns.begin};
}

static int64_t origin_of(const filter_problem *problem, int axis, int64_t position) {
    const window_axis *along = &problem->axis[axis];
    return pad_origin(along->in, problem->mode, position - along->pad);
}

void strip_open(filter_strip *self, const filter_job *job, range columns, range outputs,
                int64_t depth) {
    const filter_problem *problem = job->problem;
    const window_axis *along = &problem->axis[AXIS_W];
    self->job = job;
    self->depth = depth;
    self->columns = columns;
    self->outputs = outputs;
    self->present = part_within(columns, filter_present(problem, AXIS_W));
    self->inside = part_within(columns, (range){along->pad, along->pad + along->in});
    self->copied = problem->mode == PAD_CONSTANT ? self->inside : self->present;
    const range sides[] = {{self->copied.begin, self->inside.begin},
                           {self->inside.end, self->copied.end}};
    int64_t *next = self->border;
    for (const range *side = sides; side < sides + COUNT_OF(sides); side++) {
        for (int64_t x = side->begin; x < side->end; x++) {
            const int64_t origin = origin_of(problem, AXIS_W, columns.begin + x);
            for (int64_t channel = 0; channel < depth; channel++)
                *next++ = image_offset(&problem->input, 0, channel, 0, 0, origin);
        }
    }
}

image_box strip_open_tile(filter_strip *self, const filter_job *job, const image_box *tile) {
    const bool interleaves = filter_interleaves(job->problem);
    const range outputs = tile->axis[AXIS_W];
    strip_open(self, job, filter_inputs(&job->problem->axis[AXIS_W], outputs), outputs,
               interleaves ? range_size(tile->channels) : 1);
    return interleaves ? box_of_first_channel(tile) : *tile;
}

void fill_values(char *to, dtype type, double value, int64_t count) {
    if (value == 0 || type == DTYPE_U8) {
        memset(to, value > 0 ? UINT8_MAX : 0, (size_t)count * dtype_size(type));
    } else if (dtype_is_float(type)) {
        row_fill(to, type, value, count);
    } else {
        const uint16_t extreme = (value > 0 ? 0xFFFF : 0) ^ (type == DTYPE_I16 ? 0x8000 : 0);
        for (int64_t i = 0; i < count; i++)
            ((uint16_t *)to)[i] = extreme;
    }
}

/* Fills all of `outer` but `inner`. */
static void fill_around(const filter_strip *self, char *line, range outer, range inner,
                        double value) {
    const int64_t pixel = self->depth * self->job->size;
    const range sides[] = {{outer.begin, inner.begin}, {inner.end, outer.end}};
    for (const range *side = sides; side < sides + COUNT_OF(sides); side++)
        if (side->begin < side->end)
            fill_values(line + side->begin * pixel, self->job->plan->row_type, value,
                        range_size(*side) * self->depth);
}

static pixel_steps steps_of(const image_strides *strides) {
    return (pixel_steps){strides->axis[AXIS_W], strides->channel};
}

static bool is_contiguous(pixel_steps steps, int64_t depth) {
    return steps.pixel == depth && (depth == 1 || steps.channel == 1);
}

static void take_values(const filter_job *job, char *to, const void *from, int64_t count) {
    if (job->problem->input_dtype == job->plan->row_type)
        memcpy(to, from, (size_t)(count * job->size));
    else
        job->kernels->widen(to, from, job->problem->input_dtype, count);
}

/* A strip's rows are too short, and too far apart, for the processor's own prefetching. GCC drops
 * a call to a function that only prefetches, so this must be inlined. */
ALWAYS_INLINE void prefetch_row(const char *start, int64_t rows_apart, int64_t bytes, bool writes) {
    for (int64_t line = 0; line < bytes && rows_apart > bytes; line += CACHE_LINE) {
        if (writes)
            __builtin_prefetch(bytes_after(start, ROWS_AHEAD * rows_apart + line), 1, 2);
        else
            __builtin_prefetch(bytes_after(start, ROWS_AHEAD * rows_apart + line), 0, 2);
    }
}

static void load_inside(const filter_strip *self, const char *source, char *line) {
    const filter_job *job = self->job;
    const filter_problem *problem = job->problem;
    const int64_t size = (int64_t)dtype_size(problem->input_dtype),
                  pixels = range_size(self->inside);
    const pixel_steps steps = steps_of(&problem->input);
    source +=
        (self->columns.begin + self->inside.begin - problem->axis[AXIS_W].pad) * steps.pixel * size;
    if (steps.pixel <= 4 * self->depth && problem->axis[AXIS_H].in > 1)
        prefetch_row(source, problem->input.axis[AXIS_H] * size, pixels * steps.pixel * size,
                     false);
    if (!is_contiguous(steps, self->depth)) {
        job->kernels->copy_pixels(self->raw, (pixel_steps){self->depth, 1}, source, steps, size,
                                  self->depth, pixels);
        source = self->raw;
    }
    take_values(job, line + self->inside.begin * self->depth * job->size, source,
                pixels * self->depth);
}

ALWAYS_INLINE void gather(char *to, const char *from, const int64_t *offsets, int64_t count,
                          int64_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * size, from + offsets[i] * size, (size_t)size);
}

static void load_border(const filter_strip *self, const char *source, char *line) {
    const int64_t before = (self->inside.begin - self->copied.begin) * self->depth,
                  after = (self->copied.end - self->inside.end) * self->depth;
    const int64_t size = (int64_t)dtype_size(self->job->problem->input_dtype),
                  pixel = self->depth * self->job->size;
    if (size == 1)
        gather(self->raw, source, self->border, before + after, 1);
    else if (size == 2)
        gather(self->raw, source, self->border, before + after, 2);
    else if (size == 4)
        gather(self->raw, source, self->border, before + after, 4);
    else
        gather(self->raw, source, self->border, before + after, 8);
    if (before > 0)
        take_values(self->job, line + self->copied.begin * pixel, self->raw, before);
    if (after > 0)
        take_values(self->job, line + self->inside.end * pixel, self->raw + before * size, after);
}

static bool holds(range of, int64_t position) {
    return position >= of.begin && position < of.end;
}

static key_order order_of(const filter_job *job) {
    return (key_order){job->plan->row_type, job->problem->kind == FILTER_MIN};
}

void strip_load(filter_strip *self, int64_t z, int64_t y, char *line) {
    const filter_job *job = self->job;
    const filter_problem *problem = job->problem;
    const range all = {0, range_size(self->columns)};
    range present = {0, 0}, copied = {0, 0};
    if (holds(filter_present(problem, AXIS_D), z) && holds(filter_present(problem, AXIS_H), y)) {
        present = self->present;
        copied.begin = copied.end = present.begin;
        z = origin_of(problem, AXIS_D, z);
        y = origin_of(problem, AXIS_H, y);
        copied = z == PAD_NO_ORIGIN || y == PAD_NO_ORIGIN ? copied : self->copied;
    }
    if (range_size(copied) > 0) {
        const char *source =
            element_at(job->operands->input, problem->input_dtype,
                       image_offset(&problem->input, self->item, self->channel, z, y, 0));
        if (range_size(self->inside) > 0)
            load_inside(self, source, line);
        load_border(self, source, line);
    }
    fill_around(self, line, present, copied, 0);
    fill_around(self, line, all, present,
                problem->kind == FILTER_MIN ? INFINITY
                : filter_selects(problem)   ? -INFINITY
                                            : 0);
    if (filter_selects(problem))
        self->has_nan |= job->kernels->to_keys(line, order_of(job), all.end * self->depth);
}

void strip_store(const filter_strip *self, int64_t z, int64_t y, char *line) {
    const filter_job *job = self->job;
    const filter_problem *problem = job->problem;
    const dtype type = problem->output_dtype;
    const int64_t size = (int64_t)dtype_size(type), count = range_size(self->outputs) * self->depth;
    const pixel_steps steps = steps_of(&problem->output);
    char *target = element_at(
        job->operands->output, type,
        image_offset(&problem->output, self->item, self->channel, z, y, self->outputs.begin) -
            job->origin);
    if (filter_selects(problem))
        job->kernels->from_keys(line, order_of(job), count);
    const bool narrows = type != job->plan->row_type;
    if (!is_contiguous(steps, self->depth)) {
        if (narrows)
            count_clipped(job->operands->clipped,
                          job->kernels->narrow(self->raw, type, line, count));
        job->kernels->copy_pixels(target, steps, narrows ? self->raw : line,
                                  (pixel_steps){self->depth, 1}, size, self->depth,
                                  range_size(self->outputs));
    } else {
        if (problem->axis[AXIS_H].out > 1)
            prefetch_row(target, problem->output.axis[AXIS_H] * size, count * size, true);
        if (narrows)
            count_clipped(job->operands->clipped, job->kernels->narrow(target, type, line, count));
        else
            memcpy(target, line, (size_t)(count * size));
    }
}

void strip_decimate(const filter_strip *self, char *to, const char *from) {
    const filter_job *job = self->job;
    job->kernels->copy_pixels(to, (pixel_steps){self->depth, 1}, from,
                              (pixel_steps){self->depth * job->problem->axis[AXIS_W].stride, 1},
                              job->size, self->depth, range_size(self->outputs));
}

bool strip_goes_on(filter_strip *self, int64_t bytes) {
    if ((self->work += bytes) < BYTES_BETWEEN_CHECKS)
        return true;
    if (!team_still_wanted(self->job->space->team))
        return false;
    self->work = 0;
    return true;
}
