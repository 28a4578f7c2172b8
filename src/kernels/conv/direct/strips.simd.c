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

static void copy_band(const tile_state *tile, range pixels, int64_t pitch) {
    const real *from = tile->patch + pixels.begin;
    real *to = tile->buffers.panel;
    int64_t count = range_size(pixels), unit = tile->plan->pixel_unit;
    int64_t terms = tile->step.part.terms, stride = tile->plan->patch.channel_pitch;
    int64_t whole = count / LANES * LANES, padded = round_up(count, unit);
    for (int64_t term = 0; term < terms; term++, from += stride, to += pitch) {
        UNROLL_FEW
        for (int64_t i = 0; i < whole; i += LANES)
            vec_store(to + i, vec_load(from + i));
        for (int64_t i = whole; i < padded; i += LANES)
            vec_store(to + i, load_some(from + i, count - i));
    }
}

/* One register tile's work. Each of its rows, one for a column, is `pitch` from the last. */
typedef struct {
    const real *values, *weights;
    const int64_t *offsets;
    int64_t terms;
    lookahead *ahead;
    const real *earlier; /* The sums so far, which count only to resume. */
    bool resume;
    destination to;
    int64_t earlier_pitch, pitch;
    int64_t next; /* From `to`, where results go a little later. */
} strip_job;

typedef struct {
    vec at[MAX_WIDTH][MAX_VECTORS];
} register_tile;

/* Keeps a load where it is written. GCC otherwise spills sums once a tile fills the registers. */
SPECIALIZED vec pinned(vec value) {
#if defined(USE_AVX2) || defined(USE_AVX512)
    __asm__ volatile("" : "+v"(value));
#endif
    return value;
}

/* The shorter side of the tile stays in registers while the longer goes by. */
SPECIALIZED void multiply_step(const real *values, const real *weights, int width,
                               register_tile *sums) {
    const int vectors = strip_vectors(width);
    const bool wide = width > vectors;
    const int few = wide ? vectors : width, many = wide ? width : vectors;
    vec shorter[MAX_VECTORS];
    UNROLL
    for (int j = 0; j < few; j++)
        shorter[j] = pinned(wide ? vec_load(values + (int64_t)j * LANES) : vec_splat(weights[j]));
    UNROLL
    for (int i = 0; i < many; i++) {
        vec longer = pinned(wide ? vec_splat(weights[i]) : vec_load(values + (int64_t)i * LANES));
        UNROLL
        for (int j = 0; j < few; j++) {
            vec *sum = wide ? &sums->at[i][j] : &sums->at[j][i];
            *sum = fma_in_place(longer, shorter[j], *sum);
        }
    }
}

SPECIALIZED void multiply_chunk(const strip_job *job, int64_t pixel, int width,
                                register_tile *sums) {
    UNROLL
    for (int i = 0; i < width * strip_vectors(width); i++)
        sums->at[i % width][i / width] = vec_zero();
    const real *values = job->values + pixel, *weights = job->weights;
    const int64_t *offset = job->offsets, *end = offset + job->terms;
    for (int64_t odd = job->terms & (STEPS_PER_FETCH - 1); odd > 0; odd--, weights += width)
        multiply_step(values + *offset++, weights, width, sums);
    lookahead *ahead = job->ahead;
    uintptr_t next_line = ahead->current.next;
    while (offset < end) {
        UNROLL
        for (int step = 0; step < STEPS_PER_FETCH; step++, weights += width)
            multiply_step(values + *offset++, weights, width, sums);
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

SPECIALIZED void run_tile(const strip_job *job, int64_t pixel, int width) {
    prefetch_rows(job->to.values + pixel + job->next, job->pitch, width);
    if (job->to.addend)
        prefetch_rows(job->to.addend + pixel + job->next, job->pitch, width);
    register_tile sums;
    multiply_chunk(job, pixel, width, &sums);
    if (job->resume)
        add_rows(job->earlier + pixel, job->earlier_pitch, width, &sums);
    finish_rows(&job->to, pixel, job->pitch, width, &sums);
}

/* Inlined in a loop, it would lose registers to what the compiler keeps for the next turn. */
__attribute__((noinline)) static void run_strip(const strip_job *job, int64_t pixel,
                                                int64_t width) {
    switch (width) {
    case 1:
        run_tile(job, pixel, 1);
        break;
    case 2:
        run_tile(job, pixel, 2);
        break;
    case 3:
        run_tile(job, pixel, 3);
        break;
    case 4:
        run_tile(job, pixel, 4);
        break;
    case 5:
        run_tile(job, pixel, 5);
        break;
    default:
        run_tile(job, pixel, MAX_WIDTH);
    }
}

static void multiply_band(const tile_state *tile, band_view band, direct_part direct) {
    const tile_step *step = &tile->step;
    const int64_t width = tile->plan->width, unit = tile->plan->pixel_unit;
    int64_t channel = step->phase.target.channel, pixels = range_size(band.pixels);
    int64_t direct_columns = band.pixels.begin < direct.pixels ? direct.columns : 0;
    strip_job job = {.values = band.values,
                     .offsets = band.offsets,
                     .terms = step->part.terms,
                     .ahead = tile->buffers.ahead,
                     .resume = !step->first,
                     .earlier_pitch = tile->plan->sums_pitch};
    for (int64_t panel = tile->panels.begin; panel < tile->panels.end; panel++) {
        int64_t column = panel * width, before = (panel - tile->panels.begin) * width;
        real *sums = tile->buffers.sums + before * job.earlier_pitch + band.pixels.begin;
        bool is_direct = column < direct_columns;
        job.weights = packed_panel(tile, step, panel);
        job.earlier = sums;
        job.to = is_direct ? destination_at(&step->to, column * channel + band.pixels.begin, column)
                           : (destination){.values = sums};
        job.pitch = is_direct ? channel : job.earlier_pitch;
        job.next = panel + 1 < tile->panels.end ? width * job.pitch : pixels - before * job.pitch;
        for (int64_t pixel = 0; pixel < pixels; pixel += unit)
            run_strip(&job, pixel, width);
    }
}

/* A band is a few strips. With few terms it is long, so that results are written in long runs. */
void strips_multiply(const tile_state *tile, direct_part direct) {
    const tile_step *step = &tile->step;
    const int64_t unit = tile->plan->pixel_unit, terms = step->part.terms;
    int64_t span = patch_span(&tile->plan->patch, step->pixels.size);
    int64_t length = max_i64(BAND_ELEMENTS / (terms * unit), 1) * unit;
    /* In the source, the channels of a strip could all fall in one cache set. */
    bool copies = tile->plan->patch.kind == PATCH_IN_PLACE;
    int64_t copied_offsets[MAX_CHUNK_TERMS];
    for (int64_t term = 0; copies && term < terms; term++)
        copied_offsets[term] = term * length;
    for (int64_t pixel = 0; pixel < span;) {
        int64_t end = pixel < direct.pixels ? direct.pixels : span;
        range pixels = {pixel, min_i64(pixel + length, end)};
        band_view band = {tile->patch + pixel, tile->term_offsets, pixels};
        if (copies) {
            copy_band(tile, pixels, length);
            band = (band_view){tile->buffers.panel, copied_offsets, pixels};
        }
        multiply_band(tile, band, direct);
        pixel = pixels.end;
    }
}

double strips_cycles(const image_plan *plan) {
    int64_t columns = view_product_columns(&plan->view);
    double vectors = (double)plan->sums_pitch * PER_LANE;
    double per_term = term_cycles(columns, plan->sums_pitch, (int)plan->width) * CYCLES_STRIP_STEP;
    if (plan->patch.kind == PATCH_IN_PLACE)
        per_term += vectors * (double)plan->block_count * CYCLES_COPIED;
    double sums = vectors * (double)columns * (double)chunk_count(&plan->largest, &plan->chunk);
    /* Boxes at the ends are smaller. */
    double full_units = (double)dims_volume(plan->boxes.size) /
                        (double)dims_volume(plan->boxes.step) * (double)plan->slices;
    return full_units * (image_plan_depth(plan) * per_term + sums * CYCLES_STRIP_SUM);
}
