/* Random convolution problems with their tensors, for the kernel harness and the timing tool. */
#ifndef CONVD_TESTS_SUPPORT_CONV_CASE_H
#define CONVD_TESTS_SUPPORT_CONV_CASE_H

#include "kernels/conv/conv.h"
#include "support/guarded.h"
#include "support/random.h"

/* Sizes drawn from one of several kinds of layer, at most `max_flops`. No strides yet. */
conv_problem conv_random_sizes(rng *random, double max_flops);

/* With its strides, and large enough for several of a transform's blocks. */
conv_problem conv_transform_problem(rng *random, double max_flops);

/* Whole tensors, with an oihw filter. */
void conv_dense_strides(conv_problem *problem, bool input_last, bool output_last);

/* Either layout on either side, parts of larger tensors, and filters in any order or flipped. */
void conv_random_strides(conv_problem *problem, rng *random);

/* One of a few that take paths which random sizes seldom reach. False past the last. */
bool conv_rare_problem(conv_problem *problem, int64_t index);

/* One whose only window is the whole image. */
conv_problem conv_fully_connected_problem(rng *random);

/* One of a few whose every result is a very long sum. The indices go round. */
enum { DEEP_LAYERS = 11 };
conv_problem conv_deep_problem(int64_t index);

void conv_problem_print(const conv_problem *problem);

/* A flat tensor has one value throughout. */
typedef enum { VALUES_CENTRED, VALUES_POSITIVE, VALUES_SMALL_INTEGERS, VALUES_FLAT } value_kind;

/* One of the three tensors, or an addend. Whatever lies between its values is NaN. */
typedef struct {
    dtype dtype;
    conv_extent extent;
    image_strides strides;
    guarded memory;
    void *origin;
} case_tensor;

/* The tensor that `writer` would write, all NaN. */
case_tensor case_tensor_create(const conv_problem *problem, conv_pass writer, bool guard_start);
void case_tensor_fill(const case_tensor *tensor, value_kind kind, rng *random);
int64_t case_tensor_offset(const case_tensor *tensor, int64_t index);

/* The largest difference, relative to the largest expected value. Values that are not finite must
 * match, so the memory between the values must still be NaN. */
double case_tensor_error(const case_tensor *actual, const case_tensor *expected);
double case_tensor_dot(const case_tensor *a, const case_tensor *b);

enum { PASSES = 3 };

typedef struct {
    conv_problem problem;
    case_tensor tensors[PASSES]; /* By the pass that writes each. */
    case_tensor addend;
    guarded bias;
    epilogue epilogue;
} conv_case;

conv_case conv_case_create(const conv_problem *problem, value_kind kind, rng *random);
/* A bias, and if `fused` an addend and a clamp too. Nothing for the weight gradient. */
void conv_case_add_epilogue(conv_case *test, bool fused, value_kind kind, rng *random);
/* If the result is channels last: a step that shows a value which it misses, or meets twice or in
 * the wrong place. */
void conv_case_add_chain(conv_case *test);
conv_operands conv_case_operands(const conv_case *test, const case_tensor *result);
void conv_case_free(conv_case *test);

#endif
