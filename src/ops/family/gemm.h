/* The matrix product. gemm.c validates it and hands it to OpenBLAS, or to gemm_as_conv.c, which
 * runs it as a 1x1 convolution whose pixels are the rows of `a` and whose filters are the columns
 * of `b`.
 */
#ifndef CONVD_OPS_FAMILY_GEMM_H
#define CONVD_OPS_FAMILY_GEMM_H

#include "kernels/tensor/matmul.h"
#include "ops/family/conv_plans.h"
#include "ops/op.h"

enum { INPUT_A, INPUT_B, INPUT_C };

/* The step's state. */
typedef struct {
    matmul_problem problem; /* Without its views. `beta` is 0 if the epilogue adds `c`. */
    shape product;          /* The output, with an axis for each factor that is a vector. */
    bool one_filter;        /* `b` is one matrix. */
    bool convolves;
    conv_plans parts;
} gemm_step;

bool gemm_suits_convolution(const step *self);
bool gemm_plan_convolution(step *self, error *err);
void gemm_run_convolution(const step *self, const matmul_problem *problem, const slab_task *task);

#endif
