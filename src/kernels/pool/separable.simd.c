/* Which problems separable pooling takes, and what it lists for each tile. */
#include "kernels/pool/separable.h"

/* The first bounds the scratch of a tile of one position. The gradient divides all the outputs that
 * a tile spans, which is mostly wasted if they are further apart than the second. */
enum { MAX_WINDOW_ROWS = 1 << 12, MAX_OUTPUT_SPACING = 16 };
/* A larger window is read a row at a time, which streams best and keeps a long sum accurate. */
enum { MAX_UNKEPT_TERMS = 64 };

bool separable_supports(const pooling_problem *problem) {
    if (problem->pass == POOLING_MAX)
        return pooling_rows(problem) <= MAX_WINDOW_ROWS &&
               pooling_index(problem, problem->axis[AXIS_D].in, 0, 0) <= INT32_MAX;
    for (int axis = 0; axis < AXES && problem->pass == POOLING_AVERAGE_GRAD; axis++)
        if (pooling_read_length(problem, axis, 1) >
            MAX_OUTPUT_SPACING * pooling_taps(problem, axis))
            return false;
    /* Rows are summed apart, so a sum has a row's terms and then one for each row. */
    return pooling_taps(problem, AXIS_W) + pooling_rows(problem) <= POOLING_MAX_TERMS;
}

/* Keeping a row costs about as much as three more terms. */
static bool keeps_rows(const pooling_problem *problem) {
    return problem->pass == POOLING_AVERAGE_GRAD || pooling_terms(problem) > MAX_UNKEPT_TERMS ||
           pooling_separable_work(problem) + 3 * pooling_taps(problem, AXIS_D) <=
               pooling_terms(problem);
}

static void take_slots(separable_tile *tile, arena *from, size_t spots) {
    const pooling_problem *problem = tile->problem;
    for (tile->row_slots = 1; tile->row_slots < pooling_taps(problem, AXIS_H);)
        tile->row_slots *= 2;
    tile->slots = pooling_taps(problem, AXIS_D) * tile->row_slots;
    tile->held = arena_take(from, (size_t)tile->slots * sizeof *tile->held);
    tile->values = arena_take(from, (size_t)tile->slots * spots * sizeof(vec));
    if (problem->pass == POOLING_MAX)
        tile->tags = arena_take(from, (size_t)tile->slots * spots * sizeof(vec));
}

separable_tile separable_take(arena *from, const pooling_problem *problem, const int64_t size[AXES],
                              int64_t channels) {
    const size_t vectors = (size_t)ceil_div(channels, LANES),
                 spots = (size_t)size[AXIS_W] * vectors;
    separable_tile tile = {
        .problem = problem, .channels = channels, .lanes = min_i64(channels, LANES)};
    for (int axis = 0; axis < AXES; axis++)
        tile.windows[axis] = arena_take(from, (size_t)size[axis] * sizeof(pooling_window));
    tile.spots = arena_take(from, spots * sizeof *tile.spots);
    tile.window = arena_take(from, (size_t)pooling_rows(problem) * sizeof *tile.window);
    if (keeps_rows(problem))
        take_slots(&tile, from, spots);
    if (problem->pass != POOLING_AVERAGE_GRAD)
        return tile;
    for (int axis = 0; axis < AXES; axis++)
        tile.divisors[axis] =
            arena_take(from, (size_t)pooling_read_length(problem, axis, size[axis]) * sizeof(real));
    size_t columns = (size_t)pooling_read_length(problem, AXIS_W, size[AXIS_W]);
    tile.shares = arena_take(from, columns * vectors * sizeof(vec));
    return tile;
}

static void list_axis(separable_tile *tile, int axis, range written) {
    const pooling_problem *problem = tile->problem;
    const range read = tile->read_box[axis] = pooling_read_range(problem, axis, written);
    tile->size[axis] = range_size(written);
    if (problem->pass != POOLING_AVERAGE_GRAD) {
        pooling_windows(tile->windows[axis], problem, axis, written);
        return;
    }
    for (int64_t i = written.begin; i < written.end; i++)
        tile->windows[axis][i - written.begin] =
            (pooling_window){pooling_outputs_holding(problem, axis, i), 1};
    for (int64_t i = read.begin; i < read.end; i++)
        tile->divisors[axis][i - read.begin] = (real)pooling_window_at(problem, axis, i).divisor;
}

void separable_list(separable_tile *tile, const range *box, image_strides read,
                    image_strides written) {
    const int64_t vectors = ceil_div(tile->channels, LANES);
    tile->read = read;
    tile->written = written;
    for (int axis = 0; axis < AXES; axis++)
        list_axis(tile, axis, box[axis]);
    tile->spot_count = 0;
    tile->tap_columns = 0;
    for (int64_t x = 0; x < tile->size[AXIS_W]; x++) {
        const pooling_window *window = &tile->windows[AXIS_W][x];
        const progression taps = window->inputs;
        const int64_t column = taps.count > 0 ? taps.first - tile->read_box[AXIS_W].begin : 0;
        if (taps.count > 1)
            tile->tap_columns = taps.step;
        for (int64_t vector = 0; vector < vectors; vector++) {
            /* The last vector steps back over the one before, to be whole. */
            int64_t channel = min_i64(vector * LANES, tile->channels - tile->lanes);
            tile->spots[tile->spot_count++] =
                (separable_spot){.read = tile->shares ? (column * vectors + vector) * LANES
                                                      : column * tile->read.axis[AXIS_W] + channel,
                                 .written = x * tile->written.axis[AXIS_W] + channel,
                                 .taps = taps.count,
                                 .column = (lane_int)taps.first,
                                 .divisor = (real)window->divisor};
        }
    }
    tile->tap_step = tile->tap_columns * (tile->shares ? vectors * LANES : tile->read.axis[AXIS_W]);
}

separable_operands separable_operands_at(const separable_tile *tile,
                                         const pooling_operands *operands,
                                         const image_point *first) {
    const pooling_problem *problem = tile->problem;
    const range *box = tile->read_box;
    const real *read = pooling_writes_input(problem) ? operands->output : operands->input;
    real *written = pooling_writes_input(problem) ? operands->input : operands->output;
    const int64_t start = pooling_written_offset(problem, first);
    return (separable_operands){
        .read = read + image_offset(pooling_read_strides(problem), first->item, first->channel,
                                    box[AXIS_D].begin, box[AXIS_H].begin, box[AXIS_W].begin),
        .written = written ? written + start : NULL,
        .indices = operands->indices ? operands->indices + start : NULL};
}
