#include "kernels/gemm/pack.h"

#include <stdlib.h>

#include "kernels/geometry.h"
#include "kernels/simd/prefetch.h"
#include "kernels/simd/shuffle.h"

/* Fewer adjacent values are quicker to move one at a time than in a transposed square. */
enum { LEAST_RUN = LANES < 4 ? LANES : 4 };
/* Squares are written along the image, so that few of its rows are open at a time. */
enum { RUNS_AT_ONCE = 32 };

static void copy_rows(real *to, const real *from, copy_dim rows, int64_t count) {
    const int64_t whole = (count - 1) / LANES * LANES;
    for (int64_t row = 0; row < rows.count; row++, to += rows.to, from += rows.from) {
        for (int64_t i = 0; i < whole; i += LANES)
            vec_store(to + i, vec_load(from + i));
        vec_store_tail(to + whole, vec_load_first(from + whole, count - whole), count - whole);
    }
}

static void copy_every_second(real *to, const real *from, copy_dim rows, int64_t count) {
    const int64_t whole = (count - 1) / LANES * LANES, reach = 2 * (count - whole) - 1;
    for (int64_t row = 0; row < rows.count; row++, to += rows.to, from += rows.from) {
        for (int64_t i = 0; i < whole; i += LANES)
            vec_store(to + i, vec_even(vec_load(from + 2 * i), vec_load(from + 2 * i + LANES)));
        const vec low = vec_load_first(from + 2 * whole, min_i64(reach, LANES));
        const vec high =
            reach > LANES ? vec_load_first(from + 2 * whole + LANES, reach - LANES) : low;
        vec_store_tail(to + whole, vec_even(low, high), count - whole);
    }
}

SPECIALIZED void transpose_square(real *to, int64_t to_row, const real *from, int64_t from_column,
                                  int64_t rows, int64_t columns) {
    vec square[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++) {
        square[i] = rows == LANES ? vec_load(from) : vec_load_first(from, rows);
        from += i + 1 < columns ? from_column : 0;
    }
    vec_transpose(square);
    UNROLL
    for (int i = 0; i < LANES; i++)
        if (i < rows)
            vec_store_tail(to + i * to_row, square[i], columns);
}

static void copy_transposed(real *to, const real *from, copy_dim rows, copy_dim columns) {
    for (int64_t column = 0; column < columns.count; column += LANES) {
        const int64_t width = min_i64(columns.count - column, LANES);
        for (int64_t row = 0; row < rows.count; row += LANES) {
            real *corner = to + row * rows.to + column;
            const real *first = from + row + column * columns.from;
            if (width == LANES && rows.count - row >= LANES)
                transpose_square(corner, rows.to, first, columns.from, LANES, LANES);
            else
                transpose_square(corner, rows.to, first, columns.from,
                                 min_i64(rows.count - row, LANES), width);
        }
    }
}

static void copy_values(real *to, const real *from, copy_dim rows, copy_dim columns) {
    for (int64_t row = 0; row < rows.count; row++, to += rows.to, from += rows.from) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < columns.count; i++)
            to[i] = from[i * columns.from];
    }
}

static bool transposes(copy_dim rows, copy_dim columns) {
    return llabs(rows.from) == 1 && rows.count >= LEAST_RUN && columns.count >= LEAST_RUN;
}

void copy_matrix(real *to, const real *from, copy_dim rows, copy_dim columns) {
    if (columns.from == 1 && rows.from == columns.count && rows.to == columns.count)
        copy_rows(to, from, (copy_dim){.count = 1}, rows.count * columns.count);
    else if (columns.from == 1)
        copy_rows(to, from, rows, columns.count);
    else if (columns.from == 2)
        copy_every_second(to, from, rows, columns.count);
    else if (!transposes(rows, columns))
        copy_values(to, from, rows, columns);
    else if (rows.from == 1)
        copy_transposed(to, from, rows, columns);
    else
        copy_transposed(to + (rows.count - 1) * rows.to, from - (rows.count - 1),
                        (copy_dim){rows.count, -rows.to, 1}, columns);
}

void copy_count(work_count *work, double values, copy_dim rows, copy_dim columns) {
    const double vectors = values / (double)columns.count * (double)ceil_div(columns.count, LANES);
    if (columns.from == 1 || columns.from == 2)
        work->amount[WORK_COPY] += vectors * (double)columns.from;
    else if (transposes(rows, columns))
        work->amount[WORK_TRANSPOSE] +=
            vectors * (double)round_up(rows.count, LANES) / (double)rows.count;
    else
        work->amount[WORK_LONE_VALUE] += values;
}

/* Joins those that continue one another, and puts last the one that copy_matrix does best. */
static void simplify(copy_dim dims[PANEL_DIMS], copy_dim columns) {
    copy_dim *inner = &dims[PANEL_DIMS - 1];
    for (int i = PANEL_DIMS - 2; i >= 0; i--) {
        if (dims[i].count > 1 && (inner->count == 1 || dims[i].to != inner->count * inner->to ||
                                  dims[i].from != inner->count * inner->from)) {
            inner = &dims[i];
            continue;
        }
        inner->count *= dims[i].count;
        dims[i].count = 1;
    }
    inner = &dims[PANEL_DIMS - 1];
    for (int i = 0; i < PANEL_DIMS - 1; i++) {
        const copy_dim other = dims[i];
        if (transposes(other, columns) ||
            (!transposes(*inner, columns) && other.count > inner->count)) {
            dims[i] = *inner;
            *inner = other;
        }
    }
}

void pack_panel(real *to, const real *from, const copy_dim rows[PANEL_DIMS], copy_dim columns) {
    copy_dim dims[PANEL_DIMS];
    memcpy(dims, rows, sizeof dims);
    simplify(dims, columns);
    const int64_t whole = columns.count / LANES * LANES;
    for (int64_t i = 0; i < dims[0].count; i++) {
        for (int64_t j = 0; j < dims[1].count; j++) {
            for (int64_t k = 0; k < dims[2].count; k++) {
                real *first = to + i * dims[0].to + j * dims[1].to + k * dims[2].to;
                for (int64_t row = 0; row < dims[3].count && whole < columns.count; row++)
                    vec_store(first + row * dims[3].to + whole, vec_zero());
                copy_matrix(first, from + i * dims[0].from + j * dims[1].from + k * dims[2].from,
                            dims[3], columns);
            }
        }
    }
}

/* How many of these offsets, up to LANES, follow one another from the first. */
static int64_t run_length(const int64_t *offsets, int64_t count) {
    int64_t length = 1;
    while (length < min_i64(count, LANES) && offsets[length] == offsets[0] + length)
        length++;
    return length;
}

/* For rows that are adjacent in the image. */
static void unpack_square(real *image, const sum_matrix *matrix, range rows, int64_t column,
                          const vec_epilogue *after) {
    const real *from = matrix->sums + rows.begin * matrix->pitch + column;
    const int64_t count = range_size(rows), width = matrix->columns - column;
    const int64_t first = matrix->row_offsets[rows.begin],
                  *offsets = matrix->column_offsets + column;
    const vec_epilogue finish = *after;
    vec square[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++) {
        square[i] = vec_load(from);
        from += i + 1 < count ? matrix->pitch : 0;
    }
    vec_transpose(square);
    UNROLL
    for (int i = 0; i < LANES; i++) {
        if (i >= width)
            continue;
        const int64_t at = first + offsets[i];
        prefetch_to_write(bytes_after(image + at, 3 * (int64_t)CACHE_LINE));
        vec_store_tail(image + at, epilogue_finish(&finish, square[i], at, count), count);
    }
}

static void unpack_vectors(real *image, const sum_matrix *matrix, vec_epilogue after) {
    for (int64_t column = 0, count; column < matrix->columns; column += count) {
        count = run_length(matrix->column_offsets + column, matrix->columns - column);
        for (int64_t row = 0; row < matrix->rows; row++)
            epilogue_store(&after, image, matrix->row_offsets[row] + matrix->column_offsets[column],
                           vec_load_first(matrix->sums + row * matrix->pitch + column, count),
                           count);
    }
}

static void unpack_values(real *image, const sum_matrix *matrix, int64_t row, vec_epilogue after) {
    const real *from = matrix->sums + row * matrix->pitch;
    const int64_t first = matrix->row_offsets[row], *offsets = matrix->column_offsets;
    if (after.addend || after.clamps) {
        for (int64_t i = 0; i < matrix->columns; i++)
            epilogue_put(&after, image, first + offsets[i], from[i]);
        return;
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < matrix->columns; i++)
        image[first + offsets[i]] = from[i];
}

void unpack_sums(real *image, const sum_matrix *matrix, const vec_epilogue *after) {
    if (run_length(matrix->column_offsets, matrix->columns) >= LEAST_RUN) {
        unpack_vectors(image, matrix, *after);
        return;
    }
    for (int64_t row = 0; row < matrix->rows;) {
        range runs[RUNS_AT_ONCE];
        int count = 0;
        for (; row < matrix->rows && count < RUNS_AT_ONCE; row++) {
            const int64_t length = run_length(matrix->row_offsets + row, matrix->rows - row);
            if (length < LEAST_RUN) {
                unpack_values(image, matrix, row, *after);
                continue;
            }
            runs[count++] = (range){row, row + length};
            row += length - 1;
        }
        for (int64_t column = 0; column < matrix->columns; column += LANES)
            for (int i = 0; i < count; i++)
                unpack_square(image, matrix, runs[i], column, after);
    }
}
