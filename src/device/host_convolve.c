/* The last resort for a convolution that the library planned, and then would not run. */
#include "base/buffer.h"
#include "device/device.h"
#include "device/work.h"

/* With the dense strides that the library was given. */
static conv_problem dense_problem(const conv_problem *split) {
    conv_problem dense = *split;
    int64_t in[AXES], out[AXES], taps[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        const window_axis *along = &split->axis[axis];
        in[axis] = along->in, out[axis] = along->out, taps[axis] = along->kernel;
    }
    dense.input = image_strides_dense(split->groups * split->in_channels, in, false);
    dense.output = image_strides_dense(split->groups * split->out_channels, out, false);
    const image_strides filter = image_strides_dense(split->in_channels, taps, false);
    dense.weight =
        (filter_strides){filter.batch, filter.channel, {filter.axis[0], filter.axis[1], 1}};
    return dense;
}

/* By the pass that writes each. */
typedef struct {
    void *values[3];
    size_t bytes[3];
    char *scratch;
} host_tensors;

static size_t lay_out(host_tensors *host, const conv_plan *plan, int worker_slots, char *base) {
    arena memory = {.base = base};
    conv_problem each = plan->problem;
    for (each.pass = 0; each.pass < COUNT_OF(host->values); each.pass++) {
        const conv_extent extent = conv_result_extent(&each);
        host->bytes[each.pass] = (size_t)conv_extent_values(&extent) * dtype_size(each.dtype);
        host->values[each.pass] = arena_take(&memory, host->bytes[each.pass]);
    }
    host->scratch = arena_take(&memory, scratch_bytes(plan->scratch, worker_slots));
    return memory.used;
}

bool host_convolve(team *crew, const refused_conv *refused, error *err) {
    const conv_problem problem = dense_problem(&refused->problem);
    conv_plan plan;
    conv_plan_make(&plan, &problem, ALGORITHM_DIRECT);
    host_tensors host;
    buffer memory;
    if (!buffer_acquire(&memory, lay_out(&host, &plan, team_slots(crew), NULL)))
        return FAIL(err, ERR_OVERLOADED, NULL,
                    "%s would not run a convolution, and --max-memory has no room for it now",
                    device_name());
    lay_out(&host, &plan, team_slots(crew), memory.data);
    void *const on_device[] = {[PASS_FORWARD] = refused->operands.output,
                               [PASS_INPUT_GRAD] = refused->operands.input,
                               [PASS_WEIGHT_GRAD] = refused->operands.weight};
    for (conv_pass read = 0; read < COUNT_OF(on_device); read++)
        if (read != problem.pass)
            device_download(crew, host.values[read], on_device[read], host.bytes[read]);
    const workspace space = workspace_over(host.scratch, plan.scratch, crew);
    conv_run(&plan,
             &(conv_operands){host.values[PASS_INPUT_GRAD], host.values[PASS_WEIGHT_GRAD],
                              .output = host.values[PASS_FORWARD]},
             &space);
    device_upload(crew, on_device[problem.pass], host.values[problem.pass],
                  host.bytes[problem.pass]);
    buffer_release(&memory);
    return team_check(crew, err);
}
