#include "kernels/reduce/topk.h"

#include <math.h>
#include <string.h>

#include "kernels/kernel_set.h"
#include "kernels/reduce/kernel.h"
#include "kernels/tensor/copy.h"
#include "kernels/tensor/row.h"
#include "tensor/cast.h"

#define TOP_BIT ((uint64_t)1 << 63)

/* Of two, the one with the greater key is chosen, and else the one that was met first. */
typedef struct {
    uint64_t key;
    int64_t turn;
} candidate;

typedef struct {
    const topk_problem *problem;
    void *whole, *values;
    int64_t *indices;
    const workspace *space;
} selection;

/* An integer that sorts as the value does. */
static uint64_t key_of(const void *value, dtype type) {
    if (!dtype_is_float(type)) {
        int64_t integer;
        cast_values(&integer, DTYPE_I64, value, type, 1);
        return (uint64_t)integer ^ (type == DTYPE_U64 ? 0 : TOP_BIT);
    }
    const double number = scalar_load(value, type, 0) + 0.0; /* Which makes -0 into 0. */
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return isnan(number) ? UINT64_MAX : bits & TOP_BIT ? ~bits : bits | TOP_BIT;
}

static bool beats(candidate a, candidate b) {
    return a.key > b.key || (a.key == b.key && a.turn < b.turn);
}

/* The heap has its worst candidate first. */
static void replace_worst(candidate *heap, int64_t size, candidate with) {
    int64_t hole = 0;
    for (int64_t child = 1; child < size; hole = child, child = 2 * child + 1) {
        child += child + 1 < size && beats(heap[child], heap[child + 1]);
        if (!beats(with, heap[child]))
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = with;
}

static void push(candidate *heap, int64_t size, candidate next) {
    for (; size > 0 && beats(heap[(size - 1) / 2], next); size = (size - 1) / 2)
        heap[size] = heap[(size - 1) / 2];
    heap[size] = next;
}

static int64_t index_of_turn(const topk_problem *problem, int64_t turn) {
    return problem->prefers_last ? problem->lines.length - 1 - turn : turn;
}

/* One line may take far longer than a tile should. */
static bool is_stopped(const selection *self, int64_t progress) {
    return progress % 4096 == 4095 && team_stopped(self->space->team);
}

static void select_in_line(const selection *self, candidate *heap, int64_t from, int64_t to) {
    const topk_problem *problem = self->problem;
    const dtype type = problem->dtype;
    const int64_t step = problem->lines.inner, k = problem->k;
    for (int64_t turn = 0; turn < problem->lines.length; turn++) {
        if (is_stopped(self, turn))
            return;
        const uint64_t key =
            key_of(element_at(self->whole, type, from + index_of_turn(problem, turn) * step), type);
        const candidate next = {problem->smallest ? ~key : key, turn};
        if (turn < k)
            push(heap, turn, next);
        else if (next.key > heap[0].key)
            replace_worst(heap, k, next);
    }
    for (int64_t place = k - 1; place >= 0 && !is_stopped(self, place); place--) {
        const int64_t index = index_of_turn(problem, heap[0].turn);
        if (self->indices)
            self->indices[to + place * step] = index;
        if (self->values)
            memcpy(element_at(self->values, type, to + place * step),
                   element_at(self->whole, type, from + index * step), dtype_size(type));
        replace_worst(heap, place, heap[place]);
    }
}

static bool is_plain_argmax(const selection *self) {
    const topk_problem *problem = self->problem;
    return dtype_is_float(problem->dtype) && problem->k == 1 && !self->values &&
           !problem->reference && !problem->smallest && !problem->prefers_last &&
           problem->lines.length <= INT32_MAX;
}

static void select_in_lines(const void *context, const line_group *lines, int worker_slot) {
    const selection *self = context;
    const dtype type = self->problem->dtype;
    const int64_t k = self->problem->k;
    const int64_t from = line_start(lines, lines->length), to = line_start(lines, k);
    if (is_plain_argmax(self)) {
        kernels_for(type)->reductions->argmax(lines, element_at(self->whole, type, from),
                                              self->indices + to);
        return;
    }
    for (int64_t i = 0; i < lines->count; i++)
        select_in_line(self, workspace_slot(self->space, worker_slot),
                       from + i * line_spacing(lines, lines->length),
                       to + i * line_spacing(lines, k));
}

scratch_size topk_scratch(const topk_problem *problem) {
    return (scratch_size){.per_slot = size_mul((size_t)problem->k, sizeof(candidate))};
}

void topk_run(const topk_problem *problem, const void *input, void *values, int64_t *indices,
              const workspace *space) {
    lines_walk(space->team, problem->lines, select_in_lines,
               &(selection){problem, (void *)input, values, indices, space});
}

static void scatter_lines(const void *context, const line_group *lines, int worker_slot) {
    (void)worker_slot;
    const selection *self = context;
    const dtype type = self->problem->dtype;
    const int64_t k = self->problem->k;
    int64_t to = line_start(lines, lines->length), from = line_start(lines, k);
    for (int64_t i = 0; i < lines->count; i++) {
        for (int64_t at = from; at < from + k * lines->step; at += lines->step)
            scalar_store(self->whole, type, to + self->indices[at] * lines->step,
                         scalar_load(self->values, type, at));
        to += line_spacing(lines, lines->length);
        from += line_spacing(lines, k);
    }
}

void topk_scatter(team *crew, const topk_problem *problem, const void *values,
                  const int64_t *indices, void *target) {
    const line_shape *all = &problem->lines;
    zero_on_team(crew, target, problem->dtype, all->outer * all->length * all->inner);
    lines_walk(crew, *all, scatter_lines,
               &(selection){problem, target, (void *)values, .indices = (int64_t *)indices});
}
