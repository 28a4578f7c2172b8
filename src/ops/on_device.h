/* A step on the GPU. Its tensors are all in the device's memory. */
#ifndef CONVD_OPS_ON_DEVICE_H
#define CONVD_OPS_ON_DEVICE_H

#include "ops/step.h"

/* In place of step_plan, if the open GPU can run the step. It then takes only row-major tensors,
 * and its shared scratch is the device's too. */
bool step_move_to_device(step *self);

bool step_run_on_device(const step *planned, const step_operands *operands, const workspace *space,
                        error *err);

#endif
