#include "jobs/file_source.h"

#include <limits.h>
#include <math.h>

#include "ops/family/window.h"

int whole_sample_rate(double hertz) {
    return hertz > 0 ? (int)fmax(fmin(rint(hertz), INT_MAX), 1) : 0;
}

static bool has_spare_alpha(const graph_input *input, const media_file *file) {
    return file->has_alpha && !input->view.with_alpha && !input->is_prepared;
}

/* How well an input serves as the source. A filter does only for a sound's rate and depth. */
static int rank_source(const graph_input *input, const media_file *file, wire_format format) {
    const bool is_alike = file && format_is_image(file->format) == format_is_image(format);
    if (input->is_index || (input->is_weight && !(is_alike && format_is_sound(format))))
        return 0;
    if (!is_alike)
        return 1;
    return input->is_weight ? 2 : 3 + has_spare_alpha(input, file);
}

static double stride_of(const step *only, int axis) {
    const param_def *def = op_param(only->op, "stride", NULL);
    const param_value *stride = param_find(&only->params, def);
    const int footprint = op_input_slot(only->op, "footprint", NULL);
    if (!stride && footprint >= 0 && step_has_input(only, footprint))
        return (double)only->inputs[footprint].shape.dim[axis];
    if (!stride && def == &pool_stride_param)
        stride = param_find(&only->params, op_param(only->op, "kernel_size", NULL));
    return stride ? (double)stride->items[stride->count > 1 ? axis : 0] : 1;
}

/* A single op's padding and strides say where each of its windows has its centre. */
static void follow_windows(const step *only, media_source *source) {
    const bool is_transposed = op_param(only->op, output_padding_param.name, NULL);
    /* The amounts of `pad` are for the last axes, of which one may be the channels'. */
    const bool pads_channels =
        only->op->axes == 0 && source->channels_last && source->file->size.channels > 1;
    const int axes = only->padded_axes - pads_channels;
    for (int back = 1; back <= min_i64(axes, MEDIA_AXES); back++) {
        const int64_t *padding = only->padding[axes - back];
        const double stride = stride_of(only, axes - back);
        const double shift = (double)(padding[1] - padding[0]) / 2;
        source->axes[MEDIA_AXES - back] =
            is_transposed ? (sampling){1 / stride, -shift / stride} : (sampling){stride, shift};
    }
}

const graph_input *find_source(const graph *compiled, const message *body, wire_format format,
                               media_source *source) {
    const graph_input *input, *best = NULL;
    int best_rank = 0;
    bool has_deep_image = false;
    STAILQ_FOREACH(input, &compiled->inputs, link) {
        const media_file *file = body->tensors[input->source].file;
        const int rank = rank_source(input, file, format);
        has_deep_image |= rank > 2 && file->dtype == DTYPE_U16;
        best = rank > best_rank ? input : best;
        best_rank = (int)max_i64(rank, best_rank);
    }
    const step *only = compiled->blame ? NULL : &STAILQ_FIRST(&compiled->listed)->step;
    const graph_value *result = compiled->outputs[0].use.value;
    *source = (media_source){.channels_last = compiled->channels_last,
                             .is_interleaved = !value_is_row_major(result),
                             .is_volume = only && only->op->axes == 3};
    if (!best)
        return NULL;
    const wire_tensor *tensor = &body->tensors[best->source];
    source->dtype = tensor->dtype == DTYPE_U8 && has_deep_image ? DTYPE_U16 : tensor->dtype;
    if (best_rank == 1)
        return NULL;
    source->file = tensor->file;
    source->sample_rate = compiled->sample_rate > 0 ? whole_sample_rate(compiled->sample_rate)
                                                    : tensor->file->sample_rate;
    source->is_prepared = best->is_prepared;
    source->is_volume |= tensor->file->size.pages > 1;
    source->has_spare_alpha = has_spare_alpha(best, tensor->file);
    if (only && source->has_spare_alpha)
        follow_windows(only, source);
    return best;
}
