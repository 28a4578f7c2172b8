#include "kernels/conv/repair.h"

#include <limits.h>

#include "kernels/conv/part.h"

/* Each band packs the weights again, and sizing scratch visits them all, so there are few. */
enum { MAX_BANDS = 8 };

/* Bands cut the batch, and then the longest axis if the batch is small. */
typedef struct {
    int axis;
    int64_t length;
    int64_t band_items, band_length;
    int64_t bands_along, count;
} band_grid;

static int64_t written_length(const conv_problem *problem, int axis) {
    return problem->pass == PASS_INPUT_GRAD ? problem->axis[axis].in : problem->axis[axis].out;
}

static band_grid band_grid_of(const conv_problem *problem) {
    band_grid grid = {.axis = AXIS_D};
    for (int axis = AXIS_H; axis < AXES; axis++)
        if (written_length(problem, axis) > written_length(problem, grid.axis))
            grid.axis = axis;
    int64_t wanted = problem->pass == PASS_WEIGHT_GRAD ? 1 : MAX_BANDS;
    grid.length = written_length(problem, grid.axis);
    grid.band_items = ceil_div(problem->batch, wanted);
    int64_t bands_of_items = ceil_div(problem->batch, grid.band_items);
    grid.band_length = ceil_div(grid.length, wanted / bands_of_items);
    grid.bands_along = ceil_div(grid.length, grid.band_length);
    grid.count = bands_of_items * grid.bands_along;
    return grid;
}

static range band_items(const band_grid *grid, const conv_problem *problem, int64_t band) {
    return range_piece(band / grid->bands_along, grid->band_items, problem->batch);
}

static range band_positions(const band_grid *grid, int64_t band) {
    return range_piece(band % grid->bands_along, grid->band_length, grid->length);
}

static conv_part band_part(const band_grid *grid, const conv_problem *problem, int64_t band) {
    conv_part part = {.problem = *problem};
    conv_part_batch(&part, band_items(grid, problem, band));
    conv_part_positions(&part, grid->axis, band_positions(grid, band));
    return part;
}

static bool overlap(range a, range b) {
    return a.begin < b.end && b.begin < a.end;
}

void conv_damage_mark(conv_damage *damage, const conv_problem *problem, range items,
                      const range box[AXES]) {
    band_grid grid = band_grid_of(problem);
    for (int64_t band = 0; band < grid.count; band++)
        if (overlap(items, band_items(&grid, problem, band)) &&
            overlap(box[grid.axis], band_positions(&grid, band)))
            atomic_fetch_or(&damage->bands, 1U << band);
}

void conv_damage_mark_all(conv_damage *damage) {
    atomic_store(&damage->bands, UINT_MAX);
}

scratch_size conv_repair_scratch(const conv_problem *problem) {
    band_grid grid = band_grid_of(problem);
    scratch_size size = {0};
    for (int64_t band = 0; band < grid.count; band++) {
        conv_part part = band_part(&grid, problem, band);
        const conv_kernel *kernel = conv_choose(&part.problem, ALGORITHM_DIRECT);
        size = scratch_max(size, kernel->scratch(&part.problem));
    }
    return size;
}

void conv_repair(const conv_problem *problem, const conv_operands *operands,
                 const conv_damage *damage, const workspace *space) {
    band_grid grid = band_grid_of(problem);
    unsigned marked = atomic_load(&damage->bands);
    for (int64_t band = 0; band < grid.count; band++) {
        if (!(marked >> band & 1))
            continue;
        conv_part part = band_part(&grid, problem, band);
        conv_operands narrowed = conv_part_operands(&part, operands);
        conv_choose(&part.problem, ALGORITHM_DIRECT)->run(&part.problem, &narrowed, space);
    }
}
