#include "kernels/conv/depthwise/gather.h"

#include "kernels/simd/prefetch.h"

/* One load that a vector is made from. */
typedef struct {
    int64_t offset;
    load_mask read;
    lane_mask taken; /* The lanes of the result that it supplies. */
} gather_load;

typedef struct {
    int count;
    gather_load loads[LANES];
    vec_int index;
} gather_pattern;

typedef enum { PERMUTED, ADJACENT, ALTERNATE } lane_order;

SPECIALIZED vec load_part(const real *from, const gather_load *load) {
    return vec_load_masked(bytes_after(from, load->offset * (int64_t)sizeof(real)), load->read);
}

SPECIALIZED vec gather_vector(const real *from, const gather_pattern *pattern, int count,
                              lane_order order) {
    const gather_load *loads = pattern->loads;
    if (order == ADJACENT)
        return load_part(from, loads);
    if (order == ALTERNATE)
        return vec_even(load_part(from, loads), load_part(from, loads + 1));
    vec_int value = {0};
#pragma GCC unroll 3
    for (int i = 0; i < count; i++)
        value |= (vec_int)vec_keep(vec_permute(load_part(from, loads + i), pattern->index),
                                   loads[i].taken);
    return (vec)value;
}

SPECIALIZED void run_loops(const vector_copy *copy, const gather_pattern *given, int count,
                           lane_order order) {
    /* Copies, which no store can change. */
    gather_pattern pattern;
    pattern.index = given->index;
    pattern.loads[0] = given->loads[0];
    count = count < LANES ? count : LANES; /* Which the compiler can't tell. */
#pragma GCC unroll 3
    for (int i = 1; i < count; i++)
        pattern.loads[i] = given->loads[i];
    const copy_loop *loops = copy->loops, outer = loops[2], inner = loops[3];
    const int64_t lanes = copy->lanes;
    for (int64_t a = 0; a < loops[0].count; a++) {
        for (int64_t b = 0; b < loops[1].count; b++) {
            real *to = copy->to + a * loops[0].to + b * loops[1].to;
            const real *from = copy->from + a * loops[0].from + b * loops[1].from;
            for (int64_t c = 0; c < outer.count; c++, to += outer.to, from += outer.from)
                for (int64_t d = 0; d < inner.count; d++)
                    vec_store_up_to(to + d * inner.to,
                                    gather_vector(from + d * inner.from, &pattern, count, order),
                                    lanes);
        }
    }
}

void gather_vectors(const vector_copy *copy, const int64_t offsets[LANES]) {
    gather_pattern pattern;
    pattern.loads[0] = (gather_load){0};
    lane_int places[LANES] = {0}, owners[LANES];
    uint32_t read[LANES] = {0};
    pattern.count = 0;
    for (int lane = 0; lane < LANES; lane++) {
        owners[lane] = -1;
        if (offsets[lane] < 0)
            continue;
        int load = 0;
        while (load < pattern.count &&
               (uint64_t)(offsets[lane] - pattern.loads[load].offset) >= LANES)
            load++;
        if (load == pattern.count)
            pattern.loads[pattern.count++].offset = offsets[lane];
        places[lane] = (lane_int)(offsets[lane] - pattern.loads[load].offset);
        owners[lane] = load;
        read[load] |= 1U << places[lane];
    }
    vec_int owner;
    memcpy(&owner, owners, sizeof owner);
    memcpy(&pattern.index, places, sizeof places);
    for (int i = 0; i < pattern.count; i++) {
        pattern.loads[i].read = load_mask_of(read[i]);
        pattern.loads[i].taken = lanes_where(owner == i);
    }
    if (pattern.count == 2)
        run_loops(copy, &pattern, 2, PERMUTED);
    else if (pattern.count == 3)
        run_loops(copy, &pattern, 3, PERMUTED);
    else
        run_loops(copy, &pattern, pattern.count, PERMUTED);
}

void gather_strided(const vector_copy *copy, int64_t start, int64_t step, range kept) {
    gather_pattern pattern;
    pattern.index = vec_lane_numbers();
    if (step == 1 || range_size(kept) == 0) {
        pattern.loads[0] =
            (gather_load){start, .read = load_mask_of(lane_bits(kept.begin, kept.end))};
        run_loops(copy, &pattern, 1, ADJACENT);
    } else if (step == 2) {
        for (int64_t i = 0, lane = 0; i < 2; i++, lane += LANES) {
            const uint32_t read = lane_bits(2 * kept.begin - lane, 2 * kept.end - 1 - lane);
            pattern.loads[i] = (gather_load){start + lane, .read = load_mask_of(read)};
        }
        run_loops(copy, &pattern, 2, ALTERNATE);
    } else {
        int64_t offsets[LANES];
        for (int lane = 0; lane < LANES; lane++)
            offsets[lane] = lane >= kept.begin && lane < kept.end ? start + lane * step : -1;
        gather_vectors(copy, offsets);
    }
}

/* The same copy for several vectors of each row. A short loop over them goes outside the rows. */
static vector_copy widened(const vector_copy *rows, int64_t x, copy_loop columns) {
    enum { LONG_LOOP = 6 };
    const copy_loop *loops = rows->loops;
    const bool inside = columns.count >= min_i64(loops[3].count, LONG_LOOP);
    return (vector_copy){
        rows->to + x,
        rows->from,
        {loops[1], loops[2], inside ? loops[3] : columns, inside ? columns : loops[3]},
        LANES};
}

void gather_rows(const vector_copy *rows, int64_t vectors, int64_t start, int64_t step,
                 int64_t size, int64_t stride) {
    const range kept = steps_inside(start, step, vectors * LANES, size);
    const int64_t apart = min_i64(step, size) * stride;
    for (int64_t x = 0, count = 1; x < vectors * LANES; x += count * LANES) {
        const int64_t begin = clamp_i64(kept.begin - x, 0, LANES);
        const int64_t end = clamp_i64(kept.end - x, begin, LANES);
        const int64_t first = begin < end ? (start + (x + begin) * step) * stride : 0;
        count = end - begin == LANES ? (kept.end - x) / LANES : 1;
        const vector_copy copy = widened(rows, x, (copy_loop){count, LANES, LANES * apart});
        gather_strided(&copy, first - begin * apart, apart, (range){begin, end});
    }
}

/* The pattern of lanes repeats after one vector of each phase and channel. */
void interleave_rows(const vector_copy *rows, int64_t width, row_parts phases, row_parts channels) {
    const int64_t values = width * channels.count, period = phases.count * channels.count * LANES;
    int64_t channel = 0, phase = 0, position = 0;
    for (int64_t x = 0; x < min_i64(period, values); x += LANES) {
        int64_t offsets[LANES];
        for (int lane = 0; lane < LANES; lane++) {
            offsets[lane] = channel * channels.pitch + phase * phases.pitch + position;
            if (!step_within(&channel, (range){0, channels.count}) &&
                !step_within(&phase, (range){0, phases.count}))
                position++;
        }
        const int64_t whole = ceil_div(values - x - (LANES - 1), period);
        vector_copy copy = widened(rows, x, (copy_loop){whole, period, LANES});
        if (whole > 0)
            gather_vectors(&copy, offsets);
        if (x + whole * period >= values)
            continue;
        copy = widened(rows, x + whole * period, (copy_loop){1, 0, 0});
        copy.from += whole * LANES;
        copy.lanes = values - x - whole * period;
        gather_vectors(&copy, offsets);
    }
}

static void scatter_row(real *to, const real *from, int64_t width, row_parts phases,
                        int64_t stride) {
    for (int64_t phase = 0; phase < phases.count; phase++)
        for (int64_t x = phase, i = phase * phases.pitch; x < width; x += phases.count)
            to[x * stride] = from[i++];
}

void scatter_rows(const vector_copy *rows, int64_t width, row_parts phases, int64_t stride) {
    const copy_loop planes = rows->loops[1], slices = rows->loops[2], lines = rows->loops[3];
    for (int64_t z = 0; z < slices.count; z++)
        for (int64_t y = 0; y < lines.count; y++)
            for (int64_t i = 0; i < planes.count; i++)
                scatter_row(rows->to + z * slices.to + y * lines.to + i * planes.to,
                            rows->from + z * slices.from + y * lines.from + i * planes.from, width,
                            phases, stride);
}
