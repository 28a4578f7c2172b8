#include "kernels/conv/direct/fill.h"

enum { TILE_ELEMENTS = 1 << 17 };

/* The target as runs of adjacent values: the channels of a pixel, or else the pixels of a row. */
typedef struct {
    destination to;
    bool channels_last;
    int64_t channels, tile_channels, channel_stride, strides[DIMS];
    grid boxes;
} fill_job;

static void fill_row(const fill_job *job, int64_t offset, int64_t pixels, range channels) {
    destination to = job->to;
    if (job->channels_last) {
        for (int64_t pixel = 0; pixel < pixels; pixel++, offset += job->strides[DIM_W]) {
            for (int64_t channel = channels.begin; channel < channels.end; channel += LANES) {
                int64_t count = min_i64(channels.end - channel, LANES);
                vec bias = to.bias ? vec_load_first(to.bias + channel, count) : vec_zero();
                destination_store(&to, offset + channel, bias, count);
            }
        }
        return;
    }
    for (int64_t channel = channels.begin; channel < channels.end; channel++) {
        vec bias = vec_splat(to.bias ? to.bias[channel] : 0);
        for (int64_t pixel = 0; pixel < pixels; pixel += LANES)
            destination_store(&to, offset + channel * job->channel_stride + pixel, bias,
                              min_i64(pixels - pixel, LANES));
    }
}

static void fill_tile(const void *context, int64_t tile, int seat) {
    (void)seat;
    const fill_job *job = context;
    int64_t boxes = grid_count(&job->boxes);
    range channels = range_piece(tile / boxes, job->tile_channels, job->channels);
    box pixels = grid_box(&job->boxes, tile % boxes);
    int64_t first = dims_dot(pixels.begin, job->strides);
    for (row_cursor row = {0}; row_within(&row, pixels.size); row_advance(&row, pixels.size))
        fill_row(job, first + dims_dot(row.index, job->strides), pixels.size[DIM_W], channels);
}

void fill_target(const conv_view *view, const destination *to, team *crew) {
    fill_job job = {.to = *to,
                    .channels = view->groups * view->columns,
                    .channel_stride = view->target.channel};
    int64_t size[DIMS];
    for (int dim = 0; dim < DIMS; dim++) {
        size[dim] = view->dim[dim].in;
        job.strides[dim] = view->target.dim[dim];
    }
    if (view->folded_stride != 0) {
        size[DIM_W] = view->folded.in;
        job.strides[DIM_W] = view->folded_stride;
    }
    job.channels_last = job.strides[DIM_W] != 1;
    job.tile_channels = min_i64(job.channels, job.channels_last ? TILE_ELEMENTS : 8);
    job.boxes = grid_cut(size, TILE_ELEMENTS / job.tile_channels, LANES);
    parallel_for(crew, grid_count(&job.boxes) * ceil_div(job.channels, job.tile_channels),
                 fill_tile, &job);
}
