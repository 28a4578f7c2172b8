#include "kernels/conv/direct/windows.h"

#include "kernels/conv/direct/panel.h"

/* A tile's channels stay in L1 from window to window. It copies about this many values. */
enum { TILE_CHANNELS = 64, TILE_VALUES = 1 << 14 };

typedef struct {
    const conv_problem *problem;
    const real *input;
    real *runs;
    int64_t starts[MAX_WINDOWS];   /* The offset of each window's first live tap. */
    range taps[MAX_WINDOWS][AXES]; /* The live ones. */
    bool padded[MAX_WINDOWS], any_padded;
    int64_t tile_channels, tile_windows, channel_blocks, window_blocks;
} unfold_job;

static void place_window(unfold_job *job, int64_t index) {
    const conv_problem *problem = job->problem;
    const window_axis *axis = problem->axis;
    const int64_t size[AXES] = {axis[AXIS_D].out, axis[AXIS_H].out, axis[AXIS_W].out};
    image_point point = image_point_at(index, 1, size);
    job->padded[index] = false;
    for (int i = 0; i < AXES; i++) {
        const range taps = job->taps[index][i] = window_taps(&axis[i], point.at[i]);
        point.at[i] = range_size(taps) ? window_position(&axis[i], point.at[i], taps.begin) : 0;
        job->padded[index] |= range_size(taps) < axis[i].kernel;
    }
    job->starts[index] = image_point_offset(&problem->input, &point);
    job->any_padded |= job->padded[index];
}

SPECIALIZED void copy_every(real *to, int64_t to_step, const real *from, int64_t from_step,
                            int64_t count) {
    UNROLL_FEW
    for (int64_t i = 0; i < count; i++)
        to[i * to_step] = from[i * from_step];
}

/* One row of taps in some channels, along whichever of the two is longer. */
static void copy_row(const conv_problem *problem, const real *from, int64_t taps, int64_t channels,
                     real *to) {
    const int64_t from_channel = problem->input.channel, to_channel = problem->weight.in_channel;
    const int64_t from_tap =
        taps > 1 ? problem->axis[AXIS_W].dilation * problem->input.axis[AXIS_W] : 0;
    if (taps < channels) {
        for (int64_t tap = 0; tap < taps; tap++)
            copy_every(to + tap, to_channel, from + tap * from_tap, from_channel, channels);
        return;
    }
    for (int64_t channel = 0; channel < channels; channel++) {
        if (from_tap == 1)
            memcpy(to, from + channel * from_channel, (size_t)taps * sizeof(real));
        else
            copy_every(to, 1, from + channel * from_channel, from_tap, taps);
        to += to_channel;
    }
}

static void unfold_window(const unfold_job *job, int64_t index, const real *image, int64_t channels,
                          real *to) {
    const conv_problem *problem = job->problem;
    const range *taps = job->taps[index];
    if (job->padded[index])
        memset(to, 0, (size_t)(channels * conv_taps(problem)) * sizeof(real));
    if (range_size(taps[AXIS_W]) == 0)
        return;
    for (int64_t d = 0; d < range_size(taps[AXIS_D]); d++) {
        for (int64_t h = 0; h < range_size(taps[AXIS_H]); h++) {
            const int64_t row =
                image_offset(&problem->input, 0, 0, d * problem->axis[AXIS_D].dilation,
                             h * problem->axis[AXIS_H].dilation, 0);
            const int64_t term = filter_offset(&problem->weight, 0, 0, taps[AXIS_D].begin + d,
                                               taps[AXIS_H].begin + h, taps[AXIS_W].begin);
            copy_row(problem, image + job->starts[index] + row, range_size(taps[AXIS_W]), channels,
                     to + term);
        }
    }
}

/* Windows of one tap are a matrix, which moves by whole vectors. */
static void gather_pixels(const unfold_job *job, range windows, const real *image, int64_t channels,
                          real *to) {
    const int64_t width = round_up(channels, LANES);
    real panel[LANES * TILE_CHANNELS];
    for (int64_t first = windows.begin; first < windows.end; first += LANES) {
        const panel_map map = {job->starts + first, min_i64(windows.end - first, LANES), channels,
                               job->problem->input.channel, width};
        panel_gather(&map, image, panel);
        for (int64_t row = 0; row < map.rows; row++, to += window_pitch(job->problem))
            memcpy(to, panel + row * width, (size_t)channels * sizeof(real));
    }
}

static void unfold_block(const unfold_job *job, int64_t group, range channels, range windows) {
    const conv_problem *problem = job->problem;
    const int64_t pitch = window_pitch(problem);
    const real *image =
        job->input + (group * problem->in_channels + channels.begin) * problem->input.channel;
    real *to = job->runs + (group * window_count(problem) + windows.begin) * pitch +
               channels.begin * conv_taps(problem);
    if (conv_taps(problem) == 1 && !job->any_padded) {
        gather_pixels(job, windows, image, range_size(channels), to);
        return;
    }
    for (int64_t index = windows.begin; index < windows.end; index++, to += pitch)
        unfold_window(job, index, image, range_size(channels), to);
}

static void unfold_tile(const void *context, int64_t tile, int seat) {
    (void)seat;
    const unfold_job *job = context;
    const conv_problem *problem = job->problem;
    const int64_t block = tile / job->window_blocks;
    const range channels =
        range_piece(block % job->channel_blocks, job->tile_channels, problem->in_channels);
    const range windows =
        range_piece(tile % job->window_blocks, job->tile_windows, window_count(problem));
    for (int64_t first = channels.begin; first < channels.end; first += TILE_CHANNELS)
        unfold_block(job, block / job->channel_blocks,
                     (range){first, min_i64(first + TILE_CHANNELS, channels.end)}, windows);
}

void windows_unfold(const conv_problem *problem, const real *input, real *runs, team *crew) {
    const int64_t count = window_count(problem), taps = conv_taps(problem);
    unfold_job job; /* Its tables are too long to clear. */
    job.problem = problem;
    job.input = input;
    job.runs = runs;
    job.any_padded = false;
    for (int64_t index = 0; index < count; index++)
        place_window(&job, index);
    job.tile_channels = even_piece(
        problem->in_channels, max_i64(TILE_VALUES / (count * taps), TILE_CHANNELS), LINE_VALUES);
    job.tile_windows = even_piece(count, max_i64(TILE_VALUES / (job.tile_channels * taps), 1), 1);
    job.channel_blocks = ceil_div(problem->in_channels, job.tile_channels);
    job.window_blocks = ceil_div(count, job.tile_windows);
    parallel_for(crew, problem->groups * job.channel_blocks * job.window_blocks, unfold_tile, &job);
}
