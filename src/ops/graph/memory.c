/* Places every value in one buffer. Two share memory if they are never alive in the same turn. */
#include <stdlib.h>

#include "ops/graph/graph.h"

#define TO_THE_END SIZE_MAX

typedef struct {
    graph_value *owner;
    size_t first_turn, last_turn;
    size_t offset, bytes;
} block;

static graph_value *home_of(graph_value *any) {
    while (any->home)
        any = any->home;
    return any;
}

static void keep_until(graph_value *used, size_t turn) {
    if (!used)
        return;
    graph_value *home = home_of(used);
    home->last_turn = max_size(home->last_turn, turn);
}

static void find_last_turns(const graph *self) {
    for (size_t turn = 0; turn < self->node_count; turn++) {
        node *one = self->schedule[turn];
        if (!one)
            continue;
        one->only_names = one != self->streamed && node_is(one, "reshape");
        if (one->only_names)
            one->writes[0]->home = home_of(one->reads[0]);
        for (int slot = 0; slot < NODE_READS; slot++)
            keep_until(one->reads[slot], turn);
        for (int slot = 0; slot < STEP_OUTPUTS; slot++)
            keep_until(one->writes[slot], turn);
    }
    for (size_t i = 0; i < self->output_count; i++)
        keep_until(self->outputs[i], TO_THE_END);
}

/* Lets relu and add write over an input that nothing reads afterwards. */
static void work_in_place(const node *one) {
    if (!node_is(one, "relu") && !node_is(one, "add"))
        return;
    graph_value *output = one->writes[0];
    for (int slot = 0; slot < STEP_INPUTS && one->reads[slot] && !output->home; slot++) {
        graph_value *home = home_of(one->reads[slot]);
        if (home->producer && home->last_turn == one->turn &&
            shape_equal(&one->reads[slot]->shape, &output->shape)) {
            home->last_turn = output->last_turn;
            output->home = home;
        }
    }
}

static size_t list_blocks(const graph *self, block *blocks) {
    size_t count = 0;
    for (size_t turn = 0; turn < self->node_count; turn++) {
        const node *one = self->schedule[turn];
        for (int slot = 0; one && one != self->streamed && slot < STEP_OUTPUTS; slot++) {
            graph_value *made = one->writes[slot];
            if (!made || made->home)
                continue;
            size_t bytes = shape_bytes(&made->shape, step_compute_dtype(one->step, slot));
            blocks[count++] = (block){.owner = made,
                                      .first_turn = turn,
                                      .last_turn = made->last_turn,
                                      .bytes = size_round_up(bytes, CACHE_LINE)};
        }
    }
    return count;
}

static int largest_first(const void *left, const void *right) {
    const block *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->owner > b->owner) - (a->owner < b->owner);
}

/* The lowest gap that fits, among the blocks that live at the same time. `placed` is in order of
 * offset. */
static size_t lowest_gap(const block *placed, size_t count, const block *next) {
    size_t offset = 0;
    for (size_t i = 0; i < count && placed[i].offset < size_add(offset, next->bytes); i++) {
        if (placed[i].first_turn <= next->last_turn && next->first_turn <= placed[i].last_turn)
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
        next.owner->offset = next.offset = lowest_gap(blocks, placed, &next);
        peak = max_size(peak, size_add(next.offset, next.bytes));
        size_t position = placed;
        for (; position > 0 && blocks[position - 1].offset > next.offset; position--)
            blocks[position] = blocks[position - 1];
        blocks[position] = next;
    }
    return peak;
}

bool graph_place_values(graph *self, error *err) {
    find_last_turns(self);
    for (size_t turn = 0; turn < self->node_count; turn++) {
        if (self->schedule[turn] && self->schedule[turn] != self->streamed)
            work_in_place(self->schedule[turn]);
    }
    for (size_t i = 0; i < self->value_count; i++) {
        graph_value *one = &self->values[i];
        one->home = one->home ? home_of(one) : NULL;
    }
    block *blocks = calloc(self->value_count + 1, sizeof *blocks);
    if (!blocks)
        return FAIL_OUT_OF_MEMORY(err);
    self->program.memory_bytes = place_blocks(blocks, list_blocks(self, blocks));
    free(blocks);
    return true;
}
