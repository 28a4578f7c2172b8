#include "kernels/conv/igemm/image_plan.h"

enum {
    BOX_PIXELS = 400,
    LEAST_SHARED_PIXELS = 48,
    DENSE_BOX_PIXELS = 4 * GEMM_WIDTH,
    /* A box has at least about this many products of vectors, if its sums are short. */
    LEAST_BOX_PRODUCTS = 1 << 16,
    /* And at most this many in one panel, or a small job would wait long for its tile to end. */
    MOST_PANEL_PRODUCTS = 1 << 25,
    BLOCK_SUMS = L2_BYTES / 4 / sizeof(real),
    BLOCK_PRODUCTS = 1 << 22
};

/* The time of products that skip a ReLU's zeros, to that of dense ones. A network's later layers,
 * which have more channels, have more zeros. */
static double rectified_share(const igemm_plan *plan) {
    return !plan->expects_zeros ? 1 : plan->view.channels >= 512 ? 0.7 : 0.9;
}

static double weight_values(const igemm_plan *plan) {
    const dim_box taps = view_taps(&plan->view);
    return (double)plan->view.channels * (double)dim_box_count(&taps) * (double)plan->view.columns;
}

/* Workers finish together if the boxes are even in number, or else if the columns can be cut. */
static int64_t box_pixels_for(const igemm_plan *plan, const conv_view *largest, int64_t terms) {
    const dim_box all = view_pixels(largest);
    const int64_t pixels = dim_box_count(&all), in_item = pixels / largest->dim[DIM_N].out;
    const double products = (double)terms * (double)plan->columns / LANES;
    const int64_t usual = plan->nhwc ? BOX_PIXELS : DENSE_BOX_PIXELS;
    const int64_t worthwhile =
        clamp_i64((int64_t)(LEAST_BOX_PRODUCTS / products) / usual * usual, usual, 4 * usual);
    const int64_t in_time = MOST_PANEL_PRODUCTS / GEMM_VECTORS / terms / GEMM_WIDTH * GEMM_WIDTH;
    const int64_t most = clamp_i64(in_time, GEMM_WIDTH, worthwhile);
    if (!plan->nhwc) /* A box within one item has its results in one run. */
        return in_item >= GEMM_WIDTH ? min_i64(most, round_up(in_item, GEMM_WIDTH)) : most;
    int64_t boxes = ceil_div(pixels, most);
    if (boxes > 1 || (ceil_div(plan->columns, plan->width) % 2 &&
                      plan->columns < 16 * plan->width && pixels >= LEAST_SHARED_PIXELS))
        boxes = round_up(boxes, 2);
    return round_up(ceil_div(pixels, boxes), GEMM_ROWS);
}

/* A channels-first source takes a cache line for each term, or a panel's width of them. */
static int64_t block_depth(const igemm_plan *plan) {
    if (!plan->nhwc)
        return L1_BYTES / sizeof(real) / GEMM_WIDTH < GEMM_DEPTH / 2 ? GEMM_DEPTH / 4
                                                                     : GEMM_DEPTH / 2;
    return plan->view.source.channel == 1 ? GEMM_DEPTH : GEMM_DEPTH / 2;
}

static bool is_one_run(const box_grid *boxes, const view_strides *target) {
    int64_t run = 1;
    for (int dim = DIM_W; dim >= 0; run *= boxes->size[dim--])
        if (boxes->size[dim] > 1 && target->dim[dim] != run)
            return false;
    return true;
}

static bool needs_buffer(const igemm_plan *plan, const conv_view *largest) {
    if (plan->nhwc)
        return largest->target.column != 1 && largest->columns > 1;
    return plan->phases > 1 || !is_one_run(&plan->boxes, &largest->target);
}

static void count_weights(const igemm_plan *plan, const conv_view *largest, double live,
                          work_count *work) {
    const conv_view *view = &plan->view;
    const dim_box all_taps = view_taps(view);
    const double weights = weight_values(plan) * (double)view->groups,
                 boxes = (double)plan->boxes.count;
    const bool spills = weight_values(plan) * sizeof(real) > L2_BYTES;
    work->amount[WORK_L3_VECTOR] += weights / LANES * (spills ? boxes * live : 1);
    if (!plan->nhwc || plan->packed_once)
        return;
    const int64_t taps = dim_box_count(&all_taps);
    const bool whole_taps = plan->packs_ahead || (plan->phases == 1 && live == 1);
    const copy_dim rows = {view->filter.channel == taps ? view->channels * taps : taps,
                           .from =
                               whole_taps && (taps > 1 || largest->filter.channel == 1) ? 1 : 2};
    copy_count(work, weights * (plan->packs_ahead ? 1 : boxes * live), rows,
               (copy_dim){view->columns, 1, view->filter.column});
    const double trips = weights * sizeof(real) > L3_BYTES ? 4 : 1; /* To memory and back. */
    work->amount[WORK_L3_VECTOR] += plan->packs_ahead ? trips * weights / LANES : 0;
}

static void count_results(const igemm_plan *plan, const conv_view *largest, double values,
                          work_count *work) {
    const int64_t run =
        is_one_run(&plan->boxes, &largest->target) ? plan->pixels : plan->boxes.size[DIM_W];
    const copy_dim pixels = {run, .from = largest->target.dim[DIM_W] == 1 ? 1 : 3};
    const bool by_phases = largest->phases > 1 && plan->view.target.dim[DIM_W] == 1;
    const copy_dim columns = {by_phases ? largest->phases : plan->columns,
                              .from = by_phases || largest->target.column == 1 ? 1 : 3};
    if (plan->buffered)
        copy_count(work, values, plan->nhwc ? pixels : columns, plan->nhwc ? columns : pixels);
}

static work_count work_of(const igemm_plan *plan, const conv_view *largest) {
    const conv_view *view = &plan->view;
    const dim_box all_taps = view_taps(view), taps = view_taps(largest),
                  all_pixels = view_pixels(largest);
    const double live = view_live_share(largest, &plan->boxes);
    const double phases = view->joins_phases ? (double)plan->phases / 4 : (double)plan->phases;
    const double units = (double)view->groups * (double)plan->boxes.count * phases;
    const double depth = live * (double)view->channels * (double)dim_box_count(&all_taps) / phases /
                         (double)largest->phases;
    const double blocks = ceil(fmax(depth, 1) / (double)plan->depth);
    const int64_t pixels = ceil_div(dim_box_count(&all_pixels), max_i64(plan->boxes.count, 1));
    const double column_blocks = (double)ceil_div(plan->columns, plan->most_columns);
    work_count work = {.amount[WORK_STAGE] = 1 + (plan->packs_ahead && !plan->packed_once)};
    gemm_count(&work, units, plan->nhwc ? pixels : plan->columns,
               plan->nhwc ? plan->columns : pixels, depth * rectified_share(plan), blocks);
    work.amount[WORK_IGEMM_UNIT] = units * column_blocks;

    const depth_blocks cut = depth_blocks_of(largest, &taps, plan->depth);
    const dim_box middle = box_grid_piece(&plan->boxes, 0),
                  first_taps = box_grid_piece(&cut.taps, 0);
    const patch one = patch_lay_out(largest, &middle, &first_taps, cut.channels,
                                    plan->nhwc ? PATCH_FOR_TERMS : PATCH_FOR_VECTORS);
    patch_count(&work, &one,
                live * units * column_blocks * (double)view->channels * (double)cut.taps.count);
    if (plan->nhwc && view->source.channel != 1)
        work.amount[WORK_IGEMM_PLANE_READ] =
            units * depth * (double)pixels * (double)ceil_div(plan->columns, plan->width) / LANES;
    count_weights(plan, largest, live, &work);
    count_results(plan, largest, units * (double)pixels * (double)plan->columns, &work);
    return work;
}

static work_count cut_into_units(igemm_plan *plan, const conv_view *largest, int64_t longest) {
    const dim_box taps = view_taps(largest), pixels = view_pixels(largest);
    const int64_t terms = count_mul(largest->channels, dim_box_count(&taps)),
                  unit = plan->nhwc ? GEMM_ROWS : GEMM_WIDTH;
    plan->boxes = box_grid_of(&pixels, box_pixels_for(plan, largest, terms), longest, unit);
    const dim_box first = box_grid_piece(&plan->boxes, 0);
    plan->pixels = dim_box_count(&first);
    plan->units = count_mul(plan->boxes.count, count_mul(plan->view.groups, plan->phases));
    plan->depth = min_i64(terms, block_depth(plan));
    plan->chained = terms > (int64_t)CHAIN_BLOCKS * GEMM_DEPTH / 4;
    plan->buffered = plan->chained || needs_buffer(plan, largest);
    plan->packs_ahead = plan->nhwc && (plan->boxes.count > 2 || plan->phases > 1);
    const int64_t fitting =
        min_i64(BLOCK_SUMS / plan->pixels, BLOCK_PRODUCTS / plan->pixels * LANES / terms);
    plan->most_columns = equal_units(round_up(plan->columns, plan->width), fitting, plan->width);
    const work_count work = work_of(plan, largest);
    plan->unit_cycles = work_cycles(&work, VEC_BYTES) / (double)plan->units;
    return work;
}

bool igemm_plan_image(conv_plan *plan, bool nhwc) {
    if (plan->problem.pass == PASS_WEIGHT_GRAD)
        return false;
    igemm_plan *own = PLAN_STATE(igemm_plan, plan);
    conv_view *view = &own->view;
    *own = (igemm_plan){.view = view_of(&plan->problem),
                        .nhwc = nhwc,
                        .packed_once = plan->problem.hints & HINT_PACKED};
    view->joins_phases =
        !nhwc && view->transposed && view->dim[DIM_W].stride > 1 && view->dim[DIM_W].dilation == 1;
    const conv_view largest = view_largest_phase(view);
    own->phases = view_phase_count(view);
    own->columns = view->columns * largest.phases;
    own->width = nhwc ? gemm_panel_width(own->columns) : GEMM_ROWS;
    own->expects_zeros =
        (plan->problem.hints & HINT_RECTIFIED) && own->packed_once && may_skip_zeros(own);
    plan->work = cut_into_units(own, &largest, INT64_MAX);
    if (view_is_mostly_padding(&largest)) {
        igemm_plan small = *own;
        const work_count work = cut_into_units(&small, &largest, view_short_side(&largest));
        if (work_cycles(&work, VEC_BYTES) < work_cycles(&plan->work, VEC_BYTES)) {
            *own = small;
            plan->work = work;
        }
    }
    if (nhwc) {
        own->group_weights = count_mul(round_up(own->columns, own->width),
                                       view->channels * conv_taps(&plan->problem));
        plan->packing.bytes =
            size_mul((size_t)count_mul(own->group_weights, view->groups), sizeof(real));
    }
    plan->runs_chain = nhwc && view->target.column == 1;
    return own->units < MAX_POSITION / own->columns * LANES;
}
