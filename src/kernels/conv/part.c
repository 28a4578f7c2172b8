#include "kernels/conv/part.h"

void conv_part_batch(conv_part *part, range items) {
    part->input += items.begin * part->problem.input.batch;
    part->output += items.begin * part->problem.output.batch;
    part->problem.batch = range_size(items);
}

static void skip_channels(conv_part *part, int64_t in_channels, int64_t out_channels) {
    part->input += in_channels * part->problem.input.channel;
    part->output += out_channels * part->problem.output.channel;
    part->weight += out_channels * part->problem.weight.out_channel;
    part->bias += part->problem.pass == PASS_INPUT_GRAD ? in_channels : out_channels;
}

void conv_part_groups(conv_part *part, range groups) {
    skip_channels(part, groups.begin * part->problem.in_channels,
                  groups.begin * part->problem.out_channels);
    part->problem.groups = range_size(groups);
}

void conv_part_in_channels(conv_part *part, range channels) {
    skip_channels(part, channels.begin, 0);
    part->weight += channels.begin * part->problem.weight.in_channel;
    part->problem.in_channels = range_size(channels);
}

void conv_part_out_channels(conv_part *part, range channels) {
    skip_channels(part, 0, channels.begin);
    part->problem.out_channels = range_size(channels);
}

/* A problem has no empty axis, so a part that reads nothing keeps one position. */
static range within(range positions, int64_t size) {
    int64_t begin = clamp_i64(positions.begin, 0, size - 1);
    return (range){begin, clamp_i64(positions.end, begin + 1, size)};
}

void conv_part_positions(conv_part *part, int axis, range positions) {
    window_axis *window = &part->problem.axis[axis];
    range inputs = positions, outputs = positions;
    if (part->problem.pass == PASS_INPUT_GRAD) {
        outputs = within(window_outputs_over(window, inputs), window->out);
    } else {
        int64_t first = window_position(window, outputs.begin, 0);
        int64_t last = window_position(window, outputs.end - 1, window->kernel - 1);
        inputs = within((range){first, last + 1}, window->in);
    }
    part->input += inputs.begin * part->problem.input.axis[axis];
    part->output += outputs.begin * part->problem.output.axis[axis];
    window->pad += inputs.begin - outputs.begin * window->stride;
    window->in = range_size(inputs);
    window->out = range_size(outputs);
}

void conv_part_taps(conv_part *part, int axis, range taps) {
    window_axis *window = &part->problem.axis[axis];
    part->weight += taps.begin * part->problem.weight.axis[axis];
    window->pad -= taps.begin * window->dilation;
    window->kernel = range_size(taps);
}

static void *advance(const void *values, int64_t elements, dtype type) {
    return values ? (char *)values + elements * (int64_t)dtype_size(type) : NULL;
}

conv_operands conv_part_operands(const conv_part *part, const conv_operands *whole) {
    dtype type = part->problem.dtype;
    int64_t written = part->problem.pass == PASS_INPUT_GRAD ? part->input : part->output;
    epilogue after = whole->epilogue;
    after.bias = advance(after.bias, part->bias, type);
    after.addend = advance(after.addend, written, type);
    after.first_value += written;
    after.first_channel += part->bias;
    return (conv_operands){.input = advance(whole->input, part->input, type),
                           .weight = advance(whole->weight, part->weight, type),
                           .output = advance(whole->output, part->output, type),
                           .epilogue = after};
}
