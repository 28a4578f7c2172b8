#include "kernels/conv/winograd/strip.h"

#include "kernels/conv/winograd/pixels.h"

/* Two thirds of a small L1, which leaves room for the lines that pass through. */
enum { BOX_VECTORS = 20 * 1024 / VEC_BYTES };

/* Shorter rows would waste too much on their overlap, so 3-D strips may spill into L2. */
enum { LEAST_COLUMNS = 20 };

static int64_t box_rows(const winograd_plan *plan) {
    return (int64_t)plan->axis[AXIS_D].points * plan->axis[AXIS_H].points;
}

static int64_t most_columns(const winograd_plan *plan) {
    const tile_axis *width = &plan->axis[AXIS_W];
    return max_i64(max_i64(BOX_VECTORS / box_rows(plan), LEAST_COLUMNS),
                   width->points * width->phases);
}

int64_t winograd_strip_vectors(const winograd_plan *plan) {
    return box_rows(plan) * (most_columns(plan) + 1);
}

strip winograd_strip_at(const winograd_plan *plan, const image_side *side, range tiles) {
    strip part = {.side = side, .item = tiles.begin, .images = 1};
    int64_t index[AXES];
    for (int axis = AXES - 1; axis >= 0; axis--) {
        const tile_axis *tiling = &plan->axis[axis];
        index[axis] = part.item % tiling->tiles;
        part.item /= tiling->tiles;
        part.step[axis] = tiling->dilation * side->phases[axis];
        part.start[axis] = side->origin[axis] + index[axis] % tiling->dilation +
                           index[axis] / tiling->dilation * tiling->outputs * part.step[axis];
    }
    const tile_axis *width = &plan->axis[AXIS_W];
    int64_t left = min_i64(range_size(tiles), width->tiles - index[AXIS_W]);
    int64_t columns = most_columns(plan) / strip_layers(side), span = side->span[AXIS_W];
    part.images =
        min_i64(min_i64(left, columns / span), width->dilation - index[AXIS_W] % width->dilation);
    part.along = 1;
    if (part.images == width->dilation)
        part.along =
            min_i64(left / part.images, (columns / part.images - span) / width->outputs + 1);
    part.samples = (part.along - 1) * width->outputs + span;
    part.interleaved = part.images * strip_layers(side);
    part.row = (part.samples * part.interleaved) | 1; /* Odd, to spread rows over the cache. */
    part.slice = part.row * plan->axis[AXIS_H].points;
    return part;
}

static range samples_inside(int64_t start, int64_t step, int64_t count, range valid) {
    if (step > 1)
        return steps_inside(start - valid.begin, step, count, range_size(valid));
    int64_t begin = clamp_i64(valid.begin - start, 0, count);
    return (range){begin, clamp_i64(valid.end - start, begin, count)};
}

/* The part of the box that lies in the image. */
typedef struct {
    range inside[AXES]; /* Slices, rows and columns of the box. */
    int64_t offset;     /* Of its first pixel in the image. */
    int64_t slice;      /* In the image. */
    pixel_block block;  /* One slice. */
} strip_window;

/* A strip is one run of adjacent pixels, unless it leaves out some of the dense images. */
static int64_t run_count(const strip *part) {
    return part->interleaved == part->step[AXIS_W] ? 1 : part->samples;
}

static int64_t run_length(const strip *part) {
    return run_count(part) == 1 ? part->samples * part->interleaved : part->interleaved;
}

static strip_window window_over(const strip *part, const int64_t start[AXES], int64_t step_w,
                                int64_t columns, int64_t channel) {
    const image_side *side = part->side;
    const image_strides *strides = &side->strides;
    strip_window window = {.offset = part->item * strides->batch + channel * strides->channel};
    int64_t stride[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        int64_t step = axis == AXIS_W ? step_w : part->step[axis];
        int64_t count = axis == AXIS_W ? columns : side->span[axis];
        range inside = samples_inside(start[axis], step, count, side->valid[axis]);
        if (!range_size(inside))
            return (strip_window){0};
        window.inside[axis] = inside;
        window.offset += (start[axis] + inside.begin * step) * strides->axis[axis];
        /* A huge dilation, which leaves one sample inside, could overflow. */
        stride[axis] = (range_size(inside) > 1 ? step : 1) * strides->axis[axis];
    }
    window.slice = stride[AXIS_D];
    window.block = (pixel_block){.rows = range_size(window.inside[AXIS_H]),
                                 .count = range_size(window.inside[AXIS_W]),
                                 .row = stride[AXIS_H],
                                 .pixel = stride[AXIS_W],
                                 .lane = strides->channel,
                                 .staged_row = part->row,
                                 .staged_pixel = 1};
    return window;
}

static void phase_start(const strip *part, int64_t phase, int64_t start[AXES]) {
    split_phase(part->side->phases, phase, start);
    for (int axis = 0; axis < AXES; axis++)
        start[axis] += part->start[axis];
}

static strip_window run_window(const strip *part, strip_channels channels, int64_t run) {
    int64_t start[AXES], channel = channels.vector * LANES;
    phase_start(part, channels.layer, start);
    start[AXIS_W] += run * part->step[AXIS_W];
    strip_window window = window_over(part, start, 1, run_length(part),
                                      channels.group * part->side->channels + channel);
    window.block.lanes = min_i64(LANES, part->side->channels - channel);
    return window;
}

static int64_t box_offset(const strip *part, const strip_window *window, int64_t slice) {
    return slice * part->slice + window->inside[AXIS_H].begin * part->row +
           window->inside[AXIS_W].begin;
}

static int64_t slice_offset(const strip_window *window, int64_t slice) {
    return window->offset + (slice - window->inside[AXIS_D].begin) * window->slice;
}

static bool holds(range of, int64_t index) {
    return of.begin <= index && index < of.end;
}

/* Runs down the rows, since a few columns are the usual case and memset would be called for each.
 */
static void clear_columns(const strip *part, range columns, vec *slice) {
    for (int64_t column = columns.begin; column < columns.end; column++)
        for (int64_t row = 0; row < part->side->span[AXIS_H]; row++)
            slice[row * part->row + column] = vec_zero();
}

static void clear_padding(const strip *part, const strip_window *window, vec *box) {
    int64_t columns = run_length(part);
    for (int64_t slice = 0; slice < part->side->span[AXIS_D]; slice++, box += part->slice) {
        for (int64_t row = 0; row < part->side->span[AXIS_H]; row++)
            if (!holds(window->inside[AXIS_D], slice) || !holds(window->inside[AXIS_H], row))
                memset(box + row * part->row, 0, (size_t)columns * sizeof(vec));
        if (holds(window->inside[AXIS_D], slice)) {
            clear_columns(part, (range){0, window->inside[AXIS_W].begin}, box);
            clear_columns(part, (range){window->inside[AXIS_W].end, columns}, box);
        }
    }
}

/* In a folded layer each lane has a phase of its own, so values move one at a time. */
static strip_window lane_window(const strip *part, strip_channels channels, int lane,
                                int64_t *channel) {
    int64_t start[AXES], folded = channels.vector * LANES + lane;
    *channel = channels.group * part->side->channels + folded % part->side->channels;
    phase_start(part, folded / part->side->channels, start);
    return window_over(part, start, part->step[AXIS_W], part->samples, *channel);
}

static int64_t folded_lanes(const strip *part, strip_channels channels) {
    return min_i64(LANES, part->side->layer_channels - channels.vector * LANES);
}

static void load_folded(const strip *part, strip_channels channels, const real *image, vec *box) {
    memset(box, 0, (size_t)(part->side->span[AXIS_D] * part->slice) * sizeof(vec));
    for (int lane = 0; lane < folded_lanes(part, channels); lane++) {
        int64_t channel;
        strip_window window = lane_window(part, channels, lane, &channel);
        pixel_block block = window.block;
        for (int64_t d = window.inside[AXIS_D].begin; d < window.inside[AXIS_D].end; d++) {
            for (int64_t row = 0; row < block.rows; row++) {
                const real *from = image + slice_offset(&window, d) + row * block.row;
                real *to = (real *)(box + box_offset(part, &window, d) + row * part->row) + lane;
                for (int64_t i = 0; i < block.count; i++)
                    to[i * LANES] = from[i * block.pixel];
            }
        }
    }
}

static real finished(real value, const conv_epilogue *epilogue, int64_t channel, int64_t offset) {
    if (epilogue->bias)
        value += ((const real *)epilogue->bias)[channel];
    if (epilogue->addend)
        value += ((const real *)epilogue->addend)[offset];
    return epilogue->relu && value < 0 ? 0 : value;
}

static vec store_folded(const strip *part, strip_channels channels, const vec *box, real *image,
                        conv_epilogue epilogue) {
    for (int lane = 0; lane < folded_lanes(part, channels); lane++) {
        int64_t channel;
        strip_window window = lane_window(part, channels, lane, &channel);
        pixel_block block = window.block;
        for (int64_t d = window.inside[AXIS_D].begin; d < window.inside[AXIS_D].end; d++) {
            for (int64_t row = 0; row < block.rows; row++) {
                const real *from =
                    (const real *)(box + box_offset(part, &window, d) + row * part->row) + lane;
                int64_t at = slice_offset(&window, d) + row * block.row;
                for (int64_t i = 0; i < block.count; i++, at += block.pixel)
                    image[at] = finished(from[i * LANES], &epilogue, channel, at);
            }
        }
    }
    vec probe = vec_zero();
    for (int64_t d = 0; d < part->side->span[AXIS_D]; d++)
        for (int64_t row = 0; row < part->side->span[AXIS_H]; row++)
            for (int64_t i = 0; i < part->samples; i++)
                probe += box[d * part->slice + row * part->row + i] * 0;
    return probe;
}

void winograd_load_strip(const strip *part, strip_channels channels, const real *image, vec *box) {
    if (part->side->folded) {
        load_folded(part, channels, image, box);
        return;
    }
    for (int64_t run = 0; run < run_count(part); run++, box += part->interleaved) {
        strip_window window = run_window(part, channels, run);
        clear_padding(part, &window, box);
        for (int64_t d = window.inside[AXIS_D].begin; d < window.inside[AXIS_D].end; d++)
            winograd_load_pixels(&window.block, image + slice_offset(&window, d),
                                 box + box_offset(part, &window, d));
    }
}

vec winograd_store_strip(const strip *part, strip_channels channels, const vec *box, real *image,
                         const conv_epilogue *epilogue) {
    if (part->side->folded)
        return store_folded(part, channels, box, image, *epilogue);
    int64_t first = channels.vector * LANES;
    pixel_finish finish = {.relu = epilogue->relu};
    if (epilogue->bias)
        finish.bias = vec_load_first((const real *)epilogue->bias +
                                         channels.group * part->side->channels + first,
                                     min_i64(LANES, part->side->channels - first));
    vec probe = vec_zero();
    for (int64_t run = 0; run < run_count(part); run++, box += part->interleaved) {
        strip_window window = run_window(part, channels, run);
        for (int64_t d = window.inside[AXIS_D].begin; d < window.inside[AXIS_D].end; d++) {
            int64_t offset = slice_offset(&window, d);
            finish.addend = epilogue->addend ? (const real *)epilogue->addend + offset : NULL;
            probe += winograd_store_pixels(&window.block, box + box_offset(part, &window, d),
                                           image + offset, &finish);
        }
    }
    return probe;
}
