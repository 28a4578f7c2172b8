/* The weight gradient as an implicit GEMM: a filter's terms by its columns, summed over pixels. The
 * result is cut into blocks. Where those are few, the pixels are cut into segments too (split-K),
 * whose sums are added in order at the end. */
#include "kernels/conv/igemm/igemm.h"
#include "kernels/gemm/sparse.h"

enum {
    BOX_PIXELS = GEMM_DEPTH / 2,
    BLOCK_TERMS = 384,
    BLOCK_COLUMNS = 128,
    /* A tile has between these many products of vectors, and between them a job is cut into about
     * WANTED_TILES. Longer sums take several rounds, which also keeps their chains short. */
    LEAST_TILE_PRODUCTS = 1 << 17,
    MOST_TILE_PRODUCTS = 1 << 22,
    WANTED_TILES = 16,
    MOST_TILE_BOXES = 256,
    MOST_ROUNDS = 1024
};

typedef struct {
    conv_view view;
    box_grid boxes;
    depth_blocks terms;
    int64_t pixels, rows; /* The most in a box, and terms in a block. */
    int64_t columns, column_blocks, pitch;
    int64_t blocks, segments, rounds;
    bool skips_zeros; /* Of the source, which takes a patch with its pixels adjacent. */
} gradient_plan;

typedef struct {
    const gradient_plan *plan;
    const workspace *space;
    const real *source, *target;
    real *weight, *partials; /* [block][segment] */
    int64_t round;
} gradient_job;

typedef struct {
    real *patch, *panel, *sums, *partial;
    uint64_t *masks;
    patch_run *runs;
    gemm_step *steps;
    int64_t *pixels, *target_pixels, *taps, *sum_taps, *patch_rows, *sum_rows, *columns;
} tile_memory;

static int64_t block_sums(const gradient_plan *plan) {
    return plan->rows * plan->pitch;
}

static bool has_partials(const gradient_plan *plan) {
    return plan->segments > 1 || plan->rounds > 1;
}

static tile_memory lay_out(const gradient_plan *plan, arena *from) {
    const int64_t taps = plan->rows / plan->terms.channels;
    tile_memory memory;
    memory.steps = arena_take(from, (size_t)plan->pixels * sizeof(gemm_step));
    memory.pixels = take_offsets(from, plan->pixels);
    memory.target_pixels = take_offsets(from, plan->pixels);
    memory.taps = take_offsets(from, taps);
    memory.sum_taps = take_offsets(from, taps);
    memory.patch_rows = take_offsets(from, plan->rows);
    memory.sum_rows = take_offsets(from, plan->rows);
    memory.columns = take_offsets(from, plan->columns);
    memory.panel = take_reals(from, plan->pixels * (plan->skips_zeros ? SPARSE_WIDTH : GEMM_WIDTH));
    const int64_t sparse_rows = plan->skips_zeros ? plan->rows + 1 : 0;
    memory.partial = take_reals(from, sparse_rows * SPARSE_WIDTH);
    memory.masks =
        arena_take(from, (size_t)gemm_mask_count(sparse_rows, plan->pixels) * sizeof(uint64_t));
    memory.sums = take_reals(from, block_sums(plan));
    memory.patch = take_reals(from, patch_capacity(plan->pixels, plan->rows));
    memory.runs = arena_take(from, (size_t)(plan->pixels / plan->boxes.size[DIM_W] * taps) *
                                       sizeof(patch_run));
    return memory;
}

/* Its sums are [channel][tap][column]. */
typedef struct {
    int64_t group;
    range channels, columns;
    dim_box taps;
} result_block;

static result_block block_at(const gradient_plan *plan, int64_t index) {
    result_block block;
    block.columns = range_piece(index % plan->column_blocks, plan->columns, plan->view.columns);
    index /= plan->column_blocks;
    block.taps = box_grid_piece(&plan->terms.taps, index % plan->terms.taps.count);
    index /= plan->terms.taps.count;
    block.channels =
        range_piece(index % plan->terms.channel_blocks, plan->terms.channels, plan->view.channels);
    block.group = index / plan->terms.channel_blocks;
    return block;
}

static void spread_over_channels(int64_t *rows, const int64_t *taps, int64_t count,
                                 int64_t channels, int64_t pitch, int64_t first) {
    for (int64_t channel = 0; channel < channels; channel++)
        for (int64_t tap = 0; tap < count; tap++)
            *rows++ = first + channel * pitch + taps[tap];
}

/* The rows of the taps that are live in this box, in the patch and among the block's sums. */
static void list_rows(const gradient_plan *plan, const result_block *block, const patch *source,
                      const dim_box *live, const tile_memory *memory) {
    int64_t strides[DIMS] = {0}, pitch = plan->pitch;
    for (int dim = DIM_W; dim >= DIM_D; pitch *= range_size(block->taps.dim[dim--]))
        strides[dim] = pitch;
    const int64_t first = dim_box_start(live, strides) - dim_box_start(&block->taps, strides);
    const int64_t taps = dim_box_count(live), channels = range_size(block->channels);
    patch_tap_offsets(source, live, memory->taps);
    dim_box_offsets(live, strides, memory->sum_taps);
    spread_over_channels(memory->patch_rows, memory->taps, taps, channels, source->channel_pitch,
                         0);
    spread_over_channels(memory->sum_rows, memory->sum_taps, taps, channels, pitch, first);
}

static dim_box live_taps_of(const gradient_plan *plan, const result_block *block,
                            const dim_box *pixels) {
    dim_box live = view_live_taps(&plan->view, pixels);
    for (int dim = 0; dim < DIMS; dim++) {
        const range all = block->taps.dim[dim];
        const int64_t begin = clamp_i64(live.dim[dim].begin, all.begin, all.end);
        live.dim[dim] = (range){begin, clamp_i64(live.dim[dim].end, begin, all.end)};
    }
    return live;
}

static void pack_gradient(const conv_view *view, const real *first, const dim_box *pixels,
                          int64_t columns, int64_t width, real *panel) {
    copy_dim rows[PANEL_DIMS];
    for (int dim = DIM_W; dim >= 0; width *= range_size(pixels->dim[dim--]))
        rows[dim] = (copy_dim){range_size(pixels->dim[dim]), width, view->target.dim[dim]};
    pack_panel(panel, first, rows, (copy_dim){columns, 1, view->target.column});
}

/* The box that follows is mostly the next pixels in memory. */
static int64_t next_box_distance(const gradient_plan *plan, const view_strides *image,
                                 bool strided) {
    int64_t distance = 0;
    for (int dim = 0; dim < DIMS; dim++)
        if (plan->boxes.along[dim] > 1)
            distance = plan->boxes.size[dim] * image->dim[dim] *
                       (strided ? min_i64(plan->view.dim[dim].stride, plan->view.dim[dim].in) : 1);
    return distance * (int64_t)sizeof(real);
}

static prefetcher gradient_prefetcher(const gradient_plan *plan, const real *first, int64_t pixels,
                                      int64_t columns, int64_t bursts) {
    const view_strides *target = &plan->view.target;
    const void *next = bytes_after(first, next_box_distance(plan, target, false));
    const int64_t size = sizeof(real);
    return target->column == 1 || plan->boxes.size[DIM_N] > 1
               ? (prefetcher){0}
               : prefetcher_over(next, columns, pixels * size, target->column * size, bursts);
}

static bool is_finite(const real *values, int64_t count) {
    vec probe = vec_zero();
    for (int64_t i = 0; i < count; i += LANES)
        probe = vec_probe(probe, vec_load(values + i));
    return vec_probe_finite(probe);
}

/* Returns how many columns it did, which is none unless the patch has many zeros. */
static int64_t multiply_sparse(const conv_view *view, gemm_block product, const real *target,
                               const dim_box *pixels, int64_t columns, const tile_memory *memory) {
    const int64_t panel_values = product.depth * GEMM_WIDTH;
    const gemm_sparsity zeros = {product.depth, GEMM_WIDTH, panel_values, .masks = memory->masks,
                                 .partial = memory->partial};
    for (int64_t pixel = 0; pixel < product.depth; pixel++)
        memory->steps[pixel] = (gemm_step){pixel, pixel * GEMM_WIDTH};
    if (!gemm_find_zeros(&product, &zeros))
        return 0;
    int64_t done = 0;
    for (product.columns = SPARSE_WIDTH; done + SPARSE_WIDTH <= columns; done += SPARSE_WIDTH) {
        for (int64_t panel = 0; panel < SPARSE_WIDTH / GEMM_WIDTH; panel++)
            pack_gradient(view, target + (done + panel * GEMM_WIDTH) * view->target.column, pixels,
                          GEMM_WIDTH, GEMM_WIDTH, memory->panel + panel * panel_values);
        if (!is_finite(memory->panel, product.depth * SPARSE_WIDTH))
            break;
        gemm_multiply_sparse(&product, &zeros);
        product.to += SPARSE_WIDTH;
    }
    return done;
}

static void add_box(const gradient_job *job, const result_block *block, const dim_box *pixels,
                    const tile_memory *memory, real *sums, bool resumes) {
    const gradient_plan *plan = job->plan;
    const conv_view *view = &plan->view;
    const dim_box live = live_taps_of(plan, block, pixels);
    const int64_t channels = range_size(block->channels), columns = range_size(block->columns);
    if (!resumes && dim_box_count(&live) < dim_box_count(&block->taps)) {
        memset(sums, 0, (size_t)block_sums(plan) * sizeof(real));
        resumes = true;
    }
    if (dim_box_count(&live) == 0)
        return;
    const real *source = job->source + block->group * view->source.group +
                         block->channels.begin * view->source.channel;
    const real *target = job->target + block->group * view->target.group +
                         block->columns.begin * view->target.column +
                         dim_box_start(pixels, view->target.dim);
    patch staged = patch_lay_out(view, pixels, &live, channels,
                                 plan->skips_zeros ? PATCH_FOR_VECTORS : PATCH_FOR_PIXELS);
    patch_prepare(&staged, view, memory->runs, memory->patch);
    list_rows(plan, block, &staged, &live, memory);
    prefetcher ahead[GEMM_PREFETCHERS];
    gemm_block product = {.left = patch_fill(&staged, source, channels, memory->patch),
                          .right = memory->panel,
                          .left_rows = memory->patch_rows,
                          .steps = memory->steps,
                          .rows = channels * dim_box_count(&live),
                          .depth = dim_box_count(pixels),
                          .to = sums,
                          .to_rows = memory->sum_rows,
                          .resumes = resumes,
                          .ahead = ahead};
    int64_t done =
        plan->skips_zeros ? multiply_sparse(view, product, target, pixels, columns, memory) : 0;
    const int64_t width = gemm_panel_width(columns),
                  bursts = gemm_bursts(product.rows, columns, product.depth);
    ahead[0] =
        patch_prefetcher(&staged, bytes_after(source, next_box_distance(plan, &view->source, true)),
                         channels, bursts);
    ahead[1] = gradient_prefetcher(plan, target, product.depth, columns, bursts);
    patch_pixel_offsets(&staged, pixels, memory->pixels);
    const bool in_place =
        view->target.column == 1 && columns % LANES == 0 && !crowds_cache(view->target.dim[DIM_W]);
    if (in_place)
        dim_box_offsets(pixels, view->target.dim, memory->target_pixels);
    for (int64_t pixel = 0; pixel < product.depth; pixel++)
        memory->steps[pixel] = (gemm_step){memory->pixels[pixel],
                                           in_place ? memory->target_pixels[pixel] : pixel * width};
    for (; done < columns; done += width) {
        product.columns = min_i64(columns - done, width);
        product.to = sums + done;
        if (in_place)
            product.right = target + done;
        else
            pack_gradient(view, target + done * view->target.column, pixels, product.columns, width,
                          memory->panel);
        gemm_multiply(&product);
    }
}

static void write_block(const gradient_job *job, const result_block *block, const real *sums,
                        const tile_memory *memory) {
    const view_strides *filter = &job->plan->view.filter;
    const int64_t taps = dim_box_count(&block->taps), channels = range_size(block->channels);
    dim_box_offsets(&block->taps, filter->dim, memory->taps);
    spread_over_channels(memory->sum_rows, memory->taps, taps, channels, filter->channel,
                         block->group * filter->group + block->channels.begin * filter->channel +
                             dim_box_start(&block->taps, filter->dim));
    fill_offsets(memory->columns, range_size(block->columns), block->columns.begin * filter->column,
                 filter->column);
    const sum_matrix matrix = {sums,
                               job->plan->pitch,
                               channels * taps,
                               range_size(block->columns),
                               memory->sum_rows,
                               memory->columns};
    unpack_sums(job->weight, &matrix, &(vec_epilogue){0});
}

static void sum_tile(const void *context, int64_t tile, int worker_slot) {
    const gradient_job *job = context;
    const gradient_plan *plan = job->plan;
    const tile_memory memory =
        lay_out(plan, &(arena){.base = workspace_slot(job->space, worker_slot)});
    const int64_t index = tile % plan->blocks, segment = tile / plan->blocks,
                  parts = plan->segments * plan->rounds;
    const int64_t part = segment * plan->rounds + job->round, each = plan->boxes.count / parts,
                  more = plan->boxes.count % parts;
    const int64_t first = part * each + min_i64(part, more);
    const result_block block = block_at(plan, index);
    real *partial = has_partials(plan)
                        ? job->partials + (index * plan->segments + segment) * block_sums(plan)
                        : NULL;
    real *sums = partial && job->round == 0 ? partial : memory.sums;
    for (int64_t box = 0; box < each + (part < more); box++) {
        const dim_box pixels = box_grid_piece(&plan->boxes, first + box);
        add_box(job, &block, &pixels, &memory, sums, box > 0);
    }
    if (!partial)
        write_block(job, &block, sums, &memory);
    else if (job->round > 0)
        add_sums(partial, sums, block_sums(plan));
}

/* A few of a block's channels. */
static int64_t total_channels(const gradient_plan *plan) {
    enum { TILE_VALUES = 1 << 15 };
    return equal_units(plan->terms.channels,
                       TILE_VALUES / (plan->segments * block_sums(plan) / plan->terms.channels),
                       LANES);
}

static void total_tile(const void *context, int64_t tile, int worker_slot) {
    const gradient_job *job = context;
    const gradient_plan *plan = job->plan;
    const tile_memory memory =
        lay_out(plan, &(arena){.base = workspace_slot(job->space, worker_slot)});
    const int64_t pieces = ceil_div(plan->terms.channels, total_channels(plan));
    result_block block = block_at(plan, tile / pieces);
    const range channels =
        range_piece(tile % pieces, total_channels(plan), range_size(block.channels));
    if (channels.begin >= channels.end)
        return;
    const int64_t channel_sums = dim_box_count(&block.taps) * plan->pitch;
    real *sums = job->partials + tile / pieces * plan->segments * block_sums(plan) +
                 channels.begin * channel_sums;
    for (int64_t segment = 1; segment < plan->segments; segment++)
        add_sums(sums, sums + segment * block_sums(plan), range_size(channels) * channel_sums);
    block.channels =
        (range){block.channels.begin + channels.begin, block.channels.begin + channels.end};
    write_block(job, &block, sums, &memory);
}

static void run(const conv_plan *plan, const conv_operands *operands, const workspace *space) {
    const gradient_plan *own = PLAN_STATE(const gradient_plan, plan);
    gradient_job job = {
        own, space, operands->input, operands->output, operands->weight, (real *)space->shared, 0};
    for (; job.round < own->rounds && !team_stopped(space->team); job.round++)
        parallel_for(space->team, own->blocks * own->segments, sum_tile, &job);
    if (has_partials(own))
        parallel_for(space->team, own->blocks * ceil_div(own->terms.channels, total_channels(own)),
                     total_tile, &job);
}

static work_count work_of(const gradient_plan *plan) {
    const conv_view *view = &plan->view;
    const dim_box all = view_pixels(view), first = box_grid_piece(&plan->boxes, 0),
                  taps = box_grid_piece(&plan->terms.taps, 0);
    const double live = view_live_share(view, &plan->boxes), blocks = (double)plan->blocks;
    const double boxes = (double)plan->boxes.count, pixels = (double)dim_box_count(&all);
    const double sums = blocks * (double)plan->rows * (double)plan->columns;
    work_count work = {.amount = {[WORK_IGEMM_UNIT] = blocks * boxes,
                                  [WORK_STAGE] = (double)plan->rounds + has_partials(plan)}};
    gemm_count(&work, blocks * live, plan->rows, plan->columns, pixels, boxes);
    const patch one = patch_lay_out(view, &first, &taps, plan->terms.channels, PATCH_FOR_PIXELS);
    patch_count(&work, &one, live * blocks * boxes * (double)plan->terms.channels);
    const copy_dim rows = {plan->pixels / plan->boxes.size[DIM_N], .from = view->target.dim[DIM_W]};
    copy_count(&work, blocks * pixels * (double)plan->columns, rows,
               (copy_dim){plan->columns, 1, view->target.column});
    work.amount[WORK_L3_VECTOR] +=
        (blocks * pixels * (double)(plan->columns + plan->terms.channels) +
         sums * (double)plan->segments) /
        LANES;
    work.amount[WORK_TRANSPOSE] += sums / LANES;
    return work;
}

static work_count cut_pixels(gradient_plan *plan, int64_t longest) {
    const dim_box pixels = view_pixels(&plan->view);
    plan->boxes = box_grid_of(&pixels, BOX_PIXELS, longest, LANES);
    const dim_box first = box_grid_piece(&plan->boxes, 0);
    plan->pixels = dim_box_count(&first);
    const int64_t boxes = plan->boxes.count, box_products = plan->pixels * block_sums(plan) / LANES;
    const int64_t worthwhile = boxes / ceil_div(LEAST_TILE_PRODUCTS, box_products);
    const int64_t tile_boxes = clamp_i64(MOST_TILE_PRODUCTS / box_products, 1, MOST_TILE_BOXES);
    plan->segments = clamp_i64(worthwhile, 1, ceil_div(WANTED_TILES, plan->blocks));
    plan->segments =
        max_i64(plan->segments, ceil_div(boxes, (int64_t)MOST_TILE_BOXES * MOST_ROUNDS));
    plan->rounds = min_i64(min_i64(ceil_div(boxes, plan->segments * tile_boxes), MOST_ROUNDS),
                           boxes / plan->segments);
    return work_of(plan);
}

static bool make_plan(conv_plan *plan) {
    if (plan->problem.pass != PASS_WEIGHT_GRAD)
        return false;
    gradient_plan *own = PLAN_STATE(gradient_plan, plan);
    const conv_view *view = &own->view;
    own->view = view_of(&plan->problem);
    const dim_box taps = view_taps(view);
    own->terms = depth_blocks_of(view, &taps, BLOCK_TERMS);
    const dim_box block_taps = box_grid_piece(&own->terms.taps, 0);
    own->rows = own->terms.channels * dim_box_count(&block_taps);
    own->columns = equal_units(view->columns, BLOCK_COLUMNS, gemm_panel_width(view->columns));
    own->column_blocks = ceil_div(view->columns, own->columns);
    own->skips_zeros = (plan->problem.hints & HINT_RECTIFIED) && own->columns % SPARSE_WIDTH == 0;
    own->pitch = round_up(own->columns, LANES);
    own->blocks =
        view->groups * own->terms.channel_blocks * own->terms.taps.count * own->column_blocks;
    plan->work = cut_pixels(own, INT64_MAX);
    if (view_is_mostly_padding(view)) {
        gradient_plan small = *own;
        const work_count work = cut_pixels(&small, view_short_side(view));
        if (work_cycles(&work, VEC_BYTES) < work_cycles(&plan->work, VEC_BYTES)) {
            *own = small;
            plan->work = work;
        }
    }
    arena worker_slot = {0}, shared = {0};
    lay_out(own, &worker_slot);
    take_reals(&shared, has_partials(own)
                            ? count_mul(count_mul(own->blocks, own->segments), block_sums(own))
                            : 0);
    plan->scratch = (scratch_size){shared.used, worker_slot.used};
    return true;
}

const conv_kernel SIMD_NAME(igemm_weight_grad) = {"igemm_weight_grad", ALGORITHM_DIRECT, VEC_BYTES,
                                                  make_plan, .run = run};
