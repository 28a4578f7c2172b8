/* Fully connected layers, whose one window is the whole image, for a few items. Reading the weights
 * is all the work, so each pass takes them in their own order and packs nothing. */
#include "kernels/conv/conv.h"
#include "kernels/gemm/gemm.h"
#include "kernels/simd/shuffle.h"
#include "kernels/tiling.h"

enum { MOST_ITEMS = 4, ROWS = 4, TILE_WEIGHTS = 1 << 15, TILE_TERMS = 2048 };

/* The weights are a matrix with a row for each output channel. */
typedef struct {
    const conv_problem *problem;
    const conv_operands *operands;
    int64_t terms, tile_size;
} gemv_job;

static real *weight_row(const gemv_job *job, int64_t row) {
    return (real *)job->operands->weight + row * job->problem->weight.out_channel;
}

static int64_t output_at(const gemv_job *job, int64_t item, int64_t row) {
    return image_offset(&job->problem->output, item, row, 0, 0, 0);
}

static int64_t input_at(const gemv_job *job, int64_t item) {
    return image_offset(&job->problem->input, item, 0, 0, 0, 0);
}

SPECIALIZED void add_products(vec sums[ROWS], const real *const rows[ROWS], const real *values,
                              int64_t at, int64_t count) {
    const vec value = vec_load_up_to(values + at, count);
    UNROLL
    for (int i = 0; i < ROWS; i++)
        sums[i] = vec_fma(vec_load_up_to(rows[i] + at, count), value, sums[i]);
}

/* Each lane's chain is at most GEMM_DEPTH long, which keeps flat data within the error bound. */
static void dot_rows(const real *const rows[ROWS], const real *values, int64_t terms,
                     double totals[ROWS]) {
    for (int64_t first = 0; first < terms; first += (int64_t)GEMM_DEPTH * LANES) {
        const int64_t end = min_i64(first + (int64_t)GEMM_DEPTH * LANES, terms);
        vec sums[ROWS] = {0};
        int64_t at = first;
        for (; at + LANES <= end; at += LANES)
            add_products(sums, rows, values, at, LANES);
        if (at < end)
            add_products(sums, rows, values, at, end - at);
        UNROLL
        for (int i = 0; i < ROWS; i++)
            totals[i] += vec_total(sums[i]);
    }
}

static void forward_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const gemv_job *job = context;
    const vec_epilogue after = vec_epilogue_of(&job->operands->epilogue);
    const range all = range_piece(tile, job->tile_size, job->problem->out_channels);
    for (int64_t first = all.begin; first < all.end; first += ROWS) {
        const real *rows[ROWS];
        for (int i = 0; i < ROWS; i++)
            rows[i] = weight_row(job, min_i64(first + i, all.end - 1));
        for (int64_t item = 0; item < job->problem->batch; item++) {
            double totals[ROWS] = {0};
            dot_rows(rows, (real *)job->operands->input + input_at(job, item), job->terms, totals);
            for (int64_t row = first; row < min_i64(first + ROWS, all.end); row++)
                epilogue_put(&after, job->operands->output, output_at(job, item, row),
                             (real)totals[row - first] + (after.bias ? after.bias[row] : 0));
        }
    }
}

/* Sets or adds to `count` values: the sum of `rows` runs, each times its factor. */
SPECIALIZED void add_scaled(real *to, bool adds, const real *const from[], const real factors[],
                            int64_t rows, int64_t count) {
    for (int64_t at = 0; at < count; at += LANES) {
        vec sum = adds ? vec_load(to + at) : vec_zero();
        for (int64_t i = 0; i < rows; i++)
            sum = vec_fma(vec_splat(factors[i]), vec_load_up_to(from[i] + at, count - at), sum);
        vec_store_up_to(to + at, sum, adds ? LANES : count - at);
    }
}

static void add_weight_rows(const gemv_job *job, range rows, range terms,
                            real sums[MOST_ITEMS][TILE_TERMS]) {
    for (int64_t first = rows.begin; first < rows.end; first += ROWS) {
        const int64_t count = min_i64(rows.end - first, ROWS);
        for (int64_t item = 0; item < job->problem->batch; item++) {
            const real *from[ROWS];
            real factors[ROWS];
            for (int64_t i = 0; i < count; i++) {
                from[i] = weight_row(job, first + i) + terms.begin;
                factors[i] = ((real *)job->operands->output)[output_at(job, item, first + i)];
            }
            if (count == ROWS)
                add_scaled(sums[item], true, from, factors, ROWS, range_size(terms));
            else
                add_scaled(sums[item], true, from, factors, count, range_size(terms));
        }
    }
}

static void input_grad_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const gemv_job *job = context;
    const conv_problem *problem = job->problem;
    const range terms = range_piece(tile, job->tile_size, job->terms);
    real sums[MOST_ITEMS][TILE_TERMS], totals[MOST_ITEMS][TILE_TERMS];
    memset(totals, 0, (size_t)problem->batch * sizeof totals[0]);
    for (int64_t block = 0; block < ceil_div(problem->out_channels, GEMM_DEPTH); block++) {
        memset(sums, 0, (size_t)problem->batch * sizeof sums[0]);
        add_weight_rows(job, range_piece(block, GEMM_DEPTH, problem->out_channels), terms, sums);
        for (int64_t item = 0; item < problem->batch; item++)
            add_scaled(totals[item], true, (const real *[]){sums[item]}, (real[]){1}, 1,
                       range_size(terms));
    }
    const vec_epilogue after = vec_epilogue_of(&job->operands->epilogue);
    const int64_t taps = conv_taps(problem);
    for (int64_t item = 0; item < problem->batch; item++)
        for (int64_t at = terms.begin; at < terms.end; at++)
            epilogue_put(&after, job->operands->input, input_at(job, item) + at,
                         totals[item][at - terms.begin] + (after.bias ? after.bias[at / taps] : 0));
}

static void weight_grad_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const gemv_job *job = context;
    const range rows = range_piece(tile, job->tile_size, job->problem->out_channels);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const real *from[MOST_ITEMS];
        real factors[MOST_ITEMS];
        for (int64_t item = 0; item < job->problem->batch; item++) {
            from[item] = (real *)job->operands->input + input_at(job, item);
            factors[item] = ((real *)job->operands->output)[output_at(job, item, row)];
        }
        add_scaled(weight_row(job, row), false, from, factors, job->problem->batch, job->terms);
    }
}

static void run(const conv_plan *plan, const conv_operands *operands, const workspace *space) {
    const conv_problem *problem = &plan->problem;
    gemv_job job = {problem, operands, .terms = problem->in_channels * conv_taps(problem)};
    if (problem->pass == PASS_INPUT_GRAD) {
        const int64_t tiles = round_up(ceil_div(job.terms, TILE_TERMS), 2);
        job.tile_size = round_up(ceil_div(job.terms, tiles), LANES);
        parallel_for(space->team, ceil_div(job.terms, job.tile_size), input_grad_tile, &job);
        return;
    }
    job.tile_size = round_up(ceil_div(TILE_WEIGHTS, job.terms), ROWS);
    parallel_for(space->team, ceil_div(problem->out_channels, job.tile_size),
                 problem->pass == PASS_FORWARD ? forward_tile : weight_grad_tile, &job);
}

/* Whether an item's values are one run, in the order of a filter's. */
static bool is_one_window(const conv_problem *problem) {
    int64_t step = 1;
    for (int axis = AXES - 1; axis >= 0; step *= problem->axis[axis--].in) {
        const window_axis *along = &problem->axis[axis];
        if (along->out != 1 || along->pad != 0 || along->in != along->kernel ||
            (along->in > 1 && (along->dilation != 1 || problem->input.axis[axis] != step)))
            return false;
    }
    return problem->input.channel == step && conv_filters_are_runs(problem);
}

static bool make_plan(conv_plan *plan) {
    /* These keep a tile short, and the input gradient's chain of blocks too. */
    enum { MOST_TERMS = 1 << 20, MOST_ROWS = 1 << 15 };
    const conv_problem *problem = &plan->problem;
    if (problem->groups > 1 || problem->batch > MOST_ITEMS || problem->out_channels > MOST_ROWS ||
        !is_one_window(problem) || problem->in_channels * conv_taps(problem) > MOST_TERMS)
        return false;
    if (problem->pass == PASS_FORWARD && (problem->hints & HINT_PACKED))
        return false; /* Implicit GEMM then reads them as fast, with no sums across lanes. */
    const double rows = (double)round_up(problem->out_channels, ROWS),
                 items = (double)problem->batch;
    const double vectors =
        rows * (double)ceil_div(problem->in_channels * conv_taps(problem), LANES);
    plan->work.amount[WORK_STAGE] = 1;
    plan->work.amount[WORK_L3_VECTOR] = vectors;
    plan->work.amount[WORK_GEMM_PRODUCT] = plan->work.amount[WORK_GEMM_OPERAND] = items * vectors;
    plan->work.amount[WORK_GEMM_TILE] = problem->pass == PASS_FORWARD ? items * rows : 0;
    plan->ignores_padding = true;
    return true;
}

const conv_kernel SIMD_NAME(gemv_kernel) = {"gemv", ALGORITHM_DIRECT, VEC_BYTES, make_plan,
                                            .run = run};
