/* Moving matrices into the core's panels, and its sums out to tensors of any layout. */
#ifndef CONVD_KERNELS_GEMM_PACK_H
#define CONVD_KERNELS_GEMM_PACK_H

#include "kernels/simd/epilogue.h"
#include "kernels/tuning.h"

/* One dimension of a copy, with its stride on either side. */
typedef struct {
    int64_t count, to, from;
} copy_dim;

/* `columns` are adjacent in `to`. */
#define copy_matrix SIMD_NAME(copy_matrix)
void copy_matrix(real *to, const real *from, copy_dim rows, copy_dim columns);

enum { PANEL_DIMS = 4 };

/* The same for rows that count through several dimensions. The rest of each row's last vector gets
 * zeros. */
#define pack_panel SIMD_NAME(pack_panel)
void pack_panel(real *to, const real *from, const copy_dim rows[PANEL_DIMS], copy_dim columns);

/* Counts the copying of `values`, whose rows and columns are like these. */
#define copy_count SIMD_NAME(copy_count)
void copy_count(work_count *work, double values, copy_dim rows, copy_dim columns);

/* Sums in rows of whole vectors. Each goes to the offset of its row plus that of its column. */
typedef struct {
    const real *sums;
    int64_t pitch, rows, columns;
    const int64_t *row_offsets, *column_offsets;
} sum_matrix;

/* The sums already have their bias. */
#define unpack_sums SIMD_NAME(unpack_sums)
void unpack_sums(real *image, const sum_matrix *matrix, const vec_epilogue *after);

#endif
