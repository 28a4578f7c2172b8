/* From an order to the library's job. */
#include <stdlib.h>

#include "convctl/order.h"
#include "convctl/process.h"
#include "library/tensor.h"
#include "tensor/convert.h"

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

order order_copy(const order *self) {
    order copy = *self;
    copy.job = NULL;
    copy.pairs = allocated(json_copy(self->pairs));
    copy.params = allocated(json_copy(self->params));
    return copy;
}

void order_release(order *copy) {
    convd_job_free(copy->job);
    json_decref(copy->pairs);
    json_decref(copy->params);
}

static void add_tensor(convd_job *job, const wire_tensor *tensor, dtype type, const void *values) {
    error err;
    if (!wire_tensor_check_readable(tensor, &err))
        fail("%s", err.detail);
    convd_tensor added = public_tensor(&(tensor_info){tensor->name, type, tensor->shape}, values);
    convd_job_add(job, &added);
}

static void add_file(convd_job *job, const order_input *input) {
    convd_job_add_file(job, input->tensor.name, input->file.data, input->file.size);
}

char *order_plan(order *self, convd_client *client) {
    convd_job *job = begin_job(self);
    for (const order_input *input = self->inputs; input; input = input->next) {
        if (input->tensor.encoding == VALUES_FILE)
            add_file(job, input);
        else
            add_tensor(job, &input->tensor, input->tensor.dtype, NULL);
    }
    char *plan;
    require_success(client, convd_plan(client, self->target, job, &plan));
    return plan;
}

/* It may hang on a stored tensor, so only the daemon knows it. */
static dtype planned_dtype(const order *self, convd_client *client) {
    order unconverted = order_copy(self);
    json_object_del(unconverted.pairs, "result_dtype");
    json_object_del(unconverted.params, "result_dtype");
    const json_t *plan = answer_parse(order_plan(&unconverted, client));
    order_release(&unconverted);
    const char *name;
    json_t *output;
    json_object_foreach(json_object_get(plan, "outputs"), name, output) {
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

/* Beside an image or a sound, text without a dtype goes as it is too, since a plan to learn the
 * job's dtype would upload them twice. */
static bool goes_as_file(const order_input *input, bool has_samples) {
    const wire_tensor *tensor = &input->tensor;
    return tensor->encoding == VALUES_FILE ||
           (has_samples && input->file.size > 0 && tensor->encoding == VALUES_TEXT &&
            tensor->dtype == DTYPE_NONE && tensor->shape.rank > 0);
}

/* A job's JSON data without a dtype is read in the job's. */
static dtype dtype_for_untyped(order *self, convd_client *client) {
    const bool has_samples = order_has_samples(self);
    const order_input *input = self->inputs;
    while (input && (input->tensor.dtype != DTYPE_NONE || goes_as_file(input, has_samples)))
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
    const bool has_samples = order_has_samples(self);
    dtype untyped = dtype_for_untyped(self, client);
    convd_job *job = begin_job(self);
    for (const order_input *input = self->inputs; input; input = input->next) {
        if (goes_as_file(input, has_samples)) {
            add_file(job, input);
            continue;
        }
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
