/* One job's run of an executable:
 *
 *     execution_begin               finds whether its constants have been made
 *     execution_lay_out             twice, as with any arena
 *     execution_admit_to_device
 *     execution_set_input ...
 *     execution_run                 all but the deferred steps
 *     execution_run_slab ...
 *     execution_end
 *
 * Once the constants and the packed weights are made, it takes no lock and allocates nothing. */
#ifndef CONVD_GRAPH_EXECUTION_H
#define CONVD_GRAPH_EXECUTION_H

#include "device/heap.h"
#include "graph/executable.h"

typedef struct {
    const executable *program;
    bool runs_folded;
    bool only_prepares; /* It makes the constants and packs the weights, and reads no input. */
    bool is_timed;      /* Set it after execution_begin. */
    double *seconds;    /* Then, of each node, by its `position`. */
    void **addresses;   /* Of the program's `roots`. */
    const void **inputs;
    void **outputs;         /* These two are the running step's. */
    atomic_size_t *clipped; /* Values that its steps have saturated. */
    char *blocks[STORAGE_KINDS], *scratch;
    heap_claim *claims; /* For each root, and then for the device's block and scratch. */
    workspace space, device_space;
} execution;

/* The caller holds the program, and its bundles, until execution_end. */
void execution_begin(execution *self, const executable *program);
void execution_lay_out(execution *self, arena *memory, int worker_slots);

/* ERR_OVERLOADED if the GPU has no room now. */
bool execution_admit_to_device(execution *self, error *err);

/* Row-major, as dtype_held has it. They are never written. */
void execution_set_input(const execution *self, const graph_input *input, const void *values);

/* These two run between team_enter and team_leave, on one thread at a time. */
bool execution_run(execution *self, team *crew, error *err);
/* For a deferred output. `target` is as dtype_held has it. */
bool execution_run_slab(const execution *self, size_t output, const slab *part, void *target,
                        error *err);

/* For any other. */
const void *execution_output(const execution *self, size_t output);

/* Takes one that is zeroed too. */
void execution_end(execution *self);

#endif
