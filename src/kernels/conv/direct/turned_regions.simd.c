/* A forward pass by regions, from a copy of the weights that has the output channels last. Where
 * the taps come last, each region would pick its few out of all the weights, a value at a time. */
#include "kernels/conv/direct/direct.h"
#include "kernels/conv/direct/plan.h"
#include "kernels/conv/regions.h"

/* Enough for 2048 channels to 512 through a 3x3 filter. */
#define MAX_TURNED_BYTES (40 * MIB)

/* A tile reads this many weights of each output channel, a few cache lines in a row. */
enum { TILE_TERMS = 4 * LINE_VALUES };

static int64_t all_columns(const conv_problem *problem) {
    return problem->groups * problem->out_channels;
}

static int64_t all_terms(const conv_problem *problem) {
    return problem->in_channels * conv_taps(problem);
}

static conv_problem turned(const conv_problem *problem) {
    conv_problem copy = *problem;
    int64_t pitch = odd_lines(all_columns(problem));
    for (int axis = AXES - 1; axis >= 0; pitch *= problem->axis[axis--].kernel)
        copy.weight.axis[axis] = pitch;
    copy.weight.in_channel = pitch;
    copy.weight.out_channel = 1;
    return copy;
}

static size_t turned_bytes(const conv_problem *problem) {
    return size_mul((size_t)count_mul(all_terms(problem), odd_lines(all_columns(problem))),
                    sizeof(real));
}

typedef struct {
    const conv_problem *problem;
    const real *weight;
    real *turned;
} turn_job;

static void turn_tile(const void *context, int64_t tile, int seat) {
    (void)seat;
    const turn_job *job = context;
    const range terms = range_piece(tile, TILE_TERMS, all_terms(job->problem));
    const matrix_map map = {.rows = range_size(terms),
                            .row_stride = 1,
                            .columns = all_columns(job->problem),
                            .column_stride = job->problem->weight.out_channel,
                            .width = odd_lines(all_columns(job->problem))};
    panel_gather_matrix(&map, job->weight + terms.begin, job->turned + terms.begin * map.width);
}

static void pack(const conv_problem *problem, const void *weight, void *packed,
                 const workspace *space) {
    team_run(space->team, ceil_div(all_terms(problem), TILE_TERMS), turn_tile,
             &(turn_job){problem, weight, packed});
}

static conv_packing packing(const conv_problem *problem) {
    return (conv_packing){.bytes = turned_bytes(problem)};
}

static bool supports(const conv_problem *problem) {
    return problem->pass == PASS_FORWARD && problem->out_channels >= LANES &&
           conv_filters_are_runs(problem) && turned_bytes(problem) <= MAX_TURNED_BYTES &&
           conv_regions_kernel.supports(problem);
}

static double cost(const conv_problem *problem) {
    const conv_problem copy = turned(problem);
    return conv_regions_kernel.cost(&copy) + (double)turned_bytes(problem) * CYCLES_TURNED_BYTE;
}

static scratch_size scratch(const conv_problem *problem) {
    const conv_problem copy = turned(problem);
    scratch_size size = conv_regions_kernel.scratch(&copy);
    size.shared = size_add(size.shared, turned_bytes(problem));
    return size;
}

static void run(const conv_problem *problem, const conv_operands *operands,
                const workspace *space) {
    if (!operands->packed)
        pack(problem, operands->weight, space->shared, space);
    const conv_problem copy = turned(problem);
    conv_operands given = *operands;
    given.weight = operands->packed ? (void *)operands->packed : space->shared;
    workspace rest = *space;
    rest.shared += turned_bytes(problem);
    conv_regions_kernel.run(&copy, &given, &rest);
}

const conv_kernel SIMD_NAME(direct_turned_regions) = {.name = "direct_turned_regions",
                                                      .algorithm = ALGORITHM_DIRECT,
                                                      .supports = supports,
                                                      .cost = cost,
                                                      .scratch = scratch,
                                                      .run = run,
                                                      .packing = packing,
                                                      .pack = pack};
