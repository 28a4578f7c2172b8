/* What an op declares. To add one, define an op_family in a file under ops/ and give it a row in
 * ops/table.c: validation, the catalog, the OpenAPI document and the reference follow from that. */
#ifndef CONVD_OPS_OP_H
#define CONVD_OPS_OP_H

#include "ops/catalog.h"
#include "ops/step.h"

/* An input or an output. */
typedef struct {
    const char *name;
    const char *about;
    bool optional;
    bool is_index; /* int64, whatever the job's dtype. */
    /* An input's shape in the op's example, such as "1 2 4*", where the starred size is repeated
     * for each spatial axis. NULL leaves the input out. */
    const char *example;
} op_port;

/* What the 1-D, 2-D and 3-D forms of an op share. Lists end at their first empty entry. */
typedef struct {
    const char *summary;
    op_port inputs[STEP_INPUTS];
    const param_def *params[MAX_PARAMS - 3]; /* Besides dtype, algorithm and outputs. */
    op_port outputs[STEP_OUTPUTS];
    const char *example_params; /* A JSON object, or NULL. */
    bool convolves;             /* Takes every algorithm, not only auto and reference. */
    bool takes_epilogue;
    /* Each element is computed on its own, with no scratch, so slabs of any size give the same
     * bytes as quickly. */
    bool any_slabs;

    size_t state_size;
    /* Validates the shapes, in constant time. It finds `wanted` set on the outputs that were asked
     * for, or else on those that are not optional, and calls step_set_output for each it keeps. */
    bool (*plan)(step *self, error *err);
    void (*compute)(const step *self, const slab_task *task);

    /* The rest are optional. */
    bool (*set_layout)(step *self, bool input_channels_last, bool output_channels_last);
    bool (*check_values)(const step *self, const step_operands *operands, team *crew, error *err);
    /* Checks the values and writes the only output in one pass. False if one is wrong. */
    bool (*try_unchecked)(const step *self, const step_operands *operands, void *output,
                          const workspace *space);
    /* Writes several wanted outputs at once, with the bytes that `compute` would give. */
    void (*compute_whole)(const step *self, const step_operands *operands,
                          void *const outputs[STEP_OUTPUTS], const workspace *space);
} op_family;

struct op_def {
    const char *name;
    const op_family *family;
    int axes; /* Spatial axes, where the name fixes them; else 0. */
};

int op_input_count(const op_def *op);
int op_output_count(const op_def *op);

/* -1 if the op has none of that name. Then `err`, unless NULL, says what may have been meant. */
int op_input_slot(const op_def *op, const char *name, error *err);
int op_output_slot(const op_def *op, const char *name, error *err);

/* The op's own params, then the common ones; NULL past the last. */
const param_def *op_param_at(const op_def *op, int index);
/* NULL, and `err` as above, if the op has none of that name. */
const param_def *op_param(const op_def *op, const char *name, error *err);

static inline bool op_takes_algorithm(const op_def *op, conv_algorithm algorithm) {
    return op->family->convolves || algorithm == ALGORITHM_AUTO || algorithm == ALGORITHM_REFERENCE;
}

/* For `plan`. */

/* Declares an output's shape, and cuts it into slabs. `compute` can have them be boxes of another
 * `grid` over the same elements. */
bool step_set_output(step *self, int output, const shape *of, error *err);
void step_cut_output(step *self, int output, const shape *grid, bool costly_items);

/* Refuses a tensor that is too large to index, even were its empty axes filled. */
bool check_indexable(const char *name, const shape *of, error *err);

/* Reads a PARAM_INTEGERS whose items are not negative. */
bool shape_from_param(const param_value *value, shape *out, error *err);

/* Refuses an input whose shape is not `expected`, which `source` explains. */
bool check_input_shape(const step *self, int input, const shape *expected, const char *source,
                       error *err);

/* The shape to which two others broadcast, as in NumPy; false if there is none. */
bool shape_broadcast(const shape *a, const shape *b, shape *out);

/* FAIL with ERR_INVALID_SHAPE and the field of the step's input. */
#define FAIL_SHAPE(err, self, input, ...)                  \
    (error_set(err, ERR_INVALID_SHAPE, NULL, __VA_ARGS__), \
     error_set_field(err, "inputs.%s", (self)->op->family->inputs[input].name), false)

#endif
