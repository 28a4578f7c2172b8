/* Convolution on cuDNN, through the calls that name each algorithm, so that we know which ones only
 * sum products and which are deterministic. */
#include "base/log.h"
#include "device/cuda/lane.h"

/* Fixed, so that the choice doesn't depend on what memory is free. */
#define MAX_WORKSPACE GIB

enum { MAX_ALGORITHMS = CUDNN_CONVOLUTION_FWD_ALGO_COUNT };

typedef enum { BARRED, SUMS_PRODUCTS, TRANSFORMS } algorithm_kind;

/* Barred are those that add atomically, and the FFTs. */
static const algorithm_kind kinds[][MAX_ALGORITHMS] = {
    [PASS_FORWARD] = {[CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM] = SUMS_PRODUCTS,
                      [CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM] = SUMS_PRODUCTS,
                      [CUDNN_CONVOLUTION_FWD_ALGO_GEMM] = SUMS_PRODUCTS,
                      [CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD] = TRANSFORMS,
                      [CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED] = TRANSFORMS},
    [PASS_INPUT_GRAD] = {[CUDNN_CONVOLUTION_BWD_DATA_ALGO_1] = SUMS_PRODUCTS,
                         [CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD] = TRANSFORMS,
                         [CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED] = TRANSFORMS},
    [PASS_WEIGHT_GRAD] = {[CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1] = SUMS_PRODUCTS,
                          [CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED] = TRANSFORMS},
};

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
           cudnn_did(queue, what, describe_image(queue->input, type, rank, conv->input)) &&
           cudnn_did(queue, what, describe_image(queue->output, type, rank, conv->output)) &&
           cudnn_did(queue, what,
                     cudnnSetFilterNdDescriptor(queue->weight, type, CUDNN_TENSOR_NCHW, rank,
                                                conv->weight)) &&
           cudnn_did(queue, what,
                     cudnnSetConvolutionNdDescriptor(queue->window, conv->axes, conv->pad,
                                                     conv->stride, conv->dilation,
                                                     CUDNN_CROSS_CORRELATION, type)) &&
           cudnn_did(queue, what, cudnnSetConvolutionGroupCount(queue->window, conv->groups)) &&
           /* The default would allow TF32. */
           cudnn_did(queue, what, cudnnSetConvolutionMathType(queue->window, CUDNN_FMA_MATH));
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
        queue->cudnn, queue->input, queue->weight, queue->window, queue->output, MAX_ALGORITHMS,
        &count, listed);
    for (int i = 0; status == CUDNN_STATUS_SUCCESS && i < count; i++)
        note_verdict(ranked, listed[i].algo, listed[i].status, listed[i].determinism,
                     listed[i].mathType);
}

static void rank_input_gradient(const lane *queue, ranking *ranked) {
    cudnnConvolutionBwdDataAlgoPerf_t listed[MAX_ALGORITHMS];
    int count = 0;
    cudnnStatus_t status = cudnnGetConvolutionBackwardDataAlgorithm_v7(
        queue->cudnn, queue->weight, queue->output, queue->window, queue->input, MAX_ALGORITHMS,
        &count, listed);
    for (int i = 0; status == CUDNN_STATUS_SUCCESS && i < count; i++)
        note_verdict(ranked, listed[i].algo, listed[i].status, listed[i].determinism,
                     listed[i].mathType);
}

static void rank_weight_gradient(const lane *queue, ranking *ranked) {
    cudnnConvolutionBwdFilterAlgoPerf_t listed[MAX_ALGORITHMS];
    int count = 0;
    cudnnStatus_t status = cudnnGetConvolutionBackwardFilterAlgorithm_v7(
        queue->cudnn, queue->input, queue->output, queue->window, queue->weight, MAX_ALGORITHMS,
        &count, listed);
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
        return cudnnGetConvolutionForwardWorkspaceSize(queue->cudnn, queue->input, queue->weight,
                                                       queue->window, queue->output,
                                                       (cudnnConvolutionFwdAlgo_t)algorithm, bytes);
    if (pass == PASS_INPUT_GRAD)
        return cudnnGetConvolutionBackwardDataWorkspaceSize(
            queue->cudnn, queue->weight, queue->output, queue->window, queue->input,
            (cudnnConvolutionBwdDataAlgo_t)algorithm, bytes);
    return cudnnGetConvolutionBackwardFilterWorkspaceSize(
        queue->cudnn, queue->input, queue->output, queue->window, queue->weight,
        (cudnnConvolutionBwdFilterAlgo_t)algorithm, bytes);
}

library_choice choose_with_cudnn(lane *queue, const library_conv *conv) {
    if (!describe(queue, conv)) {
        log_message(LEVEL_DEBUG, "%s", queue->failure.detail);
        queue->failure.code = ERR_NONE;
        return (library_choice){0};
    }
    ranking ranked = rank_algorithms(queue, conv->pass);
    for (int i = 0; i < ranked.count; i++) {
        int algorithm = ranked.algorithms[i];
        algorithm_kind kind = kinds[conv->pass][algorithm];
        size_t bytes;
        if ((kind == SUMS_PRODUCTS || (kind == TRANSFORMS && conv->may_transform)) &&
            measure_workspace(queue, conv->pass, algorithm, &bytes) == CUDNN_STATUS_SUCCESS &&
            bytes <= MAX_WORKSPACE)
            return (library_choice){true, kind == TRANSFORMS, algorithm, bytes};
    }
    return (library_choice){0};
}

void convolve_with_cudnn(lane *queue, const library_conv *conv, const library_choice *choice,
                         const conv_operands *operands, void *scratch) {
    if (!describe(queue, conv))
        return;
    /* Scales have the tensors' type. With the second at 0, what the result held is not read. */
    static const float scales32[] = {1, 0};
    static const double scales64[] = {1, 0};
    const void *one = conv->dtype == DTYPE_F64 ? (const void *)&scales64[0] : &scales32[0];
    const void *zero = conv->dtype == DTYPE_F64 ? (const void *)&scales64[1] : &scales32[1];
    cudnnStatus_t status;
    if (conv->pass == PASS_FORWARD)
        status = cudnnConvolutionForward(
            queue->cudnn, one, queue->input, operands->input, queue->weight, operands->weight,
            queue->window, (cudnnConvolutionFwdAlgo_t)choice->algorithm, scratch,
            choice->workspace_bytes, zero, queue->output, operands->output);
    else if (conv->pass == PASS_INPUT_GRAD)
        status = cudnnConvolutionBackwardData(
            queue->cudnn, one, queue->weight, operands->weight, queue->output, operands->output,
            queue->window, (cudnnConvolutionBwdDataAlgo_t)choice->algorithm, scratch,
            choice->workspace_bytes, zero, queue->input, operands->input);
    else
        status = cudnnConvolutionBackwardFilter(
            queue->cudnn, one, queue->input, operands->input, queue->output, operands->output,
            queue->window, (cudnnConvolutionBwdFilterAlgo_t)choice->algorithm, scratch,
            choice->workspace_bytes, zero, queue->weight, operands->weight);
    cudnn_did(queue, "convolve", status);
}
