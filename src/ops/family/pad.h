/* What `pad` shares with a convolution's padding_mode. */
#ifndef CONVD_OPS_FAMILY_PAD_H
#define CONVD_OPS_FAMILY_PAD_H

#include "kernels/tensor/padding.h"
#include "ops/op.h"

extern const param_word pad_mode_words[];

/* Refuses amounts that the mode can't make from an axis. `amounts` is the param that gave them. */
bool check_pad_axis(const pad_axis *axis, pad_mode mode, const param_def *amounts, error *err);

#endif
