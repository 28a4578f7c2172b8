/* Activations, arithmetic and comparisons. */
#include <math.h>

#include "graph/onnx/lowering.h"

static bool apply(lowering *self, const char *op, onnx_param first, onnx_param second) {
    return onnx_give(self, EMIT(self, op, .params = {first, second}, .list = self->inputs,
                                .list_count = self->input_count));
}

#define NO_PARAM ((onnx_param){0})
#define FLOAT_ATTRIBUTE(param, attribute, fallback) \
    ((onnx_param)NUMBER(param, onnx_float(self, attribute, fallback)))

static bool lower_leaky_relu(lowering *self) {
    return apply(self, "leaky_relu", FLOAT_ATTRIBUTE("negative_slope", "alpha", 0.01F), NO_PARAM);
}

static bool lower_elu(lowering *self) {
    return apply(self, "elu", FLOAT_ATTRIBUTE("alpha", "alpha", 1), NO_PARAM);
}

static bool lower_selu(lowering *self) {
    return apply(self, "selu", FLOAT_ATTRIBUTE("alpha", "alpha", 1.6732632F),
                 FLOAT_ATTRIBUTE("scale", "gamma", 1.050701F));
}

static bool lower_hard_sigmoid(lowering *self) {
    return apply(self, "hardsigmoid", FLOAT_ATTRIBUTE("alpha", "alpha", 0.2F),
                 FLOAT_ATTRIBUTE("beta", "beta", 0.5));
}

static bool lower_gelu(lowering *self) {
    return apply(self, "gelu",
                 (onnx_param)WORD("approximate", onnx_word(self, "approximate", "none")), NO_PARAM);
}

static bool lower_softplus(lowering *self) {
    return apply(self, "softplus", (onnx_param)NUMBER("threshold", INFINITY), NO_PARAM);
}

/* A slope of rank 1 lies along the last axis. */
static bool lower_prelu(lowering *self) {
    const shape *input = &self->inputs[0]->shape, *slope = &self->inputs[1]->shape;
    shape both;
    if (shape_count(slope) != 1 &&
        !(shape_broadcast(input, slope, &both) && shape_equal(input, &both)))
        return onnx_refuse_shape(self, "the slope %s doesn't broadcast to the input's shape, %s",
                                 shape_text(slope).text, shape_text(input).text);
    return apply(self, "prelu", (onnx_param)WORD("layout", "channels_last"), NO_PARAM);
}

static bool lower_div(lowering *self) {
    const bool truncates = !dtype_is_float(self->inputs[0]->dtype);
    return apply(self, "div", truncates ? (onnx_param)WORD("rounding_mode", "trunc") : NO_PARAM,
                 NO_PARAM);
}

static bool lower_mod(lowering *self) {
    return apply(self, onnx_int(self, "fmod", 0) ? "fmod" : "remainder", NO_PARAM, NO_PARAM);
}

/* The result has the type of the base, whatever the exponent's. */
static bool lower_pow(lowering *self) {
    graph_value *base = self->inputs[0], *exponent = self->inputs[1];
    const dtype type = base->dtype;
    if (!dtype_is_float(type) && dtype_is_float(exponent->dtype))
        base = onnx_cast(self, base, DTYPE_F64);
    return onnx_give(self, onnx_cast(self, EMIT(self, "pow", {base, exponent}), type));
}

/* For any number of inputs, from the left. */
static bool lower_pairwise(lowering *self) {
    graph_value *result = self->inputs[0];
    for (int slot = 1; slot < self->input_count; slot++)
        result = EMIT(self, self->node->op->op, {result, self->inputs[slot]});
    return onnx_give(self, result);
}

/* Not the opposite comparison's negation, which NaN would meet. */
static bool lower_or_equal(lowering *self) {
    graph_value *a = self->inputs[0], *b = self->inputs[1];
    graph_value *strictly = EMIT(self, self->node->op->op, {a, b});
    return onnx_give(self, EMIT(self, "maximum", {strictly, EMIT(self, "eq", {a, b})}));
}

static bool lower_xor(lowering *self) {
    graph_value *same = EMIT(self, "eq", {self->inputs[0], self->inputs[1]});
    return onnx_give(self, EMIT(self, "logical_not", {same}));
}

/* Rounding keeps NaN, and has the gradient 0. */
static bool lower_sign(lowering *self) {
    graph_value *input = self->inputs[0];
    graph_value *above = EMIT(self, "clamp", {input}, {NUMBER("min", 0), NUMBER("max", 1)});
    graph_value *below = EMIT(self, "clamp", {input}, {NUMBER("min", -1), NUMBER("max", 0)});
    above = EMIT(self, "ceil", {above});
    return onnx_give(self, EMIT(self, "add", {above, EMIT(self, "floor", {below})}));
}

/* Bounds are attributes before opset 11, and then inputs. */
static bool lower_clip(lowering *self) {
    static const char *const names[] = {"min", "max"}, *const ops[] = {"maximum", "minimum"};
    graph_value *result = self->inputs[0], *const *tensors = self->inputs + 1;
    double bounds[] = {onnx_float(self, "min", -INFINITY), onnx_float(self, "max", INFINITY)};
    bool are_numbers = dtype_is_float(result->dtype);
    for (int side = 0; side < 2; side++) {
        if (self->opset < 11 ? tensors[side] != NULL
                             : onnx_attribute_find(self->node, names[side]) != NULL)
            return onnx_refuse(self, "%s is an attribute before opset 11, and then an input",
                               names[side]);
        if (tensors[side] && shape_count(&tensors[side]->shape) != 1)
            return onnx_refuse_shape(self, "%s must be a scalar, but has the shape %s", names[side],
                                     shape_text(&tensors[side]->shape).text);
        if (onnx_is_known(tensors[side]))
            bounds[side] = onnx_known_number(tensors[side], 0);
        else
            are_numbers &= !tensors[side];
    }
    /* Its gradient needs only the result, so unlike clamp it can join an epilogue in training. */
    if (are_numbers && bounds[0] == 0 && bounds[1] == 6)
        return onnx_give(self, EMIT(self, "relu6", {result}));
    if (are_numbers || self->opset < 11)
        return onnx_give(self, EMIT(self, "clamp", {result},
                                    {NUMBER("min", bounds[0]), NUMBER("max", bounds[1])}));
    for (int side = 0; side < 2; side++)
        if (tensors[side])
            result =
                EMIT(self, ops[side], {result, onnx_reshape(self, tensors[side], &(shape){0})});
    return onnx_give(self, result);
}

#define UNARY(name, op_name, first_opset) \
    { name, onnx_lower_directly, 1, 1, .op = (op_name), .since = (first_opset) }
#define SIGNED(name, op_name) \
    { name, onnx_lower_directly, 1, 1, .op = (op_name), .since = 6, .types = "t>0" }
#define BINARY(name, op_name) \
    { name, lower_pairwise, 2, 2, .op = (op_name), .types = "t>0" }
#define COMPARISON(name, op_name) \
    { name, lower_pairwise, 2, 2, .op = (op_name), .types = "t>b" }
#define VARIADIC(name, op_name) \
    { name, lower_pairwise, 1, MAX_LIST_ITEMS, .op = (op_name), .types = "t>0" }

const onnx_operator onnx_elementwise_operators[] = {
    SIGNED("Relu", "relu"),
    UNARY("Sigmoid", "sigmoid", 6),
    UNARY("HardSwish", "hardswish", 14),
    UNARY("Mish", "mish", 18),
    UNARY("Tanh", "tanh", 6),
    UNARY("Erf", "erf", 9),
    UNARY("Exp", "exp", 6),
    UNARY("Log", "log", 6),
    UNARY("Sqrt", "sqrt", 6),
    UNARY("Reciprocal", "reciprocal", 6),
    SIGNED("Abs", "abs"),
    SIGNED("Neg", "neg"),
    UNARY("Floor", "floor", 6),
    UNARY("Ceil", "ceil", 6),
    {"Sign", lower_sign, 1, .most_inputs = 1},
    {"LeakyRelu", lower_leaky_relu, 1, 1, .attributes = "alpha:f"},
    {"Elu", lower_elu, 1, 1, .attributes = "alpha:f"},
    {"Selu", lower_selu, 1, 1, .attributes = "alpha:f gamma:f"},
    {"HardSigmoid", lower_hard_sigmoid, 1, 1, .attributes = "alpha:f beta:f"},
    {"Gelu", lower_gelu, 1, 1, .attributes = "approximate:s=none|tanh", .since = 20},
    {"Softplus", lower_softplus, 1, .most_inputs = 1},
    {"PRelu", lower_prelu, 2, .most_inputs = 2, .types = "t>0"},
    {"Clip", lower_clip, 1, 3, .attributes = "min:f max:f", .types = "t>0"},
    BINARY("Add", "add"),
    BINARY("Sub", "sub"),
    BINARY("Mul", "mul"),
    {"Div", lower_div, 2, .most_inputs = 2, .types = "t>0"},
    {"Pow", lower_pow, 2, .most_inputs = 2, .types = "x>0"},
    {"Mod", lower_mod, 2, 2, .attributes = "fmod:i", .since = 10, .types = "t>0"},
    VARIADIC("Min", "minimum"),
    VARIADIC("Max", "maximum"),
    VARIADIC("Sum", "add"),
    COMPARISON("Equal", "eq"),
    COMPARISON("Less", "lt"),
    COMPARISON("Greater", "gt"),
    {"LessOrEqual", lower_or_equal, 2, 2, .op = "lt", .types = "t>b"},
    {"GreaterOrEqual", lower_or_equal, 2, 2, .op = "gt", .types = "t>b"},
    {"And", lower_pairwise, 2, 2, .op = "minimum", .types = "b>b"},
    {"Or", lower_pairwise, 2, 2, .op = "maximum", .types = "b>b"},
    {"Xor", lower_xor, 2, 2, .types = "b>b"},
    {"Not", onnx_lower_directly, 1, 1, .op = "logical_not", .since = 1, .types = "b>b"},
    {"Where", onnx_lower_directly, 3, 3, .op = "where", .since = 9, .types = "bt>1"},
    {0}};
