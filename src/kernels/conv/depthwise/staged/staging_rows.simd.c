/* Staging where lanes are pixels. A row ends with a vector that overlaps the one before, so only
 * rows shorter than a vector need masks. The zeros that those leave past their end fall on padding,
 * or on a row that is staged later. */
#include "kernels/conv/depthwise/staged/staging.h"
#include "kernels/simd/shuffle.h"

SPECIALIZED void copy_row(real *to, const real *from, int64_t count) {
    if (count < LANES) {
        vec_store(to, vec_load_first(from, count));
        return;
    }
    for (int64_t i = 0; i < count - LANES; i += LANES)
        vec_store(to + i, vec_load(from + i));
    vec_store(to + count - LANES, vec_load(from + count - LANES));
}

SPECIALIZED void copy_alternate_values(real *to, const real *from, int64_t count) {
    if (count <= LANES) {
        int64_t reach = 2 * count - 1;
        vec low = vec_load_first(from, min_i64(reach, LANES));
        vec high = reach > LANES ? vec_load_first(from + LANES, reach - LANES) : vec_zero();
        vec_store(to, vec_even(low, high));
        return;
    }
    for (int64_t i = 0; i < count - LANES; i += LANES)
        vec_store(to + i, vec_even(vec_load(from + 2 * i), vec_load(from + 2 * i + LANES)));
    const real *last = from + 2 * (count - LANES) - 1;
    vec_store(to + count - LANES, vec_odd(vec_load(last), vec_load(last + LANES)));
}

void stage_rows(real *staged, const box_side *side, const real *tensor, int64_t step) {
    const box_span *span = side->spans, *end = span + side->count;
    if (step == 1) {
        for (; span < end; span++)
            copy_row(staged + span->staged, tensor + span->tensor, span->count);
    } else if (step == 2) {
        for (; span < end; span++)
            copy_alternate_values(staged + span->staged, tensor + span->tensor, span->count);
    } else {
        for (; span < end; span++)
            for (int64_t i = 0; i < span->count; i++)
                staged[span->staged + i] = tensor[span->tensor + i * step];
    }
}

SPECIALIZED void emit_row(const result_target *target, const real *staged, box_span span) {
    const real *from = staged + span.staged;
    if (span.count < LANES) {
        emit_vector(target, span.tensor, vec_load(from), span.count);
        return;
    }
    int64_t last = span.count - LANES;
    for (int64_t i = 0; i < last; i += LANES)
        emit_vector(target, span.tensor + i, vec_load(from + i), LANES);
    emit_vector(target, span.tensor + last, vec_load(from + last), LANES);
}

/* Weaves the two phases of a row together. */
SPECIALIZED void emit_row_pair(const result_target *target, const real *staged, box_span even,
                               box_span odd) {
    int64_t count = even.count + odd.count;
    for (int64_t i = 0; i < count; i += 2 * LANES) {
        vec evens = vec_load(staged + even.staged + i / 2);
        vec odds = vec_load(staged + odd.staged + i / 2);
        emit_vector(target, even.tensor + i, vec_zip_low(evens, odds), min_i64(count - i, LANES));
        if (i + LANES < count)
            emit_vector(target, even.tensor + i + LANES, vec_zip_high(evens, odds),
                        min_i64(count - i - LANES, LANES));
    }
}

static void emit_scattered_row(const result_target *target, const real *staged, box_span span,
                               int64_t step) {
    for (int64_t i = 0, at = span.tensor; i < span.count; i++, at += step) {
        real sum = staged[span.staged + i];
        if (target->addend)
            sum += target->addend[at];
        target->values[at] = target->relu && sum < 0 ? 0 : sum;
    }
}

static bool are_woven(box_span even, box_span odd) {
    return odd.tensor == even.tensor + 1 &&
           (odd.count == even.count || odd.count == even.count - 1);
}

void emit_rows(const result_target *target, const box_side *side, int64_t step) {
    const result_target to = *target; /* A copy that the stores can't change. */
    const real *staged = side->staged;
    for (const box_span *span = side->spans, *end = span + side->count; span < end; span++) {
        if (step == 1) {
            emit_row(&to, staged, *span);
        } else if (step == 2 && span + 1 < end && are_woven(span[0], span[1])) {
            emit_row_pair(&to, staged, span[0], span[1]);
            span++;
        } else {
            emit_scattered_row(&to, staged, *span, step);
        }
    }
}
