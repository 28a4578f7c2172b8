/* A filter as it runs, and a strip of its columns, through which alone it touches the tensors. */
#ifndef CONVD_KERNELS_FILTER_STRIP_H
#define CONVD_KERNELS_FILTER_STRIP_H

#include "kernels/filter/filter.h"
#include "kernels/filter/rows.h"

enum { MAX_FLOAT32_TERMS = 512 }; /* A longer sum could pass the error bound. */

#define ALWAYS_INLINE static inline __attribute__((always_inline))

typedef struct {
    const filter_plan *plan;
    const filter_problem *problem;
    const filter_operands *operands;
    const row_kernels *kernels;
    const workspace *space;
    int64_t size;   /* Of a row's values. */
    int64_t origin; /* The offset of the output's value that the operands point at. */
    image_tiling tiles;
    const void *state; /* The method's own. */
} filter_job;

filter_job filter_job_of(const filter_plan *plan, const image_box *part,
                         const filter_operands *operands, const workspace *space);

/* Rows hold keys if the filter selects, and reals otherwise. */
static inline bool filter_selects(const filter_problem *problem) {
    return problem->kind >= FILTER_MAX;
}

static inline bool filter_interleaves(const filter_problem *problem) {
    return problem->output.axis[AXIS_W] != 1;
}

/* From the first tap of so many windows to the last. */
static inline int64_t filter_span(const window_axis *along, int64_t outputs) {
    return (outputs - 1) * along->stride + (along->kernel - 1) * along->dilation + 1;
}

static inline int64_t filter_taps(const filter_problem *problem) {
    const window_axis *axis = problem->axis;
    return count_mul(count_mul(axis[AXIS_D].kernel, axis[AXIS_H].kernel), axis[AXIS_W].kernel);
}

/* The positions that windows hold. Here and below, they count from the start of the padding. */
range filter_present(const filter_problem *problem, int axis);

static inline range filter_inputs(const window_axis *along, range outputs) {
    const int64_t first = outputs.begin * along->stride;
    return (range){first, first + filter_span(along, range_size(outputs))};
}

/* From one row to the next in scratch: an odd number of cache lines, with a block to spare. */
static inline size_t row_pitch(int64_t values, int64_t size) {
    return size_add(size_round_up(size_mul((size_t)values, (size_t)size), ROW_BLOCK),
                    ROW_BLOCK + CACHE_LINE);
}

static inline char *rows_take(arena *from, int64_t rows, size_t pitch) {
    return arena_take(from, size_mul((size_t)rows, pitch));
}

/* A row has `depth` channels of each pixel side by side. */
typedef struct {
    const filter_job *job;
    int64_t item, channel, depth;
    range columns;         /* That it reads. */
    range outputs;         /* That it writes. */
    range present, copied; /* The rest of what is present is zeros. */
    range inside;          /* These three count from the first that it reads. */
    int64_t *border;       /* The offset in a row of each value that is copied but not inside. */
    char *raw;
    bool has_nan; /* Among the keys that it has loaded. */
    int64_t work;
} filter_strip;

/* For up to so many values in a row that is read or written. */
filter_strip strip_take(arena *from, const filter_plan *plan, int64_t values);

void strip_open(filter_strip *self, const filter_job *job, range columns, range outputs,
                int64_t depth);

/* The same for a tile's windows. Gives its planes, each of which is a strip. */
image_box strip_open_tile(filter_strip *self, const filter_job *job, const image_box *tile);

/* The bytes in a row from one tap to the next. */
static inline int64_t strip_tap_step(const filter_strip *self) {
    return self->job->problem->axis[AXIS_W].dilation * self->depth * self->job->size;
}

/* Those of a row with a result at every column where a window could start. */
static inline int64_t strip_window_bytes(const filter_strip *self) {
    return range_size(self->columns) * self->depth * self->job->size -
           (self->job->problem->axis[AXIS_W].kernel - 1) * strip_tap_step(self);
}

/* An absent value is one that leaves a sum, a maximum or a minimum as it is. */
void strip_load(filter_strip *self, int64_t z, int64_t y, char *line);

/* It may overwrite `line`. */
void strip_store(const filter_strip *self, int64_t z, int64_t y, char *line);

/* Keeps those of such a row that are the outputs. */
void strip_decimate(const filter_strip *self, char *to, const char *from);

/* Counts bytes that a long tile has gone through, and says whether the job still runs. */
bool strip_goes_on(filter_strip *self, int64_t bytes);

static inline void count_clipped(atomic_size_t *total, int64_t count) {
    if (total && count > 0)
        atomic_fetch_add_explicit(total, (size_t)count, memory_order_relaxed);
}

/* Samples take 0 or an infinity, which saturates. */
void fill_values(char *to, dtype type, double value, int64_t count);

/* The methods. Each plans the tiles and the scratch that it needs. */
void separable_plan(filter_plan *plan);
void separable_run(filter_job *job);
void tap_list_plan(filter_plan *plan);
void tap_list_run(filter_job *job);
void ranks_plan(filter_plan *plan);
void ranks_run(filter_job *job);

/* Tiles for a method that keeps so many rows, and slices, at hand. */
image_tiling filter_tiles(const filter_plan *plan, int64_t rows);

#endif
