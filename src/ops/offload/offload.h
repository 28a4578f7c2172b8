/* Runs jobs on the GPU. A job goes there whole or not at all, so nothing crosses over between a
 * graph's steps. */
#ifndef CONVD_OPS_OFFLOAD_OFFLOAD_H
#define CONVD_OPS_OFFLOAD_OFFLOAD_H

#include "ops/inputs.h"

/* Whether there is a GPU, and it can run this planned step. */
bool step_fits_device(const step *planned);

/* Gives a step that fits the GPU's algorithm and scratch. Its pointers are then all the device's.
 */
void step_move_to_device(step *planned);

/* What step_run does for such a step. */
bool step_run_on_device(const step *planned, const step_operands *operands,
                        void *const outputs[STEP_OUTPUTS], const workspace *space, error *err);

/* Wraps a program whose steps have all been moved, in one that copies its inputs to the device and
 * its outputs back. It takes over `inner` only on success. NULL on failure. */
program *offload_program(program *inner, input_list *inputs, error *err);

/* Compares each of the GPU's primitives with the reference algorithm. */
bool offload_self_check(pool *workers, error *err);

#endif
