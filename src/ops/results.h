/* A job's outputs, from the program to the reader: held whole, or streamed slab by slab, and
 * rounded to the job's dtype either way. */
#ifndef CONVD_OPS_RESULTS_H
#define CONVD_OPS_RESULTS_H

#include "ops/program.h"
#include "ops/ring.h"

/* A place in the sequence of all the outputs' slabs. */
typedef struct {
    size_t output;
    int64_t slab;
    char *held; /* Where that output starts, if it is held. */
} result_cursor;

typedef struct {
    const program *program;
    bool streams;
    size_t bytes; /* Of all outputs. Saturates. */
    size_t held_bytes, slot_bytes, wide_bytes;
    char *held; /* The outputs that neither stream nor stay in the program's memory. */
    char *slots[RING_SLOTS];
    char *wide; /* One slab before it is rounded to 16 bits. */
    workspace space;
    result_cursor producer, reader;
    ring ring;
} results;

/* `self` starts zeroed. */
void results_plan(results *self, const program *source, bool may_stream);
void results_lay_out(results *self, arena *memory);

/* Computes all that is held, and the first slab that streams. Call it seated, after the program has
 * run; then leave the seat and call results_continue. */
bool results_begin(results *self, const workspace *space, span *first, error *err);
bool results_continue(results *self, span first, error *err);

bool results_next(results *self, span *values, error *err);
void results_stop(results *self);

#endif
