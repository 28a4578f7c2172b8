#include "kernels/conv/direct/tap_pairs.h"

typedef struct {
    bool forward;
    range band;
    const pair_list *list;
    int64_t count;
} pair_search;

/* `length` outputs in a row from `output`, and every `stride`th input from `input`. */
static void list_row(pair_search *search, int64_t output, int64_t input, int64_t stride,
                     int64_t length) {
    const pair_list *list = search->list;
    for (int64_t i = 0; i < length; i++) {
        const int64_t met = input + i * stride;
        const int64_t target = search->forward ? output + i : met;
        if (target < search->band.begin || target >= search->band.end)
            continue;
        list->sources[search->count] = (search->forward ? met : output + i) * list->source_pitch;
        list->targets[search->count++] = (target - search->band.begin) * list->target_pitch;
    }
}

int64_t tap_pairs_list(const conv_problem *problem, int64_t tap, range band,
                       const pair_list *list) {
    const window_axis *d = &problem->axis[AXIS_D], *h = &problem->axis[AXIS_H],
                      *w = &problem->axis[AXIS_W];
    const image_point at = image_point_at(tap, 1, (int64_t[]){d->kernel, h->kernel, w->kernel});
    const range slices = window_outputs(d, at.at[AXIS_D]), rows = window_outputs(h, at.at[AXIS_H]),
                columns = window_outputs(w, at.at[AXIS_W]);
    pair_search search = {problem->pass == PASS_FORWARD, band, list, 0};
    const int64_t pixels =
        search.forward ? conv_output_pixels(problem) : conv_input_pixels(problem);
    for (int64_t item = band.begin / pixels; item * pixels < band.end; item++) {
        for (int64_t z = slices.begin; z < slices.end; z++) {
            const int64_t slice = item * d->in + window_position(d, z, at.at[AXIS_D]);
            for (int64_t y = rows.begin; y < rows.end; y++) {
                const int64_t row = slice * h->in + window_position(h, y, at.at[AXIS_H]);
                list_row(&search, ((item * d->out + z) * h->out + y) * w->out + columns.begin,
                         row * w->in + window_position(w, columns.begin, at.at[AXIS_W]), w->stride,
                         range_size(columns));
            }
        }
    }
    return search.count;
}

double tap_pairs_count(const conv_problem *problem) {
    double pairs = (double)problem->batch;
    for (const window_axis *axis = problem->axis; axis < problem->axis + AXES; axis++) {
        int64_t along = 0;
        for (int64_t tap = 0; tap < axis->kernel; tap++)
            along += range_size(window_outputs(axis, tap));
        pairs *= (double)along;
    }
    return pairs;
}
