/* Makes one step of an activation that is spelled out in several, so that it can join an epilogue.
 *
 * Exporters order the factors and place the constants in many ways. So the arithmetic is multiplied
 * out, to x * (scale * gate(argument) + shift) with a polynomial in x for the argument, and only
 * the coefficients are compared. */
#include <math.h>

#include "graph/passes/passes.h"
#include "ops/family/elementwise.h"

enum { MAX_STEPS = 16, VARIABLES = 2, POWERS = 4 };

/* By the power of each variable. */
typedef struct {
    double of[POWERS][POWERS];
} polynomial;

typedef struct {
    graph_value *variables[VARIABLES];
    graph_node *steps[MAX_STEPS]; /* Each comes before those that it reads. */
    int step_count;
    bool failed;
} expansion;

static bool is_plain(const graph_node *node) {
    return node && node->step.call.function != FUNCTION_NONE &&
           node->step.requested == ALGORITHM_AUTO && elementwise_is_uniform(&node->step) &&
           !value_is_rounded(node->outputs[0]);
}

/* The step that makes a value only for the one that reads it; or NULL. */
static graph_node *inner_step(const graph_value *value) {
    return value_has_one_use(value) && is_plain(value->producer) ? value->producer : NULL;
}

static bool read_constant(const graph_value *value, double *number) {
    return shape_count(&value->shape) == 1 && value_read_uniform(value, number);
}

static bool take_step(expansion *self, graph_node *node) {
    self->failed |= self->step_count == MAX_STEPS;
    if (!self->failed)
        self->steps[self->step_count++] = node;
    return !self->failed;
}

static polynomial constant(double number) {
    return (polynomial){{{number}}};
}

static polynomial plus(polynomial a, double factor, polynomial b) {
    for (int i = 0; i < POWERS; i++)
        for (int j = 0; j < POWERS; j++)
            a.of[i][j] += factor * b.of[i][j];
    return a;
}

static polynomial times(expansion *self, polynomial a, polynomial b) {
    polynomial product = {0};
    for (int left = 0; left < POWERS * POWERS; left++) {
        const double factor = a.of[left / POWERS][left % POWERS];
        for (int right = 0; factor != 0 && right < POWERS * POWERS; right++) {
            const int i = left / POWERS + right / POWERS, j = left % POWERS + right % POWERS;
            const double term = factor * b.of[right / POWERS][right % POWERS];
            if (i < POWERS && j < POWERS)
                product.of[i][j] += term;
            else
                self->failed |= term != 0;
        }
    }
    return product;
}

static polynomial variable(expansion *self, graph_value *value) {
    const int place = self->variables[0] && self->variables[0] != value;
    self->failed |= self->variables[place] && self->variables[place] != value;
    self->variables[place] = value;
    polynomial power = {0};
    power.of[!place][place] = 1;
    return power;
}

static bool is_arithmetic(const graph_node *node) {
    double other;
    switch (node ? node->step.call.function : FUNCTION_NONE) {
    case FUNCTION_add:
    case FUNCTION_sub:
    case FUNCTION_mul:
        return true;
    case FUNCTION_div:
        return node->step.call.params[0] == ROUNDING_NONE &&
               read_constant(node->inputs[1].value, &other);
    case FUNCTION_pow:
        return read_constant(node->inputs[1].value, &other) && other == 3;
    default:
        return false;
    }
}

static polynomial expand(expansion *self, graph_value *value);

static polynomial expand_step(expansion *self, graph_node *node) {
    if (!take_step(self, node))
        return constant(0);
    const elementwise_call *call = &node->step.call;
    const polynomial a = expand(self, node->inputs[0].value);
    const polynomial b = expand(self, node->inputs[1].value);
    switch (call->function) {
    case FUNCTION_add:
        return plus(a, call->params[0], b);
    case FUNCTION_sub:
        return plus(a, -call->params[0], b);
    case FUNCTION_mul:
        return times(self, a, b);
    case FUNCTION_div:
        return plus(constant(0), 1 / b.of[0][0], a);
    default:
        return times(self, a, times(self, a, a));
    }
}

static polynomial expand(expansion *self, graph_value *value) {
    double number;
    if (read_constant(value, &number))
        return constant(number);
    return is_arithmetic(inner_step(value)) ? expand_step(self, value->producer)
                                            : variable(self, value);
}

/* x * (scale * gate(argument) + shift). */
typedef struct {
    graph_value *x;
    const elementwise_call *gate;
    double scale, shift, argument[POWERS];
    bool after_softplus; /* Which is then the gate's whole argument. */
} gated_form;

static bool is_softplus_of(const graph_node *node, const graph_value *x) {
    /* Beyond that threshold, the tanh of it rounds to 1. */
    return node && node->step.call.function == FUNCTION_softplus && node->inputs[0].value == x &&
           node->step.call.params[0] == 1 && node->step.call.params[1] >= 20;
}

/* With the gate's result as variable number `place`. */
static bool find_form(expansion *self, polynomial whole, int place, gated_form *form) {
    graph_node *gate = inner_step(self->variables[place]);
    *form = (gated_form){self->variables[!place], .scale = whole.of[1][1],
                         .shift = whole.of[place][!place]};
    whole.of[1][1] = whole.of[place][!place] = 0;
    for (int term = 0; term < POWERS * POWERS; term++)
        self->failed |= whole.of[term / POWERS][term % POWERS] != 0;
    if (!gate || gate->step.input_count != 1 || !take_step(self, gate))
        return false;
    form->gate = &gate->step.call;
    graph_value *argument = gate->inputs[0].value;
    form->after_softplus = is_softplus_of(inner_step(argument), form->x);
    if (form->after_softplus)
        return take_step(self, argument->producer);
    self->variables[0] = self->variables[1] = form->x;
    const polynomial in_x = expand(self, argument);
    for (int power = 0; power < POWERS; power++)
        form->argument[power] = in_x.of[power][0];
    return !self->failed;
}

/* As near as a constant that was written with six digits, or computed in float64. */
static bool is_near(const gated_form *form, double actual, double due) {
    return fabs(actual - due) <= fabs(due) * (form->x->dtype == DTYPE_F64 ? 1e-14 : 3e-6);
}

static bool has_form(const gated_form *form, elementwise_function gate, double scale, double shift,
                     double linear, double cubic) {
    const double *argument = form->argument;
    return form->gate->function == gate && is_near(form, form->scale, scale) &&
           is_near(form, form->shift, shift) && argument[0] == 0 && argument[2] == 0 &&
           is_near(form, argument[1], linear) && is_near(form, argument[3], cubic);
}

static bool is_hardswish(const gated_form *form, const graph_node *gate) {
    const double *params = form->gate->params, *argument = form->argument;
    const bool is_hardsigmoid = form->gate->function == FUNCTION_hardsigmoid;
    const double slope = is_hardsigmoid ? params[0] : 1, offset = is_hardsigmoid ? params[1] : 0;
    const double low = is_hardsigmoid ? 0 : params[0], high = is_hardsigmoid ? 1 : params[1];
    return (is_hardsigmoid || gate->step.op->family->elementwise.clamps) && low == 0 &&
           form->shift == 0 && argument[2] == 0 && argument[3] == 0 && form->scale > 0 &&
           is_near(form, form->scale * high, 1) &&
           is_near(form, form->scale * slope * argument[1], 1.0 / 6) &&
           is_near(form, form->scale * (slope * argument[0] + offset), 0.5);
}

typedef struct {
    const char *op;
    struct {
        const char *name, *word;
        double number;
    } params[FUNCTION_PARAMS];
} activation;

static activation activation_of(const gated_form *form, const graph_node *gate) {
    const double root = M_2_SQRTPI * M_SQRT1_2, slope = form->argument[1];
    if (form->after_softplus)
        return (activation){.op = has_form(form, FUNCTION_tanh, 1, 0, 0, 0) ? "mish" : NULL};
    if (has_form(form, FUNCTION_sigmoid, 1, 0, slope, 0))
        return (activation){"silu", {{"beta", .number = slope}}};
    if (has_form(form, FUNCTION_erf, 0.5, 0.5, M_SQRT1_2, 0))
        return (activation){.op = "gelu"};
    if (has_form(form, FUNCTION_tanh, 0.5, 0.5, root, root * 0.044715))
        return (activation){"gelu", {{"approximate", .word = "tanh"}}};
    return (activation){.op = is_hardswish(form, gate) ? "hardswish" : NULL};
}

/* The last step becomes the activation, and so keeps its result and its place in the plan. */
static bool replace(graph *self, const expansion *found, graph_value *x, const activation *with,
                    error *err) {
    graph_node *last = found->steps[0];
    if (!shape_equal(&x->shape, &last->outputs[0]->shape))
        return true;
    node_spec spec = {op_find(with->op, NULL), .inputs = &x, .input_count = 1};
    for (int i = 0; i < FUNCTION_PARAMS && with->params[i].name; i++) {
        const char *name = with->params[i].name, *word = with->params[i].word;
        if (!(word ? param_set_word(&spec.params, &self->memory, spec.op, name, word, err)
                   : param_set_number(&spec.params, &self->memory, spec.op, name,
                                      with->params[i].number, err)))
            return false;
    }
    self->cursor = last;
    graph_node *model = graph_add_node(self, &spec, err);
    if (!model)
        return false;
    graph_remove_node(self, model);
    for (int slot = 1; slot < last->step.input_count; slot++)
        use_set(&last->inputs[slot], NULL);
    last->step = model->step;
    node_set_input(last, 0, x);
    for (int i = 1; i < found->step_count; i++) {
        graph_remove_node(self, found->steps[i]);
        found->steps[i]->fused_into = last;
    }
    return true;
}

static bool recognise_gate(graph *self, graph_node *last, error *err) {
    expansion outer = {0};
    const polynomial whole = expand_step(&outer, last);
    for (int place = 0; place < VARIABLES && outer.variables[1] && !outer.failed; place++) {
        expansion all = outer;
        gated_form form;
        if (!find_form(&all, whole, place, &form))
            continue;
        const activation found = activation_of(&form, outer.variables[place]->producer);
        if (found.op)
            return replace(self, &all, form.x, &found, err);
    }
    return true;
}

/* What a minimum or maximum with a constant bounds; or NULL. */
static graph_value *bounded_by(const graph_node *node, elementwise_function function,
                               double *bound) {
    for (int slot = 0; node && node->step.call.function == function && slot < 2; slot++)
        if (read_constant(node->inputs[slot].value, bound))
            return node->inputs[!slot].value;
    return NULL;
}

/* One bound, which may follow a clamp that has only the other. */
static bool recognise_clamp(graph *self, graph_node *last, error *err) {
    const int side = last->step.call.function == FUNCTION_minimum;
    double bounds[] = {-INFINITY, INFINITY};
    graph_value *x = bounded_by(last, side ? FUNCTION_minimum : FUNCTION_maximum, &bounds[side]);
    if (!x)
        return true;
    expansion found = {.steps = {last}, .step_count = 1};
    graph_node *before = inner_step(x);
    if (before && before->step.op->family->elementwise.clamps &&
        before->step.call.params[side] == (side ? INFINITY : -INFINITY)) {
        bounds[!side] = before->step.call.params[!side];
        x = before->inputs[0].value;
        take_step(&found, before);
    }
    return !(bounds[0] <= bounds[1]) ||
           replace(
               self, &found, x,
               &(activation){"clamp", {{"min", .number = bounds[0]}, {"max", .number = bounds[1]}}},
               err);
}

/* ONNX's softplus has no threshold, so exporters write where(x > threshold, x, softplus(x)). */
static bool recognise_threshold(graph *self, graph_node *last, error *err) {
    graph_value *condition = last->inputs[0].value, *x = last->inputs[1].value;
    graph_node *test = value_has_one_use(condition) ? condition->producer : NULL;
    graph_node *smooth = inner_step(last->inputs[2].value);
    double threshold;
    if (!is_softplus_of(smooth, x) || !test || test->step.call.function != FUNCTION_gt ||
        test->inputs[0].value != x || !dtype_is_float(test->inputs[1].value->dtype) ||
        !read_constant(test->inputs[1].value, &threshold) ||
        !(threshold <= smooth->step.call.params[1]))
        return true;
    return replace(self, &(expansion){.steps = {last, test, smooth}, .step_count = 3}, x,
                   &(activation){"softplus", {{"threshold", .number = threshold}}}, err);
}

static bool recognise(graph *self, graph_node *last, error *err) {
    if (last->step.call.function == FUNCTION_where)
        return recognise_threshold(self, last, err);
    if (!is_plain(last))
        return true;
    if (is_arithmetic(last))
        return recognise_gate(self, last, err);
    /* A clamp's gradient differs from a minimum's on its edges. */
    return self->gradients || recognise_clamp(self, last, err);
}

bool recognise_activations(graph *self, error *err) {
    mark_gradient_targets(self);
    graph_node *node;
    TAILQ_FOREACH(node, &self->nodes, link) {
        if (!recognise(self, node, err))
            return false;
    }
    return remove_dead_nodes(self, err);
}
