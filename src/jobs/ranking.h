/* The best classes of a job's output. */
#ifndef CONVD_JOBS_RANKING_H
#define CONVD_JOBS_RANKING_H

#include "base/checkpoint.h"
#include "graph/config.h"

typedef struct {
    int64_t index;
    double score;
} ranked_class;

/* Set the first three. `best` is for the caller to free. */
typedef struct {
    const tensor_info *output;
    output_config config;
    int64_t wanted;

    score_layout layout;
    int64_t count;      /* For each batch item: `wanted`, or all classes if they are fewer. */
    ranked_class *best; /* Item after item, best first. NaN is best, and the first of equals. */
} ranking;

/* Sets `layout` and `count`, and refuses labels that don't fit. */
bool ranking_plan(ranking *self, error *err);

/* About what the ranking takes, with its text. Saturates. */
size_t ranking_bytes(const ranking *planned);

/* `values` are the whole output's. */
bool ranking_compute(ranking *planned, const char *values, checkpoint *point, error *err);

/* NULL for a class past the labels. */
static inline const char *ranking_label(const ranking *self, const ranked_class *of) {
    return json_string_value(json_array_get(self->config.labels, (size_t)of->index));
}

#endif
