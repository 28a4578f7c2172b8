#include "kernels/reduce/reduce.h"

#include <math.h>

#include "kernels/kernel_set.h"
#include "kernels/reduce/kernel.h"
#include "kernels/tensor/row.h"
#include "tensor/cast.h"

enum { TILE_VALUES = 1 << 16, MAX_WIDTH = 512, LEAST_RUN = 1024 };

typedef struct {
    int64_t size, input, output;
} loop;

/* Innermost first. There is at least one. */
typedef struct {
    int count;
    loop loops[MAX_RANK];
    int64_t size;
} loop_nest;

/* A unit of work is one part of the terms of one strip: up to `width` neighbouring results. */
typedef struct {
    const reduction_problem *problem;
    loop_nest kept, reduced;
    int64_t width, strips_in_row, strips, part_terms, parts, units_in_tile;
    const void *input;
    void *output;
    running_total *partials; /* By unit, if there are several parts. */
} reduction_plan;

static void add_loop(loop_nest *nest, loop next) {
    loop *last = &nest->loops[nest->count - 1];
    nest->size *= next.size;
    if (last->size == 1)
        *last = next;
    else if (next.input == last->input * last->size && next.output == last->output * last->size)
        last->size *= next.size;
    else
        nest->loops[nest->count++] = next;
}

static void list_loops(reduction_plan *self) {
    const reduction_problem *problem = self->problem;
    const axis_order order = order_of_strides(&problem->shape, &problem->input);
    self->kept = self->reduced = (loop_nest){1, {{1, 1, 1}}, 1};
    for (int place = problem->shape.rank - 1; place >= 0; place--) {
        const int axis = order.axis[place];
        const bool is_reduced = problem->axes >> axis & 1;
        if (problem->shape.dim[axis] != 1)
            add_loop(is_reduced ? &self->reduced : &self->kept,
                     (loop){problem->shape.dim[axis], problem->input.of[axis],
                            is_reduced ? 0 : problem->output.of[axis]});
    }
}

static reduction_plan plan(const reduction_problem *problem) {
    reduction_plan self = {.problem = problem};
    list_loops(&self);
    if (self.kept.size == 0)
        return self;
    const loop *across = &self.kept.loops[0], *run = &self.reduced.loops[0];
    const int64_t terms = max_i64(self.reduced.size, 1);
    const int64_t wanted = across->input == 1
                               ? MAX_WIDTH
                               : max_i64(TILE_VALUES / terms, LEAST_RUN / max_i64(run->size, 1));
    self.width = clamp_i64(wanted, 1, min_i64(across->size, MAX_WIDTH));
    self.strips_in_row = ceil_div(across->size, self.width);
    self.strips = self.kept.size / across->size * self.strips_in_row;
    self.parts = ceil_div(terms, TILE_VALUES / self.width);
    self.part_terms = ceil_div(terms, self.parts);
    self.units_in_tile = TILE_VALUES / max_i64(self.width * self.part_terms, MAX_WIDTH);
    return self;
}

scratch_size reduction_scratch(const reduction_problem *problem) {
    const reduction_plan self = plan(problem);
    const int64_t totals = self.parts > 1 ? self.strips * self.parts * self.width : 0;
    return (scratch_size){.shared = size_mul((size_t)totals, sizeof(running_total))};
}

/* The offsets of element `index`, and how many elements are left in its innermost loop. */
static loop locate(const loop_nest *nest, int64_t index) {
    loop found = {.size = nest->loops[0].size - index % nest->loops[0].size};
    for (const loop *each = nest->loops; index > 0; index /= each++->size) {
        found.input += index % each->size * each->input;
        found.output += index % each->size * each->output;
    }
    return found;
}

static loop strip_at(const reduction_plan *self, int64_t number) {
    loop strip = locate(&self->kept, number / self->strips_in_row * self->kept.loops[0].size +
                                         number % self->strips_in_row * self->width);
    strip.size = min_i64(strip.size, self->width);
    return strip;
}

static int64_t least_integer(dtype type) {
    const bool is_signed =
        type == DTYPE_I8 || type == DTYPE_I16 || type == DTYPE_I32 || type == DTYPE_I64;
    return is_signed ? (int64_t)(UINT64_MAX << (8 * dtype_size(type) - 1)) : 0;
}

static running_total identity(const reduction_problem *problem) {
    const reduction_kind kind = problem->kind;
    if (kind != REDUCTION_MAX && kind != REDUCTION_MIN)
        return (running_total){0};
    if (dtype_is_float(problem->dtype))
        return (running_total){kind == REDUCTION_MAX ? -INFINITY : INFINITY};
    const int64_t least = least_integer(problem->dtype);
    const int64_t most = least ? ~least : problem->dtype == DTYPE_U64 ? -1 : INT64_MAX;
    return (running_total){.integer = kind == REDUCTION_MAX ? least : most};
}

static running_total merge_integers(const reduction_problem *problem, int64_t a, int64_t b) {
    if (problem->kind == REDUCTION_SUM)
        return (running_total){.integer = (int64_t)((uint64_t)a + (uint64_t)b)};
    const bool is_less = problem->dtype == DTYPE_U64 ? (uint64_t)a < (uint64_t)b : a < b;
    return (running_total){.integer = is_less == (problem->kind == REDUCTION_MIN) ? a : b};
}

static running_total merge(const reduction_problem *problem, running_total a, running_total b) {
    const reduction_kind kind = problem->kind;
    if (!dtype_is_float(problem->dtype))
        return merge_integers(problem, a.integer, b.integer);
    if (kind == REDUCTION_MIN)
        return a.number <= b.number || isnan(a.number) ? a : b;
    if (kind == REDUCTION_MAX || (kind == REDUCTION_POWERS && isinf(problem->order)))
        return a.number >= b.number || isnan(a.number) ? a : b;
    return (running_total){a.number + b.number};
}

static running_total term_at(const reduction_problem *problem, const void *values, int64_t index) {
    running_total term;
    if (!dtype_is_float(problem->dtype)) {
        cast_values(&term.integer, DTYPE_I64, element_at(values, problem->dtype, index),
                    problem->dtype, 1);
        return term;
    }
    term.number = scalar_load(values, problem->dtype, index);
    if (problem->kind == REDUCTION_SQUARES)
        term.number *= term.number;
    else if (problem->kind == REDUCTION_POWERS)
        term.number = pow(fabs(term.number), isinf(problem->order) ? 1 : problem->order);
    return term;
}

static void accumulate(const reduction_problem *problem, const term_block *block,
                       running_total *totals) {
    if (dtype_is_float(problem->dtype) && !problem->reference && problem->kind < REDUCTION_POWERS) {
        kernels_for(problem->dtype)->reductions->accumulate(problem->kind, block, totals);
        return;
    }
    for (int64_t i = 0; i < block->results; i++)
        for (int64_t term = 0; term < block->terms; term++)
            totals[i] = merge(problem, totals[i],
                              term_at(problem, block->values,
                                      i * block->result_stride + term * block->term_stride));
}

static void finish_integer(const reduction_problem *problem, int64_t total, void *target) {
    const int64_t divisor = max_i64((int64_t)problem->divisor, 1);
    total = problem->dtype == DTYPE_U64 ? (int64_t)((uint64_t)total / (uint64_t)divisor)
                                        : total / divisor;
    cast_values(target, problem->result_dtype, &total, DTYPE_I64, 1);
}

static void finish(const reduction_plan *self, loop strip, running_total *totals) {
    const reduction_problem *problem = self->problem;
    const dtype type = problem->result_dtype;
    const int64_t stride = self->kept.loops[0].output;
    void *target = element_at(self->output, type, strip.output);
    if (!dtype_is_float(type)) {
        for (int64_t i = 0; i < strip.size; i++)
            finish_integer(problem, totals[i].integer, element_at(target, type, i * stride));
        return;
    }
    if (problem->kind == REDUCTION_SUM && problem->divisor != 1)
        for (int64_t i = 0; i < strip.size; i++)
            totals[i].number /= problem->divisor;
    else if (problem->kind == REDUCTION_SQUARES)
        for (int64_t i = 0; i < strip.size; i++)
            totals[i].number = sqrt(totals[i].number);
    else if (problem->kind == REDUCTION_POWERS && !isinf(problem->order))
        for (int64_t i = 0; i < strip.size; i++)
            totals[i].number = pow(totals[i].number, 1 / problem->order);
    for (int64_t i = 0; i < strip.size; i++)
        scalar_store(target, type, i * stride, totals[i].number);
}

static void run_unit(const reduction_plan *self, int64_t unit) {
    const loop strip = strip_at(self, unit / self->parts);
    _Alignas(CACHE_LINE) running_total own[MAX_WIDTH];
    running_total *totals = self->parts > 1 ? self->partials + unit * self->width : own;
    const running_total start = identity(self->problem);
    for (int64_t i = 0; i < strip.size; i++)
        totals[i] = start;
    for (range left = range_piece(unit % self->parts, self->part_terms, self->reduced.size);
         left.begin < left.end;) {
        const loop run = locate(&self->reduced, left.begin);
        const term_block block = {
            element_at(self->input, self->problem->dtype, strip.input + run.input), strip.size,
            self->kept.loops[0].input, min_i64(run.size, range_size(left)),
            self->reduced.loops[0].input};
        accumulate(self->problem, &block, totals);
        left.begin += block.terms;
    }
    if (self->parts == 1)
        finish(self, strip, totals);
}

static void run_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const reduction_plan *self = context;
    const range units = range_piece(tile, self->units_in_tile, self->strips * self->parts);
    for (int64_t unit = units.begin; unit < units.end; unit++)
        run_unit(self, unit);
}

static int64_t strips_in_tile(const reduction_plan *self) {
    return ceil_div(TILE_VALUES / 4, self->parts * self->width);
}

static void merge_parts(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const reduction_plan *self = context;
    const range strips = range_piece(tile, strips_in_tile(self), self->strips);
    for (int64_t number = strips.begin; number < strips.end; number++) {
        const loop strip = strip_at(self, number);
        running_total *totals = self->partials + number * self->parts * self->width;
        for (int64_t part = 1; part < self->parts; part++)
            for (int64_t i = 0; i < strip.size; i++)
                totals[i] = merge(self->problem, totals[i], totals[part * self->width + i]);
        finish(self, strip, totals);
    }
}

void reduction_run(const reduction_problem *problem, const void *input, void *output,
                   const workspace *space) {
    reduction_plan self = plan(problem);
    if (self.strips == 0)
        return;
    self.input = input;
    self.output = output;
    self.partials = (running_total *)space->shared;
    team_run(space->team, ceil_div(self.strips * self.parts, self.units_in_tile), run_tile, &self);
    if (self.parts > 1)
        team_run(space->team, ceil_div(self.strips, strips_in_tile(&self)), merge_parts, &self);
}
