#include "kernels/conv/direct/weights.h"

#include "kernels/conv/direct/panel.h"

/* About 30 microseconds of packing. */
enum { TILE_ELEMENTS = 1 << 16 };

static int64_t filter_terms(const conv_view *view) {
    return view->channels * view_tap_count(view);
}

size_t weights_bytes(const image_plan *plan) {
    int64_t columns = plan->view.groups * plan->panels * plan->width;
    return size_mul((size_t)count_mul(columns, filter_terms(&plan->view)), sizeof(real));
}

packed_slice weights_of_slice(const image_plan *plan, int64_t slice, const conv_view *phase) {
    int64_t group = slice / (plan->slices / plan->view.groups);
    int64_t terms_before = group * filter_terms(&plan->view) + phase->taps_before * phase->channels;
    return (packed_slice){.start = terms_before * plan->panels * plan->width,
                          .panel_stride = filter_terms(phase) * plan->width};
}

/* A tile packs a block of panels in a few slices. */
typedef struct {
    const image_plan *plan;
    const real *weight;
    real *packed;
    int64_t tile_panels, tile_slices, blocks;
} pack_job;

static void gather_folded(panel_map map, const conv_view *view, int64_t first, const real *weight,
                          real *panel) {
    int64_t taps = view->folded.kernel, column = first / taps, tap = first % taps;
    for (int64_t i = 0; i < map.width; i++) {
        if (i < map.columns) {
            const real *from = weight + column * map.column_stride + tap * view->filter.dim[DIM_W];
#pragma GCC unroll 4
            for (int64_t row = 0; row < map.rows; row++)
                panel[row * map.width + i] = from[map.row_offsets[row]];
        } else {
            for (int64_t row = 0; row < map.rows; row++)
                panel[row * map.width + i] = 0;
        }
        if (++tap == taps) {
            tap = 0;
            column++;
        }
    }
}

static void pack_slice(const pack_job *job, int64_t slice, range panels) {
    const image_plan *plan = job->plan;
    conv_view phase = view_slice(&plan->view, slice);
    packed_slice place = weights_of_slice(plan, slice, &phase);
    int64_t chunks = chunk_count(&phase, &plan->chunk), offsets[MAX_CHUNK_TERMS];
    for (int64_t index = 0; index < chunks; index++) {
        chunk part = chunk_at(&phase, &plan->chunk, index);
        const real *from = job->weight + chunk_filter_offsets(&part, &phase.filter, offsets);
        real *to = job->packed + place.start + part.terms_before * plan->width;
        for (int64_t panel = panels.begin; panel < panels.end; panel++) {
            range columns = range_piece(panel, plan->width, view_product_columns(&phase));
            panel_map map = {offsets, part.terms, range_size(columns), phase.filter.column,
                             plan->width};
            if (phase.folded.kernel > 1)
                gather_folded(map, &plan->view, columns.begin, from,
                              to + panel * place.panel_stride);
            else
                panel_gather(&map, from + columns.begin * phase.filter.column,
                             to + panel * place.panel_stride);
        }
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
    team_run(crew, job.blocks * ceil_div(plan->slices, job.tile_slices), pack_tile, &job);
}

double weights_pack_cycles(const image_plan *plan) {
    const filter_view *filter = &plan->largest.filter;
    int64_t last_tap_stride = plan->view.adjoint ? 0 : filter->dim[DIM_W];
    bool by_vectors = plan->view.folded.kernel == 1 &&
                      (filter->column == 1 || filter->channel == 1 || last_tap_stride == 1);
    double values = (double)weights_bytes(plan) / sizeof(real);
    return values *
           (by_vectors ? CYCLES_PACKED / (double)min_i64(plan->width, LANES) : CYCLES_PACKED_VALUE);
}
