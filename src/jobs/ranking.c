#include "jobs/ranking.h"

#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "tensor/convert.h"

/* Reading or comparing a score, in a checkpoint's bytes. */
enum { WORK_OF_A_SCORE = 8 };

bool ranking_plan(ranking *self, error *err) {
    self->layout = score_layout_of(&self->output->shape);
    self->count = min_i64(self->wanted, self->layout.classes);
    if (config_check_labels(&self->config, self->output->name, self->layout.classes, err))
        return true;
    error_prepend(err, "in the model's config, ");
    error_set_field(err, "config.outputs.%s.labels", self->output->name);
    return false;
}

size_t ranking_bytes(const ranking *planned) {
    enum { PER_CLASS = 192, PER_LABEL_BYTE = 4 };
    size_t longest = 0;
    for (size_t i = 0; i < json_array_size(planned->config.labels); i++)
        longest = max_size(longest, json_string_length(json_array_get(planned->config.labels, i)));
    return size_mul((size_t)count_mul(planned->layout.items, max_i64(planned->count, 1)),
                    PER_CLASS + PER_LABEL_BYTE * longest);
}

static bool is_better(const ranked_class *a, const ranked_class *b) {
    if (isnan(a->score) != isnan(b->score))
        return isnan(a->score);
    return a->score > b->score || (!(a->score < b->score) && a->index < b->index);
}

/* The heap has its worst class first, and `added` takes that one's place. */
static void sift_down(ranked_class *heap, int64_t count, ranked_class added) {
    int64_t at = 0;
    for (int64_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && is_better(&heap[child], &heap[child + 1]);
        if (is_better(&heap[child], &added))
            break;
        heap[at] = heap[child];
    }
    heap[at] = added;
}

static bool rank_item(const ranking *self, const char *scores, ranked_class *best,
                      checkpoint *point, error *err) {
    for (int64_t i = 0; i < self->count; i++)
        best[i] = (ranked_class){INT64_MAX - i, -INFINITY};
    for (int64_t i = 0; i < self->layout.classes; i++) {
        const ranked_class next = {i, value_at(scores, self->output->dtype, (size_t)i)};
        if (is_better(&next, best))
            sift_down(best, self->count, next);
        if (!checkpoint_count(point, WORK_OF_A_SCORE, err))
            return false;
    }
    for (int64_t left = self->count - 1; left > 0; left--) {
        const ranked_class worst = best[0];
        sift_down(best, left, best[left]);
        best[left] = worst;
        if (!checkpoint_count(point, WORK_OF_A_SCORE, err))
            return false;
    }
    return true;
}

static bool apply_softmax(const ranking *self, const char *scores, ranked_class *best,
                          checkpoint *point, error *err) {
    const double largest = best[0].score;
    double sum = 0;
    for (int64_t i = 0; i < self->layout.classes; i++) {
        sum += exp(value_at(scores, self->output->dtype, (size_t)i) - largest);
        if (!checkpoint_count(point, WORK_OF_A_SCORE, err))
            return false;
    }
    for (int64_t i = 0; i < self->count; i++)
        best[i].score = exp(best[i].score - largest) / sum;
    return true;
}

bool ranking_compute(ranking *planned, const char *values, checkpoint *point, error *err) {
    const size_t total = (size_t)(planned->layout.items * planned->count);
    if (!(planned->best = calloc(total + 1, sizeof *planned->best)))
        return FAIL_OUT_OF_MEMORY(err);
    const size_t item_bytes = (size_t)planned->layout.classes * dtype_size(planned->output->dtype);
    for (ranked_class *best = planned->best; best < planned->best + total;
         best += planned->count, values += item_bytes)
        if (!rank_item(planned, values, best, point, err) ||
            (planned->config.softmax && !apply_softmax(planned, values, best, point, err)))
            return false;
    return true;
}
