/* From an order to the library's job. */
#include <stdlib.h>

#include "convctl/order.h"
#include "convctl/process.h"
#include "library/tensor.h"
#include "tensor/convert.h"

enum { HTTP_UNPROCESSABLE = 422 };

static convd_job *begin_job(order *self) {
    convd_job_free(self->job);
    convd_job *job = self->job = allocated(convd_job_create());
    const char *name;
    json_t *value;
    json_object_foreach(self->pairs, name, value) {
        convd_job_set(job, name, json_string_value(value));
    }
    if (json_object_size(self->params) > 0)
        convd_job_set_params(job, lasting_json_text(self->params));
    if (self->graph)
        convd_job_set_graph(job, lasting_json_text(self->graph));
    return job;
}

static void add_tensor(convd_job *job, const wire_tensor *tensor, dtype type, const void *values) {
    error err;
    if (!wire_tensor_check_readable(tensor, &err))
        fail("%s", err.detail);
    convd_tensor added = public_tensor(&(tensor_info){tensor->name, type, tensor->shape}, values);
    convd_job_add(job, &added);
}

static convd_status try_plan(order *self, convd_client *client, char **plan) {
    convd_job *job = begin_job(self);
    for (const order_input *input = self->inputs; input; input = input->next)
        add_tensor(job, &input->tensor, input->tensor.dtype, NULL);
    return convd_plan(client, self->target, job, plan);
}

static bool is_valid_with(order *self, convd_client *client, alpha_role role) {
    order_set_alpha(self, role);
    char *plan;
    convd_status status = try_plan(self, client, &plan);
    free(plan);
    if (convd_client_error(client)->http_status != HTTP_UNPROCESSABLE)
        require_success(client, status);
    return status == CONVD_OK;
}

/* Alpha is a channel if a weight has one for it. That may be stored, or deep in a model, so only
 * the daemon can tell. */
static void decide_alpha(order *self, convd_client *client) {
    if (self->alpha == ALPHA_UNDECIDED && !is_valid_with(self, client, ALPHA_IS_CARRIED) &&
        !is_valid_with(self, client, ALPHA_IS_CHANNEL))
        order_set_alpha(self, ALPHA_IS_CARRIED);
}

char *order_plan(order *self, convd_client *client) {
    decide_alpha(self, client);
    char *plan;
    require_success(client, try_plan(self, client, &plan));
    return plan;
}

/* It may hang on a stored tensor, so only the daemon knows it. */
static dtype planned_dtype(order *self, convd_client *client) {
    const char *name;
    json_t *output, *outputs = json_object_get(answer_parse(order_plan(self, client)), "outputs");
    json_object_foreach(outputs, name, output) {
        dtype type = dtype_parse(member_text(output, "dtype"));
        if (dtype_is_float(type))
            return type;
    }
    return DTYPE_F64;
}

static bool is_indices(const wire_tensor *tensor) {
    return strcmp(tensor->name, "indices") == 0;
}

/* `type`, or float64 if that would round one of the tensor's integers. */
static dtype holding_integers(const wire_tensor *tensor, dtype type) {
    error err;
    if (!wire_tensor_fit_integers(tensor, &type, NULL, &err))
        fail("%s", err.detail);
    return type;
}

dtype order_widen_for_integers(const order *self, dtype type) {
    for (const order_input *input = self->inputs; input && !order_has(self, "dtype");
         input = input->next)
        if (!is_indices(&input->tensor))
            type = holding_integers(&input->tensor, type);
    return type;
}

/* A job's JSON data without a dtype is read in the job's. */
static dtype dtype_for_untyped(order *self, convd_client *client) {
    const order_input *input = self->inputs;
    while (input && input->tensor.dtype != DTYPE_NONE)
        input = input->next;
    if (!input || !self->target)
        return DTYPE_NONE;
    return order_widen_for_integers(self, planned_dtype(self, client));
}

static dtype dtype_to_send(const wire_tensor *tensor, dtype untyped) {
    if (tensor->dtype != DTYPE_NONE)
        return tensor->dtype;
    if (is_indices(tensor))
        return DTYPE_I64;
    return untyped != DTYPE_NONE ? untyped : holding_integers(tensor, DTYPE_F32);
}

/* From -1 to 1, and the same on every run. Integers are all 0, which is valid as an index. */
static const void *invented_values(const shape *of, dtype type) {
    static unsigned short state[3] = {1, 2, 3};
    char *values = lasting(shape_bytes(of, type));
    size_t count = dtype_is_float(type) ? (size_t)shape_count(of) : 0;
    for (size_t i = 0; i < count; i++) {
        double value = 2 * erand48(state) - 1;
        convert_values(values + i * dtype_size(type), type, &value, DTYPE_F64, 1);
    }
    return values;
}

const convd_job *order_job(order *self, convd_client *client, bool invent) {
    decide_alpha(self, client);
    dtype untyped = dtype_for_untyped(self, client);
    convd_job *job = begin_job(self);
    for (const order_input *input = self->inputs; input; input = input->next) {
        const wire_tensor *tensor = &input->tensor;
        dtype type = dtype_to_send(tensor, untyped);
        bool is_absent = tensor->encoding == VALUES_ABSENT;
        if (is_absent && !invent)
            fail_usage("%s has a shape but no values, which only plan and bench allow",
                       tensor->name);
        add_tensor(job, tensor, type,
                   is_absent ? invented_values(&tensor->shape, type) : tensor_values(tensor, type));
    }
    return job;
}
