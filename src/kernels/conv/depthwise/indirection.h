/* A box of results, written out as lists of offsets. They settle its strides, dilations and padding
 * once, for all of its channels and for any later box of the same shape.
 *
 * A block is the register tile: a series of result vectors along one axis. A line is a position on
 * the other two axes. A run is a series of taps whose sources lie as far apart as a block's, so
 * that each vector loaded serves them all. A row is a tap on the other two axes. Each block is
 * computed in each line, from each of the block's runs in each of the line's rows. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_INDIRECTION_H
#define CONVD_KERNELS_CONV_DEPTHWISE_INDIRECTION_H

#include "kernels/conv/depthwise/stencil.h"

/* A run's weights, a block and one source fill 16 registers. */
enum { MAX_RUN = 7 };

/* A sum is set aside and started again before it has more terms than this, to bound its drift. */
enum { MAX_CHAIN = 1024 };

typedef struct {
    int axis; /* AXIS_H or AXIS_W. */
    int64_t size, longest_run;
    int64_t rows, reads; /* The most rows, and the source channels, that a run is taken in. */
    bool rotates;        /* Those channels are lanes of one vector. */
    int64_t stride;      /* Of the source, from one vector of a phase to the next. */
    int64_t gap;         /* A block takes vectors this far apart. */
    int64_t period;      /* A run takes taps this far apart in a segment. */
} block_shape;

static inline int cross_axis(int axis) {
    return axis == AXIS_W ? AXIS_H : AXIS_W;
}

/* Sets the last three, for a phase with this many vectors and taps spaced like these. */
void block_space(block_shape *shape, int64_t stride, int64_t vectors, const tap_series *taps);

/* The most blocks in such a phase, and runs in a block for each source channel. */
int64_t blocks_in_phase(const block_shape *shape, int64_t vectors);
int64_t runs_in_block(const block_shape *shape, const tap_series *taps);

typedef enum { THEN_NOTHING, THEN_ROTATE, THEN_SET_ASIDE } after_run;

typedef struct {
    int64_t source, weight;
    uint32_t inside; /* A bit for each source that is needed, and isn't padding. */
    uint8_t length;
    uint8_t then; /* An after_run. */
} tap_run;

typedef struct {
    int64_t result;
    int32_t count, lanes;
    const tap_run *runs, *end;
} result_block;

typedef struct {
    int64_t source, weight;
    uint32_t lanes; /* Where they are pixels, a bit for each that is loaded. */
} filter_row;

/* Where lanes are pixels at a stride of 2, two lines make their results together. */
typedef enum {
    LINE_PLAIN,
    LINE_HELD,      /* The first of the two. */
    LINE_ADD_PAIRS, /* In both, each pair of lanes has the even and the odd taps of one result. */
    LINE_ZIP        /* The first has the even results, and this one the odd. */
} line_kind;

typedef struct {
    int64_t result;
    uint8_t lanes;   /* Of results. Two zipped lines may have more than a vector of them. */
    uint8_t kind;    /* A line_kind. */
    uint8_t channel; /* Of the first lane, where a row has its channels interleaved. */
    const filter_row *rows, *end;
} result_line;

typedef struct {
    result_block *blocks, *blocks_end;
    tap_run *runs, *runs_end;
    int64_t source_pitch, result_pitch, weight_pitch; /* Within a block, and within a run. */
    result_line *lines, *lines_end;
    filter_row *rows, *rows_end;
} box_lists;

typedef struct {
    int64_t blocks, runs, lines, rows;
} list_sizes;

box_lists lists_take(arena *from, const list_sizes *sizes);

static inline void lists_clear_blocks(box_lists *lists) {
    lists->blocks_end = lists->blocks;
    lists->runs_end = lists->runs;
}

static inline void lists_clear_lines(box_lists *lists) {
    lists->lines_end = lists->lines;
    lists->rows_end = lists->rows;
}

/* The strides of all that the lists point into. */
typedef struct {
    image_strides source, result;
    tap_strides weight;
} box_strides;

/* Some vectors of one phase. Positions of the source from `sources` on are padding. */
typedef struct {
    range vectors;
    int64_t lanes, sources;
    int64_t result, result_stride;
} block_span;

/* `taps` are those of the phase's first vector, in positions and taps. */
void lists_add_blocks(box_lists *lists, const block_shape *shape, const box_strides *strides,
                      const tap_series *taps, const block_span *span);

/* Adds the row once for each of these taps, which are in offsets. */
static inline void lists_add_rows(box_lists *lists, const tap_series *taps, filter_row row) {
    for (int64_t i = 0; i < taps->count; i++)
        *lists->rows_end++ =
            (filter_row){row.source + taps->source + i * taps->source_step,
                         row.weight + taps->weight + i * taps->weight_step, row.lanes};
}

/* Lists all the blocks, where a vector is one position of their axis. */
void list_blocks(box_lists *lists, const block_shape *shape, const stencil_axis axes[AXES],
                 const box_strides *strides, int64_t lanes);

/* Lists all the lines, where a vector is one position of the axes other than `along`. */
void list_lines(box_lists *lists, const stencil_axis axes[AXES], int along,
                const box_strides *strides, int64_t lanes);

#endif
