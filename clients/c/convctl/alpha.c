#include "convctl/alpha.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "convctl/process.h"

/* The integers of a param, however it is written. Gives how many it found. */
static int read_integers(const order *job, const char *param, double *found, int most) {
    const char *text = order_text(job, param);
    const json_t *value = json_object_get(job->params, param);
    text = text ? text : value ? lasting_json_text(value) : "";
    int count = 0;
    for (char *end; count < most && (text = strpbrk(text, "-0123456789")); text = end + !!*end)
        found[count++] = strtod(text, &end);
    return count;
}

static bool is_op(const order *job, const char *pattern) {
    return job->is_op && fnmatch(pattern, job->target, 0) == 0;
}

static void follow_windows(alpha_source *alpha, order *job, convd_client *client) {
    double strides[2] = {1, 1};
    int count = read_integers(job, "stride", strides, 2);
    if (count == 0)
        count = read_integers(job, "kernel_size", strides, 2);
    const json_t *padding = json_object_get(answer_parse(order_plan(job, client)), "padding");
    for (size_t axis = 0; axis < 2; axis++) {
        const json_t *pair = json_array_get(padding, axis);
        double stride = strides[count == 2 ? axis : 0];
        double shift = (json_number_value(json_array_get(pair, 1)) -
                        json_number_value(json_array_get(pair, 0))) /
                       2;
        alpha->axes[axis] = is_op(job, "conv_transpose2d") ? (sampling){1 / stride, -shift / stride}
                                                           : (sampling){stride, shift};
    }
}

/* Its amounts start from the last axis, which may be the channels'. */
static void follow_pad(alpha_source *alpha, const order *job) {
    double amounts[6] = {0};
    read_integers(job, "pad", amounts, 6);
    const double *pair = amounts;
    if (order_is_channels_last(job) && alpha->pixels.shape.dim[2] > 2)
        pair += 2;
    alpha->axes[1] = (sampling){1, (pair[1] - pair[0]) / 2};
    alpha->axes[0] = (sampling){1, (pair[3] - pair[2]) / 2};
}

const alpha_source *alpha_to_carry(order *job, convd_client *client) {
    const order_input *input = job->inputs;
    while (input && !(order_is_source_image(input) && image_has_alpha(&input->pixels)))
        input = input->next;
    if (!input || job->alpha == ALPHA_IS_CHANNEL)
        return NULL;
    alpha_source *alpha = lasting(sizeof *alpha);
    alpha->pixels = input->pixels;
    if (is_op(job, "conv*2d") || is_op(job, "???_pool2d"))
        follow_windows(alpha, job, client);
    else if (is_op(job, "pad"))
        follow_pad(alpha, job);
    return alpha;
}
