/* Convolution on cuDNN, through the calls that name each algorithm, so that we know which ones only
 * sum products and which are deterministic. cuDNN 9 deprecates them, so no other file knows cuDNN.
 */
#include <cudnn.h>
#include <stdlib.h>

#include "base/log.h"
#include "device/cuda/lane.h"

#if CUDNN_MAJOR != 9
#error "convd takes cuDNN 9.x only: it uses the convolution calls that version 9 deprecates."
#endif

/* Fixed, so that the choice doesn't depend on what memory is free. */
#define MAX_WORKSPACE GIB
/* What a job reserves besides, at most, for an algorithm that it will seldom need. */
#define SPARE_WORKSPACE (16 * MIB)

enum { MAX_ALGORITHMS = CUDNN_CONVOLUTION_FWD_ALGO_COUNT };

/* The others add atomically, or are transforms, whose errors are not local. */
static const bool sums_products[][MAX_ALGORITHMS] = {
    [PASS_FORWARD] = {[CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM] = true,
                      [CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM] = true,
                      [CUDNN_CONVOLUTION_FWD_ALGO_GEMM] = true},
    [PASS_INPUT_GRAD] = {[CUDNN_CONVOLUTION_BWD_DATA_ALGO_1] = true},
    [PASS_WEIGHT_GRAD] = {[CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1] = true},
};

struct cudnn_state {
    cudnnHandle_t handle;
    cudnnTensorDescriptor_t input, output;
    cudnnFilterDescriptor_t weight;
    cudnnConvolutionDescriptor_t window;
};

static bool cudnn_did(lane *queue, const char *what, cudnnStatus_t status) {
    return status == CUDNN_STATUS_SUCCESS || lane_fail(queue, what, cudnnGetErrorString(status));
}

bool start_cudnn(lane *queue) {
    const char *what = "start cuDNN";
    struct cudnn_state *own = queue->cudnn = calloc(1, sizeof *own);
    if (!own)
        return lane_fail(queue, what, "out of memory");
    return cudnn_did(queue, what, cudnnCreate(&own->handle)) &&
           cudnn_did(queue, what, cudnnSetStream(own->handle, queue->stream)) &&
           cudnn_did(queue, what, cudnnCreateTensorDescriptor(&own->input)) &&
           cudnn_did(queue, what, cudnnCreateTensorDescriptor(&own->output)) &&
           cudnn_did(queue, what, cudnnCreateFilterDescriptor(&own->weight)) &&
           cudnn_did(queue, what, cudnnCreateConvolutionDescriptor(&own->window));
}

void stop_cudnn(lane *queue) {
    struct cudnn_state *own = queue->cudnn;
    if (own && own->window)
        cudnnDestroyConvolutionDescriptor(own->window);
    if (own && own->weight)
        cudnnDestroyFilterDescriptor(own->weight);
    if (own && own->output)
        cudnnDestroyTensorDescriptor(own->output);
    if (own && own->input)
        cudnnDestroyTensorDescriptor(own->input);
    if (own && own->handle)
        cudnnDestroy(own->handle);
    free(own);
}

static cudnnStatus_t describe_image(cudnnTensorDescriptor_t descriptor, cudnnDataType_t type,
                                    int rank, const int *size) {
    int strides[IMAGE_RANK];
    for (int axis = rank - 1, stride = 1; axis >= 0; stride *= size[axis--])
        strides[axis] = stride;
    return cudnnSetTensorNdDescriptor(descriptor, type, rank, size, strides);
}

static bool describe(lane *queue, const library_conv *conv) {
    const char *what = "describe a convolution";
    cudnnDataType_t type = conv->dtype == DTYPE_F64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
    int rank = IMAGE_SPACE + conv->axes;
    return lane_ready(queue) &&
           cudnn_did(queue, what, describe_image(queue->cudnn->input, type, rank, conv->input)) &&
           cudnn_did(queue, what, describe_image(queue->cudnn->output, type, rank, conv->output)) &&
           cudnn_did(queue, what,
                     cudnnSetFilterNdDescriptor(queue->cudnn->weight, type, CUDNN_TENSOR_NCHW, rank,
                                                conv->weight)) &&
           cudnn_did(queue, what,
                     cudnnSetConvolutionNdDescriptor(queue->cudnn->window, conv->axes, conv->pad,
                                                     conv->stride, conv->dilation,
                                                     CUDNN_CROSS_CORRELATION, type)) &&
           cudnn_did(queue, what,
                     cudnnSetConvolutionGroupCount(queue->cudnn->window, conv->groups)) &&
           /* The default would allow TF32. */
           cudnn_did(queue, what,
                     cudnnSetConvolutionMathType(queue->cudnn->window, CUDNN_FMA_MATH));
}

/* The algorithms worth trying, best first, by cuDNN's heuristics. Those time nothing. */
typedef struct {
    int count;
    int algorithms[2 * MAX_ALGORITHMS];
    bool judged[MAX_ALGORITHMS];
} ranking;

/* An algorithm may be listed once more for tensor cores, which are never used. */
static void note_verdict(ranking *ranked, unsigned algorithm, cudnnStatus_t status,
                         cudnnDeterminism_t determinism, cudnnMathType_t math) {
    if (algorithm >= MAX_ALGORITHMS || (math != CUDNN_FMA_MATH && math != CUDNN_DEFAULT_MATH))
        return;
    ranked->judged[algorithm] = true;
    if (status == CUDNN_STATUS_SUCCESS && determinism == CUDNN_DETERMINISTIC)
        ranked->algorithms[ranked->count++] = (int)algorithm;
}

static void rank_forward(const lane *queue, ranking *ranked) {
    cudnnConvolutionFwdAlgoPerf_t listed[MAX_ALGORITHMS];
    int count = 0;
    cudnnStatus_t status = cudnnGetConvolutionForwardAlgorithm_v7(
        queue->cudnn->handle, queue->cudnn->input, queue->cudnn->weight, queue->cudnn->window,
        queue->cudnn->output, MAX_ALGORITHMS, &count, listed);
    for (int i = 0; status == CUDNN_STATUS_SUCCESS && i < count; i++)
        note_verdict(ranked, listed[i].algo, listed[i].status, listed[i].determinism,
                     listed[i].mathType);
}

static void rank_input_gradient(const lane *queue, ranking *ranked) {
    cudnnConvolutionBwdDataAlgoPerf_t listed[MAX_ALGORITHMS];
    int count = 0;
    cudnnStatus_t status = cudnnGetConvolutionBackwardDataAlgorithm_v7(
        queue->cudnn->handle, queue->cudnn->weight, queue->cudnn->output, queue->cudnn->window,
        queue->cudnn->input, MAX_ALGORITHMS, &count, listed);
    for (int i = 0; status == CUDNN_STATUS_SUCCESS && i < count; i++)
        note_verdict(ranked, listed[i].algo, listed[i].status, listed[i].determinism,
                     listed[i].mathType);
}

static void rank_weight_gradient(const lane *queue, ranking *ranked) {
    cudnnConvolutionBwdFilterAlgoPerf_t listed[MAX_ALGORITHMS];
    int count = 0;
    cudnnStatus_t status = cudnnGetConvolutionBackwardFilterAlgorithm_v7(
        queue->cudnn->handle, queue->cudnn->input, queue->cudnn->output, queue->cudnn->window,
        queue->cudnn->weight, MAX_ALGORITHMS, &count, listed);
    for (int i = 0; status == CUDNN_STATUS_SUCCESS && i < count; i++)
        note_verdict(ranked, listed[i].algo, listed[i].status, listed[i].determinism,
                     listed[i].mathType);
}

static ranking rank_algorithms(const lane *queue, conv_pass pass) {
    ranking ranked = {0};
    if (pass == PASS_FORWARD)
        rank_forward(queue, &ranked);
    else if (pass == PASS_INPUT_GRAD)
        rank_input_gradient(queue, &ranked);
    else
        rank_weight_gradient(queue, &ranked);
    /* The list may leave out one that works. */
    for (int algorithm = 0; algorithm < MAX_ALGORITHMS; algorithm++)
        if (!ranked.judged[algorithm])
            ranked.algorithms[ranked.count++] = algorithm;
    return ranked;
}

/* It fails for an algorithm that can't do the convolution as described. */
static cudnnStatus_t measure_workspace(const lane *queue, conv_pass pass, int algorithm,
                                       size_t *bytes) {
    if (pass == PASS_FORWARD)
        return cudnnGetConvolutionForwardWorkspaceSize(
            queue->cudnn->handle, queue->cudnn->input, queue->cudnn->weight, queue->cudnn->window,
            queue->cudnn->output, (cudnnConvolutionFwdAlgo_t)algorithm, bytes);
    if (pass == PASS_INPUT_GRAD)
        return cudnnGetConvolutionBackwardDataWorkspaceSize(
            queue->cudnn->handle, queue->cudnn->weight, queue->cudnn->output, queue->cudnn->window,
            queue->cudnn->input, (cudnnConvolutionBwdDataAlgo_t)algorithm, bytes);
    return cudnnGetConvolutionBackwardFilterWorkspaceSize(
        queue->cudnn->handle, queue->cudnn->input, queue->cudnn->output, queue->cudnn->window,
        queue->cudnn->weight, (cudnnConvolutionBwdFilterAlgo_t)algorithm, bytes);
}

library_choice choose_with_cudnn(lane *queue, const library_conv *conv) {
    if (!describe(queue, conv)) {
        log_message(LEVEL_DEBUG, "%s", queue->failure.detail);
        queue->failure.code = ERR_NONE;
        return (library_choice){0};
    }
    ranking ranked = rank_algorithms(queue, conv->pass);
    library_choice choice = {0};
    for (int i = 0; i < ranked.count && choice.count < MAX_LIBRARY_ALGORITHMS; i++) {
        const int algorithm = ranked.algorithms[i];
        size_t bytes;
        if (!sums_products[conv->pass][algorithm] ||
            measure_workspace(queue, conv->pass, algorithm, &bytes) != CUDNN_STATUS_SUCCESS ||
            bytes > (choice.count == 0 ? MAX_WORKSPACE : SPARE_WORKSPACE + choice.workspace_bytes))
            continue;
        choice.algorithms[choice.count++] = algorithm;
        choice.workspace_bytes = max_size(choice.workspace_bytes, bytes);
    }
    return choice;
}

static cudnnStatus_t try_algorithm(const lane *queue, const library_conv *conv, int algorithm,
                                   const conv_operands *operands, void *scratch, size_t bytes) {
    /* Scales have the tensors' type. With the second at 0, what the result held is not read. */
    static const float scales32[] = {1, 0};
    static const double scales64[] = {1, 0};
    const void *one = conv->dtype == DTYPE_F64 ? (const void *)&scales64[0] : &scales32[0];
    const void *zero = conv->dtype == DTYPE_F64 ? (const void *)&scales64[1] : &scales32[1];
    if (conv->pass == PASS_FORWARD)
        return cudnnConvolutionForward(
            queue->cudnn->handle, one, queue->cudnn->input, operands->input, queue->cudnn->weight,
            operands->weight, queue->cudnn->window, (cudnnConvolutionFwdAlgo_t)algorithm, scratch,
            bytes, zero, queue->cudnn->output, operands->output);
    if (conv->pass == PASS_INPUT_GRAD)
        return cudnnConvolutionBackwardData(
            queue->cudnn->handle, one, queue->cudnn->weight, operands->weight, queue->cudnn->output,
            operands->output, queue->cudnn->window, (cudnnConvolutionBwdDataAlgo_t)algorithm,
            scratch, bytes, zero, queue->cudnn->input, operands->input);
    return cudnnConvolutionBackwardFilter(
        queue->cudnn->handle, one, queue->cudnn->input, operands->input, queue->cudnn->output,
        operands->output, queue->cudnn->window, (cudnnConvolutionBwdFilterAlgo_t)algorithm, scratch,
        bytes, zero, queue->cudnn->weight, operands->weight);
}

/* An algorithm whose workspace could be measured may still be declined here. */
bool convolve_with_cudnn(lane *queue, const library_conv *conv, const library_choice *choice,
                         const conv_operands *operands, void *scratch) {
    if (!describe(queue, conv))
        return true;
    for (int i = 0; i < choice->count; i++) {
        const cudnnStatus_t status = try_algorithm(queue, conv, choice->algorithms[i], operands,
                                                   scratch, choice->workspace_bytes);
        if (CUDNN_STATUS_CATEGORY(status) != CUDNN_STATUS_NOT_SUPPORTED) {
            cudnn_did(queue, "convolve", status);
            return true;
        }
    }
    return false;
}
