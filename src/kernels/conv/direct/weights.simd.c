#include "kernels/conv/direct/weights.h"

#include "kernels/conv/direct/panel.h"
#include "kernels/simd/shuffle.h"

/* About 30 microseconds of packing. */
enum { TILE_ELEMENTS = 1 << 16 };
enum { GATHERED_TERMS = 8, GATHERED_COLUMNS = 64 };

static int64_t filter_terms(const conv_view *view) {
    return view->channels * view_tap_count(view);
}

size_t weights_bytes(const image_plan *plan) {
    if (plan->weights == WEIGHTS_IN_PLACE)
        return 0;
    return size_mul((size_t)plan->weight_count, sizeof(real));
}

packed_slice weights_of_slice(const image_plan *plan, int64_t slice, const conv_view *phase) {
    int64_t group = slice / (plan->slices / plan->view.groups);
    int64_t terms_before = group * filter_terms(&plan->view) + phase->taps_before * phase->channels;
    return (packed_slice){.start = terms_before * plan->panels * plan->width,
                          .terms = filter_terms(phase)};
}

/* A tile packs a block of panels in a few slices. */
typedef struct {
    const image_plan *plan;
    const real *weight;
    real *packed;
    int64_t tile_panels, tile_slices, blocks;
} pack_job;

/* One chunk of a slice. */
typedef struct {
    const real *from;
    const int64_t *offsets;
    int64_t terms;
    real *to;      /* The chunk's place in the first panel or run. */
    int64_t pitch; /* The terms of the whole slice. */
} chunk_weights;

static void pack_panels(const image_plan *plan, chunk_weights part, range columns) {
    int64_t width = plan->width, stride = plan->view.filter.column;
    for (int64_t column = columns.begin; column < columns.end; column += width) {
        panel_map map = {part.offsets, part.terms, min_i64(columns.end - column, width), stride,
                         width};
        panel_gather(&map, part.from + view_filter_column(&plan->view, column),
                     part.to + column * part.pitch);
    }
}

/* For at least LANES terms of at least LANES columns that are adjacent in the filter. The last
 * block along each side overlaps the one before. */
static void transpose_runs(chunk_weights part, range columns) {
    for (int64_t term = 0; term < part.terms; term += LANES) {
        term = min_i64(term, part.terms - LANES);
        for (int64_t column = columns.begin; column < columns.end; column += LANES) {
            column = min_i64(column, columns.end - LANES);
            vec block[LANES];
            UNROLL
            for (int i = 0; i < LANES; i++)
                block[i] = vec_load(part.from + part.offsets[term + i] + column);
            vec_transpose(block);
            UNROLL
            for (int i = 0; i < LANES; i++)
                vec_store(part.to + (column + i) * part.pitch + term, block[i]);
        }
    }
}

/* A few terms of a few columns at a time, since either may lie far apart in the filter. */
static void gather_runs(const conv_view *view, chunk_weights part, range columns) {
    int64_t offsets[GATHERED_COLUMNS];
    for (int64_t i = 0; i < range_size(columns); i++)
        offsets[i] = view_filter_column(view, columns.begin + i);
    for (int64_t first = 0; first < part.terms; first += GATHERED_TERMS) {
        const real *terms[GATHERED_TERMS];
        first = max_i64(min_i64(first, part.terms - GATHERED_TERMS), 0);
        int64_t count = min_i64(part.terms, GATHERED_TERMS);
        UNROLL
        for (int term = 0; term < GATHERED_TERMS; term++)
            terms[term] = part.from + part.offsets[min_i64(first + term, part.terms - 1)];
        real *to = part.to + columns.begin * part.pitch + first;
        for (int64_t i = 0; i < range_size(columns); i++, to += part.pitch) {
            UNROLL
            for (int term = 0; term < GATHERED_TERMS; term++)
                if (term < count)
                    to[term] = terms[term][offsets[i]];
        }
    }
}

static void pack_runs(const conv_view *view, chunk_weights part, range columns) {
    if (view_columns_adjacent(view) && min_i64(part.terms, range_size(columns)) >= LANES) {
        transpose_runs(part, columns);
        return;
    }
    for (int64_t first = columns.begin; first < columns.end; first += GATHERED_COLUMNS)
        gather_runs(view, part, (range){first, min_i64(first + GATHERED_COLUMNS, columns.end)});
}

static void pack_slice(const pack_job *job, int64_t slice, range panels) {
    const image_plan *plan = job->plan;
    conv_view phase = view_slice(&plan->view, slice);
    packed_slice place = weights_of_slice(plan, slice, &phase);
    range columns = image_plan_columns(plan, panels);
    int64_t chunks = chunk_count(&phase, &plan->chunk), offsets[MAX_CHUNK_TERMS];
    for (int64_t index = 0; index < chunks; index++) {
        chunk part = chunk_at(&phase, &plan->chunk, index);
        chunk_weights weights = {
            .from = job->weight + chunk_filter_offsets(&part, &phase.filter, offsets),
            .offsets = offsets,
            .terms = part.terms,
            .to =
                job->packed + place.start + part.terms_before * (plan->by_strips ? 1 : plan->width),
            .pitch = place.terms};
        if (plan->by_strips)
            pack_runs(&plan->view, weights, columns);
        else
            pack_panels(plan, weights, columns);
    }
}

static void pack_tile(const void *context, int64_t tile, int seat) {
    (void)seat;
    const pack_job *job = context;
    range panels = range_piece(tile % job->blocks, job->tile_panels, job->plan->panels);
    range slices = range_piece(tile / job->blocks, job->tile_slices, job->plan->slices);
    for (int64_t slice = slices.begin; slice < slices.end; slice++)
        pack_slice(job, slice, panels);
}

void weights_pack(const image_plan *plan, const real *weight, real *packed, team *crew) {
    int64_t fitting = max_i64(TILE_ELEMENTS / (filter_terms(&plan->largest) * plan->width), 1);
    pack_job job = {.plan = plan,
                    .weight = weight,
                    .tile_panels = even_piece(plan->panels, fitting, 1),
                    .tile_slices = max_i64(fitting / plan->panels, 1)};
    job.packed = packed;
    job.blocks = ceil_div(plan->panels, job.tile_panels);
    parallel_for(crew, job.blocks * ceil_div(plan->slices, job.tile_slices), pack_tile, &job);
}

double weights_pack_cycles(const image_plan *plan) {
    double values = (double)weights_bytes(plan) / sizeof(real);
    if (plan->by_strips)
        return values * (view_columns_adjacent(&plan->view) ? CYCLES_PACKED_RUN * PER_LANE
                                                            : CYCLES_PACKED_RUN_VALUE);
    const filter_view *filter = &plan->largest.filter;
    int64_t last_tap_stride = plan->view.adjoint ? 0 : filter->dim[DIM_W];
    bool by_vectors = filter->column == 1 || filter->channel == 1 || last_tap_stride == 1;
    return values * (by_vectors ? CYCLES_PACKED * PER_LANE : CYCLES_PACKED_VALUE);
}
