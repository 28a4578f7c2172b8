#include "device/library_conv.h"

#include <limits.h>

pad_axis split_padding(window_axis *axis) {
    int64_t reach = (axis->kernel - 1) * axis->dilation + 1;
    int64_t slack = axis->in + 2 * axis->pad - reach;
    if (axis->pad >= 0 && axis->pad < reach && slack >= 0 && slack / axis->stride + 1 == axis->out)
        return (pad_axis){.size = axis->in};
    int64_t covered = (axis->out - 1) * axis->stride + reach;
    pad_axis copy = {axis->in, axis->pad, covered - axis->in - axis->pad};
    axis->in = covered;
    axis->pad = 0;
    return copy;
}

static int narrow(int64_t value, bool *fits) {
    *fits = *fits && value <= INT_MAX;
    return *fits ? (int)value : 0;
}

bool library_conv_describe(const conv_problem *problem, library_conv *out) {
    const window_axis *depth = &problem->axis[AXIS_D];
    /* Libraries take no fewer than two spatial axes, and have their best kernels for two. */
    int first = depth->in == 1 && depth->kernel == 1 ? AXIS_H : AXIS_D;
    bool fits = true;
    int batch = narrow(problem->batch, &fits);
    int out_channels = narrow(problem->groups * problem->out_channels, &fits);
    *out = (library_conv){.pass = problem->pass,
                          .dtype = problem->dtype,
                          .axes = AXES - first,
                          .input = {batch},
                          .weight = {out_channels},
                          .output = {batch, out_channels}};
    out->groups = narrow(problem->groups, &fits);
    out->input[IMAGE_CHANNEL] = narrow(problem->groups * problem->in_channels, &fits);
    out->weight[IMAGE_CHANNEL] = narrow(problem->in_channels, &fits);
    for (int axis = 0; axis < out->axes; axis++) {
        const window_axis *along = &problem->axis[first + axis];
        narrow(along->in + 2 * along->pad, &fits);
        out->input[IMAGE_SPACE + axis] = narrow(along->in, &fits);
        out->weight[IMAGE_SPACE + axis] = narrow(along->kernel, &fits);
        out->output[IMAGE_SPACE + axis] = narrow(along->out, &fits);
        out->pad[axis] = narrow(along->pad, &fits);
        out->stride[axis] = narrow(along->stride, &fits);
        out->dilation[axis] = narrow(along->dilation, &fits);
    }
    return fits;
}
