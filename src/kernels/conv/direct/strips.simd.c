#include "kernels/conv/direct/strips.h"

#include "kernels/simd/shuffle.h"

/* A panel's weights stay in the L1 cache while the patch streams by from L2. */
enum { MAX_PIXELS = 2048, MAX_TERMS = 288 };
/* So few pixels use each weight so briefly that longer runs of weights matter more. */
enum { FEW_PIXELS = 64 };

/* A strip has as many vectors as leave room for the operands, up to the eight that hide the latency
 * of a multiply-add. */
enum { MAX_WIDTH = VEC_REGISTERS > 16 ? 8 : 6, MAX_SUMS = VEC_REGISTERS * 3 / 4, MAX_VECTORS = 8 };

/* Besides the widest, only the panels up to this width are compiled. */
enum { MAX_NARROW_WIDTH = 5 };

/* Pixels past the last whole strip that may be summed one by one. */
enum { MAX_LOOSE_PIXELS = 8 };

SPECIALIZED int strip_vectors(int width) {
    return width == 1 ? MAX_VECTORS : (int)min_i64(MAX_SUMS / width, 6);
}

SPECIALIZED int64_t strip_pixels(int width) {
    return (int64_t)strip_vectors(width) * LANES;
}

/* Two multiply-adds a cycle, or two loads, where a vector from the L2 cache counts as three. */
static double step_cycles(int width) {
    double vectors = strip_vectors(width);
    double products = 0.52 * width * vectors + 0.2, loads = 0.5 * (width + 3 * vectors + 1);
    return products > loads ? products : loads;
}

static double strip_cycles(int width, int64_t terms) {
    return (double)terms * step_cycles(width) * CYCLES_STRIP_STEP +
           (double)(width * strip_vectors(width)) * CYCLES_STRIP_SUM;
}

static double loose_pixel_cycles(int64_t terms) {
    return (double)ceil_div(terms, LANES) * MAX_WIDTH * CYCLES_LOOSE_PRODUCT + CYCLES_LOOSE_SUMS;
}

static int64_t most_loose_pixels(int width, int64_t terms) {
    double cheaper = strip_cycles(width, terms) / loose_pixel_cycles(terms);
    return min_i64((int64_t)cheaper, MAX_LOOSE_PIXELS);
}

static int64_t loose_pixels(int64_t pixels, int64_t unit, int64_t most) {
    return pixels % unit <= most ? pixels % unit : 0;
}

static double panel_cycles(int64_t pixels, int width, int64_t terms, int64_t most_loose) {
    int64_t loose = loose_pixels(pixels, strip_pixels(width), most_loose);
    return (double)ceil_div(pixels - loose, strip_pixels(width)) * strip_cycles(width, terms) +
           (double)loose * loose_pixel_cycles(terms) + CYCLES_STRIP_PANEL;
}

/* In place, each column's weights for a chunk must be one run, in the order of its terms. */
static bool reads_weights_in_place(const conv_view *view, const chunk_size *size) {
    if (view_phases(view) > 1 || view->folded_stride != 0 || (view->adjoint && view->groups > 1))
        return false;
    conv_view phase = view_slice(view, 0);
    return chunks_are_runs(&phase, size);
}

tile_needs strips_needs(const conv_view *view, patch_kind patch) {
    conv_view phase = view_largest_phase(view);
    int64_t pixels[DIMS];
    view_pixels(&phase, pixels);
    int64_t max_terms = dims_volume(pixels) <= FEW_PIXELS ? MAX_CHUNK_TERMS : MAX_TERMS;
    chunk_size size = chunk_size_for(&phase, max_terms);
    bool in_place = reads_weights_in_place(view, &size);
    int64_t terms = chunk_size_terms(&size);
    tile_needs needs = {.patch = patch,
                        .weights = in_place ? WEIGHTS_IN_PLACE : WEIGHTS_PACKED_AHEAD,
                        .max_pixels = MAX_PIXELS,
                        .max_terms = max_terms,
                        .max_patch = MAX_PATCH_ELEMENTS,
                        .max_sums = MAX_SUMS_ELEMENTS,
                        .by_strips = true};
    double least = 0;
    for (int width = MAX_WIDTH; width > 0; width = (int)min_i64(width - 1, MAX_NARROW_WIDTH)) {
        int64_t most_loose = most_loose_pixels(width, terms);
        double cycles = (double)ceil_div(view_product_columns(view), width) *
                        panel_cycles(dims_volume(pixels), width, terms, most_loose);
        if (width == MAX_WIDTH || cycles < least) {
            least = cycles;
            needs.width = width;
            needs.pixel_unit = strip_pixels(width);
            needs.most_loose = most_loose;
        }
    }
    return needs;
}

/* One panel's work. */
typedef struct {
    const real *values;
    const int64_t *byte_offsets; /* Of each term's values. */
    int64_t terms, columns;
    /* Where the columns run out, the last stands for the rest. */
    const real *weights[MAX_WIDTH];
    real bias[MAX_WIDTH];
    lookahead *ahead;

    int64_t strips_end, last_start; /* In pixels. */
    const real *earlier;            /* The sums so far, which count only to resume. */
    bool resume;
    destination to;
    int64_t earlier_pitch, to_pitch; /* Between columns. */
    int64_t later; /* From `to`, where the next panel's results go; 0 if they are cached. */
} panel_job;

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
SPECIALIZED void multiply_step(const real *values, const real *const weights[], int64_t term,
                               int width, register_tile *sums) {
    const int vectors = strip_vectors(width);
    const bool wide = width > vectors;
    const int few = wide ? vectors : width, many = wide ? width : vectors;
    vec shorter[MAX_VECTORS];
    UNROLL
    for (int j = 0; j < few; j++)
        shorter[j] =
            pinned(wide ? vec_load(values + (int64_t)j * LANES) : vec_splat(weights[j][term]));
    UNROLL
    for (int i = 0; i < many; i++) {
        vec longer =
            pinned(wide ? vec_splat(weights[i][term]) : vec_load(values + (int64_t)i * LANES));
        UNROLL
        for (int j = 0; j < few; j++) {
            vec *sum = wide ? &sums->at[i][j] : &sums->at[j][i];
            *sum = fma_in_place(longer, shorter[j], *sum);
        }
    }
}

SPECIALIZED const real *term_values(const real *values, int64_t byte_offset) {
    return (const real *)((const char *)values + byte_offset);
}

SPECIALIZED void multiply_strip(const panel_job *job, const real *const weights[], int64_t pixel,
                                int width, register_tile *sums) {
    const real *values = job->values + pixel;
    __asm__("" : "+r"(values)); /* Or the compiler would add the pixel in the loop instead. */
    UNROLL
    for (int i = 0; i < width * strip_vectors(width); i++)
        sums->at[i % width][i / width] = vec_splat(job->bias[i % width]);
    const int64_t *offsets = job->byte_offsets;
    int64_t term = job->terms;
    while (term % STEPS_PER_FETCH != 0) {
        term--;
        multiply_step(term_values(values, offsets[term]), weights, term, width, sums);
    }
    lookahead *ahead = job->ahead;
    uintptr_t next_line = ahead->current.next;
    for (int64_t turn = 0; turn < term; turn += STEPS_PER_FETCH) {
        UNROLL
        for (int step = 0; step < STEPS_PER_FETCH; step++)
            multiply_step(term_values(values, offsets[turn + step]), weights, turn + step, width,
                          sums);
        next_line = lookahead_fetch(ahead, next_line);
    }
    ahead->current.next = next_line;
}

/* These two take a row for each column, `pitch` apart. */
SPECIALIZED void prefetch_rows(const real *rows, int64_t pitch, int width, bool to_write) {
    UNROLL
    for (int column = 0; column < width; column++, rows += pitch) {
        UNROLL
        for (int i = 0; i < strip_pixels(width); i += LINE_REALS)
            if (to_write)
                prefetch_to_write(rows + i);
            else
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

SPECIALIZED void finish_strip(const panel_job *job, int64_t pixel, int width, register_tile *sums) {
    const int vectors = strip_vectors(width);
    int64_t pitch = job->to_pitch;
    if (job->resume)
        add_rows(job->earlier + pixel, job->earlier_pitch, width, sums);
    if (job->to.addend)
        add_rows(job->to.addend + pixel, pitch, width, sums);
    if (job->to.relu) {
        UNROLL
        for (int i = 0; i < width * vectors; i++)
            sums->at[i / vectors][i % vectors] = vec_relu(sums->at[i / vectors][i % vectors]);
    }
    real *rows = job->to.values + pixel;
    UNROLL
    for (int column = 0; column < width; column++, rows += pitch) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            vec_store(rows + (int64_t)v * LANES, sums->at[column][v]);
    }
}

SPECIALIZED void run_tiles(const panel_job *job, int width) {
    const real *weights[MAX_WIDTH];
    UNROLL
    for (int column = 0; column < width; column++)
        weights[column] = job->weights[column];
    for (int64_t next = 0; next < job->strips_end; next += strip_pixels(width)) {
        int64_t pixel = min_i64(next, job->last_start);
        if (job->later) {
            prefetch_rows(job->to.values + job->later + pixel, job->to_pitch, width, true);
            if (job->to.addend)
                prefetch_rows(job->to.addend + job->later + pixel, job->to_pitch, width, false);
        }
        register_tile sums;
        multiply_strip(job, weights, pixel, width, &sums);
        finish_strip(job, pixel, width, &sums);
    }
}

__attribute__((noinline)) static void run_strips(const panel_job *job, int64_t width) {
    switch (width) {
    case 1:
        run_tiles(job, 1);
        break;
    case 2:
        run_tiles(job, 2);
        break;
    case 3:
        run_tiles(job, 3);
        break;
    case 4:
        run_tiles(job, 4);
        break;
    case 5:
        run_tiles(job, 5);
        break;
    default:
        run_tiles(job, MAX_WIDTH);
    }
}

/* The sum of each vector's lanes. Every round adds neighbours, and packs two vectors into one. */
SPECIALIZED void add_lanes(vec sums[MAX_WIDTH], real totals[MAX_WIDTH + LANES]) {
    int count = MAX_WIDTH;
    UNROLL
    for (int lanes = LANES; lanes > 1; lanes /= 2) {
        UNROLL
        for (int i = 0; i < count; i += 2) {
            vec first = sums[i], second = sums[i + 1 < count ? i + 1 : i];
            sums[i / 2] = vec_mix(vec_even_mixed(first, second) + vec_odd_mixed(first, second));
        }
        count = (count + 1) / 2;
    }
    UNROLL
    for (int i = 0; i < count; i++)
        vec_store(totals + (int64_t)i * LANES, sums[i]);
}

/* One pixel, with vectors along its terms, which `values` holds side by side. */
static void run_loose_pixel(const panel_job *job, int64_t pixel, const real *values) {
    int64_t whole = job->terms / LANES * LANES, left = job->terms - whole;
    vec sums[MAX_WIDTH] = {0};
    for (int64_t term = 0; term < whole; term += LANES) {
        UNROLL
        for (int column = 0; column < MAX_WIDTH; column++)
            sums[column] = vec_fma(vec_load(job->weights[column] + term), vec_load(values + term),
                                   sums[column]);
    }
    if (left > 0) {
        UNROLL
        for (int column = 0; column < MAX_WIDTH; column++)
            sums[column] = vec_fma(vec_load_first(job->weights[column] + whole, left),
                                   vec_load_first(values + whole, left), sums[column]);
    }
    real totals[MAX_WIDTH + LANES];
    add_lanes(sums, totals);
    UNROLL
    for (int column = 0; column < MAX_WIDTH; column++)
        totals[column] += job->bias[column];
    for (int64_t column = 0; job->resume && column < job->columns; column++)
        totals[column] += job->earlier[column * job->earlier_pitch + pixel];
    destination to = job->to;
    if (to.addend || to.relu) {
        for (int64_t column = 0; column < job->columns; column++)
            destination_put(&to, column * job->to_pitch + pixel, totals[column]);
    } else {
        for (int64_t column = 0; column < job->columns; column++)
            to.values[column * job->to_pitch + pixel] = totals[column];
    }
}

static void gather_loose_pixels(const panel_job *job, range pixels, real *to) {
    for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel++, to += MAX_CHUNK_TERMS)
        for (int64_t term = 0; term < job->terms; term++)
            to[term] = term_values(job->values, job->byte_offsets[term])[pixel];
}

static const real *first_weight(const tile_state *tile, const tile_step *step) {
    return tile->packed ? tile->packed + step->place.start + step->part.terms_before
                        : tile->weight + chunk_filter_start(&step->part, &step->phase.filter);
}

static int64_t column_pitch(const tile_state *tile, const tile_step *step) {
    return tile->packed ? step->place.terms : step->phase.filter.column;
}

static void expect_weights(const tile_state *tile, const tile_step *step, int64_t column) {
    int64_t pitch = column_pitch(tile, step), size = sizeof(real);
    lookahead_add_runs(tile->buffers.ahead, first_weight(tile, step) + column * pitch,
                       step->part.terms * size, tile->plan->width, pitch * size);
}

/* Takes the panel's first weight and bias. */
static void take_columns(panel_job *job, const real *weights, int64_t pitch, const real *bias) {
    UNROLL
    for (int i = 0; i < MAX_WIDTH; i++) {
        int64_t column = min_i64(i, job->columns - 1);
        job->weights[i] = weights + column * pitch;
        job->bias[i] = bias ? bias[column] : 0;
    }
}

void strips_multiply(const tile_state *tile, int64_t direct_end) {
    const image_plan *plan = tile->plan;
    const tile_step *step = &tile->step;
    const int64_t unit = plan->pixel_unit, span = patch_span(&plan->patch, step->pixels.size);
    range loose = {span - loose_pixels(span, unit, plan->most_loose), span};

    const real *weights = first_weight(tile, step);
    int64_t weight_pitch = column_pitch(tile, step);
    panel_job job = {.byte_offsets = tile->term_offsets,
                     .terms = step->part.terms,
                     .ahead = tile->buffers.ahead,
                     .strips_end = loose.begin,
                     .resume = !step->first,
                     .earlier_pitch = plan->sums_pitch};
    range columns = image_plan_columns(plan, tile->step.panels);
    for (int64_t column = columns.begin; column < columns.end; column += plan->width) {
        const real *values = patch_of_column(tile, column);
        if (values != job.values) {
            job.values = values;
            gather_loose_pixels(&job, loose, tile->buffers.panel);
        }
        bool direct = column < direct_end;
        real *sums = tile->buffers.sums + (column - columns.begin) * plan->sums_pitch;
        job.columns = min_i64(columns.end - column, plan->width);
        job.earlier = sums;
        job.to_pitch = direct ? step->phase.target.channel : plan->sums_pitch;
        job.to = direct ? destination_at(&step->to, column * job.to_pitch, column)
                        : (destination){.values = sums};
        /* The last strip may overhang the sums, but in the target it overlaps the one before. */
        job.last_start = direct ? span - unit : span;
        const tile_step *then =
            column + plan->width < columns.end || !tile->has_next ? step : &tile->next;
        int64_t next_column =
            then == step ? column + plan->width : then->panels.begin * plan->width;
        if (image_plan_streams_weights(plan))
            expect_weights(tile, then, next_column);
        job.later =
            direct ? then->to.values - step->to.values + (next_column - column) * job.to_pitch : 0;
        take_columns(&job, weights + column * weight_pitch, weight_pitch, job.to.bias);
        run_strips(&job, plan->width);
        for (int64_t pixel = loose.begin; pixel < loose.end; pixel++)
            run_loose_pixel(&job, pixel,
                            tile->buffers.panel + (pixel - loose.begin) * MAX_CHUNK_TERMS);
    }
}

double strips_cycles(const image_plan *plan) {
    int64_t terms = chunk_size_terms(&plan->chunk);
    double per_panel = panel_cycles(plan->span, (int)plan->width, terms, plan->most_loose);
    /* Boxes at the ends are smaller. */
    double full_units = (double)dims_volume(plan->boxes.size) /
                        (double)dims_volume(plan->boxes.step) * (double)plan->slices;
    if (view_tap_count(&plan->largest) >
        plan->patch.dim[DIM_H].planes * plan->patch.dim[DIM_W].planes)
        per_panel *= UNALIGNED_STRIP_SLOWDOWN;
    return full_units * image_plan_depth(plan) / (double)terms * (double)plan->panels * per_panel;
}
