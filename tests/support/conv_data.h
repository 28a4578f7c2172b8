/* Values as awkward as real ones: sparse, whole, positive, spiked, silent in places, or spread over
 * many decades, under filters that may be masked, repeated or infinite. */
#ifndef CONVD_TESTS_SUPPORT_CONV_DATA_H
#define CONVD_TESTS_SUPPORT_CONV_DATA_H

#include "support/conv_case.h"

/* The two tensors that the pass reads. A weight gradient's filter is the output's gradient. */
const case_tensor *conv_case_data(const conv_case *test);
const case_tensor *conv_case_filter(const conv_case *test);

void conv_case_make_awkward(const conv_case *test, rng *random);

/* Makes this share of the data zeros of either sign, as a ReLU or its gradient would. */
void conv_case_add_zeros(const conv_case *test, double share, rng *random);

/* For tensors of one problem. */
void case_tensor_copy_first_item(const case_tensor *to, const case_tensor *from);
bool case_tensor_same_first_item(const case_tensor *a, const case_tensor *b);

#endif
