/* Puts each step that the GPU can run there, and copies values to the side that reads them. */
#include "device/device.h"
#include "graph/passes/passes.h"
#include "ops/on_device.h"

static bool move_to_device(const graph *self, graph_node *node) {
    step *inferred = &node->step;
    if (inferred->traits.is_view &&
        !(node->inputs[0].value->on_device && inferred->op->family->view))
        return node->inputs[0].value->on_device;
    /* Only the CPU rounds between the steps of a 16-bit graph. */
    bool rounds = inferred->dtype != inferred->compute && self->listed_count > 1;
    return !node->is_folded && !rounds && step_move_to_device(inferred);
}

static bool bring(graph *self, graph_use *use, bool to_device, error *err) {
    if (!use->value || use->value->on_device == to_device)
        return true;
    const tensor_strides dense = strides_dense(&use->value->shape, ROW_MAJOR);
    return use_read_through(self, use, to_device ? &upload_op : &download_op, &dense, err);
}

bool place_on_device(graph *self, error *err) {
    if (!device_is_gpu())
        return true;
    graph_node *node;
    TAILQ_FOREACH(node, &self->nodes, link) {
        if (!graph_pace(self, CHECKPOINT_STRIDE / 4, err))
            return false;
        node->on_device = move_to_device(self, node);
        for (int slot = 0; slot < node->step.input_count; slot++)
            if (!bring(self, &node->inputs[slot], node->on_device, err))
                return false;
        for (int slot = 0; slot < node->step.output_count; slot++)
            if (node->outputs[slot])
                node->outputs[slot]->on_device = node->on_device;
    }
    for (size_t i = 0; i < self->output_count; i++)
        if (!bring(self, &self->outputs[i].use, false, err))
            return false;
    return true;
}
