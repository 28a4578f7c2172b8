/* How the request's tensors reach the dtypes in which steps read them. */
#ifndef CONVD_JOBS_INPUTS_H
#define CONVD_JOBS_INPUTS_H

#include "graph/execution.h"

/* Starts zeroed, but for the first two. */
typedef struct {
    const graph *graph;
    const message *body;
    char *room; /* For those that can't be read where they arrived. */
} input_list;

/* Of inputs_decode. */
void inputs_add_cost(const input_list *list, job_cost *total);

void inputs_lay_out(input_list *list, arena *memory);

/* Brings every input to its dtype. */
bool inputs_decode(const input_list *list, checkpoint *point, error *err);
/* Then, seated, to the type in which it is held, and hands it over. */
void inputs_supply(const input_list *list, const execution *to, team *crew);

#endif
