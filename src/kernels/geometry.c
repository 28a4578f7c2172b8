#include "kernels/geometry.h"

window_meetings window_meetings_at(const window_axis *axis, int64_t input) {
    if (axis->stride == 1 && axis->dilation == 1) { /* The usual case needs no division. */
        const int64_t at = input + axis->pad, first = max_i64(at - axis->kernel + 1, 0);
        const int64_t count = min_i64(at + 1, axis->out) - first;
        return count > 0 ? (window_meetings){count, first, at - first, 1, -1}
                         : (window_meetings){0};
    }
    int64_t common = greatest_common_divisor(axis->stride, axis->dilation);
    int64_t output_step = axis->dilation / common, tap_step = axis->stride / common;
    range outputs = window_outputs_over(axis, (range){input, input + 1});
    /* Meetings recur every output_step outputs, so the first is among that many. */
    int64_t search_end = min_i64(outputs.end, outputs.begin + output_step);
    for (int64_t output = outputs.begin; output < search_end; output++) {
        int64_t distance = input - window_position(axis, output, 0);
        if (distance % axis->dilation != 0)
            continue;
        int64_t count = ceil_div(outputs.end - output, output_step);
        return (window_meetings){.count = count,
                                 .output = output,
                                 .tap = distance / axis->dilation,
                                 .output_step = count > 1 ? output_step : 0,
                                 .tap_step = count > 1 ? -tap_step : 0};
    }
    return (window_meetings){0};
}
