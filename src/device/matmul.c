/* Batches of matrix products, for a library that takes one stride from matrix to matrix. */
#include "device/work.h"
#include "kernels/tensor/row.h"

/* Finds that stride. A factor that repeats along only some axes is written out in full. */
static const void *evenly_spaced(device_work *work, dtype type, const tensor_view *factor,
                                 const shape *result, int64_t matrix_size, int64_t *stride) {
    shape full = *result;
    full.dim[--full.rank - 1] = matrix_size;
    bool repeats = false, varies = false;
    for (int axis = 0; axis < full.rank - 1; axis++) {
        repeats |= factor->strides.of[axis] == 0 && full.dim[axis] > 1;
        varies |= factor->strides.of[axis] != 0;
    }
    *stride = varies ? matrix_size : 0;
    if (!repeats || !varies)
        return factor->values;
    tensor_view source = *factor, copy = work_take(work, type, &full);
    source.strides.of[full.rank - 1] = 1;
    work_copy(work, type, &full, copy, source);
    return copy.values;
}

/* A long sum is added up from parts: see long_sums.c. Both chains stay within the limit. */
static void multiply_in_parts(device_work *work, library_matmul whole) {
    const int64_t longest = longest_library_sum(whole.dtype), each = longest * 2 / 3;
    work->unsupported |= ceil_div(whole.depth, each) > longest - each;
    whole.a_row = whole.a_transposed ? whole.rows : whole.depth;
    whole.b_row = whole.b_transposed ? whole.depth : whole.columns;
    for (int64_t first = 0; first < whole.depth && work_runs(work); first += each) {
        library_matmul part = whole;
        part.depth = (int)min_i64(whole.depth - first, each);
        part.accumulates |= first > 0;
        part.a = element_at(whole.a, whole.dtype, first * (whole.a_transposed ? whole.a_row : 1));
        part.b = element_at(whole.b, whole.dtype, first * (whole.b_transposed ? 1 : whole.b_row));
        gpu_driver->multiply(work->queue, &part);
    }
}

void work_matmul(device_work *work, const matmul_problem *problem, const shape *result,
                 void *target) {
    bool adds = problem->beta != 0, multiplies = problem->alpha != 0;
    if (adds || !multiplies)
        work_compute(work, problem->dtype,
                     (element_task){ELEMENT_SUM,
                                    .grid = *result,
                                    view_dense(target, result),
                                    {adds ? problem->c : (tensor_view){0}},
                                    .sum = {.scale = {problem->beta}}});
    work->algorithm = ALGORITHM_GEMM;
    if (!multiplies)
        return;
    int64_t rows = result->dim[result->rank - 2], columns = result->dim[result->rank - 1];
    library_matmul product = {.dtype = problem->dtype,
                              .batch = (int)(shape_count(result) / (rows * columns)),
                              .rows = (int)rows,
                              .columns = (int)columns,
                              .depth = (int)problem->depth,
                              .a_transposed = problem->a.transposed,
                              .b_transposed = problem->b.transposed,
                              .accumulates = adds,
                              .alpha = problem->alpha,
                              .c = target};
    product.a = evenly_spaced(work, problem->dtype, &problem->a.matrices, result,
                              rows * problem->depth, &product.a_stride);
    product.b = evenly_spaced(work, problem->dtype, &problem->b.matrices, result,
                              problem->depth * columns, &product.b_stride);
    multiply_in_parts(work, product);
}
