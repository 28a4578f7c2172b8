/* The one driver of the depthwise kernels. It cuts the result into boxes, walks through them while
 * it prefetches the next, and sums the weight gradient over them. A kernel computes one box, on one
 * thread. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_DRIVER_H
#define CONVD_KERNELS_CONV_DEPTHWISE_DRIVER_H

#include "kernels/conv/depthwise/indirection.h"
#include "kernels/simd/epilogue.h"
#include "kernels/simd/prefetch.h"
#include "kernels/tiling.h"

/* The most result vectors in a block. */
enum { BLOCK = VEC_REGISTERS / 2 };

typedef struct depthwise_tile depthwise_tile;

typedef struct {
    stencil form;
    bool correlates; /* The pass is the weight gradient. */
    block_shape block;

    /* The kernel fills in these. */
    void (*compute)(depthwise_tile *tile);
    /* Turns the table of a weight gradient into dense filters for the box's channels. */
    void (*reduce)(const depthwise_tile *tile, real *filters);
    int64_t box_channels, box[AXES];
    box_strides strides;
    /* A box of either image goes through a copy of this many values, or is used in place. */
    bool copies_source, copies_result;
    int64_t source_values, result_values;
    int64_t table_vectors; /* Weights, or the sums of their gradient. */
    /* These are only for lanes that are the values of a row. */
    int64_t interleaved; /* The channels among them. */
    bool pairs_taps;
    int64_t segments, segment_pitch, phase_pitch; /* Of a copied row. */

    /* A box is a piece of the channels at a place in the batch and in space. A tile is some places
     * of one piece, or all the places of some pieces. */
    int64_t places, pieces, tile_places, tile_pieces;
    list_sizes lists;
    bool prefetches;
} depthwise_plan;

/* A box of results, and what it reads. */
typedef struct {
    image_box results, sources;
    stencil_axis axis[AXES]; /* Cropped to those. */
} stencil_box;

/* One thread's way through some boxes. */
struct depthwise_tile {
    const depthwise_plan *plan;
    const conv_operands *operands;
    block_shape block;
    vec_epilogue epilogue; /* What the register tile does of it. */
    const real *sources;
    real *results;

    stencil_box box, next;
    bool new_blocks, new_lines, new_channels; /* They differ from those of the box before. */
    int64_t source, result;                   /* The box's offsets, but for its channels. */
    box_lists lists;
    prefetcher source_prefetch, result_prefetch;

    real *source_copy, *result_copy, *table, *filters;
    vec *set_aside, *held; /* A block each. */
};

/* Fills in the plan's first three fields, and a box of one result. False if the groups are too wide
 * for these kernels, or the sums of one run too long. */
#define depthwise_start_plan SIMD_NAME(depthwise_start_plan)
bool depthwise_start_plan(depthwise_plan *plan, const stencil *form, conv_pass pass, int axis);

/* Enlarges the box along one axis, in whole units, while it reads at most this many pixels. */
#define depthwise_grow_box SIMD_NAME(depthwise_grow_box)
void depthwise_grow_box(depthwise_plan *plan, int axis, int64_t unit, int64_t sources);

/* What the lists of the largest box hold. */
typedef struct {
    int64_t phases, vectors; /* Along a block, and in one phase. */
    int64_t tails;           /* Further blocks, each of one vector that lacks some lanes. */
    tap_series taps;         /* Along a block, in the phase that has most. */
    int64_t lines;
    int64_t units; /* The passes through the lists, for all channels. */
} box_extent;

/* Sizes the lists, and counts the work of going through them. */
#define depthwise_plan_lists SIMD_NAME(depthwise_plan_lists)
void depthwise_plan_lists(conv_plan *plan, const box_extent *extent);

/* Fills in the rest, once the products are counted. Images larger than `cached_bytes` are
 * prefetched. False if it would take too much scratch. */
#define depthwise_finish_plan SIMD_NAME(depthwise_finish_plan)
bool depthwise_finish_plan(conv_plan *plan, size_t cached_bytes);

#define depthwise_run SIMD_NAME(depthwise_run)
void depthwise_run(const conv_plan *plan, const conv_operands *operands, const workspace *space);

/* Spreads the prefetching of the next box over this many passes through the lists. */
#define depthwise_prefetch SIMD_NAME(depthwise_prefetch)
void depthwise_prefetch(depthwise_tile *tile, int64_t units);

/* Does the rest of the epilogue for a part of the box, once it is in the image. */
#define depthwise_finish SIMD_NAME(depthwise_finish)
void depthwise_finish(const depthwise_tile *tile, const image_box *part);

extern const conv_kernel SIMD_NAME(depthwise_nhwc), SIMD_NAME(depthwise_nhwc_3x3),
    SIMD_NAME(depthwise_nchw), SIMD_NAME(depthwise_nchw_3x3);

/* Where lanes are channels, each vector of them has a table with a vector for each weight. The last
 * overlaps the one before. These pack them all, and give those of the box. */
#define depthwise_nhwc_pack SIMD_NAME(depthwise_nhwc_pack)
void depthwise_nhwc_pack(const conv_plan *plan, const void *weight, void *packed,
                         const workspace *space);
#define depthwise_nhwc_table SIMD_NAME(depthwise_nhwc_table)
real *depthwise_nhwc_table(const depthwise_tile *tile);

/* The result may lie in the padding. It keeps GCC from working out each address beforehand, which
 * takes a register for each. */
SPECIALIZED real *advance(const real *pointer, int64_t values) {
    real *moved = (real *)bytes_after(pointer, values * (int64_t)sizeof(real));
    __asm__("" : "+r"(moved));
    return moved;
}

/* Whether it writes an image through one dense 3x3 filter for each channel, at this stride. */
static inline bool is_3x3(const depthwise_plan *plan, int64_t stride) {
    const stencil_axis *axes = plan->form.axis;
    for (const stencil_axis *axis = axes + AXIS_H; axis < axes + AXES; axis++)
        if (axis->taps != 3 || axis->stride != stride || axis->phases > 1 || axis->dilation > 1 ||
            axis->pad < 0 || axis->pad > 2)
            return false;
    return !plan->correlates && plan->form.reads == 1 && axes[AXIS_D].taps == 1 &&
           axes[AXIS_D].results == 1 && axes[AXIS_D].pad == 0;
}

static inline int64_t box_sources(const depthwise_plan *plan) {
    int64_t pixels = 1;
    for (int axis = 0; axis < AXES; axis++)
        pixels *= sources_under(&plan->form.axis[axis], plan->box[axis]);
    return pixels;
}

static inline int64_t box_results(const depthwise_plan *plan) {
    return plan->box[AXIS_D] * plan->box[AXIS_H] * plan->box[AXIS_W];
}

static inline int64_t place_tiles(const depthwise_plan *plan) {
    return ceil_div(plan->places, plan->tile_places);
}

/* The places, as a count of boxes of full size. */
static inline double full_boxes(const depthwise_plan *plan) {
    double boxes = (double)plan->form.batch;
    for (int axis = 0; axis < AXES; axis++)
        boxes *= (double)plan->form.axis[axis].results / (double)plan->box[axis];
    return boxes;
}

/* The most results, in all of its channels, that keep a box within the time of a tile. */
static inline int64_t most_box_values(const stencil *form) {
    enum { MAX_BOX_PRODUCTS = 1000000 };
    return ceil_div(MAX_BOX_PRODUCTS * LANES, stencil_terms(form));
}

/* Whether sources this far apart crowd into so few of L1's sets that a copy pays, for a filter that
 * reads each so often. */
static inline bool pixels_crowd_cache(const stencil *form, int axis) {
    enum { WAY_VALUES = 4096 / sizeof(real), FEW_SETS = 4, TERMS_FOR_A_SET = 12 };
    const int64_t apart = form->axis[axis].stride % WAY_VALUES * form->source.axis[axis];
    const int64_t sets = WAY_VALUES / greatest_common_divisor(WAY_VALUES, apart);
    return sets <= FEW_SETS && stencil_terms(form) >= TERMS_FOR_A_SET * sets;
}

#endif
