/* A job's input tensors: where each comes from, and how it reaches the kernels' dtype. */
#ifndef CONVD_OPS_INPUTS_H
#define CONVD_OPS_INPUTS_H

#include "ops/program.h"

typedef struct input_entry input_entry;
typedef struct held_bundle held_bundle;

/* Starts zeroed, but for the first three. */
typedef struct {
    store *store;
    bool plan_only;
    checkpoint *checkpoint; /* While the job is planned. */
    dtype dtype;            /* The job's, once chosen. */
    input_entry *first, *last;
    held_bundle *bundles;
} input_list;

/* As the functions of program.h. */
job_input *inputs_add(input_list *list, const wire_tensor *given, bundle *owner, bool is_index,
                      error *err);
job_input *inputs_add_reference(input_list *list, const char *reference, bool is_index, error *err);
bundle *inputs_hold_bundle(input_list *list, const char *name, error *err);
dtype inputs_implied_dtype(const input_list *list, error *err);

/* The first input for NULL, and NULL after the last. */
job_input *inputs_next(const input_list *list, const job_input *previous);

/* Of inputs_decode. */
void inputs_add_cost(const input_list *list, job_cost *total);

void inputs_lay_out(input_list *list, arena *memory);

/* Brings every input to the job's dtype, and then, seated, to the kernels'. */
bool inputs_decode(const input_list *list, checkpoint *point, error *err);
void inputs_widen(const input_list *list, team *crew);

void inputs_free(input_list *list);

#endif
