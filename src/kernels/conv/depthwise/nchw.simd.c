/* The depthwise kernel whose lanes are adjacent values of a row.
 *
 * A block runs down the rows of a plane, in place, with masks for the padding at either side. The
 * rows of a channels-last image with few channels are taken the same way, under weights that repeat
 * with the channels. Other strides and layouts go through a copy, which has its padding written out
 * and its stride split into segments. So does a block that runs along a row, as in a signal. */
#include "kernels/conv/depthwise/microkernel.h"

/* The last axis, counted in values. */
static stencil_axis row_axis(const depthwise_plan *plan, const stencil_axis axes[AXES]) {
    stencil_axis across = axes[AXIS_W];
    across.sources *= plan->interleaved;
    across.results *= plan->interleaved;
    across.dilation *= plan->interleaved;
    across.pad *= plan->interleaved;
    return across;
}

/* Of one phase. */
static int64_t row_vectors(const stencil_axis *across) {
    return ceil_div(phase_results(across, 0), LANES);
}

/* The source that a tap reads for the first result of its phase. */
static int64_t tap_source(const stencil_axis *across, int64_t tap) {
    const int64_t position = tap * across->dilation - across->pad;
    return across->phases == 1 ? position : ceil_div(position, across->phases);
}

/* In a copy, tap `t` reads segment `t % segments`, which starts at the source of its first tap. */
static tap_series row_taps(const depthwise_plan *plan, const stencil_axis *across, int64_t phase) {
    tap_series taps = taps_of(across, phase);
    if (!plan->copies_source)
        return taps;
    if (plan->segments == across->taps) {
        taps.source = taps.weight * plan->segment_pitch;
        taps.source_step = 1;
        taps.segments = max_i64(taps.count, 1);
        taps.segment_pitch = min_i64(taps.weight_step, across->taps) * plan->segment_pitch;
    } else {
        taps.source -= tap_source(across, 0);
        taps.source_step = taps.source_step * plan->segments / across->stride;
        taps.segments = plan->segments;
        taps.segment_pitch = plan->segment_pitch;
    }
    return taps;
}

static void list_blocks_along_row(depthwise_tile *tile) {
    const depthwise_plan *plan = tile->plan;
    const stencil_axis *across = &tile->box.axis[AXIS_W];
    lists_clear_blocks(&tile->lists);
    for (int64_t phase = 0; phase < axis_phases(across); phase++) {
        const tap_series taps = row_taps(plan, across, phase);
        const int64_t width = phase_results(across, phase);
        block_span span = {
            {0, width / LANES}, LANES, MAX_POSITION, phase * plan->phase_pitch, LANES};
        lists_add_blocks(&tile->lists, &tile->block, &plan->strides, &taps, &span);
        span.vectors = (range){width / LANES, ceil_div(width, LANES)};
        span.lanes = width % LANES;
        lists_add_blocks(&tile->lists, &tile->block, &plan->strides, &taps, &span);
    }
}

/* One slice of a box, whose lines lie side by side. */
typedef struct {
    const depthwise_plan *plan;
    box_lists *lists;
    stencil_axis across;
    tap_series depth_taps;
    int64_t result;
} box_slice;

/* For `lanes` values of the source from `x` on, under each of these taps. */
static void add_line(const box_slice *slice, const tap_series *taps, int64_t x, int64_t lanes,
                     result_line line) {
    enum { EVEN_LANES = 0x5555 };
    const depthwise_plan *plan = slice->plan;
    const int64_t together = plan->pairs_taps ? 2 : 1;
    const int64_t weights = line.channel * plan->strides.weight.read;
    line.rows = slice->lists->rows_end;
    for (int64_t i = 0, segment = 0, source = taps->source + x; i < taps->count; i += together) {
        const int64_t tap = taps->weight + i * taps->weight_step;
        filter_row row = {source + segment * taps->segment_pitch,
                          weights + tap * plan->strides.weight.axis[AXIS_W], lane_bits(0, lanes)};
        if (!plan->copies_source)
            row.lanes &= lane_bits(-source, slice->across.sources - source);
        if (i + together > taps->count)
            row.lanes &= EVEN_LANES;
        if (row.lanes)
            lists_add_rows(slice->lists, &slice->depth_taps, row);
        if (!step_within(&segment, (range){0, taps->segments}))
            source += together * taps->source_step;
    }
    line.result += slice->result;
    line.end = slice->lists->rows_end;
    *slice->lists->lines_end++ = line;
}

/* Up to `count` results from `x` on. The last of a row reach back to fill whole vectors, which are
 * quicker to store, unless they would then count twice. */
static range results_from(const box_slice *slice, int64_t x, int64_t count, int64_t width) {
    const int64_t end = min_i64(x + count, width), whole = end - round_up(end - x, LANES);
    return (range){slice->plan->correlates || whole < 0 ? x : whole, end};
}

static void add_plain_lines(const box_slice *slice) {
    const depthwise_plan *plan = slice->plan;
    for (int64_t phase = 0; phase < axis_phases(&slice->across); phase++) {
        const tap_series taps = row_taps(plan, &slice->across, phase);
        const int64_t width = phase_results(&slice->across, phase);
        for (int64_t x = 0; x < width; x += LANES) {
            const range part = results_from(slice, x, LANES, width);
            const result_line line = {phase * plan->phase_pitch + part.begin,
                                      (uint8_t)range_size(part),
                                      .channel = (uint8_t)(part.begin % plan->interleaved)};
            add_line(slice, &taps, part.begin, line.lanes, line);
        }
    }
}

/* At a stride of 2, a vector of the source meets two adjacent taps at once, one in its even lanes
 * and one in its odd lanes. That leaves only the sums to be shuffled. */
static void add_paired_lines(const box_slice *slice) {
    const tap_series taps = taps_of(&slice->across, 0);
    const int64_t width = slice->across.results, held = slice->plan->correlates ? 0 : LANES;
    for (int64_t x = 0; x < width; x += (held + LANES) / 2) {
        const bool is_short = width - x <= LANES / 2; /* Its second line has no products. */
        const range part =
            is_short ? (range){x, width} : results_from(slice, x, (held + LANES) / 2, width);
        const int64_t lanes = range_size(part);
        if (held)
            add_line(slice, &taps, 2 * part.begin, 2 * lanes, (result_line){.kind = LINE_HELD});
        add_line(slice, &taps, 2 * part.begin + held, 2 * lanes - held,
                 (result_line){part.begin, (uint8_t)lanes, .kind = LINE_ADD_PAIRS});
    }
}

static void add_zipped_lines(const box_slice *slice) {
    const tap_series taps[] = {taps_of(&slice->across, 0), taps_of(&slice->across, 1)};
    for (int64_t x = 0; x < slice->across.results; x += 2 * LANES) {
        const range part = results_from(slice, x, 2 * LANES, slice->across.results);
        const int64_t first = part.begin, second = first + 1, lanes = range_size(part);
        add_line(slice, &taps[first % 2], first / 2, (lanes + 1) / 2,
                 (result_line){.kind = LINE_HELD});
        add_line(slice, &taps[second % 2], second / 2, lanes / 2,
                 (result_line){first, (uint8_t)lanes, .kind = LINE_ZIP});
    }
}

static void list_lines_across_row(depthwise_tile *tile) {
    const depthwise_plan *plan = tile->plan;
    const box_strides *strides = &plan->strides;
    const stencil_axis *depth = &tile->box.axis[AXIS_D];
    lists_clear_lines(&tile->lists);
    for (int64_t z = 0; z < depth->results; z++) {
        const box_slice slice = {
            plan, &tile->lists, row_axis(plan, tile->box.axis),
            taps_inside(depth, z, strides->source.axis[AXIS_D], strides->weight.axis[AXIS_D]),
            z * strides->result.axis[AXIS_D]};
        if (plan->pairs_taps)
            add_paired_lines(&slice);
        else if (slice.across.phases == 2 && !plan->copies_result)
            add_zipped_lines(&slice);
        else
            add_plain_lines(&slice);
    }
}

static void list_box(depthwise_tile *tile) {
    const depthwise_plan *plan = tile->plan;
    const bool along_row = plan->block.axis == AXIS_W;
    if (tile->new_blocks && along_row)
        list_blocks_along_row(tile);
    else if (tile->new_blocks)
        list_blocks(&tile->lists, &tile->block, tile->box.axis, &plan->strides, LANES);
    if (tile->new_lines && along_row)
        list_lines(&tile->lists, tile->box.axis, AXIS_W, &plan->strides, LANES);
    else if (tile->new_lines)
        list_lines_across_row(tile);
}

static void copy_sources(const depthwise_tile *tile) {
    const depthwise_plan *plan = tile->plan;
    const image_strides *strides = &plan->form.source;
    const stencil_axis across = row_axis(plan, tile->box.axis);
    image_box box = tile->box.sources;
    const real *first = tile->sources + tile->source + box.channels.begin * strides->channel;
    box = plan->interleaved > 1 ? box_of_first_channel(&box) : box;
    vector_copy rows = copy_of_rows(tile->source_copy, &plan->strides.source, first, strides, &box);
    for (int64_t i = 0; i < plan->segments; i++, rows.to += plan->segment_pitch)
        gather_rows(&rows, plan->segment_pitch / LANES, tap_source(&across, i), across.stride,
                    across.sources, strides->axis[AXIS_W] / plan->interleaved);
}

/* The copied channels that make up each pixel of a row of results; 0 if the row has gaps. */
static int64_t channels_in_row(const depthwise_plan *plan) {
    const image_strides *strides = &plan->form.result;
    if (strides->axis[AXIS_W] == 1)
        return 1;
    const bool dense = strides->channel == 1 && strides->axis[AXIS_W] == plan->box_channels;
    return dense && plan->pieces == 1 ? plan->box_channels : 0;
}

/* Into the copy for a weight gradient, and otherwise out of it. */
static void copy_results(const depthwise_tile *tile) {
    const depthwise_plan *plan = tile->plan;
    const image_strides *strides = &plan->form.result, *copied = &plan->strides.result;
    const stencil_axis *across = &tile->box.axis[AXIS_W];
    const int64_t channels = channels_in_row(plan);
    image_box box = tile->box.results;
    real *first = tile->results + tile->result + box.channels.begin * strides->channel;
    if (plan->correlates) {
        const vector_copy rows = copy_of_rows(tile->result_copy, copied, first, strides, &box);
        gather_rows(&rows, row_vectors(across), 0, 1, across->results, strides->axis[AXIS_W]);
        return;
    }
    box = channels > 1 ? box_of_first_channel(&box) : box;
    const vector_copy rows = copy_of_rows(first, strides, tile->result_copy, copied, &box);
    const row_parts phases = {axis_phases(across), plan->phase_pitch};
    if (channels > 0)
        interleave_rows(&rows, across->results, phases, (row_parts){channels, copied->channel});
    else
        scatter_rows(&rows, across->results, phases, strides->axis[AXIS_W]);
}

/* Of the lanes of a vector that starts at this channel. */
static vec_int lane_channels(const depthwise_plan *plan, int64_t channel) {
    return (vec_lane_numbers() + (lane_int)channel) % (lane_int)plan->interleaved;
}

/* Where taps go in pairs, the table has each even one and the next in alternate lanes. */
static void table_pairs(const stencil *form, const real *filter, vec *table) {
    const int64_t *step = form->weight.axis, width = form->axis[AXIS_W].taps;
    const vec_int odd = (vec_lane_numbers() & 1) != 0;
    for (int64_t read = 0; read < form->reads; read++) {
        for (int64_t d = 0; d < form->axis[AXIS_D].taps; d++) {
            for (int64_t h = 0; h < form->axis[AXIS_H].taps; h++, table += width) {
                const real *row =
                    filter + read * form->weight.read + d * step[AXIS_D] + h * step[AXIS_H];
                for (int64_t w = 0; w < width; w += 2) {
                    const real next = w + 1 < width ? row[(w + 1) * step[AXIS_W]] : 0;
                    table[w] = vec_select(odd, vec_splat(next), vec_splat(row[w * step[AXIS_W]]));
                }
            }
        }
    }
}

/* Where channels are interleaved, it has the filters for each channel that a vector may start at.
 */
static void table_channels(const depthwise_tile *tile) {
    const depthwise_plan *plan = tile->plan;
    for (int64_t channel = 0; channel < plan->interleaved; channel++) {
        const vec_int channels = lane_channels(plan, channel);
        int64_t offsets[LANES];
        for (int lane = 0; lane < LANES; lane++)
            offsets[lane] = stencil_filter(&plan->form, channels[lane]);
        gather_filters(plan, tile->table + channel * plan->strides.weight.read,
                       tile->operands->weight, offsets);
    }
}

REGISTER_TILE static void correlate_unit(depthwise_tile *tile, const box_unit *unit) {
    compute_unit(tile, unit, true, true);
}

__attribute__((noinline)) static void filter_unit(depthwise_tile *tile, const box_unit *unit) {
    compute_unit(tile, unit, false, true);
}

static void compute_plane(depthwise_tile *tile, int64_t channel) {
    const depthwise_plan *plan = tile->plan;
    const stencil *form = &plan->form;
    const vec_epilogue *steps = &tile->epilogue;
    const int64_t index = channel - tile->box.results.channels.begin;
    const int64_t source = stencil_group(form, channel) * form->reads;
    const int64_t result = tile->result + channel * form->result.channel;
    real *filter = (real *)tile->operands->weight + stencil_filter(form, channel);
    vec biases[LANES];
    box_unit unit = {tile->sources + tile->source + source * form->source.channel,
                     tile->results + result, filter, biases,
                     steps->addend ? steps->addend + result : NULL};
    if (plan->copies_source)
        unit.source = tile->source_copy +
                      (source - tile->box.sources.channels.begin) * plan->strides.source.channel;
    if (plan->copies_result)
        unit.result = tile->result_copy + index * plan->strides.result.channel;
    if (plan->table_vectors > 0)
        unit.weights = tile->table + (plan->correlates ? index * stencil_terms(form) * LANES : 0);
    unit.weights += plan->strides.weight.first;
    if (plan->correlates) {
        correlate_unit(tile, &unit);
        return;
    }
    biases[0] = epilogue_bias(steps, channel);
    for (int64_t i = 0; plan->interleaved > 1 && i < plan->interleaved; i++)
        biases[i] =
            vec_permute(epilogue_biases(steps, 0, plan->interleaved), lane_channels(plan, i));
    if (plan->pairs_taps)
        table_pairs(form, filter, (vec *)tile->table);
    filter_unit(tile, &unit);
}

static void compute(depthwise_tile *tile) {
    const depthwise_plan *plan = tile->plan;
    const range channels = tile->box.results.channels;
    if (plan->copies_source)
        copy_sources(tile);
    if (plan->copies_result && plan->correlates)
        copy_results(tile);
    if (plan->interleaved > 1 && tile->new_channels && !plan->correlates)
        table_channels(tile);
    list_box(tile);
    depthwise_prefetch(tile, range_size(channels) / plan->interleaved);
    for (int64_t channel = channels.begin; channel < channels.end; channel += plan->interleaved)
        compute_plane(tile, channel);
    if (plan->copies_result && !plan->correlates)
        copy_results(tile);
    depthwise_finish(tile, &tile->box.results);
}

/* Leaves each vector of the table with the sums of only its own tap. */
static void part_pairs(vec *table, int64_t count, int64_t width) {
    for (vec *row = table; row < table + count; row += width)
        for (int64_t tap = width - 1; tap >= 0; tap--)
            row[tap] = vec_keep(row[tap & ~1],
                                lanes_where((vec_lane_numbers() & 1) == (lane_int)(tap & 1)));
}

/* The same for its own channel. */
static void part_channels(const depthwise_plan *plan, vec *table) {
    const int64_t terms = stencil_terms(&plan->form), channels = plan->interleaved;
    vec_int held[LANES];
    for (int64_t i = 0; i < channels; i++)
        held[i] = lane_channels(plan, i);
    for (vec *sums = table; sums < table + terms; sums++) {
        vec parted[LANES];
        for (lane_int channel = 0; channel < channels; channel++) {
            parted[channel] = vec_zero();
            for (int64_t i = 0; i < channels; i++)
                parted[channel] += vec_keep(sums[i * terms], lanes_where(held[i] == channel));
        }
        for (int64_t channel = 0; channel < channels; channel++)
            sums[channel * terms] = parted[channel];
    }
}

static void reduce(const depthwise_tile *tile, real *filters) {
    const depthwise_plan *plan = tile->plan;
    const int64_t count = range_size(tile->box.results.channels) * stencil_terms(&plan->form);
    vec *table = (vec *)tile->table;
    if (plan->pairs_taps)
        part_pairs(table, count, plan->form.axis[AXIS_W].taps);
    if (plan->interleaved > 1)
        part_channels(plan, table);
    for (int64_t first = 0; first < count; first += LANES) {
        vec sums[LANES];
        real totals[LANES];
        UNROLL
        for (int i = 0; i < LANES; i++)
            sums[i] = table[min_i64(first + i, count - 1)];
        vec_totals(sums, LANES, totals);
        vec_store_up_to(filters + first, vec_load(totals), count - first);
    }
}

/* Lays out a copied row of this many results, and returns its axis. Taps share a segment unless
 * they lie further apart than it is long. */
static stencil_axis lay_out_row(depthwise_plan *plan, int64_t results) {
    stencil_axis across = row_axis(plan, plan->form.axis);
    across.results = results * plan->interleaved;
    across.pad = 0;
    const int64_t width = phase_results(&across, 0);
    const int64_t common = greatest_common_divisor(across.stride, across.dilation);
    const int64_t apart = across.dilation / common;
    plan->phase_pitch = round_up(width, LANES);
    plan->segments = apart / across.phases > plan->phase_pitch
                         ? across.taps
                         : min_i64(across.stride / common, across.taps);
    const int64_t reach = (across.taps - 1) / plan->segments * apart;
    plan->segment_pitch = round_up(width + ceil_div(reach, across.phases), LANES);
    return across;
}

/* Of the source. A copy should stay in L1, but a box that is read in place only in L2. */
static int64_t box_budget(const depthwise_plan *plan) {
    const bool copies = plan->copies_source || plan->copies_result;
    return (int64_t)((copies ? L1_BYTES / 2 : L2_BYTES / 4) / sizeof(real));
}

/* Whole rows if they aren't very long, since all boxes can then share their lines. */
static void choose_pixels(depthwise_plan *plan) {
    enum { LONG_ROW = 4096, SLICES = 4 };
    const stencil *form = &plan->form;
    const stencil_axis *depth = &form->axis[AXIS_D], *down = &form->axis[AXIS_H],
                       *across = &form->axis[AXIS_W];
    const bool along_row = plan->block.axis == AXIS_W;
    const int64_t span = plan->block.gap * BLOCK;
    const int64_t rows = count_mul(down->phases, along_row ? 1 : span);
    const int64_t columns = count_mul(across->phases, (along_row ? span : 1) * LANES);
    if (form->source.channel == 1 || form->result.channel == 1)
        plan->box_channels = min_i64(stencil_channels(form), LANES);
    plan->box[AXIS_D] = depth->taps > 1 ? equal_piece(depth->results, SLICES) : 1;
    plan->box[AXIS_H] = min_i64(rows, down->results);
    const int64_t most = most_box_values(form) / box_results(plan);
    plan->box[AXIS_W] =
        equal_units(across->results, min_i64(most, LONG_ROW) / plan->box_channels, columns);
    const int64_t pixels = box_budget(plan) / form->reads / plan->box_channels;
    depthwise_grow_box(plan, AXIS_W, columns, pixels);
    depthwise_grow_box(plan, AXIS_H, rows, pixels);
    depthwise_grow_box(plan, AXIS_D, 1, pixels);
}

static void choose_channels(depthwise_plan *plan, const stencil_axis *across) {
    const stencil *form = &plan->form;
    const int64_t *box = plan->box, terms = stencil_terms(form);
    const int64_t sources[AXES] = {sources_under(&form->axis[AXIS_D], box[AXIS_D]),
                                   sources_under(&form->axis[AXIS_H], box[AXIS_H]),
                                   count_mul(plan->segments, plan->segment_pitch)};
    const int64_t results[AXES] = {box[AXIS_D], box[AXIS_H],
                                   axis_phases(across) * plan->phase_pitch};
    const image_strides source = image_strides_dense(1, sources, false),
                        result = image_strides_dense(1, results, false);
    const int64_t plane = plan->copies_source ? source.channel : box_sources(plan);
    int64_t most = count_mul(max_i64(box_budget(plan) / form->reads / plane, 1), form->writes);
    most = min_i64(most, min_i64(2 * box_budget(plan), most_box_values(form)) / result.channel);
    if (plan->correlates)
        most = min_i64(most, (int64_t)(L1_BYTES / 2 / sizeof(vec)) / terms);
    const int64_t channels = equal_piece(stencil_channels(form), max_i64(most, plan->box_channels));
    const int64_t groups = channels / form->writes + (channels % form->writes != 0 ? 2 : 0);
    const int64_t planes = min_i64(groups, form->groups) * form->reads / plan->interleaved;
    const int64_t tables = plan->correlates || plan->interleaved > 1 ? channels : plan->pairs_taps;
    plan->box_channels = channels;
    plan->source_values = plan->copies_source ? count_mul(planes, source.channel) : 0;
    plan->result_values = plan->copies_result ? count_mul(channels, result.channel) : 0;
    plan->table_vectors = tables * terms;
    plan->strides = (box_strides){plan->copies_source ? source : form->source,
                                  plan->copies_result ? result : form->result,
                                  tables > 0 ? table_strides(form, LANES) : form->weight};
}

static box_extent choose_box(depthwise_plan *plan) {
    const stencil_axis *down = &plan->form.axis[AXIS_H];
    const bool along_row = plan->block.axis == AXIS_W;
    stencil_axis across = lay_out_row(plan, plan->form.axis[AXIS_W].results);
    const tap_series taps = along_row ? row_taps(plan, &across, 0) : most_taps(down);
    block_space(&plan->block, along_row ? LANES : down->stride,
                along_row ? row_vectors(&across) : phase_results(down, 0), &taps);
    choose_pixels(plan);
    across = lay_out_row(plan, plan->box[AXIS_W]);
    choose_channels(plan, &across);
    const int64_t *box = plan->box, phases = axis_phases(&across), vectors = row_vectors(&across);
    const int64_t units = stencil_channels(&plan->form) / plan->interleaved;
    if (along_row)
        return (box_extent){
            phases, vectors, phases, row_taps(plan, &across, 0), box[AXIS_D] * box[AXIS_H], units};
    const int64_t lines = (plan->pairs_taps || across.phases == 2 ? 2 : phases) * vectors;
    return (box_extent){axis_phases(down),
                        ceil_div(box[AXIS_H], down->phases),
                        0,
                        taps,
                        box[AXIS_D] * lines,
                        units};
}

static void count_copies(work_count *work, const depthwise_plan *plan) {
    const stencil *form = &plan->form;
    const stencil_axis *across = &form->axis[AXIS_W];
    const double boxes = full_boxes(plan) * (double)plan->pieces;
    const double sources = boxes * (double)plan->source_values / LANES;
    const double results = boxes * (double)plan->result_values / LANES;
    double *amount = work->amount;
    amount[WORK_DEPTHWISE_GATHER] =
        sources *
        gather_loads(count_mul(across->stride, form->source.axis[AXIS_W] / plan->interleaved));
    if (plan->correlates || channels_in_row(plan) > 0)
        amount[WORK_DEPTHWISE_GATHER] +=
            results * gather_loads(count_mul(across->phases, form->result.axis[AXIS_W]));
    else
        amount[WORK_LONE_VALUE] += results * LANES;
    if (plan->correlates)
        amount[WORK_TRANSPOSE] =
            (double)place_tiles(plan) * (double)plan->pieces * (double)plan->table_vectors;
}

static bool can_interleave(const stencil *form) {
    const stencil_axis *across = &form->axis[AXIS_W];
    return form->groups <= LANES && form->reads == 1 && form->writes == 1 && across->stride == 1 &&
           across->phases == 1 && form->source.channel == 1 && form->result.channel == 1 &&
           form->source.axis[AXIS_W] == form->groups && form->result.axis[AXIS_W] == form->groups;
}

static bool plan_along(conv_plan *plan, const stencil *form, int axis) {
    depthwise_plan *own = PLAN_STATE(depthwise_plan, plan);
    const stencil_axis *across = &form->axis[AXIS_W];
    if ((axis == AXIS_H && form->axis[AXIS_H].results == 1) ||
        !depthwise_start_plan(own, form, plan->problem.pass, axis))
        return false;
    own->compute = compute;
    own->reduce = reduce;
    own->interleaved = axis == AXIS_H && can_interleave(form) ? form->groups : 1;
    const bool in_place =
        axis == AXIS_H && form->source.axis[AXIS_W] == own->interleaved &&
        (across->stride > 1 || across->phases > 1 || !pixels_crowd_cache(form, AXIS_H));
    own->pairs_taps = in_place && across->stride == 2 && across->dilation == 1;
    own->copies_source = !in_place || (across->stride > 1 && !own->pairs_taps);
    own->copies_result =
        form->result.axis[AXIS_W] != own->interleaved || across->phases > (in_place ? 2 : 1);
    const box_extent extent = choose_box(own);
    depthwise_plan_lists(plan, &extent);
    if (!depthwise_finish_plan(plan, L2_BYTES))
        return false;
    count_copies(&plan->work, own);
    return true;
}

static bool make_plan(conv_plan *plan) {
    const stencil form = stencil_of(&plan->problem);
    conv_plan other = *plan;
    const bool down = plan_along(plan, &form, AXIS_H), across = plan_along(&other, &form, AXIS_W);
    if (across &&
        (!down || work_cycles(&other.work, VEC_BYTES) < work_cycles(&plan->work, VEC_BYTES)))
        *plan = other;
    return down || across;
}

const conv_kernel SIMD_NAME(depthwise_nchw) = {"depthwise_nchw", ALGORITHM_DIRECT, VEC_BYTES,
                                               make_plan, .run = depthwise_run};
