#include "kernels/tensor/padding.h"

#include "kernels/tensor/row.h"

static int64_t padded_size(const pad_axis *axis) {
    return axis->size + axis->before + axis->after;
}

shape pad_padded_shape(const pad_problem *problem) {
    shape padded = {.rank = problem->rank};
    for (int axis = 0; axis < problem->rank; axis++)
        padded.dim[axis] = padded_size(&problem->axis[axis]);
    return padded;
}

int64_t pad_origin(int64_t size, pad_mode mode, int64_t at) {
    if (at >= 0 && at < size)
        return at;
    if (mode == PAD_CONSTANT)
        return PAD_NO_ORIGIN;
    if (mode == PAD_REPLICATE || size == 1)
        return at < 0 ? 0 : size - 1;
    if (mode == PAD_CIRCULAR)
        return floor_mod(at, size);
    const int64_t period = mode == PAD_REFLECT ? 2 * size - 2 : 2 * size;
    at = floor_mod(at, period);
    return at < size ? at : period - at - (mode == PAD_SYMMETRIC);
}

static int64_t origin(const pad_axis *axis, pad_mode mode, int64_t padded) {
    return pad_origin(axis->size, mode, padded - axis->before);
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

/* A problem whose trailing axes without padding, such as a photo's colours, are joined into pixels
 * of `width` values. That keeps the rows long. */
typedef struct {
    pad_problem problem;
    int64_t width;
} pixel_problem;

static bool can_join(const pad_problem *problem, int axis, const box *part) {
    const pad_axis *along = &problem->axis[axis];
    return along->before == 0 && along->after == 0 && range_size(part->axis[axis]) == along->size;
}

static pixel_problem join_pixels(const pad_problem *problem, const box *one, const box *other) {
    pixel_problem joined = {*problem, 1};
    for (int axis = problem->rank - 1; axis > 0; axis--) {
        if (!can_join(problem, axis, one) || !can_join(problem, axis, other))
            break;
        joined.width *= problem->axis[axis].size;
        joined.problem.rank = axis;
    }
    return joined;
}

static range values_of(range pixels, int64_t width) {
    return (range){pixels.begin * width, pixels.end * width};
}

/* The pixels that these values touch. */
static range pixels_of(range values, int64_t width) {
    return width == 1 ? values : (range){values.begin / width, ceil_div(values.end, width)};
}

/* The same elements in the joined problem, with the last axis counted in values. */
static box joined_box(const pixel_problem *joined, box part) {
    part.rank = joined->problem.rank;
    part.axis[part.rank - 1] = values_of(part.axis[part.rank - 1], joined->width);
    return part;
}

typedef struct {
    pixel_problem joined;
    const void *input;
    void *target;
} fill_work;

/* The number of the input row that a run copies. */
static int64_t origin_row(const pad_problem *problem, const box_run *run) {
    int64_t number = 0;
    for (int axis = 0; axis < problem->rank - 1; axis++) {
        int64_t at = origin(&problem->axis[axis], problem->mode, run->at[axis]);
        if (at == PAD_NO_ORIGIN)
            return PAD_NO_ORIGIN;
        number = number * problem->axis[axis].size + at;
    }
    return number;
}

/* Writes these values of a padded row, which all lie on one side of its input row. */
static void fill_margin(const pixel_problem *joined, const void *input, range values,
                        void *target) {
    const pad_problem *problem = &joined->problem;
    const pad_axis *last = &problem->axis[problem->rank - 1];
    dtype type = problem->dtype;
    pad_mode mode = problem->mode;
    int64_t width = joined->width;
    if (range_size(values) == 0)
        return;
    if (mode == PAD_CONSTANT) {
        row_fill(target, type, problem->value, range_size(values));
    } else if (width == 1) {
        int64_t step = mode == PAD_REFLECT || mode == PAD_SYMMETRIC ? -1 : mode == PAD_CIRCULAR;
        row_copy(target, (row){input, type, origin(last, mode, values.begin), step},
                 range_size(values));
    } else {
        range pixels = pixels_of(values, width);
        for (int64_t at = pixels.begin; at < pixels.end; at++) {
            range part = clip(values_of((range){at, at + 1}, width), values);
            int64_t start = part.begin + (origin(last, mode, at) - at) * width;
            row_copy(element_at(target, type, part.begin - values.begin),
                     (row){input, type, start, 1}, range_size(part));
        }
    }
}

static void fill_run(const void *context, const box_run *run) {
    const fill_work *work = context;
    const pad_problem *problem = &work->joined.problem;
    const pad_axis *last = &problem->axis[problem->rank - 1];
    dtype type = problem->dtype;
    void *target = element_at(work->target, type, run->offset);
    int64_t number = origin_row(problem, run), first = run->at[problem->rank - 1];
    if (number == PAD_NO_ORIGIN) {
        row_fill(target, type, problem->value, run->count);
        return;
    }
    range all = {first, first + run->count};
    range whole = values_of((range){last->before, last->before + last->size}, work->joined.width);
    range inside = clip(whole, all);
    const void *input = element_at(work->input, type, number * range_size(whole));
    fill_margin(&work->joined, input, (range){first, inside.begin}, target);
    if (range_size(inside) > 0)
        row_copy(element_at(target, type, inside.begin - first),
                 (row){input, type, inside.begin - whole.begin, 1}, range_size(inside));
    fill_margin(&work->joined, input, (range){inside.end, all.end},
                element_at(target, type, inside.end - first));
}

void pad_fill(team *crew, const pad_problem *problem, const void *input, const box *part,
              void *target) {
    fill_work work = {join_pixels(problem, part, part), input, target};
    box rows = joined_box(&work.joined, *part);
    box_walk(crew, &rows, 1, fill_run, &work);
}

typedef struct {
    pixel_problem joined;
    const pad_folding *folding;
} fold_work;

/* Adds the copies of these input values that lie in one row of the source. */
static void add_row_copies(const fold_work *work, range values, int64_t row_number, double *sums) {
    const pad_problem *problem = &work->joined.problem;
    const pad_axis *last = &problem->axis[problem->rank - 1];
    int64_t width = work->joined.width;
    range held = work->folding->source_part.axis[problem->rank - 1];
    int64_t base = (row_number * range_size(held) - held.begin) * width;
    row source = {work->folding->source, problem->dtype, 0, 1};

    range inside = clip(values_of(shifted(held, -last->before), width), values);
    source.start = base + last->before * width + inside.begin;
    if (range_size(inside) > 0)
        row_accumulate(sums + (inside.begin - values.begin), source, 1, range_size(inside));

    for (pad_side side = SIDE_BEFORE; side < SIDES; side++) {
        range copies = clip(pad_copies(last, problem->mode, side, pixels_of(values, width)), held);
        for (int64_t at = copies.begin; at < copies.end; at++) {
            int64_t pixel = origin(last, problem->mode, at);
            range part = clip(values_of((range){pixel, pixel + 1}, width), values);
            source.start = base + (at - pixel) * width;
            for (int64_t i = part.begin; i < part.end; i++)
                sums[i - values.begin] += row_value(source, i);
        }
    }
}

/* Adds the copies of a run that lie in one block of the source, whose axes before `axis` are fixed.
 * It recurses once for each axis. */
// NOLINTNEXTLINE(misc-no-recursion)
static void add_copies(const fold_work *work, const box_run *run, int axis, int64_t block,
                       double *sums) {
    const pad_problem *problem = &work->joined.problem;
    int64_t first = run->at[axis];
    if (axis == problem->rank - 1) {
        add_row_copies(work, (range){first, first + run->count}, block, sums);
        return;
    }
    const pad_axis *along = &problem->axis[axis];
    range held = work->folding->source_part.axis[axis];
    pad_side sides = along->before > 0 || along->after > 0 ? SIDES : SIDE_INSIDE + 1;
    for (pad_side side = 0; side < sides; side++) {
        range copies =
            clip(pad_copies(along, problem->mode, side, (range){first, first + 1}), held);
        for (int64_t at = copies.begin; at < copies.end; at++)
            add_copies(work, run, axis + 1, block * range_size(held) + at - held.begin, sums);
    }
}

static void fold_run(const void *context, const box_run *run) {
    const fold_work *work = context;
    dtype type = work->joined.problem.dtype;
    void *target = element_at(work->folding->target, type, run->offset);
    double sums[MAX_RUN];
    row_fill(sums, DTYPE_F64, 0, run->count);
    if (work->folding->accumulate)
        row_accumulate(sums, (row){target, type, 0, 1}, 1, run->count);
    add_copies(work, run, 0, 0, sums);
    row_store(target, type, sums, run->count);
}

void pad_fold(team *crew, const pad_problem *problem, const pad_folding *folding) {
    fold_work work = {join_pixels(problem, &folding->source_part, &folding->target_part), folding};
    int64_t cost = ceil_div(box_count(&folding->source_part), box_count(&folding->target_part));
    box rows = joined_box(&work.joined, folding->target_part);
    box_walk(crew, &rows, cost, fold_run, &work);
}
