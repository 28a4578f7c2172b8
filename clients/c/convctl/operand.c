#include "convctl/operand.h"

#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "convctl/process.h"
#include "library/tensor.h"
#include "tensor/convert.h"

operand operand_zeros(operand like) {
    if (like.name)
        like.values = zeroed(like.count, sizeof *like.values);
    return like;
}

static operand decode(const char *name, const wire_tensor *tensor) {
    operand read = operand_zeros((operand){
        .name = name, .shape = tensor->shape, .count = (size_t)shape_count(&tensor->shape)});
    error err;
    if (!wire_tensor_decode(tensor, DTYPE_F64, read.values, &err))
        fail("%s", err.detail);
    for (double *value = read.values; value < read.values + read.count; value++) {
        *value = isfinite(*value) ? *value : 0;
        read.has_negative |= *value < 0;
        read.has_fraction |= *value != floor(*value);
        *value = fabs(*value);
    }
    return read;
}

/* Padding by nothing gives one stored tensor, without the rest of its bundle. */
static operand fetch(convd_client *client, const char *name, const char *reference) {
    convd_job *job = allocated(convd_job_create());
    convd_job_set(job, "input", reference);
    convd_job_set_params(job, "{\"pad\": []}");
    convd_result *result;
    require_success(client, convd_run(client, "pad", job, &result));
    wire_tensor stored = wire_tensor_of(convd_result_at(result, 0));
    operand read = decode(name, &stored);
    convd_result_free(result);
    convd_job_free(job);
    return read;
}

operand operand_magnitudes(const order *job, convd_client *client, const char *name) {
    if (!name)
        return (operand){0};
    const order_input *given = order_find_input(job, name);
    if (given)
        return decode(name, &given->tensor);
    const char *reference = order_text(job, name);
    return reference && strchr(reference, '/') ? fetch(client, name, reference) : (operand){0};
}

/* In float32 where that is exact, so that the body is no larger than the job's own. */
static wire_tensor pack(const operand *input) {
    dtype type = DTYPE_F32;
    for (size_t i = 0; i < input->count && type == DTYPE_F32; i++)
        if (input->values[i] != (float)input->values[i])
            type = DTYPE_F64;
    void *values = zeroed(input->count, dtype_size(type));
    convert_values(values, type, input->values, DTYPE_F64, input->count);
    convd_tensor packed = public_tensor(&(tensor_info){input->name, type, input->shape}, values);
    return wire_tensor_of(&packed);
}

static bool is_replaced(const char *name, const operand *inputs, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (inputs[i].name && strcmp(inputs[i].name, name) == 0)
            return true;
    return false;
}

static void prepend_input(order *job, wire_tensor tensor) {
    order_input *added = lasting(sizeof *added);
    *added = (order_input){.next = job->inputs, .tensor = tensor};
    job->inputs = added;
}

static order vary(const job_output *of, const operand *inputs, size_t count) {
    order job = order_copy(of->job);
    job.inputs = NULL;
    order_set(&job, "dtype", "float64");
    order_set(&job, "algorithm", of->algorithm);
    order_set(&job, "outputs", lasting_text("[\"%s\"]", of->output.name));
    for (const order_input *kept = of->job->inputs; kept; kept = kept->next)
        if (!is_replaced(kept->tensor.name, inputs, count))
            prepend_input(&job, kept->tensor);
    for (size_t i = 0; i < count; i++) {
        if (!inputs[i].name)
            continue;
        json_object_del(job.pairs, inputs[i].name);
        prepend_input(&job, pack(&inputs[i]));
    }
    return job;
}

double *output_magnitudes(const job_output *of, const operand *inputs, size_t count) {
    order job = vary(of, inputs, count);
    convd_result *result;
    require_success(of->client,
                    convd_run(of->client, job.target, order_job(&job, of->client, false), &result));
    const convd_tensor *found = convd_result_find(result, of->output.name);
    wire_tensor output = found ? wire_tensor_of(found) : (wire_tensor){0};
    if (!found || !shape_equal(&output.shape, &of->output.shape))
        fail("%s changed its shape between two runs; was a bundle replaced?", of->output.name);
    size_t size = convd_tensor_count(found);
    double *magnitudes = zeroed(size, sizeof *magnitudes);
    for (size_t i = 0; i < size; i++)
        magnitudes[i] = fabs(value_at(found->data, output.dtype, i));
    convd_result_free(result);
    for (const order_input *sent = job.inputs; sent; sent = sent->next)
        if (is_replaced(sent->tensor.name, inputs, count))
            free((void *)sent->tensor.values.data);
    order_release(&job);
    return magnitudes;
}
