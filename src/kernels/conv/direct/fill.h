/* Where a stride is longer than the filter, some pixels of the input gradient meet no tap. */
#ifndef CONVD_KERNELS_CONV_DIRECT_FILL_H
#define CONVD_KERNELS_CONV_DIRECT_FILL_H

#include "kernels/conv/direct/panel.h"
#include "kernels/conv/direct/view.h"

#define fill_target SIMD_NAME(direct_fill_target)

/* Gives the whole target of an adjoint view the result of an empty sum. */
void fill_target(const conv_view *view, const destination *to, team *crew);

#endif
