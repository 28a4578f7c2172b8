/* How long a step takes at best. The queue measures how far each kind of job falls short of that,
 * so this has only to put jobs of very different sizes apart. */
#include "base/hash.h"
#include "ops/op.h"

/* For one core of a fast processor. */
#define CYCLES_A_SECOND 6e9
#define FLOPS_A_SECOND 2e11
#define BYTES_A_SECOND 2e10

static double arithmetic_seconds(const step *planned, bool on_device) {
    enum { GPU_SPEED = 200, REFERENCE_SLOWNESS = 50 };
    if (planned->cycles > 0)
        return planned->cycles / CYCLES_A_SECOND;
    double seconds = planned->flops / FLOPS_A_SECOND;
    if (on_device)
        return seconds / GPU_SPEED;
    return planned->requested == ALGORITHM_REFERENCE ? seconds * REFERENCE_SLOWNESS : seconds;
}

void step_add_cost(const step *planned, bool on_device, job_cost *total) {
    double values = 0;
    for (int slot = 0; slot < planned->input_count; slot++)
        if (planned->inputs[slot].given)
            values += (double)shape_count(&planned->inputs[slot].shape);
    for (int slot = 0; slot < planned->output_count; slot++)
        if (planned->outputs[slot].wanted)
            values += (double)shape_count(&planned->outputs[slot].shape);
    double bytes = values * (double)dtype_size(planned->compute);
    total->seconds += arithmetic_seconds(planned, on_device) + bytes / BYTES_A_SECOND;
    total->kind = hash_number(hash_text(total->kind, planned->op->name), planned->dtype);
    total->kind = hash_text(total->kind, planned->kernel);
}
