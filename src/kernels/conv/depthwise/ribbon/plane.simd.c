#include "kernels/conv/depthwise/ribbon/plane.h"

#include <math.h>

#include "kernels/simd/prefetch.h"
#include "kernels/simd/shuffle.h"

/* From each value to one that is prefetched, which may be in a later plane. */
enum { AHEAD_BYTES = 2048 };

typedef struct {
    vec weights[MAX_RIBBON_TAPS * MAX_RIBBON_TAPS];
    vec bias;
} splat_filter;

/* What a step leaves to the next. */
typedef struct {
    vec columns[MAX_RIBBON_TAPS];
    vec result; /* It still lacks the columns right of the middle. */
} carried;

/* For each column of the filter, the sum over its rows, at the source's own positions. */
SPECIALIZED void sum_columns(vec columns[], const splat_filter *filter, const real *source,
                             int64_t width, const lane_mask masks[], int taps) {
    UNROLL
    for (int row = 0; row < taps; row++, source += width) {
        const vec values = vec_load_kept(source, masks[row]);
        UNROLL
        for (int column = 0; column < taps; column++) {
            const vec weight = filter->weights[row * taps + column];
            columns[column] = row > 0              ? vec_fma(weight, values, columns[column])
                              : column == taps / 2 ? vec_fma(weight, values, filter->bias)
                                                   : weight * values;
        }
    }
}

/* Slides each column's sums to the results that they belong to. Returns those of the step before,
 * which are now complete. */
SPECIALIZED vec slide_columns(carried *last, const vec columns[], const lane_mask masks[],
                              int taps) {
    const int middle = taps / 2;
    vec finished = last->result;
    last->result = columns[middle];
    UNROLL
    for (int away = 1; away <= middle; away++) {
        const int left = middle - away, right = middle + away;
        finished += vec_keep(vec_slide(last->columns[right], columns[right], away), masks[right]);
        last->result +=
            vec_keep(vec_slide(last->columns[left], columns[left], LANES - away), masks[left]);
        last->columns[left] = columns[left];
        last->columns[right] = columns[right];
    }
    return finished;
}

typedef struct {
    real *values;
    const real *addend;
    vec least; /* Zero for a relu, or else -Infinity: that costs less than a branch. */
} ribbon_results;

SPECIALIZED void write_results(const ribbon_results *to, int64_t at, vec sums, int64_t count) {
    if (__builtin_expect(to->addend != NULL, false))
        sums += vec_load_up_to(to->addend + at, count);
    vec_store_up_to(to->values + at, vec_max(to->least, sums), count);
}

SPECIALIZED void run_plane(const ribbon_plane *plane, int taps) {
    splat_filter filter;
    filter.bias = vec_splat(plane->bias);
    UNROLL
    for (int row = 0; row < taps; row++) {
        UNROLL
        for (int column = 0; column < taps; column++)
            filter.weights[row * taps + column] = vec_splat(plane->weights[row * taps + column]);
    }
    const ribbon_results to = {plane->results, plane->addend,
                               vec_splat(plane->relu ? 0 : -INFINITY)};
    const real *source = plane->source;
    const lane_mask *masks = plane->masks;
    const int64_t width = plane->width, pixels = plane->pixels;

    carried last = {0};
    vec columns[MAX_RIBBON_TAPS];
    sum_columns(columns, &filter, source, width, masks, taps);
    slide_columns(&last, columns, masks + taps, taps);
    int64_t at = 0;
    for (; at + LANES < pixels; at += LANES) {
        masks += step_masks(taps);
        __builtin_prefetch(bytes_after(source + at, AHEAD_BYTES), 0, 2);
        prefetch_to_write(bytes_after(to.values + at, AHEAD_BYTES));
        sum_columns(columns, &filter, source + at + LANES, width, masks, taps);
        write_results(&to, at, slide_columns(&last, columns, masks + taps, taps), LANES);
    }
    /* No row goes on past the plane, so its masks drop whatever slides in. */
    write_results(&to, at, slide_columns(&last, columns, masks + step_masks(taps) + taps, taps),
                  pixels - at);
}

void ribbon_plane_run(const ribbon_plane *plane, int64_t taps) {
    if (!FULLY_TUNED) /* No problem gets here, and this spares compiling the rest. */
        return;
    if (taps == 3)
        run_plane(plane, 3);
    else if (taps == 5)
        run_plane(plane, 5);
    else
        run_plane(plane, MAX_RIBBON_TAPS);
}
