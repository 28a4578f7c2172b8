/* Gives each value its storage. Two share memory if they are never alive at the same node. */
#include <stdlib.h>

#include "device/heap.h"
#include "graph/passes/passes.h"

#define TO_THE_END SIZE_MAX

typedef struct {
    graph_value *owner;
    size_t first_use, last_use;
    size_t offset, bytes;
} block;

/* Folded nodes run first, and only in some jobs. */
static void hoist_folded(graph *self) {
    graph_node *first_other = NULL;
    for (graph_node *node = TAILQ_FIRST(&self->nodes), *next; node; node = next) {
        next = TAILQ_NEXT(node, link);
        if (node->is_folded && first_other)
            graph_move_node(self, node, first_other);
        else if (!node->is_folded && !first_other)
            first_other = node;
    }
    graph_number_nodes(self);
}

static storage_kind storage_of(const graph_value *root) {
    const graph_node *maker = root->producer;
    if (!maker)
        return root->data ? STORAGE_FIXED : STORAGE_INPUT;
    if (maker->is_deferred)
        return STORAGE_NONE;
    if (root->on_device)
        return root->shared ? STORAGE_RESIDENT : STORAGE_DEVICE;
    return maker->is_folded ? STORAGE_SETUP : STORAGE_JOB;
}

/* `by` is NULL for the response. */
static void note_use(graph_value *used, const graph_node *by) {
    if (!used)
        return;
    graph_value *root = value_root(used, NULL);
    root->storage = storage_of(root);
    root->is_kept |= root->storage == STORAGE_SETUP && !(by && by->is_folded);
    const bool lasts = !by || by->is_deferred || root->is_kept;
    root->last_use = max_size(root->last_use, lasts ? TO_THE_END : by->position);
    if (root->first_use == 0 && by)
        root->first_use = by->position;
}

static void find_lifetimes(graph *self) {
    const graph_node *node;
    TAILQ_FOREACH(node, &self->nodes, link) {
        for (int slot = 0; slot < node->step.input_count; slot++)
            note_use(node->inputs[slot].value, node);
        for (int slot = 0; slot < node->step.output_count; slot++)
            note_use(node->outputs[slot], node);
    }
    for (size_t i = 0; i < self->output_count; i++)
        note_use(self->outputs[i].use.value, NULL);
}

/* Each element of `root` that the node reads must be the one that it then writes. */
static bool can_overwrite(const graph_node *node, const graph_value *root) {
    const graph_value *output = node->outputs[0];
    for (int slot = 0; slot < node->step.input_count; slot++) {
        graph_value *input = node->inputs[slot].value;
        if (input && value_root(input, NULL) == root &&
            !(shape_equal(&input->shape, &output->shape) &&
              strides_equal(&input->shape, &input->strides, &output->strides)))
            return false;
    }
    return root->storage == output->storage && root->last_use == node->position &&
           value_bytes(root) == value_bytes(output) && root->dtype == output->dtype;
}

static void work_in_place(const graph_node *node) {
    graph_value *output = node->outputs[0];
    if (!node->step.traits.in_place || node->is_folded || node->is_deferred)
        return;
    for (int slot = 0; slot < node->step.input_count && !output->alias_of; slot++) {
        graph_value *input = node->inputs[slot].value;
        graph_value *root = input ? value_root(input, NULL) : NULL;
        if (root && can_overwrite(node, root)) {
            root->last_use = output->last_use;
            output->alias_of = root;
        }
    }
}

static int largest_first(const void *left, const void *right) {
    const block *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->owner->number > b->owner->number) - (a->owner->number < b->owner->number);
}

/* The lowest gap that fits, among the blocks that live at the same time. `placed` is in order of
 * offset. */
static size_t lowest_gap(const block *placed, size_t count, const block *next) {
    size_t offset = 0;
    for (size_t i = 0; i < count && placed[i].offset < size_add(offset, next->bytes); i++) {
        if (placed[i].first_use <= next->last_use && next->first_use <= placed[i].last_use)
            offset = max_size(offset, size_add(placed[i].offset, placed[i].bytes));
    }
    return offset;
}

/* Taking the largest first leaves gaps that the smaller ones fill. Gives the bytes needed. */
static size_t place_blocks(block *blocks, size_t count) {
    qsort(blocks, count, sizeof *blocks, largest_first);
    size_t peak = 0;
    for (size_t placed = 0; placed < count; placed++) {
        block next = blocks[placed];
        next.owner->byte_offset = next.offset = lowest_gap(blocks, placed, &next);
        peak = max_size(peak, size_add(next.offset, next.bytes));
        size_t position = placed;
        for (; position > 0 && blocks[position - 1].offset > next.offset; position--)
            blocks[position] = blocks[position - 1];
        blocks[position] = next;
    }
    return peak;
}

static size_t fill_block(const graph *self, storage_kind storage, block *blocks) {
    size_t count = 0;
    graph_value *value;
    SLIST_FOREACH(value, &self->values, link) {
        if (value->storage != storage)
            continue;
        const size_t bytes = storage == STORAGE_DEVICE
                                 ? heap_cost(value_bytes(value))
                                 : size_round_up(value_bytes(value), CACHE_LINE);
        blocks[count++] = (block){value, value->first_use, value->last_use, .bytes = bytes};
    }
    return place_blocks(blocks, count);
}

/* From here on no value is an alias of an alias. */
static void number_roots(graph *self) {
    graph_value *value;
    SLIST_FOREACH(value, &self->values, link) {
        if (value->alias_of) {
            value->alias_of = value_root(value, &value->offset);
            value->storage = STORAGE_NONE;
        } else if (value->storage != STORAGE_NONE) {
            value->number = self->root_count++;
        }
    }
}

bool assign_memory(graph *self, error *err) {
    hoist_folded(self);
    find_lifetimes(self);
    const graph_node *node;
    TAILQ_FOREACH(node, &self->nodes, link) {
        work_in_place(node);
    }
    number_roots(self);
    block *blocks = calloc(self->root_count + 1, sizeof *blocks);
    if (!blocks)
        return FAIL_OUT_OF_MEMORY(err);
    for (storage_kind storage = STORAGE_JOB; storage < STORAGE_KINDS; storage++)
        self->block_bytes[storage] = fill_block(self, storage, blocks);
    free(blocks);
    return true;
}
