/* Before the daemon serves, one job for each of the GPU's primitives runs there and in the
 * reference algorithm, through all that a client's job goes through. */
#include "jobs/self_check.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/log.h"
#include "jobs/job.h"
#include "kernels/scalar.h"
#include "tensor/convert.h"

typedef struct {
    const char *op, *params;
    struct {
        const char *name;
        shape shape;
    } inputs[3];
    bool with_nan; /* In the first input. */
    bool ordinary; /* A library that has no algorithm for it is broken. */
} trial;

#define POOL "\"kernel_size\":3,\"stride\":2,\"padding\":1,\"ceil_mode\":true"

/* clang-format off */
static const trial trials[] = {
    {"conv1d", "{\"padding\":\"causal\",\"dilation\":2}",
     .inputs = {{"input", {3, {2, 3, 40}}}, {"weight", {3, {5, 3, 4}}}, {"bias", {1, {5}}}}},
    {"conv2d", "{\"padding\":1}", .with_nan = true, .ordinary = true, /* TF32 applies. */
     .inputs = {{"input", {4, {2, 32, 20, 20}}}, {"weight", {4, {32, 32, 3, 3}}}}},
    {"conv2d_backward", "{\"padding\":1}", .with_nan = true,
     .inputs = {{"grad_output", {4, {2, 32, 20, 20}}}, {"input", {4, {2, 32, 20, 20}}},
                {"weight", {4, {32, 32, 3, 3}}}}},
    {"conv3d_backward", "{\"stride\":2,\"groups\":2,\"padding\":1,\"padding_mode\":\"reflect\"}",
     .inputs = {{"grad_output", {5, {2, 6, 2, 3, 3}}}, {"input", {5, {2, 4, 4, 5, 6}}},
                {"weight", {5, {6, 2, 3, 3, 3}}}}},
    {"conv_transpose2d", "{\"stride\":2,\"padding\":\"same\",\"layout\":\"NHWC\"}",
     .inputs = {{"input", {4, {2, 5, 6, 4}}}, {"weight", {4, {4, 3, 3, 3}}}}},
    {"max_pool2d", "{" POOL ",\"return_indices\":true}", .with_nan = true,
     .inputs = {{"input", {4, {2, 4, 9, 8}}}}},
    {"max_pool2d_backward", "{" POOL "}",
     .inputs = {{"grad_output", {4, {2, 4, 5, 5}}}, {"input", {4, {2, 4, 9, 8}}}}},
    {"max_pool2d_backward", "{" POOL ",\"input_shape\":[2,4,9,8]}",
     .inputs = {{"grad_output", {4, {2, 4, 5, 5}}}, {"indices", {4, {2, 4, 5, 5}}}}},
    {"max_pool2d_double_backward", "{" POOL "}",
     .inputs = {{"grad_grad_input", {4, {2, 4, 9, 8}}}, {"input", {4, {2, 4, 9, 8}}}}},
    {"avg_pool2d", "{" POOL "}", .inputs = {{"input", {4, {2, 4, 9, 8}}}}},
    {"adaptive_avg_pool2d_backward", "{\"input_shape\":[2,4,9,8]}",
     .inputs = {{"grad_output", {4, {2, 4, 5, 3}}}}},
    {"pad", "{\"pad\":[2,3,1,0],\"mode\":\"circular\"}", .inputs = {{"input", {3, {2, 4, 5}}}}},
    {"pad_backward", "{\"pad\":[2,3,1,0],\"mode\":\"replicate\"}",
     .inputs = {{"grad_output", {3, {2, 5, 9}}}}},
    {"gemm", "{\"trans_b\":true,\"alpha\":2,\"beta\":3}",
     .inputs = {{"a", {4, {2, 1, 64, 96}}}, {"b", {3, {3, 32, 96}}}, {"c", {1, {32}}}}},
    {"softmax", "{\"dim\":1}", .with_nan = true, .inputs = {{"input", {3, {2, 9, 5}}}}},
    {"mean", "{\"dim\":[1,2]}", .inputs = {{"input", {4, {2, 9, 5, 3}}}}},
    {"layer_norm", "{\"normalized_shape\":9}", .inputs = {{"input", {2, {5, 9}}}, {"weight", {1, {9}}}}},
    {"relu", "{}", .with_nan = true, .inputs = {{"input", {1, {700}}}}},
    {"relu_backward", "{}", .inputs = {{"grad_output", {1, {700}}}, {"input", {1, {700}}}}},
    {"sigmoid", "{}", .with_nan = true, .inputs = {{"input", {1, {700}}}}},
    {"add", "{\"alpha\":-2}", .inputs = {{"input", {3, {2, 1, 9}}}, {"other", {2, {5, 1}}}}},
};
/* clang-format on */

/* Values with full mantissas, so that lost precision shows. NULL if out of memory. */
static void *make_values(const wire_tensor *tensor, uint32_t seed) {
    void *values = malloc(tensor->values.size);
    for (int64_t i = 0; values && i < shape_count(&tensor->shape); i++) {
        seed = seed * 1664525 + 1013904223;
        if (tensor->dtype == DTYPE_I64)
            ((int64_t *)values)[i] = (int64_t)(seed >> 26) - 1;
        else
            scalar_store(values, tensor->dtype, i, seed * 0x1p-31 - 1);
    }
    return values;
}

static bool make_body(message *body, const trial *which, dtype type, error *err) {
    for (size_t i = 0; i < COUNT_OF(which->inputs) && which->inputs[i].name; i++) {
        wire_tensor *tensor = &body->tensors[body->tensor_count++];
        *tensor =
            (wire_tensor){.name = which->inputs[i].name,
                          .dtype = strcmp(which->inputs[i].name, "indices") ? type : DTYPE_I64,
                          .shape = which->inputs[i].shape,
                          .encoding = VALUES_BINARY};
        tensor->values.size = shape_bytes(&tensor->shape, tensor->dtype);
        void *values = make_values(tensor, (uint32_t)i);
        if (!(tensor->values.data = values))
            return FAIL_OUT_OF_MEMORY(err);
        if (i == 0 && which->with_nan)
            scalar_store(values, type, shape_count(&tensor->shape) / 3, NAN);
    }
    body->params = json_loads(which->params, 0, NULL);
    return body->params || FAIL_OUT_OF_MEMORY(err);
}

static bool compare(const tensor_info *info, span actual, span expected, error *err) {
    size_t count = (size_t)shape_count(&info->shape);
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, fabs(value_at(expected.data, info->dtype, i)));
    double allowed = largest * (info->dtype == DTYPE_F32 ? 1e-4 : 1e-12);
    for (size_t i = 0; i < count; i++) {
        double got = value_at(actual.data, info->dtype, i);
        double due = value_at(expected.data, info->dtype, i);
        if (isnan(due) ? !isnan(got) : !(fabs(got - due) <= allowed))
            return FAIL(err, ERR_INTERNAL, NULL,
                        "element %zu of %s is %.17g, but the reference gives %.17g", i, info->name,
                        got, due);
    }
    return true;
}

static bool compare_jobs(job *tried, job *reference, error *err) {
    const job_summary *summary = job_summarize(tried);
    for (size_t i = 0; i < summary->output_count; i++) {
        span actual, expected;
        if (!job_next(tried, &actual, err) || !job_next(reference, &expected, err) ||
            !compare(&summary->outputs[i], actual, expected, err))
            return false;
    }
    return true;
}

static bool run_job(job **out, const trial *which, const message *body, const char *algorithm,
                    team *crew, error *err) {
    job_request request = {.op = op_find(which->op, err),
                           .message = body,
                           .query = &(query_pair){"algorithm", algorithm},
                           .query_count = 1,
                           .worker_slots = team_slots(crew)};
    return request.op && (*out = job_plan(&request, err)) && job_admit_to_device(*out, err) &&
           job_admit(*out, err) && job_decode(*out, NULL, err) && job_start(*out, crew, err);
}

static bool check_place(const trial *which, dtype type, const job *tried, error *err) {
    if (job_summarize(tried)->device_bytes > 0)
        return true;
    if (which->ordinary && type == DTYPE_F32)
        return FAIL(err, ERR_INTERNAL, NULL,
                    "cuDNN offers no algorithm for it; check that all its libraries are installed");
    log_message(LEVEL_WARN, "the GPU has no algorithm for the self-check's %s in %s", which->op,
                dtype_name(type));
    return true;
}

static bool run_trial(const trial *which, dtype type, team *crew, error *err) {
    wire_tensor tensors[COUNT_OF(which->inputs)];
    message body = {.format = FORMAT_SAFETENSORS, .tensors = tensors};
    job *tried = NULL, *reference = NULL;
    bool agrees = make_body(&body, which, type, err) &&
                  run_job(&tried, which, &body, "auto", crew, err) &&
                  check_place(which, type, tried, err) &&
                  run_job(&reference, which, &body, "reference", crew, err) &&
                  compare_jobs(tried, reference, err);
    if (!agrees)
        error_prepend(err, "the self-check failed on %s in %s: ", which->op, dtype_name(type));
    job_free(tried);
    job_free(reference);
    json_decref(body.params);
    for (size_t i = 0; i < body.tensor_count; i++)
        free((void *)tensors[i].values.data);
    return agrees;
}

bool device_self_check(pool *workers, error *err) {
    team *crew = team_create(workers, &(team_options){0});
    bool agrees = crew || FAIL_OUT_OF_MEMORY(err);
    for (size_t i = 0; agrees && i < COUNT_OF(trials); i++)
        agrees = run_trial(&trials[i], DTYPE_F32, crew, err) &&
                 run_trial(&trials[i], DTYPE_F64, crew, err);
    if (crew)
        team_free(crew);
    return agrees;
}
