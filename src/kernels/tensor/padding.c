#include "kernels/tensor/padding.h"

#include "kernels/tensor/row.h"

enum { NO_ORIGIN = -1 };

static int64_t padded_size(const pad_axis *axis) {
    return axis->size + axis->before + axis->after;
}

shape pad_padded_shape(const pad_problem *problem) {
    shape padded = {.rank = problem->rank};
    for (int axis = 0; axis < problem->rank; axis++)
        padded.dim[axis] = padded_size(&problem->axis[axis]);
    return padded;
}

/* The input position of which a padded one is a copy. */
static int64_t origin(const pad_axis *axis, pad_mode mode, int64_t padded) {
    int64_t at = padded - axis->before, size = axis->size;
    if (at >= 0 && at < size)
        return at;
    switch (mode) {
    case PAD_REFLECT:
        return at < 0 ? -at : 2 * size - 2 - at;
    case PAD_SYMMETRIC:
        return at < 0 ? -at - 1 : 2 * size - 1 - at;
    case PAD_CIRCULAR:
        return at < 0 ? at + size : at - size;
    case PAD_REPLICATE:
        return at < 0 ? 0 : size - 1;
    default:
        return NO_ORIGIN;
    }
}

/* The part of `of` that is in `limits`; if none is, an empty range within `limits`. */
static range clip(range of, range limits) {
    int64_t begin = clamp_i64(of.begin, limits.begin, limits.end);
    return (range){begin, clamp_i64(of.end, begin, limits.end)};
}

static range shifted(range of, int64_t by) {
    return (range){of.begin + by, of.end + by};
}

/* Positions count from the input's first, and may pass the end of the padding. */
static range copies_outside(const pad_axis *axis, pad_mode mode, bool before, range inputs) {
    int64_t size = axis->size;
    range mirrored = {-inputs.end, -inputs.begin};
    switch (mode) {
    case PAD_REFLECT:
        return shifted(mirrored, before ? 1 : 2 * size - 1);
    case PAD_SYMMETRIC:
        return shifted(mirrored, before ? 0 : 2 * size);
    case PAD_CIRCULAR:
        return shifted(inputs, before ? -size : size);
    default:
        if (before)
            return (range){inputs.begin == 0 ? -axis->before : 0, 0};
        return (range){size, inputs.end == size ? size + axis->after : size};
    }
}

range pad_copies(const pad_axis *axis, pad_mode mode, pad_side side, range inputs) {
    if (side == SIDE_INSIDE)
        return clip(shifted(inputs, axis->before), (range){0, padded_size(axis)});
    if (mode == PAD_CONSTANT)
        return (range){0, 0};
    bool before = side == SIDE_BEFORE;
    range margin =
        before ? (range){0, axis->before} : (range){axis->before + axis->size, padded_size(axis)};
    return clip(shifted(copies_outside(axis, mode, before, inputs), axis->before), margin);
}

typedef struct {
    const pad_problem *problem;
    const void *input;
    void *target;
} fill_work;

/* The number of the input row that a run copies. */
static int64_t origin_row(const pad_problem *problem, const box_run *run) {
    int64_t number = 0;
    for (int axis = 0; axis < problem->rank - 1; axis++) {
        int64_t at = origin(&problem->axis[axis], problem->mode, run->at[axis]);
        if (at == NO_ORIGIN)
            return NO_ORIGIN;
        number = number * problem->axis[axis].size + at;
    }
    return number;
}

static void fill_run(const void *context, const box_run *run) {
    const fill_work *work = context;
    const pad_problem *problem = work->problem;
    const pad_axis *last = &problem->axis[problem->rank - 1];
    int64_t number = origin_row(problem, run), first = run->at[problem->rank - 1];
    range all = {first, first + run->count};
    range inside = clip(shifted((range){0, last->size}, last->before), all);
    const range parts[SIDES] = {inside, {all.begin, inside.begin}, {inside.end, all.end}};
    bool mirrors = problem->mode == PAD_REFLECT || problem->mode == PAD_SYMMETRIC;
    int64_t outside_stride = mirrors ? -1 : problem->mode == PAD_CIRCULAR;

    for (pad_side side = 0; side < SIDES; side++) {
        int64_t count = range_size(parts[side]);
        if (count == 0)
            continue;
        void *target =
            element_at(work->target, problem->dtype, run->offset + parts[side].begin - first);
        int64_t at = origin(last, problem->mode, parts[side].begin);
        if (number == NO_ORIGIN || at == NO_ORIGIN)
            row_fill(target, problem->dtype, problem->value, count);
        else
            row_copy(target,
                     (row){work->input, problem->dtype, number * last->size + at,
                           side == SIDE_INSIDE ? 1 : outside_stride},
                     count);
    }
}

void pad_fill(team *crew, const pad_problem *problem, const void *input, const box *part,
              void *target) {
    box_walk(crew, part, 1, fill_run, &(fill_work){problem, input, target});
}

typedef struct {
    const pad_problem *problem;
    const pad_folding *folding;
} fold_work;

/* Adds the copies of a run that lie in one block of the source, whose axes before `axis` are fixed.
 * It recurses once for each axis. */
// NOLINTNEXTLINE(misc-no-recursion)
static void add_copies(const fold_work *work, const box_run *run, int axis, int64_t block,
                       double *sums) {
    const pad_problem *problem = work->problem;
    const pad_axis *along = &problem->axis[axis];
    range held = work->folding->source_part.axis[axis];
    bool last = axis == problem->rank - 1;
    range inputs = {run->at[axis], run->at[axis] + (last ? run->count : 1)};
    int64_t base = block * range_size(held) - held.begin;
    row source = {work->folding->source, problem->dtype, base, 1};

    for (pad_side side = 0; side < SIDES; side++) {
        range copies = clip(pad_copies(along, problem->mode, side, inputs), held);
        for (int64_t at = copies.begin; at < copies.end; at++) {
            if (last)
                sums[origin(along, problem->mode, at) - inputs.begin] += row_value(source, at);
            else
                add_copies(work, run, axis + 1, base + at, sums);
        }
    }
}

static void fold_run(const void *context, const box_run *run) {
    const fold_work *work = context;
    dtype type = work->problem->dtype;
    void *target = element_at(work->folding->target, type, run->offset);
    double sums[MAX_RUN];
    row_fill(sums, DTYPE_F64, 0, run->count);
    if (work->folding->accumulate)
        row_accumulate(sums, (row){target, type, 0, 1}, 1, run->count);
    add_copies(work, run, 0, 0, sums);
    row_store(target, type, sums, run->count);
}

void pad_fold(team *crew, const pad_problem *problem, const pad_folding *folding) {
    int64_t cost = ceil_div(box_count(&folding->source_part), box_count(&folding->target_part));
    box_walk(crew, &folding->target_part, cost, fold_run, &(fold_work){problem, folding});
}
