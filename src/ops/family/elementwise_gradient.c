/* The gradient rule of the elementwise table: a step of the row's own derivative, which is
 * elementwise too, and so joins the epilogue of the gradient before it. */
#include <ctype.h>
#include <string.h>

#include "ops/family/elementwise.h"
#include "ops/gradient.h"

/* Each function as an op, with the text of its arguments and of its expression. */
static const struct {
    op_def op;
    const char *arguments[MAX_ARITY], *expression;
} functions[FUNCTION_COUNT] = {
#define FUNCTION(name, arity, a, b, c, expression) \
    [FUNCTION_##name] = {{#name, &derivative_families[(arity) == 3], 0}, {#a, #b, #c}, #expression},
#include "kernels/elementwise/functions.def"
};

static bool is_in_word(char letter) {
    return isalnum((unsigned char)letter) || letter == '_';
}

static bool mentions(const char *expression, const char *word) {
    for (const char *at = expression; (at = strstr(at, word)); at++)
        if ((at == expression || !is_in_word(at[-1])) && !is_in_word(at[strlen(word)]))
            return true;
    return false;
}

/* A number stands in for what the derivative doesn't read, which then needn't be kept. */
static graph_value *argument(backprop *self, elementwise_function derivative, int place) {
    const char *name = functions[derivative].arguments[place];
    if (!mentions(functions[derivative].expression, name))
        return grad_number(self, 0);
    if (strcmp(name, "y") == 0)
        return self->outputs[0];
    const shape aligned = elementwise_input_shape(self->step, place - 1);
    return grad_reshape(self, self->inputs[place - 1], &aligned);
}

static graph_value *apply_derivative(backprop *self, elementwise_function derivative) {
    const char *expression = functions[derivative].expression;
    if (strcmp(expression, "g") == 0 ||
        (strcmp(expression, "p * g") == 0 && self->step->call.params[0] == 1))
        return self->grad;
    grad_call call = {.unlisted = &functions[derivative].op, .inputs = {self->grad}};
    for (int place = 1; place < elementwise_arity(derivative); place++)
        call.inputs[place] = argument(self, derivative, place);
    graph_value *gradient = grad_apply(self, &call);
    if (gradient) {
        elementwise_call *own = &grad_step_of(gradient)->call;
        *own = self->step->call;
        own->function = derivative;
    }
    return gradient;
}

/* A function's derivatives follow it, in the order of its inputs. */
void elementwise_gradient(backprop *self) {
    const elementwise_function function = self->step->call.function;
    for (int slot = 0; slot < elementwise_arity(function); slot++) {
        if (!grad_wanted(self, slot))
            continue;
        const elementwise_function derivative = (elementwise_function)((int)function + 1 + slot);
        const shape aligned = elementwise_input_shape(self->step, slot);
        grad_give(self, slot, grad_sum_to(self, apply_derivative(self, derivative), &aligned));
    }
}
