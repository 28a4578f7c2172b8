#include "kernels/conv/direct/strips.h"

/* One strip of a chunk takes less than half of the L1 cache, and leaves the rest to the weights. */
enum { MAX_PIXELS = 2048, MAX_TERMS = 144 };

/* A strip has as many vectors as leave room for the operands, up to the eight that hide the latency
 * of a multiply-add. */
enum { MAX_WIDTH = VEC_REGISTERS > 16 ? 8 : 6, MAX_SUMS = VEC_REGISTERS * 3 / 4, MAX_VECTORS = 8 };

/* Besides the widest, only the panels up to this width are compiled. */
enum { MAX_NARROW_WIDTH = 5 };

SPECIALIZED int strip_vectors(int width) {
    return width == 1 ? MAX_VECTORS : (int)min_i64(MAX_SUMS / width, 6);
}

SPECIALIZED int64_t strip_pixels(int width) {
    return (int64_t)strip_vectors(width) * LANES;
}

/* Two multiply-adds a cycle, or two loads, where an unaligned vector counts as one and a half. */
static double step_cycles(int width) {
    double vectors = strip_vectors(width);
    double products = 0.52 * width * vectors + 0.2, loads = 0.5 * (width + 1.5 * vectors + 1);
    return products > loads ? products : loads;
}

static double term_cycles(int64_t columns, int64_t pixels, int width) {
    return (double)ceil_div(columns, width) * (double)ceil_div(pixels, strip_pixels(width)) *
           step_cycles(width);
}

tile_needs strips_needs(const conv_view *view, patch_kind patch) {
    conv_view phase = view_largest_phase(view);
    int64_t size[DIMS], columns = view_product_columns(view);
    view_pixels(&phase, size);
    int64_t pixels = dims_volume(size);
    int best = MAX_WIDTH;
    for (int width = MAX_NARROW_WIDTH; width > 0; width--)
        if (term_cycles(columns, pixels, width) < term_cycles(columns, pixels, best))
            best = width;
    return (tile_needs){.patch = patch,
                        .width = best,
                        .pixel_unit = strip_pixels(best),
                        .max_pixels = MAX_PIXELS,
                        .max_terms = MAX_TERMS,
                        .max_sums = MAX_SUMS_ELEMENTS,
                        .spans_rows = true};
}

/* The values of a band's pixels: those of a term start at its offset. */
typedef struct {
    const real *values;
    const int64_t *offsets;
    range pixels;
} band_view;

SPECIALIZED void copy_strip(const tile_state *tile, const real *from, int64_t pixels, real *to,
                            int64_t pitch, int width) {
    int64_t terms = tile->step.part.terms, stride = tile->plan->patch.channel_pitch;
    for (int64_t term = 0; term < terms; term++, to += pitch) {
        UNROLL
        for (int i = 0; i < strip_pixels(width); i += LANES)
            vec_store(to + i, load_some(from + term * stride + i, pixels - i));
    }
}

SPECIALIZED void copy_band(const tile_state *tile, range pixels, int64_t pitch, int width) {
    real *to = tile->buffers.panel;
    const int64_t unit = strip_pixels(width);
    for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel += unit, to += unit) {
        if (pixel + unit <= pixels.end)
            copy_strip(tile, tile->patch + pixel, unit, to, pitch, width);
        else
            copy_strip(tile, tile->patch + pixel, pixels.end - pixel, to, pitch, width);
    }
}

typedef struct {
    vec at[MAX_WIDTH][MAX_VECTORS];
} register_tile;

/* The shorter side of the tile stays in registers while the longer goes by. */
SPECIALIZED void multiply_step(const real *values, const real *weights, int width,
                               register_tile *sums) {
    const int vectors = strip_vectors(width);
    UNROLL
    for (int i = 0; i < width * vectors; i++) {
        int column = width > vectors ? i / vectors : i % width;
        int v = width > vectors ? i % vectors : i / width;
        sums->at[column][v] = fma_in_place(
            vec_splat(weights[column]), vec_load(values + (int64_t)v * LANES), sums->at[column][v]);
    }
}

/* With no register to spare, GCC spills sums as soon as steps are unrolled. */
SPECIALIZED bool fills_registers(int width) {
    int vectors = strip_vectors(width);
    return width * vectors + min_i64(width, vectors) + 1 >= VEC_REGISTERS;
}

SPECIALIZED void multiply_chunk(const tile_state *tile, const real *values, const int64_t *offset,
                                const real *weights, int width, register_tile *sums) {
    UNROLL
    for (int i = 0; i < width * strip_vectors(width); i++)
        sums->at[i % width][i / width] = vec_zero();
    int64_t terms = tile->step.part.terms;
    const int64_t *end = offset + terms;
    for (int64_t odd = terms & (STEPS_PER_FETCH - 1); odd > 0; odd--, weights += width)
        multiply_step(values + *offset++, weights, width, sums);
    lookahead *ahead = tile->buffers.ahead;
    uintptr_t next_line = ahead->current.next;
    while (offset < end) {
        if (fills_registers(width)) {
            const int64_t *stop = offset + STEPS_PER_FETCH;
            do {
                multiply_step(values + *offset++, weights, width, sums);
                weights += width;
                __asm__("" : "+r"(offset)); /* Hides the count, so that the loop stays a loop. */
            } while (offset != stop);
        } else {
            UNROLL
            for (int step = 0; step < STEPS_PER_FETCH; step++, weights += width)
                multiply_step(values + *offset++, weights, width, sums);
        }
        next_line = lookahead_fetch(ahead, next_line);
    }
    ahead->current.next = next_line;
}

/* Each of these takes a row for each column, `pitch` apart. */
SPECIALIZED void prefetch_rows(const real *rows, int64_t pitch, int width) {
    UNROLL
    for (int column = 0; column < width; column++, rows += pitch) {
        UNROLL
        for (int i = 0; i < strip_pixels(width); i += LINE_REALS)
            __builtin_prefetch(rows + i);
    }
}

SPECIALIZED void add_rows(const real *rows, int64_t pitch, int width, register_tile *sums) {
    UNROLL
    for (int column = 0; column < width; column++, rows += pitch) {
        UNROLL
        for (int v = 0; v < strip_vectors(width); v++)
            sums->at[column][v] += vec_load(rows + (int64_t)v * LANES);
    }
}

SPECIALIZED void finish_rows(const destination *to, int64_t pixel, int64_t pitch, int width,
                             register_tile *sums) {
    const int vectors = strip_vectors(width);
    if (to->bias) {
        UNROLL
        for (int i = 0; i < width * vectors; i++)
            sums->at[i / vectors][i % vectors] += to->bias[i / vectors];
    }
    if (to->addend)
        add_rows(to->addend + pixel, pitch, width, sums);
    if (to->relu) {
        UNROLL
        for (int i = 0; i < width * vectors; i++)
            sums->at[i / vectors][i % vectors] = vec_relu(sums->at[i / vectors][i % vectors]);
    }
    real *rows = to->values + pixel;
    UNROLL
    for (int column = 0; column < width; column++, rows += pitch) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            vec_store(rows + (int64_t)v * LANES, sums->at[column][v]);
    }
}

/* Adds one panel's product to its sums `earlier`. They go to `to`, with rows `pitch` apart, and
 * those of the next call `next` further on. */
SPECIALIZED void multiply_panel(const tile_state *tile, band_view band, const real *weights,
                                const real *earlier, destination to, int64_t pitch, int64_t next,
                                int width) {
    const real *values = band.values;
    for (int64_t pixel = band.pixels.begin; pixel < band.pixels.end;
         pixel += strip_pixels(width), values += strip_pixels(width)) {
        prefetch_rows(to.values + pixel + next, pitch, width);
        if (to.addend)
            prefetch_rows(to.addend + pixel + next, pitch, width);
        register_tile sums;
        multiply_chunk(tile, values, band.offsets, weights, width, &sums);
        if (!tile->step.first)
            add_rows(earlier + pixel, tile->plan->sums_pitch, width, &sums);
        finish_rows(&to, pixel, pitch, width, &sums);
    }
}

SPECIALIZED void multiply_band(const tile_state *tile, band_view band, direct_part direct,
                               int width) {
    const tile_step *step = &tile->step;
    int64_t sums_pitch = tile->plan->sums_pitch, channel = step->phase.target.channel;
    int64_t direct_columns = band.pixels.begin < direct.pixels ? direct.columns : 0;
    real *sums = tile->buffers.sums;
    for (int64_t panel = tile->panels.begin; panel < tile->panels.end; panel++) {
        int64_t column = panel * width;
        bool is_direct = column < direct_columns;
        destination to = is_direct ? destination_at(&step->to, column * channel, column)
                                   : (destination){.values = sums};
        int64_t pitch = is_direct ? channel : sums_pitch;
        int64_t next = panel + 1 < tile->panels.end
                           ? width * pitch
                           : range_size(band.pixels) - (panel - tile->panels.begin) * width * pitch;
        multiply_panel(tile, band, packed_panel(tile, step, panel), sums, to, pitch, next, width);
        sums += width * sums_pitch;
    }
}

/* A band is a few strips. With few terms it is long, so that results are written in long runs. */
SPECIALIZED void multiply_bands(const tile_state *tile, direct_part direct, int width) {
    const tile_step *step = &tile->step;
    const int64_t unit = strip_pixels(width), terms = step->part.terms;
    int64_t span = patch_span(&tile->plan->patch, step->pixels.size);
    int64_t length = max_i64(BAND_ELEMENTS / (terms * unit), 1) * unit;
    /* In the source, the channels of a strip could all fall in one cache set. */
    bool copies = tile->plan->patch.kind == PATCH_IN_PLACE;
    int64_t copied_offsets[MAX_CHUNK_TERMS];
    for (int64_t term = 0; copies && term < terms; term++)
        copied_offsets[term] = term * length;
    for (int64_t pixel = 0; pixel < span;) {
        range pixels = {pixel,
                        min_i64(pixel + length, pixel < direct.pixels ? direct.pixels : span)};
        band_view band = {tile->patch + pixel, tile->term_offsets, pixels};
        if (copies) {
            copy_band(tile, pixels, length, width);
            band = (band_view){tile->buffers.panel, copied_offsets, pixels};
        }
        multiply_band(tile, band, direct, width);
        pixel = pixels.end;
    }
}

void strips_multiply(const tile_state *tile, direct_part direct) {
    switch (tile->plan->width) {
    case 1:
        multiply_bands(tile, direct, 1);
        break;
    case 2:
        multiply_bands(tile, direct, 2);
        break;
    case 3:
        multiply_bands(tile, direct, 3);
        break;
    case 4:
        multiply_bands(tile, direct, 4);
        break;
    case 5:
        multiply_bands(tile, direct, 5);
        break;
    default:
        multiply_bands(tile, direct, MAX_WIDTH);
    }
}

double strips_cycles(const image_plan *plan) {
    int64_t columns = view_product_columns(&plan->view);
    double vectors = (double)plan->sums_pitch / LANES;
    double per_term = term_cycles(columns, plan->sums_pitch, (int)plan->width) * CYCLES_STRIP_STEP;
    if (plan->patch.kind == PATCH_IN_PLACE)
        per_term += vectors * (double)plan->block_count * CYCLES_STAGED;
    double sums = vectors * (double)columns * (double)chunk_count(&plan->largest, &plan->chunk);
    /* Boxes at the ends are smaller. */
    double full_units = (double)dims_volume(plan->boxes.size) /
                        (double)dims_volume(plan->boxes.step) * (double)plan->slices;
    return full_units * (image_plan_depth(plan) * per_term + sums * CYCLES_STRIP_SUM);
}
