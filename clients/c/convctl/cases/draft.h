/* A case that is being drawn at random: its params, the shapes of its inputs, and its traits. */
#ifndef CONVCTL_CASES_DRAFT_H
#define CONVCTL_CASES_DRAFT_H

#include "convctl/cases/limits.h"
#include "tensor/shape.h"

enum { MOST_INPUTS = 8, MOST_ELEMENTS = 1 << 26 };

typedef struct {
    tensor_info info;
    bool is_data;        /* It gets the case's kind of data, as opposed to a weight or a bias. */
    bool is_positive;    /* It must be, as a variance must. */
    const json_t *fixed; /* The values of indices, which can't be drawn; or NULL. */
} draft_input;

typedef struct {
    const limits *limits;
    uint64_t *random;
    int shrink; /* Sizes come from the first 1 / shrink of their range. */
    dtype dtype;
    const char *data;
    json_t *params;
    json_t *traits; /* The names of the edges that it has. */
    draft_input inputs[MOST_INPUTS];
    size_t input_count;
} draft;

/* False if this draw makes no job. Call draft_free either way. */
bool draft_draw(draft *out, const limits *within, uint64_t *random);
void draft_free(draft *self);

/* An input's values, to free. */
void *draft_values(const draft *self, const draft_input *input);

/* The rest is for each family's own draw. */

bool draft_draw_window(draft *self);

uint64_t random_next(uint64_t *state);

static inline int64_t draft_below(const draft *self, size_t count) {
    return (int64_t)(random_next(self->random) % count);
}

static inline bool draft_is_limited(const draft *self, const char *name) {
    return json_object_get(self->limits->given, name) != NULL;
}

/* One of the name's values, or NULL if the op has no such limit. The first draws them evenly, the
 * second favours the plainest, and the third small ones. */
const json_t *draft_any(const draft *self, const char *name);
const json_t *draft_often_plain(const draft *self, const char *name);
int64_t draft_size(const draft *self, const char *name);

void draft_note(draft *self, bool holds, const char *trait);
draft_input *draft_add(draft *self, const char *name, shape size, bool is_data);

#endif
