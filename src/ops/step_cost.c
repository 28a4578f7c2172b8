/* How long a step takes at best. The queue measures how far each kind of job falls short of that,
 * so this has only to put jobs of very different sizes apart. */
#include <math.h>
#include <string.h>

#include "base/hash.h"
#include "ops/op.h"

/* For one core of a fast processor. */
#define FLOPS_A_SECOND 2e11
#define BYTES_A_SECOND 2e10

/* A plan's flops are the textbook's, whatever its algorithm. */
static double effective_flops(const step *planned, double bytes) {
    enum { FFT_FLOPS_PER_BYTE = 100, GPU_SPEED = 200, REFERENCE_SLOWNESS = 50 };
    if (planned->on_device)
        return planned->flops / GPU_SPEED;
    if (strcmp(planned->algorithm, conv_algorithm_names[ALGORITHM_REFERENCE]) == 0)
        return planned->flops * REFERENCE_SLOWNESS;
    if (strcmp(planned->algorithm, conv_algorithm_names[ALGORITHM_FFT]) == 0)
        return fmin(planned->flops / 2, bytes * FFT_FLOPS_PER_BYTE);
    if (strcmp(planned->algorithm, conv_algorithm_names[ALGORITHM_WINOGRAD]) == 0)
        return planned->flops / 2;
    return planned->flops;
}

void step_add_cost(const step *planned, job_cost *total) {
    double values = 0;
    for (int slot = 0; slot < STEP_INPUTS; slot++)
        values +=
            planned->inputs[slot].given ? (double)shape_count(&planned->inputs[slot].shape) : 0;
    for (int slot = 0; slot < STEP_OUTPUTS; slot++)
        values +=
            planned->outputs[slot].wanted ? (double)shape_count(&planned->outputs[slot].shape) : 0;
    double bytes = values * (double)dtype_size(planned->compute);
    total->seconds += effective_flops(planned, bytes) / FLOPS_A_SECOND + bytes / BYTES_A_SECOND;
    total->kind = hash_number(hash_number(total->kind, op_index(planned->op)), planned->dtype);
    total->kind = hash_text(total->kind, planned->algorithm);
}
