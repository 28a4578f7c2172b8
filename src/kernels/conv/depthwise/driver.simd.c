#include "kernels/conv/depthwise/driver.h"

#include "kernels/conv/gradient_copies.h"
#include "kernels/kernel_set.h"

/* With more source channels in a group, the implicit GEMM has a product worth the name. */
enum { MAX_READS = 16 };
/* A job is cut into about this many tiles, within these bounds on a tile's products. */
enum { WANTED_TILES = 32, MIN_TILE_PRODUCTS = 20000, MAX_TILE_PRODUCTS = 2000000 };
/* What moving a vector of an image is worth, and what a tile should do for each weight it sums. */
enum { PRODUCTS_FOR_A_MOVE = 8, PRODUCTS_FOR_A_WEIGHT = 200 };
/* The blocks whose sums a weight gradient adds up before it moves to float64. */
enum { MAX_SUMMED_BLOCKS = 1024 };
/* Only a filter of some hundred thousand taps needs this much. */
#define MAX_THREAD_BYTES (16 * MIB)

bool depthwise_start_plan(depthwise_plan *plan, const stencil *form, conv_pass pass, int axis) {
    const int64_t rows = form->axis[AXIS_D].taps * form->axis[cross_axis(axis)].taps;
    *plan = (depthwise_plan){
        *form, pass == PASS_WEIGHT_GRAD,
        .block = {axis, BLOCK, min_i64(MAX_RUN, MAX_CHAIN / rows), rows, .reads = form->reads},
        .box_channels = 1, .box = {1, 1, 1}};
    return form->reads <= MAX_READS && rows <= MAX_CHAIN;
}

void depthwise_grow_box(depthwise_plan *plan, int axis, int64_t unit, int64_t sources) {
    const stencil_axis *along = &plan->form.axis[axis];
    int64_t *size = &plan->box[axis];
    const int64_t room = sources / (box_sources(plan) / sources_under(along, *size));
    int64_t most = most_box_values(&plan->form) / plan->box_channels / (box_results(plan) / *size);
    if (room < along->sources) {
        const int64_t reach = (along->taps - 1) * along->dilation;
        most = min_i64(most, (count_mul(room, along->phases) - 1 - reach) / along->stride + 1);
    }
    most = max_i64(most, *size);
    *size = most >= along->results ? along->results : equal_units(along->results, most, unit);
}

static int64_t piece_tiles(const depthwise_plan *plan) {
    return ceil_div(plan->pieces, plan->tile_pieces);
}

/* Otherwise a tile has the whole gradient of its channels, and writes it in place. */
static bool sums_in_copies(const depthwise_plan *plan) {
    const stencil *form = &plan->form;
    return plan->correlates && (plan->tile_places < plan->places || !form->has_dense_filters ||
                                form->weight_write != stencil_terms(form));
}

static gradient_copies copies_take(arena *from, const conv_plan *plan) {
    const depthwise_plan *own = PLAN_STATE(const depthwise_plan, plan);
    return gradient_copies_take(from, &plan->problem, place_tiles(own), piece_tiles(own));
}

static int64_t gradient_weights(const depthwise_plan *plan) {
    return plan->correlates ? plan->box_channels * stencil_terms(&plan->form) : 0;
}

static void take_scratch(depthwise_tile *tile, const depthwise_plan *plan, arena *from) {
    arena_take(from, sizeof *tile);
    tile->lists = lists_take(from, &plan->lists);
    tile->source_copy = arena_take(from, size_mul((size_t)plan->source_values, sizeof(real)));
    tile->result_copy = arena_take(from, size_mul((size_t)plan->result_values, sizeof(real)));
    tile->table = arena_take(from, size_mul((size_t)plan->table_vectors, sizeof(vec)));
    tile->filters = arena_take(from, size_mul((size_t)gradient_weights(plan), sizeof(real)));
    tile->set_aside = arena_take(from, BLOCK * sizeof(vec));
    tile->held = arena_take(from, BLOCK * sizeof(vec));
}

/* Of both images. */
static double image_vectors(const stencil *form) {
    double sources = (double)form->reads, results = (double)form->writes;
    for (int axis = 0; axis < AXES; axis++) {
        sources *= (double)form->axis[axis].sources;
        results *= (double)form->axis[axis].results;
    }
    return (double)form->batch * (double)form->groups * (sources + results) / LANES;
}

/* In one phase, on average, leaving out those in the padding of an image of few pixels. */
static double mean_taps(const stencil_axis *axis) {
    const double taps = (double)axis->taps / (double)axis->phases;
    const double reach = (double)((axis->taps - 1) * axis->dilation);
    const double outside = fmin(fmax((double)axis->pad, 0), reach / 2);
    return taps * fmax(1 - outside / 2 / (double)axis->sources / (double)axis->phases, 0.25);
}

static void count_blocks(work_count *work, const depthwise_plan *plan, const box_extent *extent) {
    enum { SUMS_THAT_HIDE_LATENCY = 7 };
    const stencil *form = &plan->form;
    const int along = plan->block.axis;
    const double taps = mean_taps(&form->axis[along]);
    const double rows = (double)form->reads * mean_taps(&form->axis[AXIS_D]) *
                        mean_taps(&form->axis[cross_axis(along)]) *
                        (plan->pairs_taps ? 0.5 + 0.5 / (double)form->axis[AXIS_W].taps : 1);
    const double runs = fmin((double)runs_in_block(&plan->block, &extent->taps), taps);
    const double lines = full_boxes(plan) * (double)extent->units * (double)extent->lines;
    const double blocks = lines * (double)plan->lists.blocks;
    const double vectors = lines * (double)extent->phases * (double)extent->vectors;
    const double least = plan->correlates ? 0 : blocks * SUMS_THAT_HIDE_LATENCY;
    work->amount[WORK_DEPTHWISE_PRODUCT] = fmax(vectors, least) * rows * taps;
    work->amount[plan->interleaved ? WORK_DEPTHWISE_SPLIT_LOAD : WORK_DEPTHWISE_LOAD] =
        vectors * rows * runs;
    work->amount[WORK_DEPTHWISE_RUN] = blocks * rows * runs;
    work->amount[WORK_DEPTHWISE_SUM] = plan->correlates ? blocks * rows * taps : 0;
    work->amount[WORK_DEPTHWISE_BLOCK] = blocks;
    work->amount[WORK_DEPTHWISE_RESULT] = vectors;
}

void depthwise_plan_lists(conv_plan *plan, const box_extent *extent) {
    depthwise_plan *own = PLAN_STATE(depthwise_plan, plan);
    const int64_t runs =
        own->correlates ? extent->taps.count : runs_in_block(&own->block, &extent->taps);
    list_sizes *lists = &own->lists;
    lists->blocks = extent->phases * blocks_in_phase(&own->block, extent->vectors) + extent->tails;
    lists->runs = count_mul(lists->blocks, runs * own->form.reads);
    lists->lines = extent->lines;
    lists->rows = count_mul(extent->lines, own->block.rows);
    count_blocks(&plan->work, own, extent);
}

static void choose_tiles(depthwise_plan *plan, double products) {
    const double for_weights = (double)gradient_weights(plan) * PRODUCTS_FOR_A_WEIGHT;
    const double least = fmax(MIN_TILE_PRODUCTS, fmin(for_weights, products / 4));
    const double in_tile = fmin(fmax(products / WANTED_TILES, least), MAX_TILE_PRODUCTS);
    const double in_box = products / (double)plan->places / (double)plan->pieces;
    const int64_t boxes = (int64_t)(in_tile / fmax(in_box, 1) + 1);
    int64_t places = boxes;
    if (plan->correlates) {
        /* Larger tiles are worth it where they spare the copies. */
        if (4 * boxes >= plan->places && plan->pieces >= WANTED_TILES / 4)
            places = plan->places;
        places = min_i64(places, MAX_SUMMED_BLOCKS / plan->lists.blocks / plan->lists.lines);
    }
    plan->tile_places = equal_piece(plan->places, places);
    plan->tile_pieces =
        plan->tile_places < plan->places ? 1 : equal_piece(plan->pieces, boxes / plan->places);
}

bool depthwise_finish_plan(conv_plan *plan, size_t cached_bytes) {
    depthwise_plan *own = PLAN_STATE(depthwise_plan, plan);
    const stencil *form = &own->form;
    const double vectors = image_vectors(form);
    double *work = plan->work.amount;
    own->pieces = ceil_div(stencil_channels(form), own->box_channels);
    own->places = form->batch;
    for (int axis = 0; axis < AXES; axis++)
        own->places *= ceil_div(form->axis[axis].results, own->box[axis]);
    own->prefetches = vectors * VEC_BYTES > (double)cached_bytes;
    choose_tiles(own, work[WORK_DEPTHWISE_PRODUCT] + PRODUCTS_FOR_A_MOVE * vectors);

    arena shared = {0}, thread = {0};
    take_scratch(&(depthwise_tile){0}, own, &thread);
    work[WORK_DEPTHWISE_BOX] = (double)own->places * (double)own->pieces;
    work[WORK_L3_VECTOR] = vectors;
    work[WORK_STAGE] = 1;
    if (sums_in_copies(own)) {
        copies_take(&shared, plan);
        work[WORK_STAGE] = 2;
        work[WORK_LONE_VALUE] =
            (double)gradient_weights(own) * (double)own->pieces * (double)(place_tiles(own) + 4);
    }
    plan->scratch = (scratch_size){shared.used, thread.used};
    plan->runs_chain = true;
    return thread.used <= MAX_THREAD_BYTES;
}

static void place_axis(stencil_box *box, const depthwise_plan *plan, int axis, int64_t begin) {
    const stencil_axis *whole = &plan->form.axis[axis];
    box->results.axis[axis] = (range){begin, min_i64(begin + plan->box[axis], whole->results)};
    box->axis[axis] = axis_crop(whole, box->results.axis[axis], &box->sources.axis[axis]);
}

static void place_channels(stencil_box *box, const depthwise_plan *plan, int64_t piece,
                           int64_t item) {
    const stencil *form = &plan->form;
    const range channels = range_piece(piece, plan->box_channels, stencil_channels(form));
    box->results.items = box->sources.items = (range){item, item + 1};
    box->results.channels = channels;
    box->sources.channels = (range){stencil_group(form, channels.begin) * form->reads,
                                    (stencil_group(form, channels.end - 1) + 1) * form->reads};
}

/* Boxes count through space, then items, then channels. */
static void find_box(stencil_box *box, const depthwise_plan *plan, int64_t piece, int64_t place) {
    for (int axis = AXES - 1; axis >= 0; axis--) {
        const int64_t count = ceil_div(plan->form.axis[axis].results, plan->box[axis]);
        place_axis(box, plan, axis, place % count * plan->box[axis]);
        place /= count;
    }
    place_channels(box, plan, piece, place);
}

/* The first box follows the last. */
static void step_box(stencil_box *box, const depthwise_plan *plan, int64_t piece) {
    for (int axis = AXES - 1; axis >= 0; axis--) {
        const int64_t results = plan->form.axis[axis].results, end = box->results.axis[axis].end;
        if (plan->box[axis] < results)
            place_axis(box, plan, axis, end < results ? end : 0);
        if (end < results)
            return;
    }
    if (box->results.items.end < plan->form.batch)
        place_channels(box, plan, piece, box->results.items.end);
    else
        place_channels(box, plan, piece + 1 < plan->pieces ? piece + 1 : 0, 0);
}

static int64_t pixel_offset(const image_strides *strides, const image_box *box) {
    return image_offset(strides, box->items.begin, 0, box->axis[AXIS_D].begin,
                        box->axis[AXIS_H].begin, box->axis[AXIS_W].begin);
}

static void enter_next_box(depthwise_tile *tile) {
    const stencil *form = &tile->plan->form;
    tile->new_blocks = tile->new_lines = false;
    for (int i = 0; i < AXES; i++) {
        const stencil_axis *last = &tile->box.axis[i], *next = &tile->next.axis[i];
        if (last->results != next->results || last->sources != next->sources ||
            last->pad != next->pad)
            *(i == tile->block.axis ? &tile->new_blocks : &tile->new_lines) = true;
    }
    tile->new_channels = tile->box.results.channels.end != tile->next.results.channels.end;
    tile->box = tile->next;
    tile->source = pixel_offset(&form->source, &tile->box.sources);
    tile->result = pixel_offset(&form->result, &tile->box.results);
}

static void compute_boxes(depthwise_tile *tile, int64_t piece, range places) {
    for (int64_t place = places.begin; place < places.end; place++) {
        enter_next_box(tile);
        step_box(&tile->next, tile->plan, piece);
        tile->plan->compute(tile);
    }
}

/* The box's runs of nearly adjacent values, as far as they are evenly spaced. */
static prefetcher box_prefetcher(const real *image, const image_strides *strides,
                                 const image_box *box, int64_t bursts) {
    int64_t run = 1, runs = 1, stride = 0;
    const int innermost = strides->channel == 1 ? AXES : AXIS_W;
    for (int i = innermost; i >= innermost - AXES; i--) {
        const bool channels = i < 0 || i == AXES;
        const int64_t count = range_size(channels ? box->channels : box->axis[i]);
        const int64_t step = channels ? strides->channel : strides->axis[i];
        if (runs == 1 && (count == 1 || step <= run + LINE_VALUES)) {
            run += (count - 1) * step;
        } else if (runs == 1 || step == runs * stride) {
            stride = runs == 1 ? step : stride;
            runs *= count;
        }
    }
    const int64_t size = sizeof(real);
    return prefetcher_over(image + pixel_offset(strides, box) +
                               box->channels.begin * strides->channel,
                           runs, run * size, stride * size, bursts);
}

void depthwise_prefetch(depthwise_tile *tile, int64_t units) {
    const stencil *form = &tile->plan->form;
    const box_lists *lists = &tile->lists;
    if (!tile->plan->prefetches)
        return;
    const int64_t bursts =
        units * (lists->blocks_end - lists->blocks) * (lists->lines_end - lists->lines);
    tile->source_prefetch =
        box_prefetcher(tile->sources, &form->source, &tile->next.sources, bursts);
    tile->result_prefetch =
        box_prefetcher(tile->results, &form->result, &tile->next.results, bursts);
}

/* A copied result gets its addend, and so its clamp, once it is in the image. */
static bool adds_in_image(const depthwise_tile *tile) {
    return tile->plan->copies_result && tile->operands->epilogue.addend;
}

static void add_in_image(const depthwise_tile *tile, pixel_rows row) {
    const vec_epilogue steps = vec_epilogue_of(&tile->operands->epilogue);
    const int64_t apart = tile->plan->form.result.channel;
    real *image = tile->results;
    const bool dense = apart == 1 && row.pixel_stride == row.channels;
    const int64_t count = dense ? row.pixels * row.channels : row.pixels;
    const int64_t step = dense ? 1 : row.pixel_stride;
    for (int64_t run = 0; run < (dense ? 1 : row.channels); run++) {
        int64_t at = row.offset + run * apart;
        for (int64_t left = count; step == 1 && left > 0; left -= LANES, at += LANES)
            epilogue_store(&steps, image, at, vec_load_up_to(image + at, left), left);
        for (int64_t left = count; step != 1 && left > 0; left--, at += step)
            epilogue_put(&steps, image, at, image[at]);
    }
}

void depthwise_finish(const depthwise_tile *tile, const image_box *part) {
    const epilogue *steps = &tile->operands->epilogue;
    const image_strides *strides = &tile->plan->form.result;
    if (!steps->chain && !adds_in_image(tile))
        return;
    image_box rows = box_of_first_channel(part);
    pixel_rows row = {0, part->channels.begin, range_size(part->axis[AXIS_W]),
                      strides->axis[AXIS_W], range_size(part->channels)};
    if (row.pixels * row.pixel_stride == strides->axis[AXIS_H]) {
        row.pixels *= range_size(part->axis[AXIS_H]);
        rows.axis[AXIS_H].end = rows.axis[AXIS_H].begin + 1;
    }
    image_point first = box_first(&rows);
    do {
        row.offset = image_point_offset(strides, &first);
        if (adds_in_image(tile))
            add_in_image(tile, row);
        epilogue_run_chain(steps, tile->results + row.offset, row);
    } while (box_next(&rows, &first, BY_ROW));
}

static int64_t tile_weights(const depthwise_tile *tile) {
    return range_size(tile->box.results.channels) * stencil_terms(&tile->plan->form);
}

static bool all_finite(const real *values, int64_t count) {
    vec probe = vec_zero();
    for (int64_t i = 0; i < count; i += LANES)
        probe = vec_probe(probe, vec_load_up_to(values + i, count - i));
    return vec_probe_finite(probe);
}

/* It forgets the last box's blocks, so that they are listed again. */
static void set_longest_run(depthwise_tile *tile, int64_t length) {
    tile->block.longest_run = length;
    tile->box.axis[tile->block.axis].results = 0;
}

/* The spare results of a short block are zeros, which carry a source that isn't finite to weights
 * that don't read it. So such a gradient is summed again in runs of one tap, which meet none. */
static void correlate_boxes(depthwise_tile *tile, int64_t piece, range places, real *filters) {
    const depthwise_plan *plan = tile->plan;
    for (;;) {
        memset(tile->table, 0, (size_t)plan->table_vectors * sizeof(vec));
        compute_boxes(tile, piece, places);
        plan->reduce(tile, filters);
        if (tile->block.longest_run == 1 || all_finite(filters, tile_weights(tile)))
            break;
        set_longest_run(tile, 1);
        find_box(&tile->next, plan, piece, places.begin);
    }
    if (tile->block.longest_run != plan->block.longest_run)
        set_longest_run(tile, plan->block.longest_run);
}

static void add_to_copy(const depthwise_tile *tile, const gradient_share *share) {
    const range channels = tile->box.results.channels;
    const int64_t count = tile_weights(tile), rows = range_size(channels) * tile->plan->form.reads;
    double *totals = gradient_totals(share, channels.begin, 0, rows);
    for (int64_t i = 0; i < count; i++)
        totals[i] += tile->filters[i];
}

typedef struct {
    const depthwise_plan *plan;
    const conv_operands *operands;
    const workspace *space;
} depthwise_job;

/* It stays in the thread's scratch, so that the next tile may find its lists and weights ready. */
static depthwise_tile *tile_of(const depthwise_job *job, int worker_slot) {
    const depthwise_plan *plan = job->plan;
    const conv_operands *operands = job->operands;
    depthwise_tile *tile = workspace_slot(job->space, worker_slot);
    if (tile->plan)
        return tile;
    *tile = (depthwise_tile){plan, operands, plan->block,
                             .sources = plan->form.flipped ? operands->output : operands->input,
                             .results = plan->form.flipped ? operands->input : operands->output};
    take_scratch(tile, plan, &(arena){.base = (char *)tile});
    const epilogue only_bias = {.bias = operands->epilogue.bias};
    tile->epilogue = vec_epilogue_of(adds_in_image(tile) ? &only_bias : &operands->epilogue);
    return tile;
}

static void compute_tile(const depthwise_job *job, int64_t piece_tile, int64_t place_tile,
                         int worker_slot, const gradient_share *share) {
    const depthwise_plan *plan = job->plan;
    depthwise_tile *tile = tile_of(job, worker_slot);
    const range pieces = range_piece(piece_tile, plan->tile_pieces, plan->pieces);
    const range places = range_piece(place_tile, plan->tile_places, plan->places);
    find_box(&tile->next, plan, pieces.begin, places.begin);
    for (int64_t piece = pieces.begin; piece < pieces.end; piece++) {
        if (share) {
            correlate_boxes(tile, piece, places, tile->filters);
            add_to_copy(tile, share);
        } else if (plan->correlates) {
            const int64_t first = stencil_filter(&plan->form, piece * plan->box_channels);
            correlate_boxes(tile, piece, places, (real *)job->operands->weight + first);
        } else {
            compute_boxes(tile, piece, places);
        }
    }
}

static void run_tile(const void *context, int64_t tile, int worker_slot) {
    const depthwise_job *job = context;
    const int64_t across = place_tiles(job->plan);
    compute_tile(job, tile / across, tile % across, worker_slot, NULL);
}

static void run_share(const void *context, const gradient_share *share, int worker_slot) {
    compute_tile(context, share->channels, share->places, worker_slot, share);
}

void depthwise_run(const conv_plan *plan, const conv_operands *operands, const workspace *space) {
    const depthwise_plan *own = PLAN_STATE(const depthwise_plan, plan);
    const depthwise_job job = {own, operands, space};
    for (int worker_slot = 0; worker_slot < team_slots(space->team); worker_slot++)
        ((depthwise_tile *)workspace_slot(space, worker_slot))->plan = NULL;
    if (sums_in_copies(own)) {
        const gradient_copies copies = copies_take(&(arena){.base = space->shared}, plan);
        gradient_copies_run(&copies, space->team, run_share, &job, operands->weight);
    } else {
        parallel_for(space->team, piece_tiles(own) * place_tiles(own), run_tile, &job);
    }
}
