#include "kernels/reduce/class_weights.h"

#include <math.h>

#include "kernels/scalar.h"
#include "kernels/tensor/copy.h"
#include "tensor/convert.h"

static double target_at(const class_targets *classes, int64_t index) {
    if (classes->target_dtype == DTYPE_I64)
        return (double)((const int64_t *)classes->target)[index];
    return dtype_is_float(classes->target_dtype)
               ? scalar_load(classes->target, classes->target_dtype, index)
               : value_at(classes->target, classes->target_dtype, (size_t)index);
}

static double weight_of(const class_targets *classes, int64_t number) {
    return classes->weight ? scalar_load(classes->weight, classes->dtype, number) : 1;
}

int64_t class_targets_weigh(team *crew, const class_targets *classes, double *total) {
    const int64_t items = classes->lines.outer * classes->lines.inner;
    *total = classes->are_probabilities ? (double)items : 0;
    for (int64_t item = 0; item < items && !classes->are_probabilities; item++) {
        if (item % 65536 == 0 && team_stopped(crew))
            break;
        const double target = target_at(classes, item);
        if (target == (double)classes->ignore_index)
            continue;
        if (!(target >= 0 && target < (double)classes->lines.length) ||
            target != (double)(int64_t)target)
            return item;
        *total += weight_of(classes, (int64_t)target);
    }
    return -1;
}

typedef struct {
    const class_targets *classes;
    const item_scales *scales;
    void *weights;
} filling;

static void fill_item(const filling *self, int64_t item, int64_t start) {
    const class_targets *classes = self->classes;
    const item_scales *scales = self->scales;
    const bool is_soft = classes->are_probabilities;
    const double chosen = is_soft ? NAN : target_at(classes, item);
    const double spread = classes->smoothing / (double)classes->lines.length;
    double scale = scales->factor;
    if (scales->values)
        scale *= scalar_load(scales->values, classes->dtype, scales->by_item ? item : 0);
    if (chosen == (double)classes->ignore_index)
        return;
    const range counted = is_soft || spread > 0 ? (range){0, classes->lines.length}
                                                : (range){(int64_t)chosen, (int64_t)chosen + 1};
    for (int64_t number = counted.begin; number < counted.end; number++) {
        const int64_t at = start + number * classes->lines.inner;
        const double share = is_soft ? target_at(classes, at) : (double)number == chosen;
        scalar_store(self->weights, classes->dtype, at,
                     scale * weight_of(classes, number) *
                         (share * (1 - classes->smoothing) + spread));
    }
}

static void fill_lines(const void *context, const line_group *lines, int worker_slot) {
    (void)worker_slot;
    const int64_t start = line_start(lines, lines->length);
    for (int64_t i = 0; i < lines->count; i++)
        fill_item(context, lines->first + i, start + i * line_spacing(lines, lines->length));
}

void class_weights_fill(team *crew, const class_targets *classes, const item_scales *scales,
                        void *weights) {
    const line_shape *all = &classes->lines;
    zero_on_team(crew, weights, classes->dtype, all->outer * all->length * all->inner);
    lines_walk(crew, classes->lines, fill_lines, &(filling){classes, scales, weights});
}
