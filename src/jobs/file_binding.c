#include "jobs/file_binding.h"

#include <string.h>

#include "jobs/file_source.h"
#include "ops/family/filter.h"

bool message_has_alpha(const message *body) {
    for (size_t i = 0; i < body->tensor_count; i++)
        if (body->tensors[i].file && body->tensors[i].file->has_alpha)
            return true;
    return false;
}

bool request_takes_layout(const job_request *request) {
    for (size_t i = 0; i < request->message->tensor_count; i++)
        if (request->message->tensors[i].file)
            return true;
    return format_has_samples(request->result.format);
}

/* An image enters the graph as its file has it, in its own dtype and interleaved, so that a pass
 * can hand it to a kernel that takes that. Where a value might not fit, the codec converts instead.
 */
graph_value *binding_add_file(binding *self, const wire_tensor *tensor, media_view view, dtype type,
                              error *err) {
    graph *into = self->graph;
    const media_file *file = tensor->file;
    const shape of = media_shape(file, view);
    const bool keeps_dtype = format_is_image(file->format) &&
                             (type == DTYPE_F32 || type == DTYPE_F64) &&
                             !dtype_is_float(file->dtype) && dtype_size(file->dtype) <= 2;
    graph_value *value =
        graph_add_input(into, (size_t)(tensor - self->request->message->tensors),
                        keeps_dtype ? file->dtype : type, &of, type == DTYPE_I64, err);
    if (!value)
        return NULL;
    graph_input *input = value->input;
    input->view = view;
    value->is_from_file = true;
    value->sample_rate = file->sample_rate;
    if (!keeps_dtype)
        return value;
    input->view.channels_last = true;
    if (!view.channels_last && media_channels(file, view) > 1)
        value->strides = strides_dense(&of, order_with_last(of.rank, 0));
    return graph_convert(into, &convert_op, value, type, err);
}

graph_input *input_behind(const graph_value *value) {
    const graph_node *maker = value->producer;
    return (maker && maker->step.op == &convert_op ? maker->inputs[0].value : value)->input;
}

static int64_t channels_of(const graph *of, const graph_value *sound) {
    const int rank = sound ? sound->shape.rank : 0;
    return rank < 2 ? 1 : sound->shape.dim[of->channels_last ? rank - 1 : rank - 2];
}

/* Mono is one filter for every channel. Otherwise each of its channels is a filter: for the same
 * channel of the input, or for the only one. */
static bool adapt_sound(graph *into, node_spec *spec, graph_value **inputs, int slot, error *err) {
    const int64_t channels = channels_of(into, inputs[slot]);
    const int64_t taps = shape_count(&inputs[slot]->shape) / channels;
    const op_def *op = spec->op;
    if (channels == 1)
        return (inputs[slot] = graph_reshape(into, inputs[slot], &(shape){1, {taps}}, err)) != NULL;
    const param_def *order = op_param(op, "weight_layout", NULL);
    if (!order || param_find(&spec->params, order))
        return true;
    const bool spreads = channels_of(into, inputs[0]) == 1;
    const bool runs_over_inputs = order == &transposed_weight_layout_param && !spreads;
    static const char *const orders[2][2] = {{"oiw", "iow"}, {"wio", "woi"}};
    const shape filters =
        into->channels_last ? (shape){3, {taps, 1, channels}} : (shape){3, {channels, 1, taps}};
    return (inputs[slot] = graph_reshape(into, inputs[slot], &filters, err)) &&
           param_set_word(&spec->params, &into->memory, op, order->name,
                          orders[into->channels_last][runs_over_inputs], err) &&
           (spreads || param_find(&spec->params, &groups_param) ||
            param_set_integers(&spec->params, &into->memory, op, "groups", &channels, 1, err));
}

static bool check_sample_rates(const node_spec *spec, error *err) {
    int64_t wanted = 0;
    for (int slot = 0; slot < spec->input_count; slot++) {
        const int64_t given =
            spec->inputs[slot] ? whole_sample_rate(spec->inputs[slot]->sample_rate) : 0;
        wanted = wanted ? wanted : given;
        if (given == 0 || given == wanted)
            continue;
        const char *name = op_input_port(spec->op, slot)->name;
        const int64_t common = greatest_common_divisor(wanted, given);
        error_set(
            err, ERR_INVALID_INPUT, NULL,
            "%s has a sample rate of %lld Hz, but meets a sound of %lld Hz: first resample it with "
            "resample_poly?up=%lld&down=%lld",
            name, (long long)given, (long long)wanted, (long long)(wanted / common),
            (long long)(given / common));
        error_set_field(err, "inputs.%s", name);
        return false;
    }
    return true;
}

/* A file has no batch axis, so by its rank alone a resize would take an image's rows for channels,
 * and a sound's channels for rows. One number is therefore spelled out for each axis. */
static bool adapt_resize(graph *into, node_spec *spec, const graph_value *file, error *err) {
    const bool is_sound = file->sample_rate > 0;
    const param_def *scale_param = op_param(spec->op, "scale_factor", NULL);
    if (!scale_param || file->shape.rank != (is_sound ? 2 : 3))
        return true;
    const param_value *scale = param_find(&spec->params, scale_param);
    const param_value *size = param_find(&spec->params, op_param(spec->op, "size", NULL));
    const param_value *given = size ? size : scale;
    if (!given || (size && scale) || given->count > 1)
        return true;
    param_value both = *given;
    const int channels = into->channels_last;
    if (size) {
        both.items[1] = both.items[0];
        both.items[channels] = is_sound ? file->shape.dim[channels] : both.items[0];
        return param_set_integers(&spec->params, &into->memory, spec->op, "size", both.items, 2,
                                  err);
    }
    both.numbers[1] = both.numbers[0];
    both.numbers[channels] = is_sound ? 1 : both.numbers[0];
    return param_set_numbers(&spec->params, &into->memory, spec->op, scale_param->name,
                             both.numbers, 2, err);
}

/* Whether the op puts an image's pixels elsewhere than a window or a resize would. */
static bool moves_pixels(const graph *into, const node_spec *spec) {
    static const char *const ops[] = {"flip",   "permute", "transpose",    "slice",
                                      "narrow", "tile",    "index_select", "gather"};
    const int rank = spec->inputs[0]->shape.rank;
    const param_def *one = op_param(spec->op, "dim", NULL);
    const param_value *axes =
        param_find(&spec->params, one ? one : op_param(spec->op, "dims", NULL));
    const bool only_channels =
        rank > 2 && axes && axes->count <= 1 &&
        (axes->items[0] + rank) % rank == (into->channels_last ? rank - 1 : 0);
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        if (!strcmp(spec->op->name, ops[i]))
            return !only_channels;
    return false;
}

bool binding_check_alpha(const binding *self, const node_spec *spec, error *err) {
    const wire_format format = self->request->result.format;
    if (self->with_alpha || (format != FORMAT_PNG && format != FORMAT_TIFF) ||
        !message_has_alpha(self->request->message) || !moves_pixels(self->graph, spec))
        return true;
    return FAIL(err, ERR_INVALID_PARAM, "with_alpha",
                "%s would move the image's colours and leave its alpha where it is; give "
                "with_alpha=true to move both",
                spec->op->name);
}

bool binding_adapt_step(void *context, node_spec *spec, graph_value **inputs, error *err) {
    binding *self = context;
    graph *into = self->graph;
    if (!check_sample_rates(spec, err))
        return false;
    const op_def *op = spec->op;
    const int slot = op_input_slot(op, "weight", NULL);
    const graph_value *weight = slot >= 0 && slot < spec->input_count ? inputs[slot] : NULL;
    bool reads_file = false;
    for (int other = 0; other < spec->input_count; other++)
        reads_file |= other != slot && inputs[other] && inputs[other]->is_from_file;
    if (reads_file && op_param(op, layout_param.name, NULL) &&
        !param_find(&spec->params, &layout_param) &&
        !param_set_word(&spec->params, &into->memory, op, layout_param.name,
                        param_word_text(&layout_param, into->channels_last), err))
        return false;
    if (reads_file && inputs[0] && !self->config && !adapt_resize(into, spec, inputs[0], err))
        return false;
    graph_input *given = weight ? input_behind(weight) : NULL;
    if (!given)
        return true;
    given->is_weight = true;
    const media_file *file = self->request->message->tensors[given->source].file;
    return !file || !format_is_sound(file->format) || op->axes > 1 ||
           adapt_sound(into, spec, inputs, slot, err);
}

/* The samples that an image file's writer would round the result to, as they are: those of the
 * images that it was made from. DTYPE_NONE if it might do otherwise. */
static dtype written_samples(const binding *self) {
    const media_options *asked = &self->request->result;
    dtype type = asked->dtype;
    bool has_image = false;
    const graph_input *input;
    STAILQ_FOREACH(input, &self->graph->inputs, link) {
        const media_file *file = self->request->message->tensors[input->source].file;
        if (!file || !format_is_image(file->format) || input->is_index)
            continue;
        if (input->is_prepared || (type != DTYPE_NONE && type != file->dtype))
            return DTYPE_NONE;
        type = file->dtype;
        has_image |= !input->is_weight;
    }
    const bool is_held = type == DTYPE_U8 || (type == DTYPE_U16 && asked->format != FORMAT_JPEG);
    return has_image && is_held && format_is_image(asked->format) && !asked->normalize ? type
                                                                                       : DTYPE_NONE;
}

/* A step that can, writes an image as its file has it: in samples, and interleaved. */
static bool convert_image(binding *self, error *err) {
    graph *into = self->graph;
    graph_use *use = &into->outputs[0].use;
    const step *maker = use->value->producer ? &use->value->producer->step : NULL;
    const dtype type = written_samples(self);
    if (type == DTYPE_NONE || !maker || !maker->traits.takes_samples || maker->op->axes < 2)
        return true;
    graph_value *made = graph_convert(into, &convert_op, use->value, type, err);
    if (!made)
        return false;
    made->prefers_interleaved = !into->channels_last && maker->op->axes == 2 &&
                                made->shape.rank == 3 && maker->channel_axis == -3 &&
                                made->shape.dim[0] <= 4;
    use_set(use, made);
    return true;
}

bool binding_convert_outputs(binding *self, error *err) {
    const media_options *asked = &self->request->result;
    graph *into = self->graph;
    into->sample_rate = into->output_count > 0 ? into->outputs->use.value->sample_rate : 0;
    if (format_has_samples(asked->format))
        return into->output_count != 1 || convert_image(self, err);
    /* Integers beside a float output are its indices, and stay whole. */
    bool has_floats = false;
    for (size_t i = 0; i < into->output_count; i++)
        has_floats |= dtype_is_float(into->outputs[i].use.value->dtype);
    for (size_t i = 0; i < into->output_count; i++) {
        graph_use *use = &into->outputs[i].use;
        const dtype own = use->value->dtype, to = asked->dtype != DTYPE_NONE ? asked->dtype : own;
        const bool stretches = asked->normalize && dtype_is_float(own);
        if (dtype_is_float(own) != has_floats || (to == own && !stretches))
            continue;
        graph_value *made =
            graph_convert(into, stretches ? &stretch_op : &convert_op, use->value, to, err);
        if (!made)
            return false;
        use_set(use, made);
    }
    return true;
}
