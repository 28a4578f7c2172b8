#include "kernels/conv/direct/panel.h"

#include "kernels/simd/shuffle.h"

SPECIALIZED bool are_adjacent(const int64_t *offsets, int64_t count) {
    int64_t differences = 0;
    for (int64_t i = 1; i < count; i++)
        differences |= offsets[i] - offsets[0] - i;
    return differences == 0;
}

/* How many offsets, from the first on, rise by one. */
SPECIALIZED int64_t adjacent_count(const int64_t *offsets, int64_t count) {
    int64_t found = 1;
    if (count == 1 || offsets[1] != offsets[0] + 1)
        return found;
    while (found + LANES <= count && are_adjacent(offsets + found - 1, LANES + 1))
        found += LANES;
    while (found < count && offsets[found] == offsets[0] + found)
        found++;
    return found;
}

SPECIALIZED void gather_rows(panel_map map, const real *tensor, real *panel) {
    for (int64_t row = 0; row < map.rows; row++, panel += map.width) {
        const real *from = tensor + map.row_offsets[row];
        UNROLL_FEW
        for (int64_t column = 0; column < map.width; column += LANES)
            vec_store(panel + column, load_some(from + column, map.columns - column));
    }
}

static void gather_values(panel_map map, const real *tensor, range rows, real *panel) {
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const real *from = tensor + map.row_offsets[row];
        real *to = panel + row * map.width;
        int64_t column = 0;
        for (; column + LANES <= map.columns; column += LANES) {
            UNROLL
            for (int i = 0; i < LANES; i++)
                to[column + i] = from[(column + i) * map.column_stride];
        }
        for (; column < map.width; column++)
            to[column] = column < map.columns ? from[column * map.column_stride] : 0;
    }
}

/* LANES rows that are adjacent in the tensor. */
SPECIALIZED void gather_block(const panel_map *map, const real *from, int64_t columns,
                              vec block[LANES]) {
    UNROLL
    for (int i = 0; i < LANES; i++)
        block[i] = i < columns ? vec_load(from + i * map->column_stride) : vec_zero();
    vec_transpose(block);
}

/* Goes along LANES columns at a time, so that few cache lines are open at once. */
static void gather_run(panel_map map, const real *from, int64_t rows, real *panel) {
    vec block[LANES];
    for (int64_t column = 0; column < map.width; column += LANES) {
        for (int64_t row = 0; row < rows; row += LANES) {
            row = min_i64(row, rows - LANES);
            const real *values = from + column * map.column_stride + row;
            real *to = panel + row * map.width + column;
            if (column + LANES <= map.columns)
                gather_block(&map, values, LANES, block);
            else
                gather_block(&map, values, map.columns - column, block);
            UNROLL
            for (int i = 0; i < LANES; i++)
                vec_store(to + i * map.width, block[i]);
        }
    }
}

static void gather_columns(panel_map map, const real *tensor, real *panel) {
    int64_t loose = 0; /* The first row not gathered yet. */
    for (int64_t row = 0; row < map.rows;) {
        int64_t rows = adjacent_count(map.row_offsets + row, map.rows - row);
        if (rows >= LANES) {
            gather_values(map, tensor, (range){loose, row}, panel);
            gather_run(map, tensor + map.row_offsets[row], rows, panel + row * map.width);
            loose = row + rows;
        }
        row += rows;
    }
    gather_values(map, tensor, (range){loose, map.rows}, panel);
}

void panel_gather(const panel_map *map, const real *tensor, real *panel) {
    if (map->column_stride == 1 && map->columns == FULL_PANEL && map->width == FULL_PANEL)
        gather_rows((panel_map){map->row_offsets, map->rows, FULL_PANEL, 1, FULL_PANEL}, tensor,
                    panel);
    else if (map->column_stride == 1)
        gather_rows(*map, tensor, panel);
    else
        gather_columns(*map, tensor, panel);
}

void panel_gather_matrix(const matrix_map *map, const real *tensor, real *panel) {
    enum { ROWS_AT_ONCE = 64 }; /* Whole vectors of them, and a small table. */
    int64_t offsets[ROWS_AT_ONCE];
    for (int row = 0; row < ROWS_AT_ONCE; row++)
        offsets[row] = row * map->row_stride;
    for (int64_t first = 0; first < map->rows; first += ROWS_AT_ONCE) {
        panel_map part = {offsets, min_i64(map->rows - first, ROWS_AT_ONCE), map->columns,
                          map->column_stride, map->width};
        panel_gather(&part, tensor + first * map->row_stride, panel + first * map->width);
    }
}

SPECIALIZED void put_values(const destination *to, int64_t first, const int64_t *offsets,
                            const real *values, int64_t count) {
    if (count == LANES && !to->addend && !to->relu) {
        UNROLL
        for (int i = 0; i < LANES; i++)
            to->values[first + offsets[i]] = values[i];
        return;
    }
    for (int64_t i = 0; i < count; i++)
        destination_put(to, first + offsets[i], values[i]);
}

/* These two take at most LANES columns. */
static void scatter_rows(panel_map map, const real *panel, vec bias, destination to) {
    for (int64_t row = 0; row < map.rows; row++)
        destination_store(&to, map.row_offsets[row], vec_load(panel + row * map.width) + bias,
                          map.columns);
}

SPECIALIZED void scatter_columns(panel_map map, const real *panel, vec bias, destination to) {
    for (int64_t row = 0; row < map.rows; row += LANES) {
        const int64_t *offsets = map.row_offsets + row;
        int64_t rows = min_i64(map.rows - row, LANES);
        vec block[LANES];
        UNROLL
        for (int i = 0; i < LANES; i++)
            block[i] = vec_load(panel + (row + (i < rows ? i : 0)) * map.width) + bias;
        vec_transpose(block);

        if (rows == LANES && map.columns == LANES && are_adjacent(offsets, LANES)) {
            UNROLL
            for (int i = 0; i < LANES; i++)
                destination_store(&to, offsets[0] + i * map.column_stride, block[i], LANES);
            continue;
        }
        real values[LANES][LANES];
        UNROLL
        for (int i = 0; i < LANES; i++)
            vec_store(values[i], block[i]);
        for (int64_t column = 0; column < map.columns; column++)
            put_values(&to, column * map.column_stride, offsets, values[column], rows);
    }
}

void panel_scatter(const panel_map *map, const real *panel, const destination *to) {
    for (int64_t column = 0; column < map->columns; column += LANES) {
        panel_map strip = *map;
        strip.columns = min_i64(map->columns - column, LANES);
        destination at = destination_at(to, column * map->column_stride, column);
        vec bias = at.bias ? load_some(at.bias, strip.columns) : vec_zero();
        if (map->column_stride == 1)
            scatter_rows(strip, panel + column, bias, at);
        else if (at.addend || at.relu)
            scatter_columns(strip, panel + column, bias, at);
        else
            scatter_columns(strip, panel + column, bias, (destination){.values = at.values});
    }
}
