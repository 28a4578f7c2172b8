/* One step on the GPU. */
#include "base/log.h"
#include "device/device.h"
#include "device/heap.h"
#include "ops/family/pooling.h"
#include "ops/offload/commands.h"
#include "ops/offload/offload.h"

static bool holds_every_tensor(const step *planned) {
    bool holds = true;
    for (int slot = 0; slot < STEP_INPUTS; slot++)
        holds &= !planned->inputs[slot].given || device_can_hold(&planned->inputs[slot].shape);
    for (int slot = 0; slot < STEP_OUTPUTS; slot++)
        holds &= !planned->outputs[slot].wanted || device_can_hold(&planned->outputs[slot].shape);
    return holds;
}

static device_work measure(const step *planned) {
    step_operands operands = {0};
    void *outputs[STEP_OUTPUTS];
    for (int slot = 0; slot < STEP_INPUTS; slot++)
        operands.inputs[slot] = planned->inputs[slot].given ? device_placeholder() : NULL;
    for (int slot = 0; slot < STEP_OUTPUTS; slot++)
        outputs[slot] = planned->outputs[slot].wanted ? device_placeholder() : NULL;
    device_work work = {0};
    commands_of(planned->op)(&work, &(step_call){planned, &operands, outputs});
    return work;
}

/* The other algorithms name code that only the CPU has. */
bool step_fits_device(const step *planned) {
    return device_is_gpu() && commands_of(planned->op) &&
           (planned->requested == ALGORITHM_AUTO || planned->requested == ALGORITHM_DIRECT) &&
           holds_every_tensor(planned) && !measure(planned).unsupported;
}

void step_move_to_device(step *planned) {
    device_work work = measure(planned);
    planned->on_device = true;
    planned->saved_flops = 0;
    planned->scratch = (scratch_size){.shared = heap_cost(work.scratch.used)};
    if (planned->op->family->convolves)
        planned->algorithm =
            conv_algorithm_names[work.transforms ? ALGORITHM_WINOGRAD : ALGORITHM_DIRECT];
}

typedef struct {
    step_call call;
    char *scratch;
    team *crew;
} step_errand;

static void write_commands(const void *context, lane *queue) {
    const step_errand *errand = context;
    const step *planned = errand->call.step;
    device_work work = {queue, .scratch.base = errand->scratch,
                        .scratch_bytes = planned->scratch.shared};
    commands_of(planned->op)(&work, &errand->call);
    if (!work.unsupported)
        return;
    log_message(LEVEL_ERROR, "%s: could not run %s as it was planned", device_name(),
                planned->op->name);
    team_fail(errand->crew);
}

static void find_stray_index(const void *context, lane *queue) {
    const step_errand *errand = context;
    const pooling_step *plan = errand->call.step->state;
    pooling_problem problem = plan->problem;
    work_find_stray_index(&(device_work){.queue = queue}, &problem,
                          errand->call.operands->inputs[POOLING_INDICES], (void *)errand->scratch);
}

/* An earlier step may have made the indices, so they are checked where they lie. */
static bool check_indices(const step_errand *errand, error *err) {
    team *crew = errand->crew;
    const int64_t *indices = errand->call.operands->inputs[POOLING_INDICES];
    int64_t place = 0, index = 0;
    device_run(crew, find_stray_index, errand);
    device_download(crew, &place, errand->scratch, sizeof place);
    if (place > 0)
        device_download(crew, &index, indices + place - 1, sizeof index);
    return team_check(crew, err) &&
           (place == 0 || refuse_pooling_index(errand->call.step, place - 1, index, err));
}

bool step_run_on_device(const step *planned, const step_operands *operands,
                        void *const outputs[STEP_OUTPUTS], const workspace *space, error *err) {
    step_errand errand = {{planned, operands, outputs}, space->shared, space->team};
    if (planned->op->family->check_values == check_pooling_indices &&
        operands->inputs[POOLING_INDICES] && !check_indices(&errand, err))
        return false;
    device_run(space->team, write_commands, &errand);
    return team_check(space->team, err);
}
