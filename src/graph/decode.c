#include "graph/decode.h"

#include <stdatomic.h>

#include "codec/message.h"
#include "kernels/tensor/halves.h"
#include "kernels/tensor/row.h"
#include "ops/op.h"
#include "tensor/convert.h"

static bool infer_decode(step *self, error *err) {
    return step_set_output(self, 0, &((const wire_tensor *)self->state)->shape, err);
}

typedef struct {
    const wire_tensor *tensor;
    dtype type;
    void *target;
    atomic_bool *refused;
} decoding;

static void decode_run(const void *context, const box_run *run) {
    const decoding *task = context;
    const dtype own = task->tensor->dtype, held = dtype_held(task->type);
    void *target = element_at(task->target, held, run->offset);
    uint16_t narrow[MAX_RUN];
    if (convert_values(held == task->type ? target : narrow, task->type,
                       element_at(task->tensor->values.data, own, run->offset), own,
                       (size_t)run->count) < (size_t)run->count)
        *task->refused = true;
    if (held != task->type)
        halves_widen(target, narrow, task->type, run->count);
}

/* If a value doesn't fit, the codec decodes the tensor again, to say which. */
static bool run_decode(const step *self, const step_operands *operands, const workspace *space,
                       error *err) {
    const wire_tensor *tensor = self->state;
    atomic_bool refused = false;
    box_walk(space->team, &(box){1, {{0, shape_count(&tensor->shape)}}}, 2, decode_run,
             &(decoding){tensor, self->dtype, operands->outputs[0], &refused});
    return !refused || wire_tensor_decode(tensor, self->dtype, operands->outputs[0], err);
}

static const op_family decode_family = {
    .outputs = {{.name = "output"}}, .infer = infer_decode, .run = run_decode};

const op_def decode_op = {"decode", &decode_family, 0};
