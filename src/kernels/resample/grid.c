#include "kernels/resample/grid.h"

#include "kernels/tensor/copy.h"
#include "kernels/tensor/row.h"

typedef struct {
    sampler base;
    const void *grid;
    void *grad_grid;
} grid_sampler;

/* Pixels to a unit of the grid, which spans the image with 2. */
static double scale_of(const sampler *self, int axis) {
    return (double)(self->size[axis] - self->aligns_corners) / 2;
}

static sample_point locate(const sampler *self, int64_t channel, int64_t point) {
    (void)channel;
    const grid_sampler *own = (const grid_sampler *)self;
    /* Which pixel is nearest depends on rounding, so that is done in the job's own type. */
    const bool rounds = self->filter == SAMPLE_NEAREST && self->dtype == DTYPE_F32;
    const double shift = self->aligns_corners ? 0 : 0.5;
    sample_point found = {.factor = 1};
    for (int i = 0, axis = AXIS_W; i < self->axes; i++, axis--) {
        const double given = scalar_load(own->grid, self->dtype, point * self->axes + i);
        found.position[axis] = rounds
                                   ? ((float)given + 1) * (float)scale_of(self, axis) - (float)shift
                                   : (given + 1) * scale_of(self, axis) - shift;
    }
    return found;
}

static void take_gradient(const sampler *self, int64_t channel, int64_t point,
                          const sample_point *gradient) {
    (void)channel;
    for (int i = 0, axis = AXIS_W; i < self->axes; i++, axis--)
        scalar_store(((const grid_sampler *)self)->grad_grid, self->dtype, point * self->axes + i,
                     gradient->position[axis] * scale_of(self, axis));
}

static int64_t run_offset(const sampler *self, int64_t channel) {
    return channel * self->channel_stride;
}

static grid_sampler sampler_of(const grid_problem *problem, const grid_operands *operands,
                               int64_t item) {
    const dtype type = problem->image.dtype;
    const int64_t in_grid = item * problem->image.points * problem->image.axes;
    grid_sampler own = {problem->image, element_at(operands->grid, type, in_grid),
                        operands->grad_grid ? element_at(operands->grad_grid, type, in_grid)
                                            : NULL};
    own.base.image = element_at(operands->input, type, item * own.base.strides.batch);
    own.base.samples = element_at(operands->output, type, item * problem->output.batch);
    own.base.point_stride = problem->output.axis[AXIS_W];
    own.base.channel_stride = problem->output.channel;
    own.base.run_channels = own.base.group_channels = own.base.channels;
    own.base.run_offset = run_offset;
    own.base.locate = locate;
    own.base.take_gradient = take_gradient;
    return own;
}

void grid_sample(team *crew, const grid_problem *problem, const grid_operands *operands) {
    for (int64_t item = 0; item < problem->batch && !team_stopped(crew); item++) {
        const grid_sampler own = sampler_of(problem, operands, item);
        sampler_gather(crew, &own.base);
    }
}

void grid_sample_backward(team *crew, const grid_problem *problem, const grid_operands *operands,
                          double *sums) {
    const sampler *image = &problem->image;
    if (operands->grad_input)
        zero_on_team(crew, sums, DTYPE_F64,
                     image_strides_dense(image->channels, image->size, true).batch);
    for (int64_t item = 0; item < problem->batch && !team_stopped(crew); item++) {
        const grid_sampler own = sampler_of(problem, operands, item);
        if (operands->grad_grid && image->points > 0)
            sampler_differentiate(crew, &own.base);
        if (!operands->grad_input)
            continue;
        sampler_scatter(crew, &own.base, sums);
        sampler_flush(
            crew, &own.base, sums,
            element_at(operands->grad_input, image->dtype, item * problem->grad_input.batch),
            &problem->grad_input);
    }
}
