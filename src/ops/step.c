/* Infers and plans a step. */
#include "ops/op.h"

enum { EPILOGUE_INPUTS = 2 + MAX_CHAIN_OPERANDS };

int step_input_slots(const op_def *op, int given) {
    int ports = op_input_count(op);
    return op->family->traits.has_epilogue ? ports + EPILOGUE_INPUTS : (int)max_i64(ports, given);
}

static bool refuse_input(const step *self, int slot, error *err) {
    error_set_field(err, "inputs.%s", op_input_name(self->op, slot).text);
    return false;
}

bool refuse_integers(const step *self, error *err) {
    error_set(
        err, ERR_INVALID_INPUT, NULL,
        "%s needs a float type here, but %s is %s; a step that multiplies it by 1 converts it",
        self->op->name, op_input_name(self->op, 0).text, dtype_name(self->inputs[0].dtype));
    return refuse_input(self, 0, err);
}

/* The first float type, or else the first of the widest integer types. */
static dtype promote(dtype so_far, dtype next) {
    if (dtype_is_float(so_far))
        return so_far;
    const bool widens = so_far == DTYPE_NONE || so_far == DTYPE_BOOL || dtype_is_float(next) ||
                        dtype_size(next) > dtype_size(so_far);
    return widens ? next : so_far;
}

static bool check_dtype(step *self, int slot, const op_port *port, error *err) {
    dtype type = self->inputs[slot].dtype;
    if (port->converts) {
        self->dtype = promote(self->dtype, type);
        return true;
    }
    if (!port->is_index && self->dtype == DTYPE_NONE && (port->any_dtype || dtype_is_float(type)))
        self->dtype = type;
    dtype expected = port->is_index ? DTYPE_I64 : self->dtype;
    if (type == expected)
        return true;
    error_set(err, ERR_INVALID_INPUT, NULL, "%s must be %s, but is %s",
              op_input_name(self->op, slot).text,
              expected == DTYPE_NONE ? "a float type" : dtype_name(expected), dtype_name(type));
    return refuse_input(self, slot, err);
}

static bool check_inputs(step *self, error *err) {
    int own = self->input_count - (self->traits.has_epilogue ? EPILOGUE_INPUTS : 0);
    for (int slot = 0; slot < own; slot++) {
        const op_port *port = op_input_port(self->op, slot);
        step_input *input = &self->inputs[slot];
        input->layouts = port->layouts;
        if (input->given && !(check_indexable(port->name, &input->shape, err) &&
                              check_dtype(self, slot, port, err)))
            return false;
        if (!input->given && !port->optional) {
            error_set(err, ERR_INVALID_INPUT, NULL, "%s needs the input \"%s\", which is missing",
                      self->op->name, op_input_name(self->op, slot).text);
            return refuse_input(self, slot, err);
        }
    }
    self->compute = dtype_held(self->dtype);
    return true;
}

static bool refuse_algorithm(const step *self, error *err) {
    (void)FAIL_PARAM(err, &algorithm_param, "%s takes the algorithms auto", self->op->name);
    for (conv_algorithm other = ALGORITHM_DIRECT; other < ALGORITHM_REFERENCE; other++)
        if (op_takes_algorithm(self->op, other))
            error_append(err, ", %s", conv_algorithm_names[other]);
    error_append(err, " and reference, but was given %s", conv_algorithm_names[self->requested]);
    return false;
}

static bool check_params(const step *self, error *err) {
    const op_family *family = self->op->family;
    for (size_t i = 0; i < COUNT_OF(family->params) && family->params[i]; i++) {
        const param_def *def = family->params[i];
        if (def->required && !param_find(&self->params, def))
            return FAIL_PARAM(err, def, "%s needs the param \"%s\", which is missing",
                              self->op->name, def->name);
    }
    dtype own = (dtype)param_choice(&self->params, &dtype_param);
    if (own != DTYPE_NONE && own != self->dtype)
        return FAIL_PARAM(err, &dtype_param, "dtype is %s, but the whole job runs in %s",
                          dtype_name(own), dtype_name(self->dtype));
    return op_takes_algorithm(self->op, self->requested) || refuse_algorithm(self, err);
}

bool step_set_output_count(step *self, int count, error *err) {
    self->outputs = region_take(self->memory, (size_t)count, sizeof *self->outputs, err);
    if (!self->outputs)
        return false;
    self->output_count = count;
    for (int slot = 0; slot < count; slot++) {
        self->outputs[slot].wanted = true;
        self->outputs[slot].layouts = op_output_port(self->op, slot)->layouts;
    }
    return true;
}

static bool mark_wanted(step *self, unsigned wanted, error *err) {
    unsigned listed = (unsigned)param_choice(&self->params, &outputs_param);
    const op_port *ports = self->op->family->outputs;
    self->outputs_named = wanted || listed;
    for (int slot = 0; slot < self->output_count; slot++) {
        unsigned bit = 1U << slot;
        if (listed && wanted & bit & ~listed)
            return FAIL_PARAM(err, &outputs_param,
                              "outputs leaves out \"%s\", which the step gives", ports[slot].name);
        self->outputs[slot].wanted =
            self->outputs_named ? (wanted ? wanted : listed) & bit : !ports[slot].optional;
    }
    return true;
}

static bool allocate(step *self, error *err) {
    size_t state_size = self->op->family->state_size;
    if (!step_set_output_count(self, op_output_count(self->op), err) ||
        (state_size && !(self->state = region_take(self->memory, 1, state_size, err))))
        return false;
    if (!self->traits.has_epilogue)
        return true;
    self->epilogue = region_take(self->memory, 1, sizeof *self->epilogue, err);
    int first = self->input_count - EPILOGUE_INPUTS;
    if (self->epilogue)
        *self->epilogue = (step_epilogue){
            .bias = first, .addend = first + 1, .first_operand = first + 2, .weight = -1};
    return self->epilogue != NULL;
}

bool step_infer(step *self, unsigned wanted, error *err) {
    self->traits = self->op->family->traits;
    self->requested = (conv_algorithm)param_choice(&self->params, &algorithm_param);
    self->algorithm = conv_algorithm_names[self->requested == ALGORITHM_AUTO ? ALGORITHM_DIRECT
                                                                             : self->requested];
    return check_inputs(self, err) && check_params(self, err) && allocate(self, err) &&
           mark_wanted(self, wanted, err) && self->op->family->infer(self, err);
}

bool step_set_output(step *self, int output, const shape *of, error *err) {
    const op_port *port = op_output_port(self->op, output);
    if (!check_indexable(port->name, of, err))
        return false;
    self->outputs[output].dtype = port->is_index ? DTYPE_I64 : self->dtype;
    self->outputs[output].shape = *of;
    self->outputs[output].strides = strides_dense(of, ROW_MAJOR);
    step_cut_output(self, output, of, false);
    return true;
}

void step_cut_output(step *self, int output, const shape *grid, bool costly_items) {
    size_t element_size = dtype_size(dtype_held(self->outputs[output].dtype));
    self->outputs[output].slabs = slab_cut_make(grid, element_size, costly_items);
}

axis_order step_channels_last(const step *self, const shape *of) {
    return order_with_last(of->rank, of->rank + self->channel_axis);
}

static bool has_order(unsigned layouts, const shape *of, const tensor_strides *strides,
                      axis_order order) {
    tensor_strides dense = strides_dense(of, order);
    return layouts & LAYOUT_STRIDED ? strides_follow(of, strides, order)
                                    : strides_equal(of, strides, &dense);
}

bool step_takes_strides(const step *self, unsigned layouts, const shape *of,
                        const tensor_strides *strides) {
    if (layouts & LAYOUT_ANY_ORDER)
        return layouts & LAYOUT_STRIDED || strides_are_dense(of, strides);
    return has_order(layouts, of, strides, ROW_MAJOR) ||
           (layouts & LAYOUT_CHANNELS_LAST && of->rank + self->channel_axis >= 0 &&
            has_order(layouts, of, strides, step_channels_last(self, of)));
}

bool step_plan(step *self, error *err) {
    const op_family *family = self->op->family;
    self->kernel = self->requested == ALGORITHM_REFERENCE ? self->algorithm : self->op->name;
    return !family->plan || family->plan(self, err);
}
