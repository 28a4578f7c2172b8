/* Convolution as im2col or col2im around OpenBLAS, a cache-sized block at a time. */
#include "kernels/blas.h"
#include "kernels/kernel_set.h"
#include "kernels/simd/epilogue.h"
#include "kernels/tiling.h"

/* Three float32 matrices with these sides fill about 1 MiB, and take about a millisecond. */
enum { BLOCK_PIXELS = 256, BLOCK_CHANNELS = 128, BLOCK_DEPTH = 576 };
/* A long sum takes several rounds, so that no tile is long. In each, a tile adds this many blocks
 * to its totals. Those of the input gradient have one tap, and so are smaller. */
enum { BLOCKS_PER_ROUND = 4, TAP_BLOCKS_PER_ROUND = 16 };
/* Totals are float64, in which a long sum doesn't drift. This many tiles hold theirs at a time. */
enum { WAVE_TILES = 64 };

/* A block of the filter, as a matrix of output channels by (input channel, tap). */
typedef struct {
    int64_t group;
    range outs, ins, taps;
} filter_block;

/* Evenly spaced positions on each axis of an image, which make one row of a matrix. */
typedef struct {
    int64_t start[AXES], step[AXES], count[AXES];
    range inside[AXES];
} lattice;

/* How a pass is cut: each tile sums `blocks` products into a matrix of at most `values`. */
typedef struct {
    tile_function *function;
    int64_t tiles, values, blocks, per_round;
} gemm_work;

typedef struct {
    const conv_problem *problem;
    const conv_operands *operands;
    const workspace *space;
    int64_t outs, ins, taps; /* Of a full filter block. */
    image_tiling pixels;     /* Of one item each. */
    gemm_work work;
    range wave, round; /* The tiles that are running, and the blocks that they are summing. */
} gemm_job;

typedef struct {
    real *filter, *columns, *outputs, *sums;
} matrices;

static gemm_job job_of(const conv_problem *problem) {
    bool scatters = problem->pass == PASS_INPUT_GRAD;
    gemm_job task = {.problem = problem, .outs = min_i64(problem->out_channels, BLOCK_CHANNELS)};
    task.taps = scatters ? 1 : min_i64(conv_taps(problem), BLOCK_DEPTH);
    task.ins = min_i64(problem->in_channels, scatters ? BLOCK_CHANNELS : BLOCK_DEPTH / task.taps);
    image_box whole = {.items = {0, problem->batch}, .channels = {0, 1}};
    for (int axis = 0; axis < AXES; axis++)
        whole.axis[axis].end = scatters ? problem->axis[axis].in : problem->axis[axis].out;
    task.pixels = tiling_of(&whole, false, BLOCK_PIXELS, BLOCK_PIXELS);
    task.pixels.items = 1;
    return task;
}

static matrices matrices_in(arena *memory, const gemm_job *task) {
    size_t outs = (size_t)task->outs, depth = (size_t)(task->ins * task->taps);
    size_t row_bytes = (size_t)tiling_pixels(&task->pixels) * sizeof(real);
    matrices block;
    block.filter = arena_take(memory, outs * depth * sizeof(real));
    block.columns = arena_take(memory, depth * row_bytes);
    block.outputs = arena_take(memory, outs * row_bytes);
    block.sums = arena_take(memory, (size_t)task->ins * row_bytes);
    return block;
}

static matrices matrices_of_slot(const gemm_job *task, int worker_slot) {
    return matrices_in(&(arena){workspace_slot(task->space, worker_slot), 0}, task);
}

static int64_t block_depth(const filter_block *block) {
    return range_size(block->ins) * range_size(block->taps);
}

static image_point tap_at(const conv_problem *problem, int64_t tap) {
    const window_axis *axis = problem->axis;
    return image_point_at(tap, 1, (int64_t[]){axis[0].kernel, axis[1].kernel, axis[2].kernel});
}

static lattice lattice_of_box(const image_box *box) {
    lattice points;
    for (int axis = 0; axis < AXES; axis++) {
        points.start[axis] = box->axis[axis].begin;
        points.step[axis] = 1;
        points.count[axis] = range_size(box->axis[axis]);
        points.inside[axis] = (range){0, points.count[axis]};
    }
    return points;
}

/* The inputs that one tap meets from a box of outputs. */
static lattice lattice_of_tap(const conv_problem *problem, const image_box *outputs, int64_t tap) {
    lattice points = lattice_of_box(outputs);
    image_point at = tap_at(problem, tap);
    for (int axis = 0; axis < AXES; axis++) {
        const window_axis *window = &problem->axis[axis];
        points.start[axis] = window_position(window, points.start[axis], at.at[axis]);
        points.step[axis] = window->stride;
        points.inside[axis] =
            steps_inside(points.start[axis], window->stride, points.count[axis], window->in);
    }
    return points;
}

static int64_t lattice_size(const lattice *points) {
    return points->count[AXIS_D] * points->count[AXIS_H] * points->count[AXIS_W];
}

static int64_t lattice_offset(const lattice *points, const image_strides *strides, int64_t z,
                              int64_t y, int64_t x) {
    return image_offset(strides, 0, 0, points->start[AXIS_D] + z * points->step[AXIS_D],
                        points->start[AXIS_H] + y * points->step[AXIS_H],
                        points->start[AXIS_W] + x * points->step[AXIS_W]);
}

static void gather_row(real *restrict row, const real *plane, const image_strides *strides,
                       const lattice *points) {
    const range *inside = points->inside;
    int64_t width = range_size(inside[AXIS_W]);
    if (range_size(inside[AXIS_D]) * range_size(inside[AXIS_H]) * width < lattice_size(points))
        memset(row, 0, (size_t)lattice_size(points) * sizeof *row);
    int64_t step = width > 1 ? points->step[AXIS_W] * strides->axis[AXIS_W] : 1;
    for (int64_t z = inside[AXIS_D].begin; z < inside[AXIS_D].end && width > 0; z++) {
        for (int64_t y = inside[AXIS_H].begin; y < inside[AXIS_H].end; y++) {
            const real *from = plane + lattice_offset(points, strides, z, y, inside[AXIS_W].begin);
            real *to = row + (z * points->count[AXIS_H] + y) * points->count[AXIS_W] +
                       inside[AXIS_W].begin;
            if (step == 1)
                memcpy(to, from, (size_t)width * sizeof *to);
            else
                for (int64_t x = 0; x < width; x++)
                    to[x] = from[x * step];
        }
    }
}

static void im2col(real *columns, const gemm_job *task, const filter_block *block,
                   const image_box *outputs) {
    const conv_problem *problem = task->problem;
    int64_t first_channel = block->group * problem->in_channels + block->ins.begin;
    const real *image = (const real *)task->operands->input +
                        image_offset(&problem->input, outputs->items.begin, first_channel, 0, 0, 0);
    for (int64_t tap = 0; tap < range_size(block->taps); tap++) {
        lattice points = lattice_of_tap(problem, outputs, block->taps.begin + tap);
        for (int64_t in = 0; in < range_size(block->ins); in++)
            gather_row(columns + (in * range_size(block->taps) + tap) * box_pixels(outputs),
                       image + in * problem->input.channel, &problem->input, &points);
    }
}

/* Adds one tap's columns to `sums`, which holds a box of inputs for each channel. */
static void col2im(real *restrict sums, const real *columns, int64_t channels,
                   const image_box *inputs, lattice points) {
    int64_t size[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        size[axis] = range_size(inputs->axis[axis]);
        points.start[axis] -= inputs->axis[axis].begin;
    }
    image_strides strides = image_strides_dense(channels, size, false);
    for (int64_t channel = 0; channel < channels; channel++) {
        for (int64_t z = 0; z < points.count[AXIS_D]; z++) {
            for (int64_t y = 0; y < points.count[AXIS_H]; y++) {
                real *to =
                    sums + channel * strides.channel + lattice_offset(&points, &strides, z, y, 0);
                for (int64_t x = 0; x < points.count[AXIS_W]; x++)
                    to[x * points.step[AXIS_W]] += *columns++;
            }
        }
    }
}

static void gather_outputs(real *matrix, const gemm_job *task, const filter_block *block,
                           const image_box *outputs) {
    const image_strides *strides = &task->problem->output;
    lattice points = lattice_of_box(outputs);
    for (int64_t out = block->outs.begin; out < block->outs.end; out++) {
        int64_t channel = block->group * task->problem->out_channels + out;
        gather_row(matrix + (out - block->outs.begin) * box_pixels(outputs),
                   (const real *)task->operands->output +
                       image_offset(strides, outputs->items.begin, channel, 0, 0, 0),
                   strides, &points);
    }
}

typedef enum { FILTER_READ, FILTER_WRITE } filter_access;

static void move_filter(real *matrix, const gemm_job *task, const filter_block *block,
                        filter_access access) {
    const conv_problem *problem = task->problem;
    int64_t offsets[BLOCK_DEPTH], depth = block_depth(block), taps = range_size(block->taps);
    for (int64_t k = 0; k < depth; k++) {
        image_point tap = tap_at(problem, block->taps.begin + k % taps);
        offsets[k] = filter_offset(&problem->weight, block->group * problem->out_channels,
                                   block->ins.begin + k / taps, tap.at[0], tap.at[1], tap.at[2]);
    }
    for (int64_t out = block->outs.begin; out < block->outs.end; out++, matrix += depth) {
        real *weights = (real *)task->operands->weight + out * problem->weight.out_channel;
        for (int64_t k = 0; k < depth; k++) {
            if (access == FILTER_READ)
                matrix[k] = weights[offsets[k]];
            else
                weights[offsets[k]] = matrix[k];
        }
    }
}

static void store_image(const gemm_job *task, real *image, const image_strides *strides,
                        const image_box *box, const real *matrix) {
    const vec_epilogue after = vec_epilogue_of(&task->operands->epilogue);
    for (int64_t channel = box->channels.begin; channel < box->channels.end; channel++) {
        for (int64_t z = box->axis[AXIS_D].begin; z < box->axis[AXIS_D].end; z++) {
            for (int64_t y = box->axis[AXIS_H].begin; y < box->axis[AXIS_H].end; y++) {
                for (int64_t x = box->axis[AXIS_W].begin; x < box->axis[AXIS_W].end; x++) {
                    int64_t at = image_offset(strides, box->items.begin, channel, z, y, x);
                    epilogue_put(&after, image, at,
                                 *matrix++ + (after.bias ? after.bias[channel] : 0));
                }
            }
        }
    }
}

/* A matrix as it is stored, and whether a product takes its transpose. */
typedef struct {
    const real *data;
    int64_t rows, columns;
    bool transposed;
} dense;

static void multiply(real *product, bool accumulate, dense a, dense b) {
    int64_t columns = b.transposed ? b.rows : b.columns;
    blas_multiply(&(blas_product){.dtype = sizeof(real) == sizeof(double) ? DTYPE_F64 : DTYPE_F32,
                                  .rows = a.transposed ? a.columns : a.rows,
                                  .columns = columns,
                                  .depth = a.transposed ? a.rows : a.columns,
                                  .alpha = 1,
                                  .beta = accumulate,
                                  .a = {a.data, a.columns, a.transposed},
                                  .b = {b.data, b.columns, b.transposed},
                                  .c = product,
                                  .c_row_stride = columns});
}

/* Filter blocks count through taps, then input channels, output channels and groups. */
static int64_t depth_blocks(const gemm_job *task) {
    return ceil_div(conv_taps(task->problem), task->taps) *
           ceil_div(task->problem->in_channels, task->ins);
}

static int64_t out_blocks(const gemm_job *task) {
    return ceil_div(task->problem->out_channels, task->outs);
}

static filter_block filter_block_at(const gemm_job *task, int64_t index) {
    const conv_problem *problem = task->problem;
    int64_t tap_blocks = ceil_div(conv_taps(problem), task->taps);
    int64_t row = index / depth_blocks(task), column = index % depth_blocks(task);
    return (filter_block){
        .group = row / out_blocks(task),
        .outs = range_piece(row % out_blocks(task), task->outs, problem->out_channels),
        .ins = range_piece(column / tap_blocks, task->ins, problem->in_channels),
        .taps = range_piece(column % tap_blocks, task->taps, conv_taps(problem))};
}

static range channels_of(range within_group, int64_t group, int64_t group_size) {
    return (range){group * group_size + within_group.begin, group * group_size + within_group.end};
}

static bool has_rounds(const gemm_work *work) {
    return work->blocks > work->per_round;
}

/* Adds a round's sums to the tile's totals. After the last round it puts those in their place, and
 * returns true. */
static bool finish_round(const gemm_job *task, int64_t tile, real *sums, int64_t count) {
    if (!has_rounds(&task->work))
        return true;
    double *totals = (double *)task->space->shared + (tile - task->wave.begin) * task->work.values;
    if (task->round.begin == 0)
        memset(totals, 0, (size_t)count * sizeof *totals);
    for (int64_t i = 0; i < count; i++)
        totals[i] += sums[i];
    if (task->round.end < task->work.blocks)
        return false;
    for (int64_t i = 0; i < count; i++)
        sums[i] = (real)totals[i];
    return true;
}

static void forward_tile(const void *context, int64_t tile, int worker_slot) {
    const gemm_job *task = context;
    matrices m = matrices_of_slot(task, worker_slot);
    image_box outputs = tiling_box(&task->pixels, tile % tiling_count(&task->pixels));
    int64_t first = tile / tiling_count(&task->pixels) * depth_blocks(task);
    int64_t pixels = box_pixels(&outputs);
    for (int64_t i = task->round.begin; i < task->round.end; i++) {
        filter_block block = filter_block_at(task, first + i);
        int64_t depth = block_depth(&block);
        move_filter(m.filter, task, &block, FILTER_READ);
        im2col(m.columns, task, &block, &outputs);
        multiply(m.outputs, i > task->round.begin,
                 (dense){m.filter, range_size(block.outs), depth, false},
                 (dense){m.columns, depth, pixels, false});
    }
    filter_block row = filter_block_at(task, first);
    outputs.channels = channels_of(row.outs, row.group, task->problem->out_channels);
    if (finish_round(task, tile, m.outputs, range_size(row.outs) * pixels))
        store_image(task, task->operands->output, &task->problem->output, &outputs, m.outputs);
}

/* The outputs from which one tap meets a box of inputs. */
static image_box outputs_meeting(const conv_problem *problem, const image_box *inputs,
                                 int64_t tap) {
    image_box outputs = *inputs;
    image_point at = tap_at(problem, tap);
    for (int axis = 0; axis < AXES; axis++) {
        window_axis window = problem->axis[axis];
        window.pad += inputs->axis[axis].begin;
        window.in = range_size(inputs->axis[axis]);
        outputs.axis[axis] = window_outputs(&window, at.at[axis]);
    }
    return outputs;
}

/* A tile owns a box of inputs and takes one tap at a time, so no two tiles add to one value. */
static void input_grad_tile(const void *context, int64_t tile, int worker_slot) {
    const gemm_job *task = context;
    const conv_problem *problem = task->problem;
    matrices m = matrices_of_slot(task, worker_slot);
    image_box inputs = tiling_box(&task->pixels, tile % tiling_count(&task->pixels));
    int64_t column = tile / tiling_count(&task->pixels);
    int64_t in_blocks = ceil_div(problem->in_channels, task->ins);
    filter_block block = {.group = column / in_blocks,
                          .ins = range_piece(column % in_blocks, task->ins, problem->in_channels)};
    int64_t ins = range_size(block.ins);
    memset(m.sums, 0, (size_t)(ins * box_pixels(&inputs)) * sizeof(real));
    for (int64_t i = task->round.begin; i < task->round.end; i++) {
        int64_t tap = i / out_blocks(task);
        image_box outputs = outputs_meeting(problem, &inputs, tap);
        if (box_pixels(&outputs) == 0)
            continue;
        block.taps = (range){tap, tap + 1};
        block.outs = range_piece(i % out_blocks(task), task->outs, problem->out_channels);
        move_filter(m.filter, task, &block, FILTER_READ);
        gather_outputs(m.outputs, task, &block, &outputs);
        multiply(m.columns, false, (dense){m.filter, range_size(block.outs), ins, true},
                 (dense){m.outputs, range_size(block.outs), box_pixels(&outputs), false});
        col2im(m.sums, m.columns, ins, &inputs, lattice_of_tap(problem, &outputs, tap));
    }
    inputs.channels = channels_of(block.ins, block.group, problem->in_channels);
    if (finish_round(task, tile, m.sums, ins * box_pixels(&inputs)))
        store_image(task, task->operands->input, &problem->input, &inputs, m.sums);
}

static void weight_grad_tile(const void *context, int64_t tile, int worker_slot) {
    const gemm_job *task = context;
    matrices m = matrices_of_slot(task, worker_slot);
    filter_block block = filter_block_at(task, tile);
    for (int64_t i = task->round.begin; i < task->round.end; i++) {
        image_box outputs = tiling_box(&task->pixels, i);
        gather_outputs(m.outputs, task, &block, &outputs);
        im2col(m.columns, task, &block, &outputs);
        multiply(m.filter, i > task->round.begin,
                 (dense){m.outputs, range_size(block.outs), box_pixels(&outputs), false},
                 (dense){m.columns, block_depth(&block), box_pixels(&outputs), true});
    }
    int64_t count = range_size(block.outs) * block_depth(&block);
    if (!finish_round(task, tile, m.filter, count))
        return;
    move_filter(m.filter, task, &block, FILTER_WRITE);
}

static gemm_work work_of(const gemm_job *task) {
    const conv_problem *problem = task->problem;
    int64_t boxes = tiling_count(&task->pixels), pixels = tiling_pixels(&task->pixels);
    int64_t rows = problem->groups * out_blocks(task);
    if (problem->pass == PASS_FORWARD)
        return (gemm_work){forward_tile, rows * boxes, task->outs * pixels, depth_blocks(task),
                           BLOCKS_PER_ROUND};
    if (problem->pass == PASS_WEIGHT_GRAD)
        return (gemm_work){weight_grad_tile, rows * depth_blocks(task),
                           task->outs * task->ins * task->taps, boxes, BLOCKS_PER_ROUND};
    int64_t columns = problem->groups * ceil_div(problem->in_channels, task->ins);
    return (gemm_work){input_grad_tile, columns * boxes, task->ins * pixels,
                       conv_taps(problem) * out_blocks(task), TAP_BLOCKS_PER_ROUND};
}

static void tile_of_wave(const void *context, int64_t index, int worker_slot) {
    const gemm_job *task = context;
    task->work.function(task, task->wave.begin + index, worker_slot);
}

static void run_waves(gemm_job *task) {
    const gemm_work *work = &task->work;
    team *crew = task->space->team;
    int64_t wave_tiles = has_rounds(work) ? WAVE_TILES : work->tiles;
    for (int64_t wave = 0; wave * wave_tiles < work->tiles && !team_stopped(crew); wave++) {
        task->wave = range_piece(wave, wave_tiles, work->tiles);
        for (int64_t i = 0; i * work->per_round < work->blocks && !team_stopped(crew); i++) {
            task->round = range_piece(i, work->per_round, work->blocks);
            parallel_for(crew, range_size(task->wave), tile_of_wave, task);
        }
    }
}

static void run(const conv_plan *plan, const conv_operands *operands, const workspace *space) {
    gemm_job task = job_of(&plan->problem);
    task.work = work_of(&task);
    task.operands = operands;
    task.space = space;
    run_waves(&task);
}

static scratch_size scratch(const conv_problem *problem) {
    gemm_job task = job_of(problem);
    gemm_work work = work_of(&task);
    arena measured = {0};
    matrices_in(&measured, &task);
    int64_t totals = has_rounds(&work) ? min_i64(work.tiles, WAVE_TILES) * work.values : 0;
    return (scratch_size){.shared = (size_t)totals * sizeof(double), .per_slot = measured.used};
}

static bool make_plan(conv_plan *plan) {
    plan->scratch = scratch(&plan->problem);
    plan->work.amount[WORK_CYCLE] = plan->flops / 2 / LANES; /* Half of the processor's peak. */
    return true;
}

const conv_kernel SIMD_NAME(openblas_kernel) = {"openblas", ALGORITHM_GEMM, VEC_BYTES, make_plan,
                                                .run = run};
