/* Each op that the GPU has, as commands for it. */
#ifndef CONVD_OPS_OFFLOAD_COMMANDS_H
#define CONVD_OPS_OFFLOAD_COMMANDS_H

#include "device/work.h"
#include "ops/step.h"

typedef struct {
    const step *step;
    const step_operands *operands;
    void *const *outputs; /* By slot. */
} step_call;

typedef void command_writer(device_work *work, const step_call *call);

/* NULL if the GPU doesn't have the op. */
command_writer *commands_of(const op_def *op);

void convolution_commands(device_work *work, const step_call *call);

#endif
