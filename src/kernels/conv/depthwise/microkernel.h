/* The register tiles, which work through the lists of a box for one unit: a vector of channels, or
 * a plane if lanes are `pixels`. */
#ifndef CONVD_KERNELS_CONV_DEPTHWISE_MICROKERNEL_H
#define CONVD_KERNELS_CONV_DEPTHWISE_MICROKERNEL_H

#include "kernels/conv/depthwise/driver.h"
#include "kernels/conv/depthwise/gather.h"

/* For the weight gradient. GCC would copy its sums at each early exit, and take all that it can
 * out of the inner loops, into registers that it doesn't have. */
#if defined(__clang__)
#define REGISTER_TILE __attribute__((noinline))
#else
#define REGISTER_TILE                                                                            \
    __attribute__((noinline, optimize("no-tree-coalesce-vars", "no-tree-pre", "no-tree-loop-im", \
                                      "no-move-loop-invariants")))
#endif

/* What the lists' offsets count from. */
typedef struct {
    const real *source;
    real *result;      /* The weight gradient only reads it. */
    real *weights;     /* For the weight gradient, a vector of sums for each. */
    const vec *biases; /* By a line's channel. */
    const real *addend;
} box_unit;

/* Fills a table with one source channel's weights. Lane i has those that start at `offsets[i]`. */
static inline void gather_filters(const depthwise_plan *plan, real *table, const real *weight,
                                  const int64_t offsets[LANES]) {
    const tap_strides *to = &plan->strides.weight, *from = &plan->form.weight;
    vector_copy copy = {table + to->first, weight + from->first, {{1, 0, 0}}, LANES};
    for (int axis = 0; axis < AXES; axis++)
        copy.loops[1 + axis] =
            (copy_loop){plan->form.axis[axis].taps, to->axis[axis], from->axis[axis]};
    gather_vectors(&copy, offsets);
}

/* What the runs of one block share. */
typedef struct {
    const real *source;
    real *weights;
    int64_t source_pitch, weight_pitch;
    uint32_t lanes;
    bool broadcasts; /* A weight is one value, and not a vector. */
} run_context;

/* Multiplies each source by all that it meets: by the taps, into a block of results, or for the
 * weight gradient by the block, into the taps. A run has too few taps to hide the latency of their
 * sums, so each is then kept in several `parts`. The branches are predicted, and cost next to
 * nothing: they let one tile serve edges and short blocks, with no products for the padding. */
SPECIALIZED void multiply_run(vec block[BLOCK], vec taps[], const run_context *at,
                              const filter_row *row, uint32_t inside, int length, int parts,
                              bool pixels) {
    const real *source = advance(at->source, row->source);
    const load_mask mask = load_mask_of(row->lanes & at->lanes);
    __asm__ volatile("" : "+r"(inside)); /* Or its bits would be parted outside the loop. */
    UNROLL
    for (int i = 0; i < BLOCK + length - 1; i++, source = advance(source, at->source_pitch)) {
        if (__builtin_expect(!(inside & 1U << i), false)) {
            if (inside < 1U << i)
                return;
            continue;
        }
        const vec values = pixels ? vec_load_masked(source, mask) : vec_load(source);
        UNROLL
        for (int tap = length - 1; tap >= 0; tap--) {
            if (i < tap || i - tap >= BLOCK)
                continue;
            vec *result = &block[i - tap], *weight = &taps[parts ? i % parts * length + tap : tap];
            if (parts)
                *weight = fma_in_place(*result, values, *weight);
            else
                *result = fma_in_place(*weight, values, *result);
        }
    }
}

SPECIALIZED void filter_run(vec sums[BLOCK], const run_context *at, const filter_row *row,
                            uint32_t inside, int length, bool pixels) {
    const real *weight = at->weights + row->weight;
    vec weights[MAX_RUN];
    if (pixels && at->broadcasts) {
        UNROLL
        for (int tap = 0; tap < length; tap++, weight = advance(weight, at->weight_pitch))
            weights[tap] = vec_pinned(vec_splat(*weight));
    } else {
        UNROLL
        for (int tap = 0; tap < length; tap++, weight = advance(weight, at->weight_pitch))
            weights[tap] = vec_pinned(vec_load(weight));
    }
    multiply_run(sums, weights, at, row, inside, length, 0, pixels);
}

SPECIALIZED void clear_sums(vec sums[], int count) {
    UNROLL
    for (int i = 0; i < count; i++)
        sums[i] = vec_pinned(vec_zero());
}

SPECIALIZED void correlate_run(vec results[BLOCK], const run_context *at, const filter_row *row,
                               uint32_t inside, int length, bool pixels) {
    enum { MOST_PARTS = 4, ENOUGH_SUMS = 8 };
    const int room = (VEC_REGISTERS - BLOCK - 1 - pixels) / length;
    const int parts = (int)clamp_i64(room, 1, min_i64(ceil_div(ENOUGH_SUMS, length), MOST_PARTS));
    vec sums[2 * MAX_RUN];
    clear_sums(sums, parts * length);
    multiply_run(results, sums, at, row, inside, length, parts, pixels);
    real *total = at->weights + row->weight;
    UNROLL
    for (int tap = 0; tap < length; tap++, total = advance(total, at->weight_pitch)) {
        UNROLL
        for (int part = 1; part < parts; part++)
            sums[tap] += sums[part * length + tap];
        vec_store(total, vec_load(total) + sums[tap]);
    }
}

/* The line has at least one. */
SPECIALIZED void take_rows(vec block[BLOCK], const run_context *at, const result_line *line,
                           uint32_t inside, int length, bool correlates, bool pixels) {
    const filter_row *row = line->rows;
    do {
        if (correlates)
            correlate_run(block, at, row, inside, length, pixels);
        else
            filter_run(block, at, row, inside, length, pixels);
    } while (++row < line->end);
}

SPECIALIZED void take_run(vec block[BLOCK], run_context at, const result_line *line,
                          const tap_run *run, bool correlates, bool pixels) {
    at.source = advance(at.source, run->source);
    at.weights = advance(at.weights, run->weight);
#define OF_LENGTH(length)                                                     \
    case length:                                                              \
        take_rows(block, &at, line, run->inside, length, correlates, pixels); \
        break
    switch (run->length) {
        OF_LENGTH(1);
        OF_LENGTH(2);
        OF_LENGTH(3);
        OF_LENGTH(4);
        OF_LENGTH(5);
        OF_LENGTH(6);
        OF_LENGTH(MAX_RUN);
    default:
        __builtin_unreachable();
    }
#undef OF_LENGTH
}

/* Where a vector holds whole groups, each result meets the sources of its group by moving past
 * them, a lane at a time. That takes far fewer shuffles than moving the sources would. */
SPECIALIZED void rotate_in_groups(vec block[BLOCK], int64_t group) {
    const vec_int lanes = vec_lane_numbers(), within = (vec_int){0} + (lane_int)(group - 1);
    const vec_int next = (lanes & ~within) | ((lanes + 1) & within);
    UNROLL
    for (int i = 0; i < BLOCK; i++)
        block[i] = vec_permute(block[i], next);
}

SPECIALIZED void copy_block(vec to[BLOCK], const vec from[BLOCK]) {
    UNROLL
    for (int i = 0; i < BLOCK; i++)
        to[i] = from[i];
}

SPECIALIZED void add_block(vec to[BLOCK], const vec from[BLOCK]) {
    UNROLL
    for (int i = 0; i < BLOCK; i++)
        to[i] += from[i];
}

SPECIALIZED void sum_block(vec sums[BLOCK], const depthwise_tile *tile, const run_context *at,
                           const result_line *line, const result_block *block, bool pixels) {
    bool has_set_aside = false;
    clear_sums(sums, BLOCK);
    if (line->rows == line->end)
        return;
    for (const tap_run *run = block->runs; run < block->end; run++) {
        take_run(sums, *at, line, run, false, pixels);
        if (__builtin_expect(run->then == THEN_NOTHING, true))
            continue;
        if (!pixels && run->then == THEN_ROTATE) {
            rotate_in_groups(sums, tile->block.reads);
            continue;
        }
        if (has_set_aside)
            add_block(sums, tile->set_aside);
        copy_block(tile->set_aside, sums);
        clear_sums(sums, BLOCK);
        has_set_aside = true;
    }
    if (__builtin_expect(has_set_aside, false))
        add_block(sums, tile->set_aside);
}

/* The results of one block in one line. */
typedef struct {
    int64_t offset, pitch, count, lanes;
} block_place;

SPECIALIZED block_place place_of(const depthwise_tile *tile, const result_line *line,
                                 const result_block *block, bool pixels) {
    return (block_place){line->result + block->result, tile->lists.result_pitch, block->count,
                         pixels && block->lanes < LANES ? block->lanes : line->lanes};
}

SPECIALIZED void store_sums(const vec sums[BLOCK], const vec_epilogue *steps, const box_unit *unit,
                            block_place place, vec bias, bool adds, bool clamps) {
    const vec_epilogue bounds = *steps;
    real *result = unit->result + place.offset;
    const real *addend = adds ? unit->addend + place.offset : NULL;
    UNROLL
    for (int i = 0; i < BLOCK; i++, result = advance(result, place.pitch)) {
        if (__builtin_expect(i == place.count, false))
            return;
        vec value = sums[i] + bias;
        if (adds) {
            value += vec_load_up_to(addend, place.lanes);
            addend = advance(addend, place.pitch);
        }
        vec_store_up_to(result, clamps ? epilogue_clamp(&bounds, value) : value, place.lanes);
    }
}

/* The usual cases get a copy with no branches on lanes or on the epilogue. */
SPECIALIZED void store_block(const vec sums[BLOCK], const vec_epilogue *steps, const box_unit *unit,
                             block_place place, vec bias) {
    const block_place whole = {place.offset, place.pitch, place.count, LANES};
    if (unit->addend)
        store_sums(sums, steps, unit, place, bias, true, true);
    else if (place.lanes < LANES && steps->clamps)
        store_sums(sums, steps, unit, place, bias, false, true);
    else if (place.lanes < LANES)
        store_sums(sums, steps, unit, place, bias, false, false);
    else if (steps->clamps)
        store_sums(sums, steps, unit, whole, bias, false, true);
    else
        store_sums(sums, steps, unit, whole, bias, false, false);
}

/* Turns the sums of two lines into results. Zipping them gives two blocks, and holds the second. */
SPECIALIZED void join_lines(vec sums[BLOCK], vec held[BLOCK], line_kind kind) {
    if (kind == LINE_ADD_PAIRS) {
        UNROLL
        for (int i = 0; i < BLOCK; i++)
            sums[i] = vec_mix(vec_even_mixed(held[i], sums[i]) + vec_odd_mixed(held[i], sums[i]));
    } else if (kind == LINE_ZIP) {
        UNROLL
        for (int i = 0; i < BLOCK; i++) {
            const vec even = held[i];
            held[i] = vec_zip_high(even, sums[i]);
            sums[i] = vec_zip_low(even, sums[i]);
        }
    }
}

SPECIALIZED void filter_block(const depthwise_tile *tile, const box_unit *unit,
                              const run_context *at, const result_line *line,
                              const result_block *block, bool pixels) {
    vec sums[BLOCK];
    sum_block(sums, tile, at, line, block, pixels);
    if (pixels && line->kind == LINE_HELD) {
        copy_block(tile->held, sums);
        return;
    }
    if (pixels)
        join_lines(sums, tile->held, line->kind);
    block_place place = place_of(tile, line, block, pixels);
    for (;; place.offset += LANES, place.lanes -= LANES) {
        store_block(sums, &tile->epilogue, unit, place, unit->biases[pixels ? line->channel : 0]);
        if (!pixels || place.lanes <= LANES)
            return;
        copy_block(sums, tile->held);
    }
}

/* For pairs of taps, each result is doubled. */
SPECIALIZED void load_results(vec results[BLOCK], const box_unit *unit, block_place place,
                              bool whole, bool doubles) {
    const real *from = unit->result + place.offset;
    const load_mask mask = load_mask_of(lane_bits(0, place.lanes));
    UNROLL
    for (int i = 0; i < BLOCK; i++, from = advance(from, place.pitch)) {
        results[i] = __builtin_expect(i >= place.count, false) ? vec_zero()
                     : whole                                   ? vec_load(from)
                                                               : vec_load_masked(from, mask);
        if (doubles)
            results[i] = vec_zip_low(results[i], results[i]);
    }
}

SPECIALIZED void correlate_block(const depthwise_tile *tile, const box_unit *unit,
                                 const run_context *at, const result_line *line,
                                 const result_block *block, bool pixels) {
    if (line->rows == line->end)
        return;
    const block_place place = place_of(tile, line, block, pixels);
    vec results[BLOCK];
    if (pixels && line->kind == LINE_ADD_PAIRS)
        load_results(results, unit, place, false, true);
    else if (place.lanes < LANES)
        load_results(results, unit, place, false, false);
    else
        load_results(results, unit, place, true, false);
    for (const tap_run *run = block->runs; run < block->end; run++) {
        take_run(results, *at, line, run, true, pixels);
        if (!pixels && run->then == THEN_ROTATE)
            rotate_in_groups(results, tile->block.reads);
    }
}

SPECIALIZED void compute_unit(depthwise_tile *tile, const box_unit *unit, bool correlates,
                              bool pixels) {
    const box_lists *lists = &tile->lists;
    const bool prefetches = tile->plan->prefetches;
    run_context at = {unit->source, unit->weights, lists->source_pitch, lists->weight_pitch,
                      .broadcasts = tile->plan->table_vectors == 0};
    for (const result_block *block = lists->blocks; block < lists->blocks_end; block++) {
        at.lanes = (1U << block->lanes) - 1;
        for (const result_line *line = lists->lines; line < lists->lines_end; line++) {
            if (prefetches) {
                prefetch_burst(&tile->source_prefetch);
                prefetch_burst(&tile->result_prefetch);
            }
            if (correlates)
                correlate_block(tile, unit, &at, line, block, pixels);
            else
                filter_block(tile, unit, &at, line, block, pixels);
        }
    }
}

#endif
