/* How the request's tensors reach the dtypes in which steps read them. */
#ifndef CONVD_JOBS_INPUTS_H
#define CONVD_JOBS_INPUTS_H

#include "graph/execution.h"

/* Starts zeroed, but for the first three. */
typedef struct {
    const graph *graph;
    const message *body;
    const graph_input *alpha_source; /* The image whose spare alpha is wanted, or NULL. */
    char *room;                      /* For those that can't be read where they arrived. */
    char *alpha, *scratch;
} input_list;

/* Images and sounds. */
bool inputs_have_files(const input_list *list);
/* Their dtypes and shapes, for a plan. NULL if out of memory. */
json_t *inputs_describe_files(const input_list *list);

/* Of reading or writing a file. */
void add_file_cost(job_cost *total, wire_format format, size_t samples);

/* Of inputs_decode and inputs_decode_files. */
void inputs_add_cost(const input_list *list, job_cost *total);

void inputs_lay_out(input_list *list, arena *memory);

/* These two bring every input to its dtype. */
bool inputs_decode(const input_list *list, checkpoint *point, error *err);
bool inputs_decode_files(const input_list *list, const media_workers *workers, error *err);
/* Then, in a worker slot, to the type in which it is held, and hands it over. */
void inputs_supply(const input_list *list, const execution *to, team *crew);

#endif
