/* Folds a batch norm into the convolution or matrix product before it, by normalising the weight
 * and the bias in place of the result. Stored ones are then normalised once, as constants. Others
 * are normalised by each job, so that both give the same bytes. */
#include "graph/passes/passes.h"
#include "ops/family/batch_norm.h"

static bool can_fold(const graph_node *norm) {
    const graph_value *sums = norm->inputs[NORM_INPUT].value;
    const step *linear = sums->producer ? &sums->producer->step : NULL;
    /* In 16 bits, the sums are rounded before they are normalised. */
    return linear && linear->traits.has_epilogue && linear->epilogue->weight >= 0 &&
           !linear->inputs[linear->epilogue->addend].given &&
           linear->channel_axis == norm->step.channel_axis && value_has_one_use(sums) &&
           !value_is_rounded(sums);
}

/* The norm of a tensor that has its channels on `axis`; or with `only_scales`, just its factor. */
static graph_value *normalise(graph *self, const graph_node *norm, graph_value *tensor, int axis,
                              bool only_scales, error *err) {
    shape around = {3, {1, 1, 1}};
    for (int each = 0; each < tensor->shape.rank; each++)
        around.dim[(each >= axis) + (each > axis)] *= tensor->shape.dim[each];
    graph_value *inputs[NORM_INPUTS];
    for (int slot = 0; slot < NORM_INPUTS; slot++)
        inputs[slot] = norm->inputs[slot].value;
    inputs[NORM_INPUT] = graph_reshape(self, tensor, &around, err);
    if (only_scales) {
        inputs[NORM_MEAN] = graph_add_fill(self, tensor->dtype, &inputs[NORM_MEAN]->shape, 0, err);
        inputs[NORM_BIAS] = NULL;
    }
    node_spec spec = {norm->step.op, .inputs = inputs, .input_count = NORM_INPUTS};
    if (self->failed || !param_set_number(&spec.params, &self->memory, spec.op, eps_param.name,
                                          param_number(&norm->step.params, &eps_param), err))
        return NULL;
    return graph_reshape(self, graph_apply(self, &spec, err), &tensor->shape, err);
}

static bool fold(graph *self, graph_node *norm, error *err) {
    graph_node *linear = norm->inputs[NORM_INPUT].value->producer;
    const step_epilogue *slots = linear->step.epilogue;
    self->cursor = norm;
    graph_value *bias = linear->inputs[slots->bias].value;
    if (!bias)
        bias = graph_add_fill(self, norm->step.dtype, &norm->step.inputs[NORM_MEAN].shape, 0, err);
    bias = bias ? normalise(self, norm, bias, bias->shape.rank - 1, false, err) : NULL;
    graph_value *weight = linear->inputs[slots->weight].value;
    weight = bias ? normalise(self, norm, weight, slots->weight_axis, true, err) : NULL;
    if (!weight)
        return false;
    node_set_input(linear, slots->weight, weight);
    node_set_input(linear, slots->bias, bias);
    graph_absorb_node(self, linear, norm);
    return true;
}

bool fold_batch_norms(graph *self, error *err) {
    for (graph_node *node = TAILQ_FIRST(&self->nodes), *next; node; node = next) {
        next = TAILQ_NEXT(node, link);
        if (uses_running_statistics(&node->step) && can_fold(node) && !fold(self, node, err))
            return false;
    }
    return true;
}
