/* The kernel for 3x3 filters at stride 1 that keep the width of a channels-first plane. They have
 * too few products to hide a block's idle lanes, or its way through memory.
 *
 * So a plane is read as one long row. Each column of the filter is summed where its sources are,
 * and the two outer sums then slide one lane over, to their results. */
#include "kernels/conv/depthwise/driver.h"
#include "kernels/conv/depthwise/gather.h"

enum { TAPS = 3 };
/* Wider rows waste few lanes in blocks, and their masks would crowd L1. */
enum { MAX_WIDTH = 256 };
enum { PREFETCH_BYTES = 2048 };

/* The lanes of a vector that have a neighbour in their row on either side. */
typedef struct {
    lane_mask left, right;
} row_ends;

/* The vectors after which a plane's masks repeat. */
static int64_t mask_period(int64_t width) {
    return width / greatest_common_divisor(width, LANES);
}

static void fill_masks(row_ends *masks, int64_t width) {
    const lane_int columns = (lane_int)width;
    vec_int column = vec_lane_numbers() % columns;
    for (int64_t i = 0, period = mask_period(width); i < period; i++) {
        masks[i] = (row_ends){lanes_where(column > 0), lanes_where(column < columns - 1)};
        column += LANES % columns;
        column -= (column >= columns) & columns;
    }
}

/* What all the planes of a box share. */
typedef struct {
    const row_ends *masks, *masks_end;
    int64_t width, sources, results;
    int64_t top;  /* Where the filter's first row starts in the source. */
    range inside; /* The results whose vectors read no padding. */
    vec_epilogue epilogue;
} plane_shape;

SPECIALIZED void sum_columns(vec sums[TAPS], const vec weights[TAPS * TAPS], const real *source,
                             const plane_shape *shape, int64_t at, bool edge) {
    UNROLL
    for (int row = 0; row < TAPS; row++) {
        const int64_t first = at + shape->top + row * shape->width;
        const real *from = bytes_after(source, first * (int64_t)sizeof(real));
        const load_mask inside = load_mask_of(lane_bits(-first, shape->sources - first));
        const vec values = vec_pinned(edge ? vec_load_masked(from, inside) : vec_load(from));
        UNROLL
        for (int column = 0; column < TAPS; column++) {
            const vec weight = weights[row * TAPS + column];
            sums[column] = row == 0 ? weight * values : vec_fma(weight, values, sums[column]);
        }
    }
}

SPECIALIZED void filter_plane(const depthwise_tile *tile, plane_shape shape, int64_t channel) {
    const stencil *form = &tile->plan->form;
    const real *source =
        tile->sources + tile->source + stencil_group(form, channel) * form->source.channel;
    const real *filter =
        (const real *)tile->operands->weight + stencil_filter(form, channel) + form->weight.first;
    const int64_t first = tile->result + channel * form->result.channel;
    real *image = tile->results;
    const vec bias = epilogue_bias(&shape.epilogue, channel);
    vec weights[TAPS * TAPS];
    UNROLL
    for (int tap = 0; tap < TAPS * TAPS; tap++)
        weights[tap] = vec_splat(filter[tap / TAPS * form->weight.axis[AXIS_H] +
                                        tap % TAPS * form->weight.axis[AXIS_W]]);
    /* Each step finishes the vector before, which lacked only its last lane's right column. */
    vec left = vec_zero(), right = left, unfinished = left, sums[TAPS];
    const row_ends *ends = shape.masks;
    int64_t at = 0;
    for (; at < shape.results; at += LANES) {
        if (__builtin_expect(at >= shape.inside.begin && at < shape.inside.end, true))
            sum_columns(sums, weights, source, &shape, at, false);
        else
            sum_columns(sums, weights, source, &shape, at, true);
        __builtin_prefetch(bytes_after(source, at * (int64_t)sizeof(real) + PREFETCH_BYTES), 0, 2);
        prefetch_to_write(bytes_after(image + first + at, PREFETCH_BYTES));
        const vec next_left = vec_keep(sums[0], ends->right),
                  next_right = vec_keep(sums[2], ends->left);
        if (at > 0)
            epilogue_store(&shape.epilogue, image, first + at - LANES,
                           unfinished + vec_slide(right, next_right, 1) + bias, LANES);
        unfinished = sums[1] + vec_slide(left, next_left, LANES - 1);
        left = next_left;
        right = next_right;
        ends = ends + 1 == shape.masks_end ? shape.masks : ends + 1;
    }
    epilogue_store(&shape.epilogue, image, first + at - LANES,
                   unfinished + vec_slide(right, vec_zero(), 1) + bias,
                   shape.results - (at - LANES));
}

static void compute(depthwise_tile *tile) {
    const stencil_axis *down = &tile->box.axis[AXIS_H];
    const range channels = tile->box.results.channels;
    const int64_t width = tile->box.axis[AXIS_W].results;
    row_ends *masks = (row_ends *)tile->table;
    if (tile->new_blocks)
        fill_masks(masks, width);
    plane_shape shape = {masks,
                         masks + mask_period(width),
                         width,
                         down->sources * width,
                         down->results * width,
                         -down->pad * width,
                         .epilogue = tile->epilogue};
    shape.inside =
        (range){-shape.top, shape.sources - shape.top - (TAPS - 1) * width - (LANES - 1)};
    if (shape.epilogue.addend || shape.epilogue.clamps) {
        for (int64_t channel = channels.begin; channel < channels.end; channel++)
            filter_plane(tile, shape, channel);
    } else {
        shape.epilogue = (vec_epilogue){.bias = shape.epilogue.bias};
        for (int64_t channel = channels.begin; channel < channels.end; channel++)
            filter_plane(tile, shape, channel);
    }
    depthwise_finish(tile, &tile->box.results);
}

static bool has_dense_rows(const image_strides *strides, int64_t width) {
    return strides->axis[AXIS_W] == 1 && strides->axis[AXIS_H] == width;
}

static bool make_plan(conv_plan *plan) {
    enum { BOX_PIXELS = L2_BYTES / 8 / sizeof(real) };
    depthwise_plan *own = PLAN_STATE(depthwise_plan, plan);
    const stencil form = stencil_of(&plan->problem);
    const stencil_axis *across = &form.axis[AXIS_W];
    const int64_t width = across->results;
    if (!depthwise_start_plan(own, &form, plan->problem.pass, AXIS_W) || !is_3x3(own, 1) ||
        across->pad != 1 || across->sources != width || width > MAX_WIDTH ||
        !has_dense_rows(&form.source, width) || !has_dense_rows(&form.result, width))
        return false;
    own->compute = compute;
    own->box[AXIS_W] = width;
    depthwise_grow_box(own, AXIS_H, 1, BOX_PIXELS);
    own->box_channels = equal_piece(stencil_channels(&form), BOX_PIXELS / box_results(own));
    own->table_vectors = ceil_div(mask_period(width) * (int64_t)sizeof(row_ends), VEC_BYTES);
    const double planes = full_boxes(own) * (double)stencil_channels(&form);
    const double vectors = planes * (double)ceil_div(box_results(own), LANES);
    plan->work.amount[WORK_DEPTHWISE_PRODUCT] = vectors * TAPS * TAPS;
    plan->work.amount[WORK_DEPTHWISE_RESULT] = vectors;
    plan->work.amount[WORK_DEPTHWISE_BLOCK] = planes;
    return depthwise_finish_plan(plan, SIZE_MAX);
}

const conv_kernel SIMD_NAME(depthwise_nchw_3x3) = {"depthwise_nchw_3x3", ALGORITHM_DIRECT,
                                                   VEC_BYTES, make_plan, .run = depthwise_run};
