/* Hands integer samples straight to the steps that widen them as they read, and has those steps
 * narrow a result as they write it. */
#include "graph/passes/passes.h"
#include "kernels/filter/filter.h"

static bool takes_samples(const graph_node *node) {
    return node && node->step.traits.takes_samples && !node->on_device && !node->is_folded &&
           node->step.dtype == node->step.compute;
}

/* Such a step reads any order, so its output's is free. */
static void fuse_widening(graph *self, graph_node *conversion) {
    graph_value *wide = conversion->outputs[0];
    for (graph_use *use = LIST_FIRST(&wide->uses), *next; use; use = next) {
        next = LIST_NEXT(use, link);
        if (!takes_samples(use->node) || use_slot(use) != 0)
            continue;
        use->node->step.traits.keeps_order = false;
        node_set_input(use->node, 0, conversion->inputs[0].value);
    }
    if (LIST_EMPTY(&wide->uses))
        graph_remove_node(self, conversion);
}

static void fuse_narrowing(graph *self, graph_node *conversion) {
    graph_value *wide = conversion->inputs[0].value;
    graph_node *maker = wide->producer;
    if (!takes_samples(maker) || !value_has_one_use(wide) || value_slot(wide) != 0)
        return;
    maker->step.outputs[0].dtype = wide->dtype = conversion->outputs[0]->dtype;
    maker->step.traits.keeps_order = false;
    wide->prefers_interleaved = conversion->outputs[0]->prefers_interleaved;
    graph_absorb_node(self, maker, conversion);
}

bool fuse_conversions(graph *self, error *err) {
    (void)err;
    for (graph_node *node = TAILQ_FIRST(&self->nodes), *next; node; node = next) {
        next = TAILQ_NEXT(node, link);
        if (node->step.op != &convert_op)
            continue;
        if (dtype_is_sample(node->inputs[0].value->dtype))
            fuse_widening(self, node);
        else if (dtype_is_sample(node->outputs[0]->dtype))
            fuse_narrowing(self, node);
    }
    return true;
}
