/* The forward pass and the input gradient. Each unit walks through its K blocks: it fills a patch,
 * and multiplies that by the weights, a panel at a time. */
#include "kernels/conv/igemm/image_plan.h"
#include "sched/long_tile.h"

/* A tile dwarfs the cost of handing it out, and there are enough for workers to finish together. */
enum { LEAST_TILE_CYCLES = 8000, USUAL_TILE_CYCLES = 200000, TILES_FOR_A_SLOT = 4 };

typedef struct {
    const igemm_plan *plan;
    const workspace *space;
    conv_view view; /* Its filter is `weight`. */
    const real *source, *weight;
    bool packed, skips_zeros;
    real *target;
    const epilogue *epilogue;
    int64_t block_columns, blocks, tile_units;
} image_job;

typedef struct {
    real *patch, *panel, *sums, *totals, *biases, *partial;
    uint64_t *masks;
    patch_run *runs;
    gemm_step *steps;
    int64_t *patch_pixels, *patch_taps, *filter_taps, *filter_columns;
    int64_t *target_pixels, *target_columns, *sum_rows;
} unit_memory;

static int64_t sums_pitch(const igemm_plan *plan) {
    return (ceil_div(plan->nhwc ? plan->most_columns : plan->pixels, LINE_VALUES) | 1) *
           LINE_VALUES;
}

static int64_t sums_rows(const igemm_plan *plan) {
    return plan->nhwc ? plan->pixels : plan->most_columns;
}

static unit_memory lay_out(const igemm_plan *plan, arena *from) {
    const int64_t sums = plan->buffered ? sums_rows(plan) * sums_pitch(plan) : 0;
    unit_memory memory;
    memory.steps = arena_take(from, (size_t)plan->depth * sizeof(gemm_step));
    memory.patch_pixels = take_offsets(from, plan->pixels);
    memory.target_pixels = take_offsets(from, plan->pixels);
    memory.patch_taps = take_offsets(from, plan->depth);
    memory.filter_taps = take_offsets(from, plan->depth);
    memory.filter_columns = take_offsets(from, plan->most_columns);
    memory.target_columns = take_offsets(from, plan->most_columns);
    memory.sum_rows = take_offsets(from, sums_rows(plan));
    memory.biases = take_reals(from, plan->most_columns);
    memory.panel = take_reals(from, plan->nhwc ? plan->depth * plan->width : 0);
    memory.masks = arena_take(
        from, (size_t)(may_skip_zeros(plan) ? gemm_mask_count(plan->pixels, plan->depth) : 0) *
                  sizeof(uint64_t));
    memory.partial = take_reals(from, may_skip_zeros(plan) ? (plan->pixels + 1) * SPARSE_WIDTH : 0);
    memory.sums = take_reals(from, sums);
    memory.totals = take_reals(from, plan->chained ? sums : 0);
    memory.patch = take_reals(from, patch_capacity(plan->pixels, plan->depth) + LANES);
    const conv_view largest = view_largest_phase(&plan->view);
    const dim_box taps = view_taps(&largest);
    const int64_t runs =
        plan->pixels / plan->boxes.size[DIM_W] * min_i64(dim_box_count(&taps), plan->depth);
    memory.runs = arena_take(from, (size_t)runs * sizeof(patch_run));
    return memory;
}

/* Packed weights are [group][panel][channel][tap][column], whatever the phases and boxes. */
static view_strides packed_strides(const igemm_plan *plan) {
    view_strides strides = {.group = plan->group_weights, .channel = plan->width};
    for (int dim = DIM_W; dim >= DIM_D; strides.channel *= plan->view.dim[dim--].kernel)
        strides.dim[dim] = strides.channel;
    strides.column = strides.channel * plan->view.channels / plan->width; /* At a panel's first. */
    return strides;
}

/* Some channels and taps of one panel, with `to_strides` for them. */
static void pack_weights(real *to, const view_strides *to_strides, const real *from,
                         const view_strides *strides, const dim_box *taps, int64_t channels,
                         int64_t columns) {
    copy_dim rows[PANEL_DIMS] = {{channels, to_strides->channel, strides->channel}};
    for (int dim = DIM_D; dim < DIMS; dim++)
        rows[dim] = (copy_dim){range_size(taps->dim[dim]), to_strides->dim[dim], strides->dim[dim]};
    pack_panel(to, from, rows, (copy_dim){columns, 1, strides->column});
}

typedef struct {
    const igemm_plan *plan;
    const real *weight;
    real *packed;
    int64_t tile_channels, channel_tiles, panels, tile_groups;
} packing_job;

static void pack_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const packing_job *job = context;
    const conv_view *view = &job->plan->view;
    const view_strides packed = packed_strides(job->plan), *filter = &view->filter;
    const range channels =
        range_piece(tile % job->channel_tiles, job->tile_channels, view->channels);
    const range columns =
        range_piece(tile / job->channel_tiles % job->panels, job->plan->width, view->columns);
    const range groups =
        range_piece(tile / job->channel_tiles / job->panels, job->tile_groups, view->groups);
    const dim_box taps = view_taps(view);
    for (int64_t group = groups.begin; group < groups.end; group++)
        pack_weights(job->packed + group * packed.group + columns.begin * packed.column +
                         channels.begin * packed.channel,
                     &packed,
                     job->weight + group * filter->group + columns.begin * filter->column +
                         channels.begin * filter->channel,
                     filter, &taps, range_size(channels), range_size(columns));
}

static void pack(const conv_plan *plan, const void *weight, void *packed, const workspace *space) {
    enum { TILE_VALUES = 1 << 15 };
    const igemm_plan *own = PLAN_STATE(const igemm_plan, plan);
    const conv_view *view = &own->view;
    packing_job job = {own, weight, packed, .panels = ceil_div(view->columns, own->width),
                       .tile_groups = ceil_div(TILE_VALUES, own->group_weights)};
    job.tile_channels =
        equal_units(view->channels, TILE_VALUES / packed_strides(own).channel, LANES);
    job.channel_tiles = ceil_div(view->channels, job.tile_channels);
    parallel_for(space->team,
                 ceil_div(view->groups, job.tile_groups) * job.panels * job.channel_tiles,
                 pack_tile, &job);
}

typedef struct {
    const image_job *job;
    unit_memory memory;
    conv_view phase;
    dim_box pixels, taps; /* The taps are the K block's. */
    int64_t group, pixel_count;
    range columns, channels;
    int64_t target; /* The offset of its first pixel, in the group's first column. */
    /* These carry over to the next unit, which in another group or block often has the same. */
    int64_t phase_index, box_index;
    dim_box live;
    depth_blocks blocks;
    patch patch;
    bool has_patch;
    int64_t listed_channels; /* In the steps. */
    gemm_block block;        /* At the unit's first column and pixel. */
    prefetcher ahead[GEMM_PREFETCHERS];
} unit;

/* Those of the panel that a unit packs for itself, or else of the job's weights. */
static view_strides weight_strides(const unit *self) {
    if (!self->job->plan->nhwc || self->job->packed)
        return self->phase.filter;
    view_strides strides = {.channel = self->job->plan->width};
    for (int dim = DIM_W; dim >= DIM_D; strides.channel *= range_size(self->taps.dim[dim--]))
        strides.dim[dim] = strides.channel;
    return strides;
}

/* In the order of the patch's memory. */
static void list_steps(unit *self) {
    const unit_memory *memory = &self->memory;
    const view_strides weights = weight_strides(self);
    const int64_t taps = dim_box_count(&self->taps), channels = range_size(self->channels);
    const int64_t tap_step = self->patch.channels_last ? channels : 1,
                  channel_step = self->patch.channels_last ? 1 : taps;
    const int64_t pitch = self->patch.channel_pitch;
    self->listed_channels = channels;
    patch_tap_offsets(&self->patch, &self->taps, memory->patch_taps);
    dim_box_offsets(&self->taps, weights.dim, memory->filter_taps);
    const bool nhwc = self->job->plan->nhwc;
    const gemm_step step =
        nhwc ? (gemm_step){pitch, weights.channel} : (gemm_step){weights.channel, pitch};
    for (int64_t tap = 0; tap < taps; tap++) {
        const int64_t in_patch = memory->patch_taps[tap], in_filter = memory->filter_taps[tap];
        gemm_step next = nhwc ? (gemm_step){in_patch, in_filter} : (gemm_step){in_filter, in_patch};
        for (int64_t channel = 0; channel < channels;
             channel++, next.left += step.left, next.right += step.right)
            memory->steps[tap * tap_step + channel * channel_step] = next;
    }
}

static const real *weights_at(const unit *self, int64_t channel, int64_t column) {
    const view_strides *filter = &self->phase.filter;
    return bytes_after(self->job->weight, (int64_t)sizeof(real) *
                                              (filter->start + self->group * filter->group +
                                               channel * filter->channel + column * filter->column +
                                               dim_box_start(&self->taps, filter->dim)));
}

static bool weights_fit_l2(const conv_view *view) {
    const dim_box taps = view_taps(view);
    return view->channels * dim_box_count(&taps) * view->columns <=
           (int64_t)(L2_BYTES / 4 / sizeof(real));
}

/* For this many columns of a K block, if the weights are too many to be in L2 already. */
static prefetcher weights_prefetcher(const unit *self, int64_t channel, range columns,
                                     int64_t bursts) {
    const conv_view *view = &self->job->view;
    const view_strides *filter = &view->filter;
    const dim_box taps = view_taps(view);
    const int64_t channels = range_size(self->channels), size = sizeof(real);
    if (weights_fit_l2(view) || channel >= view->channels ||
        dim_box_count(&self->taps) < dim_box_count(&taps) || view->joins_phases)
        return (prefetcher){0};
    const real *first = bytes_after(self->job->weight, size * (self->group * filter->group +
                                                               channel * filter->channel +
                                                               columns.begin * filter->column));
    if (self->job->packed)
        return prefetcher_over(first, 1, channels * filter->channel * size, 0, bursts);
    if (filter->channel < filter->column)
        return prefetcher_over(first, range_size(columns), channels * filter->channel * size,
                               filter->column * size, bursts);
    return prefetcher_over(first, channels, range_size(columns) * filter->column * size,
                           filter->channel * size, bursts);
}

static gemm_block block_from_column(const unit *self, int64_t column) {
    gemm_block block = self->block;
    block.to += column;
    block.after.addend = block.after.addend ? block.after.addend + column : NULL;
    block.read_later = block.read_later ? block.read_later + column : NULL;
    block.after.bias =
        block.after.bias && !block.bias_by_row ? block.after.bias + column : block.after.bias;
    return block;
}

/* Returns how many of the unit's columns it did, which is none unless the patch has many zeros. */
static int64_t multiply_sparse(const unit *self, const real *patch_values) {
    const view_strides *filter = &self->phase.filter;
    const gemm_sparsity zeros = {.run = range_size(self->channels),
                                 .right_step = filter->channel,
                                 .panel_step = filter->column * GEMM_WIDTH,
                                 .prefetches = !weights_fit_l2(&self->job->view),
                                 .masks = self->memory.masks,
                                 .partial = self->memory.partial};
    const int64_t count = range_size(self->columns) / LEAST_SPARSE_WIDTH * LEAST_SPARSE_WIDTH;
    gemm_block block = self->block;
    block.left = patch_values;
    if (count == 0 || !self->patch.channels_last || zeros.run < LANES ||
        !gemm_find_zeros(&block, &zeros))
        return 0;
    for (int64_t done = 0; done < count; done += SPARSE_WIDTH) {
        block = block_from_column(self, done);
        block.left = patch_values;
        block.right = weights_at(self, self->channels.begin, self->columns.begin + done);
        block.columns = min_i64(count - done, SPARSE_WIDTH);
        gemm_multiply_sparse(&block, &zeros);
    }
    return count;
}

static void multiply_nhwc(unit *self, const real *patch_values) {
    const int64_t width = self->job->plan->width, count = range_size(self->columns);
    const int64_t bursts = gemm_bursts(self->pixel_count, 1, self->block.depth);
    for (int64_t done = self->job->skips_zeros ? multiply_sparse(self, patch_values) : 0;
         done < count; done += width) {
        gemm_block block = block_from_column(self, done);
        block.left = patch_values;
        block.right = weights_at(self, self->channels.begin, self->columns.begin + done);
        block.columns = min_i64(count - done, width);
        if (!self->job->packed) {
            const view_strides strides = weight_strides(self);
            pack_weights(self->memory.panel, &strides, block.right, &self->phase.filter,
                         &self->taps, range_size(self->channels), block.columns);
            block.right = self->memory.panel;
        }
        const bool last = done + width >= count;
        const int64_t next = self->columns.begin + (last ? 0 : done + width);
        self->ahead[0] = weights_prefetcher(self, last ? self->channels.end : self->channels.begin,
                                            (range){next, next + width}, bursts);
        gemm_multiply(&block);
    }
}

static void multiply_nchw(unit *self, const real *patch_values) {
    const int64_t width = gemm_panel_width(self->pixel_count);
    const int64_t bursts = gemm_bursts(self->block.rows, self->pixel_count, self->block.depth);
    self->ahead[0] = weights_prefetcher(self, self->channels.end, self->columns, bursts);
    for (int64_t done = 0; done < self->pixel_count; done += width) {
        gemm_block block = block_from_column(self, done);
        block.left = weights_at(self, self->channels.begin, 0);
        block.right = patch_values + done;
        block.columns = min_i64(self->pixel_count - done, width);
        gemm_multiply(&block);
    }
}

/* The bias, and all the rest if the sums go straight to the target. */
static vec_epilogue last_block_epilogue(const unit *self) {
    vec_epilogue after = vec_epilogue_of(self->job->epilogue);
    after.bias = after.bias || may_skip_zeros(self->job->plan) ? self->memory.biases : NULL;
    if (self->job->plan->buffered)
        return (vec_epilogue){.bias = after.bias};
    after.addend = after.addend ? after.addend + (self->block.to - self->job->target) : NULL;
    return after;
}

static const real *chain_operand(const unit *self) {
    const epilogue *after = self->job->epilogue;
    if (!after->chain || !after->chain->image || self->job->plan->buffered)
        return NULL;
    return (const real *)after->chain->image + after->first_value +
           (self->block.to - self->job->target);
}

static void multiply_block(unit *self, const real *source) {
    const real *values =
        patch_fill(&self->patch, source + self->channels.begin * self->phase.source.channel,
                   range_size(self->channels), self->memory.patch);
    self->block.depth = range_size(self->channels) * dim_box_count(&self->taps);
    (self->job->plan->nhwc ? multiply_nhwc : multiply_nchw)(self, values);
    self->block.resumes = true;
}

/* Moves the sums into the totals, or at the end adds those back so that the last block sees them.
 */
static void end_chain(unit *self, int64_t done, bool before_last) {
    const int64_t count = sums_rows(self->job->plan) * sums_pitch(self->job->plan);
    if (before_last && done > CHAIN_BLOCKS) {
        add_sums(self->memory.sums, self->memory.totals, count);
    } else if (!before_last && done > 0 && done % CHAIN_BLOCKS == 0) {
        if (done == CHAIN_BLOCKS)
            memset(self->memory.totals, 0, (size_t)count * sizeof(real));
        add_sums(self->memory.totals, self->memory.sums, count);
        self->block.resumes = false;
    }
}

static void begin_taps(unit *self, int64_t index) {
    const bool nhwc = self->job->plan->nhwc;
    self->taps = box_grid_piece(&self->blocks.taps, index);
    self->patch = patch_lay_out(&self->phase, &self->pixels, &self->taps, self->blocks.channels,
                                nhwc ? PATCH_FOR_TERMS : PATCH_FOR_VECTORS);
    patch_prepare(&self->patch, &self->phase, self->memory.runs, self->memory.patch);
    if (nhwc)
        patch_pixel_offsets(&self->patch, &self->pixels, self->memory.patch_pixels);
    self->has_patch = self->blocks.taps.count == 1;
    self->listed_channels = 0;
}

static void sum_blocks(unit *self) {
    const igemm_plan *plan = self->job->plan;
    const depth_blocks blocks = self->blocks;
    const real *source = self->job->source + self->group * self->phase.source.group;
    for (int64_t done = 0, all = blocks.taps.count * blocks.channel_blocks; done < all; done++) {
        const int64_t index = done % blocks.channel_blocks;
        self->channels = range_piece(index, blocks.channels, self->phase.channels);
        if (index == 0 && !self->has_patch)
            begin_taps(self, done / blocks.channel_blocks);
        if (range_size(self->channels) != self->listed_channels)
            list_steps(self);
        if (plan->chained)
            end_chain(self, done, done == all - 1);
        if (done % CHAIN_BLOCKS == CHAIN_BLOCKS - 1 && !team_still_wanted(self->job->space->team))
            return;
        if (done == all - 1) {
            self->block.after = last_block_epilogue(self);
            self->block.read_later = chain_operand(self);
        }
        multiply_block(self, source);
    }
}

/* For a box that meets only padding, or a phase that has no taps. */
static void sum_nothing(unit *self) {
    const int64_t count = self->job->plan->nhwc ? range_size(self->columns) : self->pixel_count;
    self->block.after = last_block_epilogue(self);
    self->block.left = self->block.right = self->memory.patch;
    self->block.left_rows = self->memory.sum_rows;
    memset(self->memory.sum_rows, 0,
           self->job->plan->buffered ? 0 : (size_t)self->block.rows * sizeof(int64_t));
    for (int64_t done = 0; done < count; done += GEMM_WIDTH) {
        gemm_block block = block_from_column(self, done);
        block.columns = min_i64(count - done, GEMM_WIDTH);
        gemm_multiply(&block);
    }
}

/* Where each of the unit's columns is in the filter and in the target, and its bias. */
static void list_columns(const unit *self) {
    const conv_view *phase = &self->phase;
    const unit_memory *memory = &self->memory;
    const real *bias = self->job->epilogue->bias;
    int64_t column = self->columns.begin / phase->phases,
            within = self->columns.begin % phase->phases;
    for (int64_t i = 0; i < range_size(self->columns); i++) {
        memory->filter_columns[i] = column * phase->filter.column + within * phase->filter_phase;
        memory->target_columns[i] = column * phase->target.column + within * phase->target_phase;
        memory->biases[i] = bias ? bias[self->group * phase->columns + column] + 0 : 0;
        column += ++within == phase->phases;
        within = within == phase->phases ? 0 : within;
    }
}

/* The processor foresees writes along a few rows, as they are channels last, while those are near.
 */
static int64_t results_ahead(const unit *self) {
    const igemm_plan *plan = self->job->plan;
    if (plan->buffered)
        return 0;
    if (!plan->nhwc)
        return gemm_panel_width(self->pixel_count);
    const epilogue *after = self->job->epilogue;
    const bool far =
        after->addend || (after->chain && after->chain->image) ||
        plan->units * plan->pixels * plan->columns > (int64_t)(L3_BYTES / sizeof(real));
    return far ? GEMM_ROWS * self->phase.target.dim[DIM_W] : 0;
}

static void aim_block(unit *self) {
    const igemm_plan *plan = self->job->plan;
    const unit_memory *memory = &self->memory;
    const int64_t rows = plan->nhwc ? self->pixel_count : range_size(self->columns);
    self->block = (gemm_block){
        .left_rows = plan->nhwc ? memory->patch_pixels : memory->filter_columns,
        .steps = memory->steps,
        .rows = rows,
        .to = self->job->target + self->target + (plan->nhwc ? memory->target_columns[0] : 0),
        .to_rows = plan->nhwc ? memory->target_pixels : memory->target_columns,
        .to_ahead = results_ahead(self),
        .bias_by_row = !plan->nhwc,
        .ahead = self->ahead};
    if (plan->buffered) {
        fill_offsets(memory->sum_rows, rows, 0, sums_pitch(plan));
        self->block.to = memory->sums;
        self->block.to_rows = memory->sum_rows;
    }
}

static void unpack(const unit *self) {
    const igemm_plan *plan = self->job->plan;
    const int64_t *pixels = self->memory.target_pixels, *columns = self->memory.target_columns;
    const sum_matrix sums = {self->memory.sums,
                             sums_pitch(plan),
                             self->block.rows,
                             plan->nhwc ? range_size(self->columns) : self->pixel_count,
                             plan->nhwc ? pixels : columns,
                             plan->nhwc ? columns : pixels};
    vec_epilogue after = vec_epilogue_of(self->job->epilogue);
    after.addend = after.addend ? after.addend + self->target : NULL;
    unpack_sums(self->job->target + self->target, &sums, &after);
}

static void run_chain(const unit *self) {
    const int64_t width = range_size(self->pixels.dim[DIM_W]);
    for (int64_t pixel = 0; pixel < self->pixel_count; pixel += width) {
        const pixel_rows rows = {self->target + self->memory.target_pixels[pixel] +
                                     self->columns.begin,
                                 self->group * self->phase.columns + self->columns.begin, width,
                                 self->phase.target.dim[DIM_W], range_size(self->columns)};
        epilogue_run_chain(self->job->epilogue, self->job->target + rows.offset, rows);
    }
}

static void begin_box(unit *self, int64_t phase, int64_t box) {
    const igemm_plan *plan = self->job->plan;
    if (phase != self->phase_index)
        self->phase = view_phase(&self->job->view, phase);
    self->phase_index = phase;
    self->box_index = box;
    self->has_patch = false;
    self->pixels = box_grid_piece(&plan->boxes, box);
    for (int dim = 0; dim < DIMS; dim++) {
        range *along = &self->pixels.dim[dim];
        along->end = clamp_i64(self->phase.dim[dim].out, along->begin, along->end);
    }
    self->pixel_count = dim_box_count(&self->pixels);
    if (self->pixel_count == 0)
        return;
    if (plan->nhwc || plan->buffered)
        dim_box_offsets(&self->pixels, self->phase.target.dim, self->memory.target_pixels);
    self->live = view_live_taps(&self->phase, &self->pixels);
    self->blocks = depth_blocks_of(&self->phase, &self->live, plan->depth);
}

/* False if the unit lies past the end of its phase. */
static bool find_unit(unit *self, int64_t index) {
    const image_job *job = self->job;
    const igemm_plan *plan = job->plan;
    const int64_t place = index / job->blocks / plan->view.groups;
    if (place % plan->phases != self->phase_index || place / plan->phases != self->box_index)
        begin_box(self, place % plan->phases, place / plan->phases);
    const view_strides *target = &self->phase.target;
    self->group = index / job->blocks % plan->view.groups;
    self->columns = range_piece(index % job->blocks, job->block_columns,
                                self->phase.columns * self->phase.phases);
    self->target =
        target->start + self->group * target->group + dim_box_start(&self->pixels, target->dim);
    return self->pixel_count > 0 && self->columns.begin < self->columns.end;
}

static void run_unit(unit *self) {
    const igemm_plan *plan = self->job->plan;
    list_columns(self);
    aim_block(self);
    if (dim_box_count(&self->live) > 0)
        sum_blocks(self);
    else
        sum_nothing(self);
    if (plan->buffered)
        unpack(self);
    if (self->job->epilogue->chain)
        run_chain(self);
}

static void run_tile(const void *context, int64_t tile, int worker_slot) {
    const image_job *job = context;
    unit self = {.job = job,
                 .phase_index = -1,
                 .memory =
                     lay_out(job->plan, &(arena){.base = workspace_slot(job->space, worker_slot)})};
    const range units = range_piece(tile, job->tile_units, job->plan->units * job->blocks);
    for (int64_t index = units.begin; index < units.end; index++)
        if (find_unit(&self, index))
            run_unit(&self);
}

/* In columns, for the worker that finishes last. Skipping zeros pays most in pairs of panels. */
static double longest_share(const image_job *job, int64_t block_columns, int worker_slots) {
    const int64_t blocks = job->plan->units * ceil_div(job->plan->columns, block_columns);
    const int64_t lone = job->plan->expects_zeros ? block_columns % SPARSE_WIDTH : 0;
    return (double)ceil_div(blocks, worker_slots) * ((double)block_columns + (double)lone / 4);
}

/* How the columns are cut changes no sum, so it may follow the number of workers. */
static int64_t block_columns_for(const image_job *job, int worker_slots) {
    enum { WIDER_CHOICES = 3 };
    const igemm_plan *plan = job->plan;
    const double worthwhile = fmin(plan->unit_cycles / LEAST_TILE_CYCLES, (double)plan->columns);
    int64_t wanted =
        worker_slots > 1 ? ceil_div((int64_t)TILES_FOR_A_SLOT * worker_slots, plan->units) : 1;
    wanted = clamp_i64((int64_t)worthwhile, 1, wanted);
    int64_t best =
        min_i64(round_up(ceil_div(plan->columns, wanted), plan->width), plan->most_columns);
    const int64_t most = min_i64(best + WIDER_CHOICES * plan->width, plan->most_columns);
    for (int64_t columns = best; columns <= most; columns += plan->width)
        if (longest_share(job, columns, worker_slots) < longest_share(job, best, worker_slots))
            best = columns;
    return best;
}

static void share_out(image_job *job, int worker_slots) {
    const igemm_plan *plan = job->plan;
    job->block_columns = block_columns_for(job, worker_slots);
    job->blocks = ceil_div(plan->columns, job->block_columns);
    const double share =
        plan->unit_cycles * (double)plan->units / (4 * TILES_FOR_A_SLOT * worker_slots);
    const double cycles = fmin(fmax(share, LEAST_TILE_CYCLES), USUAL_TILE_CYCLES);
    job->tile_units = (int64_t)(cycles * (double)job->blocks / (plan->unit_cycles + 1)) + 1;
}

static void run(const conv_plan *plan, const conv_operands *operands, const workspace *space) {
    const igemm_plan *own = PLAN_STATE(const igemm_plan, plan);
    const bool transposed = own->view.transposed;
    image_job job = {.plan = own,
                     .space = space,
                     .view = own->view,
                     .source = transposed ? operands->output : operands->input,
                     .weight = operands->packed ? operands->packed : operands->weight,
                     .packed = operands->packed || own->packs_ahead,
                     .target = transposed ? operands->input : operands->output,
                     .epilogue = &operands->epilogue};
    if (own->packs_ahead && !operands->packed) {
        pack(plan, operands->weight, space->shared, space);
        job.weight = (const real *)space->shared;
    }
    job.skips_zeros = job.packed && operands->finite_weight && may_skip_zeros(own);
    if (job.packed)
        job.view.filter = packed_strides(own);
    share_out(&job, team_slots(space->team));
    parallel_for(space->team, ceil_div(own->units * job.blocks, job.tile_units), run_tile, &job);
}

static bool plan_either(conv_plan *plan, bool nhwc) {
    if (!igemm_plan_image(plan, nhwc))
        return false;
    const igemm_plan *own = PLAN_STATE(const igemm_plan, plan);
    arena worker_slot = {0};
    lay_out(own, &worker_slot);
    plan->scratch = (scratch_size){own->packs_ahead ? plan->packing.bytes : 0, worker_slot.used};
    return true;
}

static bool plan_nhwc(conv_plan *plan) {
    return plan_either(plan, true);
}

static bool plan_nchw(conv_plan *plan) {
    return plan_either(plan, false);
}

const conv_kernel SIMD_NAME(igemm_nhwc) = {"igemm_nhwc", ALGORITHM_DIRECT, VEC_BYTES, plan_nhwc,
                                           run,          .pack = pack};
const conv_kernel SIMD_NAME(igemm_nchw) = {"igemm_nchw", ALGORITHM_DIRECT, VEC_BYTES, plan_nchw,
                                           .run = run};
