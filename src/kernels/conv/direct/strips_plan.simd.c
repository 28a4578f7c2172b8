/* The choice of a register tile for strips, and what it costs. */
#include <math.h>

#include "kernels/conv/direct/loose.h"
#include "kernels/conv/direct/strip_tile.h"
#include "kernels/conv/direct/strips.h"

/* A panel's weights for a chunk take a quarter of the L1 cache. */
enum { MAX_PIXELS = 2048, MAX_TERMS = 288 };
/* So few pixels use each weight so briefly that longer runs of weights matter more. */
enum { FEW_PIXELS = 64 };
/* Each has room beside the packed strips. With more, another strip is about as quick. */
enum { MAX_LOOSE_PIXELS = 14 };
_Static_assert((int)LOOSE_COLUMNS == FULL_WIDTH, "the costs count one loose tile for a panel");
/* Packed strips stream in well even if part of them has left the L2 cache. Processors with 512-bit
 * vectors have twice as much of it, and need that for a few of their longer strips. */
enum { MAX_PACKED_ELEMENTS = ((VEC_BYTES == 64 ? 512 : 256) << 10) / sizeof(real) };

/* Two multiply-adds a cycle, or two loads, where a vector from the L2 cache counts as three. */
static double strip_cycles(int64_t columns, int vectors, int64_t terms) {
    double sums = (double)(columns * vectors);
    double products = 0.52 * sums + 0.2, loads = 0.5 * (double)(columns + 3 * vectors + 1);
    return (double)terms * fmax(products, loads) * CYCLES_STRIP_STEP + sums * CYCLES_STRIP_SUM;
}

static int64_t most_loose_pixels(int width, int64_t terms) {
    double cheaper = strip_cycles(width, strip_vectors(width), terms) / loose_pixel_cycles(terms);
    return min_i64((int64_t)cheaper, MAX_LOOSE_PIXELS);
}

/* For one chunk of a box. */
static double step_cycles(int width, int64_t columns, int64_t pixels, int64_t terms) {
    int vectors = strip_vectors(width);
    int64_t unit = (int64_t)vectors * LANES, panels = ceil_div(columns, width);
    int64_t loose = range_size(strip_cut_of(pixels, unit, most_loose_pixels(width, terms)).loose);
    int64_t last_width = strip_tile_columns(width, columns - (panels - 1) * width);
    double per_strip = (double)(panels - 1) * strip_cycles(width, vectors, terms) +
                       strip_cycles(last_width, vectors, terms);
    return (double)ceil_div(pixels - loose, unit) * per_strip +
           (double)panels * ((double)loose * loose_pixel_cycles(terms) + CYCLES_STRIP_PANEL);
}

static int best_width(const conv_view *view, int64_t pixels, int64_t terms) {
    int64_t columns = view_product_columns(view);
    int best = FULL_WIDTH;
    for (int width = NARROW_WIDTH; width > 0; width--)
        if (step_cycles(width, columns, pixels, terms) < step_cycles(best, columns, pixels, terms))
            best = width;
    return best;
}

/* In place, each column's weights for a chunk must be one run, and columns evenly spaced. */
static bool reads_weights_in_place(const conv_view *view, const conv_view *phase,
                                   const chunk_size *size) {
    if (view->adjoint && (view_phases(view) > 1 || view->folded_stride != 0 || view->groups > 1))
        return false;
    return chunks_are_runs(phase, size);
}

static tile_needs needs_of(const conv_view *view, patch_kind patch, chunk_size size, int width) {
    conv_view phase = view_largest_phase(view);
    bool in_place = reads_weights_in_place(view, &phase, &size);
    return (tile_needs){.patch = patch,
                        .weights = in_place ? WEIGHTS_IN_PLACE : WEIGHTS_PACKED_AHEAD,
                        .chunk = size,
                        .width = width,
                        .pixel_unit = (int64_t)strip_vectors(width) * LANES,
                        .most_loose = most_loose_pixels(width, chunk_size_terms(&size)),
                        .max_pixels = MAX_PIXELS,
                        .max_patch = MAX_PATCH_ELEMENTS,
                        .max_sums = MAX_SUMS_ELEMENTS,
                        .by_strips = true};
}

tile_needs strips_needs(const conv_view *view, patch_kind patch) {
    conv_view phase = view_largest_phase(view);
    int64_t pixels = view_pixel_count(&phase);
    chunk_size size = chunk_size_for(&phase, pixels <= FEW_PIXELS ? MAX_CHUNK_TERMS : MAX_TERMS, 1);
    return needs_of(view, patch, size, best_width(view, pixels, chunk_size_terms(&size)));
}

tile_needs strips_packed_needs(const conv_view *view, patch_kind patch) {
    conv_view phase = view_largest_phase(view);
    tile_needs needs =
        needs_of(view, patch, chunk_size_for(&phase, MAX_CHUNK_TERMS, 1), FULL_WIDTH);
    needs.packs_strips = true;
    needs.max_patch = MAX_PACKED_ELEMENTS;
    return needs;
}

double strips_cycles(const image_plan *plan) {
    int64_t terms = chunk_size_terms(&plan->chunk);
    double per_step =
        step_cycles((int)plan->width, view_product_columns(&plan->view), plan->span, terms);
    const patch_axis *axes = plan->patch.dim;
    if (plan->packs_strips)
        per_step *= PACKED_STRIP_SHARE;
    else if (view_tap_count(&plan->largest) >
             axes[DIM_D].planes * axes[DIM_H].planes * axes[DIM_W].planes)
        per_step *= UNALIGNED_STRIP_SLOWDOWN;
    /* Boxes at the ends are smaller. */
    double full_units = (double)dims_volume(plan->boxes.size) /
                        (double)dims_volume(plan->boxes.step) * (double)plan->slices;
    return full_units * image_plan_depth(plan) / (double)terms * per_step;
}
