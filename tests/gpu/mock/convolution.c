/* cuDNN's convolutions, on the CPU's kernels. */
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/mock/descriptors.h"
#include "kernels/conv/conv.h"
#include "kernels/scalar.h"

enum { WORKSPACE_BYTES = 3000 };

typedef struct {
    int exact, winograd;
    int barred; /* Not deterministic, or an FFT. */
} algorithms;

static const algorithms algorithms_of[] = {
    [PASS_FORWARD] = {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                      CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED, CUDNN_CONVOLUTION_FWD_ALGO_FFT},
    [PASS_INPUT_GRAD] = {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1,
                         CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED,
                         CUDNN_CONVOLUTION_BWD_DATA_ALGO_0},
    [PASS_WEIGHT_GRAD] = {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1,
                          CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED,
                          CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3},
};

typedef struct {
    conv_pass pass;
    const mock_tensor *input, *weight, *output;
    cudnnConvolutionDescriptor_t window;
    int algorithm;
} request;

static conv_problem problem_of(request asked) {
    const int *input = asked.input->size, *weight = asked.weight->size,
              *output = asked.output->size;
    cudnnConvolutionDescriptor_t window = asked.window;
    assert(window->math == CUDNN_FMA_MATH && asked.input->type == window->type);
    assert(asked.input->rank == window->axes + 2 && input[0] == output[0]);
    assert(input[1] == weight[1] * window->groups && output[1] == weight[0]);
    conv_problem problem = {
        asked.pass,         window->type == CUDNN_DATA_DOUBLE ? DTYPE_F64 : DTYPE_F32,
        input[0],           window->groups,
        weight[1],          weight[0] / window->groups,
        .axis = {UNIT_AXIS}};
    int64_t in[AXES] = {1}, taps[AXES] = {1}, out[AXES] = {1};
    for (int i = 0, axis = AXES - window->axes; axis < AXES; i++, axis++) {
        in[axis] = input[2 + i], taps[axis] = weight[2 + i], out[axis] = output[2 + i];
        int64_t slack = in[axis] + 2 * window->pad[i] - (taps[axis] - 1) * window->dilation[i] - 1;
        assert(slack >= 0 && out[axis] == 1 + slack / window->stride[i]);
        problem.axis[axis] = (window_axis){in[axis],          out[axis],           taps[axis],
                                           window->stride[i], window->dilation[i], window->pad[i]};
    }
    problem.input = image_strides_dense(input[1], in, false);
    problem.output = image_strides_dense(output[1], out, false);
    image_strides filter = image_strides_dense(weight[1], taps, false);
    problem.weight =
        (filter_strides){filter.batch, filter.channel, {filter.axis[0], filter.axis[1], 1}};
    return problem;
}

/* It has no algorithm for a stride of 13, as the real one may lack one for anything. */
static cudnnStatus_t measure(request asked, size_t *bytes) {
    conv_problem problem = problem_of(asked);
    const algorithms *own = &algorithms_of[asked.pass];
    static atomic_bool asked_before;
    bool again = problem.axis[AXIS_W].stride == 7 && atomic_exchange(&asked_before, true);
    if (mock_fault("no-engines") || (again && mock_fault("fickle")))
        return CUDNN_STATUS_INTERNAL_ERROR;
    *bytes = WORKSPACE_BYTES;
    bool exists = asked.algorithm == own->exact || asked.algorithm == own->barred ||
                  (asked.pass == PASS_FORWARD && problem.axis[AXIS_W].dilation == 5 &&
                   asked.algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM) ||
                  (asked.algorithm == own->winograd && problem.axis[AXIS_W].stride == 1);
    return exists && problem.axis[AXIS_W].stride != 13 ? CUDNN_STATUS_SUCCESS
                                                       : CUDNN_STATUS_NOT_SUPPORTED;
}

enum { RANKED = 3 };

typedef struct {
    unsigned algorithm;
    cudnnStatus_t status;
    cudnnDeterminism_t determinism;
} verdict;

/* The one that must never run comes first. Only this list shows that all of them fail at a stride
 * of 11, and add atomically at 12. */
static verdict ranked(conv_pass pass, cudnnConvolutionDescriptor_t window, int place) {
    const algorithms *own = &algorithms_of[pass];
    int order[RANKED] = {own->barred, own->winograd, own->exact};
    int stride = window->stride[window->axes - 1];
    return (verdict){(unsigned)order[place],
                     stride == 11 ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS,
                     stride == 12 ? CUDNN_NON_DETERMINISTIC : CUDNN_DETERMINISTIC};
}

typedef struct {
    conv_problem problem;
    conv_operands operands;
    void *workspace;
} convolution;

/* Products with zeros of its own spoil the values beside one that is not finite. */
static void spread_non_finite(const conv_problem *problem, void *result) {
    conv_extent extent = conv_result_extent(problem);
    for (int64_t i = 1; i < conv_extent_values(&extent); i++)
        if (!isfinite(scalar_load(result, problem->dtype, i)))
            scalar_store(result, problem->dtype, i - 1, NAN);
}

static void run_convolution(void *arguments) {
    const convolution *asked = arguments;
    const conv_problem *problem = &asked->problem;
    conv_plan plan;
    conv_plan_make(&plan, problem, ALGORITHM_DIRECT);
    const conv_extent result = conv_result_extent(problem);
    const double products = conv_flops(problem) / 2 / (double)conv_extent_values(&result);
    assert(problem->pass == PASS_INPUT_GRAD
               ? problem->out_channels * conv_taps(problem) <=
                     mock_longest_sum(dtype_size(problem->dtype))
               : products <= (double)mock_longest_sum(dtype_size(problem->dtype)));
    scratch_size size = plan.scratch;
    char *scratch = aligned_alloc(CACHE_LINE, scratch_bytes(size, 1) + CACHE_LINE);
    pool *alone = pool_create(1);
    team *crew = team_create(alone, &(team_options){0});
    workspace space = workspace_over(scratch, size, crew);
    team_enter(crew);
    conv_run(&plan, &asked->operands, &space);
    team_leave(crew);
    team_free(crew);
    pool_destroy(alone);
    free(scratch);
    memset(asked->workspace, 0xff, WORKSPACE_BYTES);
    void *results[] = {asked->operands.output, asked->operands.input, asked->operands.weight};
    spread_non_finite(problem, results[problem->pass]);
}

static void *reach_tensor(const mock_tensor *tensor, const void *device) {
    size_t bytes = tensor->type == CUDNN_DATA_DOUBLE ? sizeof(double) : sizeof(float);
    for (int axis = 0; axis < tensor->rank; axis++)
        bytes *= (size_t)tensor->size[axis];
    assert((uintptr_t)device % 16 == 0);
    return mock_reach(device, bytes);
}

typedef struct {
    const void *input, *weight, *output, *alpha, *beta, *workspace;
    size_t workspace_bytes;
} addresses;

static cudnnStatus_t convolve(cudnnHandle_t handle, request asked, addresses at) {
    size_t needed;
    cudnnStatus_t status = measure(asked, &needed);
    convolution call = {problem_of(asked),
                        {reach_tensor(asked.input, at.input), reach_tensor(asked.weight, at.weight),
                         .output = reach_tensor(asked.output, at.output)},
                        mock_reach(at.workspace, at.workspace_bytes)};
    assert(status == CUDNN_STATUS_SUCCESS && at.workspace_bytes >= needed);
    assert(asked.algorithm != algorithms_of[asked.pass].barred &&
           asked.algorithm != algorithms_of[asked.pass].winograd);
    /* Only here does it decline the best algorithm at a dilation of 5, and all of them at 6. */
    const int64_t dilation = call.problem.axis[AXIS_W].dilation;
    if (dilation == 6 || (dilation == 5 && asked.algorithm == algorithms_of[asked.pass].exact))
        return CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
    assert(scalar_load(at.alpha, call.problem.dtype, 0) == 1);
    assert(scalar_load(at.beta, call.problem.dtype, 0) == 0);
    mock_enqueue(handle->stream, run_convolution, &call, sizeof call);
    return status;
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t srcDesc, cudnnFilterDescriptor_t filterDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t destDesc, int requestedAlgoCount,
    int *returnedAlgoCount, cudnnConvolutionFwdAlgoPerf_t *perfResults) {
    assert(handle && srcDesc && filterDesc && convDesc && destDesc && requestedAlgoCount >= RANKED);
    *returnedAlgoCount = RANKED;
    for (int place = 0; place < RANKED; place++) {
        verdict found = ranked(PASS_FORWARD, convDesc, place);
        perfResults[place] = (cudnnConvolutionFwdAlgoPerf_t){found.algorithm, found.status,
                                                             .determinism = found.determinism,
                                                             .mathType = CUDNN_FMA_MATH};
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc, cudnnFilterDescriptor_t wDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t yDesc,
    cudnnConvolutionFwdAlgo_t algo, size_t *sizeInBytes) {
    assert(handle);
    return measure((request){PASS_FORWARD, &xDesc->is, &wDesc->is, &yDesc->is, convDesc, (int)algo},
                   sizeInBytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha,
                                      cudnnTensorDescriptor_t xDesc, const void *x,
                                      cudnnFilterDescriptor_t wDesc, const void *w,
                                      cudnnConvolutionDescriptor_t convDesc,
                                      cudnnConvolutionFwdAlgo_t algo, void *workSpace,
                                      size_t workSpaceSizeInBytes, const void *beta,
                                      cudnnTensorDescriptor_t yDesc, void *y) {
    return convolve(
        handle, (request){PASS_FORWARD, &xDesc->is, &wDesc->is, &yDesc->is, convDesc, (int)algo},
        (addresses){x, w, y, alpha, beta, workSpace, workSpaceSizeInBytes});
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t handle, cudnnFilterDescriptor_t filterDesc, cudnnTensorDescriptor_t diffDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t gradDesc, int requestedAlgoCount,
    int *returnedAlgoCount, cudnnConvolutionBwdDataAlgoPerf_t *perfResults) {
    assert(handle && filterDesc && diffDesc && convDesc && gradDesc &&
           requestedAlgoCount >= RANKED);
    *returnedAlgoCount = RANKED;
    for (int place = 0; place < RANKED; place++) {
        verdict found = ranked(PASS_INPUT_GRAD, convDesc, place);
        perfResults[place] = (cudnnConvolutionBwdDataAlgoPerf_t){found.algorithm, found.status,
                                                                 .determinism = found.determinism,
                                                                 .mathType = CUDNN_FMA_MATH};
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t handle, cudnnFilterDescriptor_t wDesc, cudnnTensorDescriptor_t dyDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t dxDesc,
    cudnnConvolutionBwdDataAlgo_t algo, size_t *sizeInBytes) {
    assert(handle);
    return measure(
        (request){PASS_INPUT_GRAD, &dxDesc->is, &wDesc->is, &dyDesc->is, convDesc, (int)algo},
        sizeInBytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void *alpha,
                                           cudnnFilterDescriptor_t wDesc, const void *w,
                                           cudnnTensorDescriptor_t dyDesc, const void *dy,
                                           cudnnConvolutionDescriptor_t convDesc,
                                           cudnnConvolutionBwdDataAlgo_t algo, void *workSpace,
                                           size_t workSpaceSizeInBytes, const void *beta,
                                           cudnnTensorDescriptor_t dxDesc, void *dx) {
    return convolve(
        handle,
        (request){PASS_INPUT_GRAD, &dxDesc->is, &wDesc->is, &dyDesc->is, convDesc, (int)algo},
        (addresses){dx, w, dy, alpha, beta, workSpace, workSpaceSizeInBytes});
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t srcDesc, cudnnTensorDescriptor_t diffDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnFilterDescriptor_t gradDesc, int requestedAlgoCount,
    int *returnedAlgoCount, cudnnConvolutionBwdFilterAlgoPerf_t *perfResults) {
    assert(handle && srcDesc && diffDesc && convDesc && gradDesc && requestedAlgoCount >= RANKED);
    *returnedAlgoCount = RANKED;
    for (int place = 0; place < RANKED; place++) {
        verdict found = ranked(PASS_WEIGHT_GRAD, convDesc, place);
        perfResults[place] = (cudnnConvolutionBwdFilterAlgoPerf_t){found.algorithm, found.status,
                                                                   .determinism = found.determinism,
                                                                   .mathType = CUDNN_FMA_MATH};
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc, cudnnTensorDescriptor_t dyDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnFilterDescriptor_t gradDesc,
    cudnnConvolutionBwdFilterAlgo_t algo, size_t *sizeInBytes) {
    assert(handle);
    return measure(
        (request){PASS_WEIGHT_GRAD, &xDesc->is, &gradDesc->is, &dyDesc->is, convDesc, (int)algo},
        sizeInBytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void *alpha,
                                             cudnnTensorDescriptor_t xDesc, const void *x,
                                             cudnnTensorDescriptor_t dyDesc, const void *dy,
                                             cudnnConvolutionDescriptor_t convDesc,
                                             cudnnConvolutionBwdFilterAlgo_t algo, void *workSpace,
                                             size_t workSpaceSizeInBytes, const void *beta,
                                             cudnnFilterDescriptor_t dwDesc, void *dw) {
    return convolve(
        handle,
        (request){PASS_WEIGHT_GRAD, &xDesc->is, &dwDesc->is, &dyDesc->is, convDesc, (int)algo},
        (addresses){x, dw, dy, alpha, beta, workSpace, workSpaceSizeInBytes});
}
