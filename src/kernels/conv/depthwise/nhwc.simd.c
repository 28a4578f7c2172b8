/* The depthwise kernel whose lanes are channels. It works in place in channels-last images, with
 * one channel in a group or with groups that divide a vector. Any other image goes through a copy,
 * a vector of channels at a time: planes are transposed, and a multiplier's sources are gathered.
 */
#include "kernels/conv/depthwise/microkernel.h"
#include "kernels/simd/planes.h"

/* The last unit overlaps the one before, so all are whole if the channels fill one. */
static int64_t unit_start(const stencil *form, int64_t channel) {
    return max_i64(min_i64(channel, stencil_channels(form) - LANES), 0);
}

static int64_t unit_lanes(const stencil *form) {
    return min_i64(stencil_channels(form), LANES);
}

static int64_t unit_values(const stencil *form) {
    return stencil_terms(form) * LANES;
}

/* Whether a unit's table is its filters, transposed. */
static bool transposes_filters(const depthwise_plan *plan) {
    return !plan->block.rotates && plan->form.has_dense_filters;
}

static void transpose_filters(const stencil *form, real *table, real *filters, int64_t apart,
                              bool to_table) {
    const range box[AXES] = {{0, 1}, {0, 1}, {0, stencil_terms(form)}};
    const plane_box part = {box, &(image_strides){0, apart, {0, 0, 1}}, unit_lanes(form), LANES,
                            false};
    if (to_table)
        planes_to_lanes(table, filters, &part);
    else
        lanes_to_planes(filters, table, &part);
}

/* The weight that a lane of the table holds at one turn through a group's sources. */
typedef struct {
    int64_t channel, read;
} table_lane;

static table_lane lane_at_turn(const depthwise_plan *plan, int64_t lane, int64_t turn) {
    const int64_t within = plan->form.reads - 1;
    if (plan->block.rotates)
        return (table_lane){(lane & ~within) | ((lane + turn) & within), lane & within};
    return (table_lane){lane, turn};
}

static void pack_unit(const depthwise_plan *plan, const real *weight, int64_t first, real *table) {
    const stencil *form = &plan->form;
    if (transposes_filters(plan)) {
        transpose_filters(form, table, (real *)weight + stencil_filter(form, first),
                          form->writes == 1 ? form->weight_group : form->weight_write, true);
        return;
    }
    for (int64_t turn = 0; turn < form->reads; turn++) {
        int64_t offsets[LANES];
        for (int64_t lane = 0; lane < LANES; lane++) {
            const table_lane held = lane_at_turn(plan, min_i64(lane, unit_lanes(form) - 1), turn);
            offsets[lane] =
                stencil_filter(form, first + held.channel) + held.read * form->weight.read;
        }
        gather_filters(plan, table + turn * plan->strides.weight.read, weight, offsets);
    }
}

static void pack_units(const depthwise_plan *plan, const real *weight, range channels,
                       real *table) {
    for (int64_t channel = channels.begin; channel < channels.end; channel += LANES) {
        pack_unit(plan, weight, unit_start(&plan->form, channel), table);
        table += unit_values(&plan->form);
    }
}

void depthwise_nhwc_pack(const conv_plan *plan, const void *weight, void *packed,
                         const workspace *space) {
    (void)space;
    const depthwise_plan *own = PLAN_STATE(const depthwise_plan, plan);
    pack_units(own, weight, (range){0, stencil_channels(&own->form)}, packed);
}

real *depthwise_nhwc_table(const depthwise_tile *tile) {
    const depthwise_plan *plan = tile->plan;
    const range channels = tile->box.results.channels;
    if (tile->operands->packed)
        return (real *)tile->operands->packed + channels.begin * stencil_terms(&plan->form);
    if (tile->new_channels && !plan->correlates)
        pack_units(plan, tile->operands->weight, channels, tile->table);
    return tile->table;
}

static void reduce_unit(const depthwise_plan *plan, real *table, real *filters) {
    const stencil *form = &plan->form;
    const int64_t terms = stencil_terms(form), taps = terms / form->reads;
    if (!plan->block.rotates) {
        transpose_filters(form, table, filters, terms, false);
        return;
    }
    for (int64_t turn = 0; turn < form->reads; turn++) {
        for (int64_t lane = 0; lane < LANES; lane++) {
            const table_lane held = lane_at_turn(plan, lane, turn);
            for (int64_t tap = 0; tap < taps; tap++)
                filters[held.channel * terms + held.read * taps + tap] =
                    table[(turn * taps + tap) * LANES + lane];
        }
    }
}

static void reduce(const depthwise_tile *tile, real *filters) {
    const stencil *form = &tile->plan->form;
    const range channels = tile->box.results.channels;
    real *table = tile->table;
    for (int64_t channel = channels.begin; channel < channels.end; channel += LANES) {
        reduce_unit(tile->plan, table,
                    filters + (unit_start(form, channel) - channels.begin) * stencil_terms(form));
        table += unit_values(form);
    }
}

/* One vector of channels in a box of an image, and its copy. */
typedef struct {
    real *image, *copy;
    image_strides strides;
    const int64_t *pitch; /* Of the copy. */
    int64_t size[AXES], lanes;
} unit_box;

static bool has_planes(const image_strides *strides) {
    return strides->channel != 1 && strides->axis[AXIS_W] == 1;
}

/* A transposition leaves no gaps in its copy, so a narrow box goes row by row. */
static void transpose_box(const unit_box *box, bool to_copy) {
    const int64_t *pitch = box->pitch;
    const int64_t rows = box->size[AXIS_W] * LANES == pitch[AXIS_H] ? box->size[AXIS_H] : 1;
    const range part[AXES] = {{0, 1}, {0, rows}, {0, box->size[AXIS_W]}};
    const plane_box moved = {part, &box->strides, box->lanes, LANES, false};
    for (int64_t z = 0; z < box->size[AXIS_D]; z++) {
        for (int64_t y = 0; y < box->size[AXIS_H]; y += rows) {
            real *image = box->image + image_offset(&box->strides, 0, 0, z, y, 0);
            real *copy = box->copy + z * pitch[AXIS_D] + y * pitch[AXIS_H];
            if (to_copy)
                planes_to_lanes(copy, image, &moved);
            else
                lanes_to_planes(image, copy, &moved);
        }
    }
}

/* Lane i takes channel `(skipped + i) / repeats`. */
static void gather_box(const unit_box *box, int64_t skipped, int64_t repeats) {
    vector_copy copy = {box->copy, box->image, {{1, 0, 0}}, LANES};
    for (int axis = 0; axis < AXES; axis++)
        copy.loops[1 + axis] =
            (copy_loop){box->size[axis], box->pitch[axis], box->strides.axis[axis]};
    if (repeats == 1) {
        gather_strided(&copy, 0, box->strides.channel, (range){0, box->lanes});
        return;
    }
    int64_t offsets[LANES];
    for (int64_t lane = 0; lane < LANES; lane++)
        offsets[lane] = lane < box->lanes ? (skipped + lane) / repeats * box->strides.channel : -1;
    gather_vectors(&copy, offsets);
}

/* Unless the block rotates, each source of a group has a copy, in the lanes of all its results. */
static int64_t source_copies(const depthwise_plan *plan) {
    return plan->block.rotates ? 1 : plan->form.reads;
}

static int64_t source_repeats(const depthwise_plan *plan) {
    return plan->block.rotates ? 1 : plan->form.writes;
}

static void copy_sources(const depthwise_tile *tile, int64_t first) {
    const depthwise_plan *plan = tile->plan;
    const stencil *form = &plan->form;
    const int64_t copies = source_copies(plan), repeats = source_repeats(plan);
    unit_box box = {.strides = form->source, plan->strides.source.axis, .lanes = unit_lanes(form)};
    box_sizes(&tile->box.sources, box.size);
    box.strides.channel *= copies;
    for (int64_t i = 0; i < copies; i++) {
        box.image = (real *)tile->sources + tile->source +
                    (first / repeats * copies + i) * form->source.channel;
        box.copy = tile->source_copy + i * plan->strides.source.channel;
        if (repeats == 1 && has_planes(&form->source))
            transpose_box(&box, true);
        else
            gather_box(&box, first % repeats, repeats);
    }
}

static void copy_results(const depthwise_tile *tile, int64_t offset) {
    const depthwise_plan *plan = tile->plan;
    unit_box box = {tile->results + offset, tile->result_copy, plan->form.result,
                    plan->strides.result.axis, .lanes = unit_lanes(&plan->form)};
    box_sizes(&tile->box.results, box.size);
    transpose_box(&box, plan->correlates);
}

__attribute__((noinline)) static void filter_unit(depthwise_tile *tile, const box_unit *unit) {
    compute_unit(tile, unit, false, false);
}

REGISTER_TILE static void correlate_unit(depthwise_tile *tile, const box_unit *unit) {
    compute_unit(tile, unit, true, false);
}

static void compute_channels(depthwise_tile *tile, int64_t first, real *table) {
    const depthwise_plan *plan = tile->plan;
    const stencil *form = &plan->form;
    const int64_t offset = tile->result + first * form->result.channel;
    const vec_epilogue *steps = &tile->epilogue;
    const vec bias = epilogue_biases(steps, first, unit_lanes(form));
    const box_unit unit = {
        plan->copies_source ? tile->source_copy : tile->sources + tile->source + first,
        plan->copies_result ? tile->result_copy : tile->results + offset,
        table + plan->strides.weight.first, &bias, steps->addend ? steps->addend + offset : NULL};
    if (plan->copies_source)
        copy_sources(tile, first);
    if (plan->copies_result && plan->correlates)
        copy_results(tile, offset);
    (plan->correlates ? correlate_unit : filter_unit)(tile, &unit);
    if (plan->copies_result && !plan->correlates)
        copy_results(tile, offset);
}

static void compute(depthwise_tile *tile) {
    const depthwise_plan *plan = tile->plan;
    const stencil *form = &plan->form;
    const range channels = tile->box.results.channels;
    if (tile->new_blocks)
        list_blocks(&tile->lists, &tile->block, tile->box.axis, &plan->strides, LANES);
    if (tile->new_lines)
        list_lines(&tile->lists, tile->box.axis, plan->block.axis, &plan->strides,
                   unit_lanes(form));
    depthwise_prefetch(tile, ceil_div(range_size(channels), LANES));
    real *table = depthwise_nhwc_table(tile);
    /* Channels are finished while they are in L1, but not before the last unit overwrites them. */
    const int64_t in_cache = (int64_t)(L1_BYTES / 2 / sizeof(real)) / box_results(plan);
    image_box part = tile->box.results;
    range *done = &part.channels;
    for (done->end = done->begin; done->end < channels.end; table += unit_values(form)) {
        compute_channels(tile, unit_start(form, done->end), table);
        done->end = min_i64(done->end + LANES, channels.end);
        if (done->end == channels.end ||
            (range_size(*done) >= in_cache && done->end + LANES <= channels.end)) {
            depthwise_finish(tile, &part);
            done->begin = done->end;
        }
    }
}

/* Whole units, such that the last one has its neighbour in the same box. */
static int64_t box_channels(const stencil *form, int64_t most) {
    const int64_t channels = stencil_channels(form);
    int64_t size = equal_units(channels, most, LANES);
    while (size < channels && channels % size != 0 && channels % size < LANES)
        size += LANES;
    return min_i64(size, channels);
}

/* Many, so that memory is taken in long runs, while their weights leave room in L1. A gradient over
 * few pixels is cut by channels instead, which spares adding up its parts. */
static int64_t most_box_channels(const depthwise_plan *plan) {
    enum { LONG_RUN = 512 / sizeof(real), FEW_PIXELS = 4096, PIECES = 8 };
    const stencil *form = &plan->form;
    int64_t pixels = form->batch;
    for (int axis = 0; axis < AXES; axis++)
        pixels *= form->axis[axis].results;
    if (has_planes(&form->source) || has_planes(&form->result))
        return LANES;
    const int64_t most = (int64_t)(L1_BYTES / 2 / sizeof(real)) / stencil_terms(form);
    if (plan->correlates && pixels <= FEW_PIXELS)
        return max_i64(min_i64(stencil_channels(form) / PIECES, most), LONG_RUN / 2);
    return max_i64(most, LONG_RUN);
}

/* A unit goes through a box line by line, and finds most of its sources left in L1 by the last.
 * Planes are transposed best in whole rows. */
static void choose_box(depthwise_plan *plan) {
    enum { LINES = 8, SLICES = 4, LONG_ROW = 128, L1_VALUES = L1_BYTES / sizeof(real) };
    const stencil *form = &plan->form;
    const int along = plan->block.axis, other = cross_axis(along);
    const int64_t unit = count_mul(form->axis[along].phases, plan->block.gap * BLOCK);
    const bool copies = plan->copies_source || plan->copies_result;
    int64_t *box = plan->box;
    plan->box_channels = box_channels(form, most_box_channels(plan));
    box[along] = min_i64(unit, form->axis[along].results);
    box[other] = equal_piece(form->axis[other].results, copies ? 2 * LINES : LINES);
    if (has_planes(&form->source) || has_planes(&form->result))
        box[AXIS_W] = max_i64(box[AXIS_W], equal_piece(form->axis[AXIS_W].results, LONG_ROW));
    if (form->axis[AXIS_D].taps > 1)
        box[AXIS_D] = equal_piece(form->axis[AXIS_D].results, SLICES);
    const int64_t pixels =
        max_i64(L1_VALUES / (copies ? LANES : plan->box_channels), LINES * BLOCK);
    depthwise_grow_box(plan, along, unit, pixels);
    depthwise_grow_box(plan, other, 1, pixels);
    depthwise_grow_box(plan, AXIS_D, 1, pixels);
}

/* Its `channel` leads to the next copy. */
static image_strides copy_strides(const int64_t size[AXES]) {
    image_strides strides = image_strides_dense(LANES, size, true);
    strides.channel = strides.batch;
    return strides;
}

static void lay_out(depthwise_plan *plan) {
    const stencil *form = &plan->form;
    plan->strides = (box_strides){form->source, form->result, table_strides(form, LANES)};
    if (plan->copies_source) {
        int64_t size[AXES];
        for (int axis = 0; axis < AXES; axis++)
            size[axis] = sources_under(&form->axis[axis], plan->box[axis]);
        plan->strides.source = copy_strides(size);
        plan->source_values = count_mul(plan->strides.source.channel, source_copies(plan));
    }
    if (plan->copies_result) {
        plan->strides.result = copy_strides(plan->box);
        plan->result_values = plan->strides.result.channel;
    }
    plan->table_vectors = ceil_div(plan->box_channels, LANES) * stencil_terms(form);
}

static void count_copies(double *work, const depthwise_plan *plan, double units, bool packed) {
    const stencil *form = &plan->form;
    const double boxes = full_boxes(plan) * units;
    const double sources = boxes * (double)plan->source_values / LANES;
    const int64_t tables = plan->correlates ? place_tiles(plan) : !packed,
                  repeats = source_repeats(plan);
    const double weights = (double)tables * units * (double)stencil_terms(form);
    work[WORK_TRANSPOSE] = boxes * (double)plan->result_values / LANES;
    if (repeats == 1 && has_planes(&form->source))
        work[WORK_TRANSPOSE] += sources;
    else
        work[WORK_DEPTHWISE_GATHER] =
            sources * gather_loads(ceil_div(
                          min_i64(form->source.channel, LANES) * source_copies(plan), repeats));
    if (transposes_filters(plan))
        work[WORK_TRANSPOSE] += weights;
    else
        work[WORK_LONE_VALUE] += weights * LANES;
}

static bool make_plan(conv_plan *plan) {
    depthwise_plan *own = PLAN_STATE(depthwise_plan, plan);
    const stencil form = stencil_of(&plan->problem);
    const int64_t channels = stencil_channels(&form), terms = stencil_terms(&form);
    const int axis = form.axis[AXIS_H].taps > form.axis[AXIS_W].taps ? AXIS_H : AXIS_W;
    if (channels == 1 || (form.result.channel != 1 && !has_planes(&form.result)) ||
        !depthwise_start_plan(own, &form, plan->problem.pass, axis))
        return false;
    own->compute = compute;
    own->reduce = reduce;
    own->block.rotates = form.reads > 1 && form.reads == form.writes && LANES % form.reads == 0 &&
                         channels >= LANES && terms <= MAX_CHAIN;
    const bool lanes_match = own->block.rotates || form.reads * form.writes == 1;
    own->copies_source = form.source.channel != 1 || channels < LANES || !lanes_match ||
                         pixels_crowd_cache(&form, axis);
    own->copies_result = form.result.channel != 1;

    const stencil_axis *along = &form.axis[axis];
    box_extent extent = {axis_phases(along), .taps = most_taps(along),
                         .units = ceil_div(channels, LANES)};
    block_space(&own->block, along->stride, phase_results(along, 0), &extent.taps);
    choose_box(own);
    lay_out(own);
    extent.vectors = ceil_div(own->box[axis], along->phases);
    extent.lines = own->box[AXIS_D] * own->box[cross_axis(axis)];
    depthwise_plan_lists(plan, &extent);
    /* The processor's own prefetching serves channels-last images that stay in L3. */
    if (!depthwise_finish_plan(plan, own->copies_result ? L2_BYTES : L3_BYTES))
        return false;
    count_copies(plan->work.amount, own, (double)extent.units, plan->problem.hints & HINT_PACKED);
    if (!own->correlates)
        plan->packing.bytes = size_mul((size_t)(extent.units * terms), sizeof(vec));
    return true;
}

const conv_kernel SIMD_NAME(depthwise_nhwc) = {
    "depthwise_nhwc", ALGORITHM_DIRECT,     VEC_BYTES,
    make_plan,        .run = depthwise_run, .pack = depthwise_nhwc_pack};
