/* A job's outputs, from its execution to the reader. Those that are deferred are computed here,
 * slab by slab, and rounded to their dtype: all at once, or as the reader takes them. */
#ifndef CONVD_JOBS_RESULTS_H
#define CONVD_JOBS_RESULTS_H

#include "graph/execution.h"
#include "jobs/ring.h"

/* A place in the sequence of all the outputs' slabs. */
typedef struct {
    size_t output;
    int64_t slab;
    char *held; /* Where that output starts, if it is held. */
} result_cursor;

typedef struct {
    const execution *source;
    size_t bytes; /* Of all outputs. Saturates. */
    size_t held_bytes, slot_bytes, wide_bytes;
    char *held; /* The deferred outputs, unless they stream. */
    char *slots[RING_SLOTS];
    char *wide; /* One slab before it is rounded to 16 bits. */
    result_cursor producer, reader;
    ring ring;
} results;

/* `self` starts zeroed. */
void results_plan(results *self, const execution *source);
void results_lay_out(results *self, arena *memory);

/* Computes all that is held, or the first slab that streams. Call it in a worker slot, after the
 * execution has run; then leave the worker slot and call results_continue. */
bool results_begin(results *self, span *first, error *err);
bool results_continue(results *self, span first, error *err);

bool results_next(results *self, span *values, error *err);
void results_stop(results *self);

#endif
