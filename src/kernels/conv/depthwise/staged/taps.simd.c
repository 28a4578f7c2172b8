#include "kernels/conv/depthwise/staged/taps.h"

typedef struct {
    const staged_plan *plan;
    const tap_list *list;
    int64_t runs, terms; /* Listed so far. */
    int64_t phase[AXES];
    int64_t period, pieces; /* Each series of taps `period` apart is cut into `pieces` runs. */
} lister;

tap_list tap_list_take(arena *from, const staged_plan *plan) {
    size_t terms = (size_t)plan->stencil.terms, phases = (size_t)plan->stencil.phases;
    tap_list list;
    list.runs = arena_take(from, terms * sizeof *list.runs);
    list.terms = arena_take(from, terms * sizeof *list.terms);
    list.phases = arena_take(from, phases * sizeof *list.phases);
    return list;
}

static bool in_phase(const stencil_axis *axis, int64_t tap, int64_t phase) {
    return axis->spread == 1 || (phase + tap * axis->dilation - axis->pad) % axis->spread == 0;
}

static int64_t staged_offset(const staged_plan *plan, int index, int64_t tap) {
    const stencil_axis *axis = &plan->stencil.axis[index];
    const staged_axis *staged = &plan->source.axis[index];
    int64_t segment = tap % staged->segments;
    int64_t position = (tap_source(axis, tap) - tap_source(axis, segment)) / axis->step;
    return segment * staged->segment_pitch + position * staged->pitch;
}

static void add_term(lister *to, int64_t read, const int64_t tap[AXES]) {
    const stencil *form = &to->plan->stencil;
    tap_term term = {.weight = read * form->weight_read, .index = read};
    for (int axis = 0; axis < AXES; axis++) {
        int64_t index = filter_tap(form, axis, tap[axis]);
        term.weight += index * form->weight_axis[axis];
        term.index = term.index * form->axis[axis].taps + index;
    }
    to->list->terms[to->terms++] = term;
}

/* Adds the run that starts at this tap, in each source channel. */
static void add_run(lister *to, const int64_t first[AXES], int64_t length) {
    const staged_plan *plan = to->plan;
    int64_t source = 0;
    for (int axis = 0; axis < AXES; axis++)
        source += staged_offset(plan, axis, first[axis]);
    for (int64_t read = 0; read < plan->stencil.reads; read++) {
        to->list->runs[to->runs++] = (int32_t)(source + read * plan->source.size);
        int64_t tap[AXES] = {first[AXIS_D], first[AXIS_H], first[AXIS_W]};
        for (int64_t i = 0; i < length; i++, tap[plan->slide] += to->period)
            add_term(to, read, tap);
    }
}

static int64_t series_taps(const lister *to, int64_t first) {
    return ceil_div(to->plan->stencil.axis[to->plan->slide].taps - first, to->period);
}

/* Of the runs in the series that starts at this tap, adds those with this length. */
static void add_series(lister *to, const int64_t first[AXES], int64_t wanted) {
    int slide = to->plan->slide;
    int64_t tap[AXES] = {first[AXIS_D], first[AXIS_H], first[AXIS_W]};
    int64_t left = series_taps(to, first[slide]);
    for (int64_t pieces = to->pieces; left > 0; pieces--) {
        int64_t length = ceil_div(left, pieces);
        if (length == wanted)
            add_run(to, tap, length);
        tap[slide] += length * to->period;
        left -= length;
    }
}

/* Returns the end of the list. */
static const int32_t *add_runs(lister *to, int64_t length) {
    const stencil_axis *axis = to->plan->stencil.axis;
    int64_t ends[AXES], tap[AXES];
    for (int i = 0; i < AXES; i++)
        ends[i] = i == to->plan->slide ? to->period : axis[i].taps;
    for (tap[AXIS_D] = 0; tap[AXIS_D] < ends[AXIS_D]; tap[AXIS_D]++)
        for (tap[AXIS_H] = 0; tap[AXIS_H] < ends[AXIS_H]; tap[AXIS_H]++)
            for (tap[AXIS_W] = 0; tap[AXIS_W] < ends[AXIS_W]; tap[AXIS_W]++)
                if (in_phase(&axis[AXIS_D], tap[AXIS_D], to->phase[AXIS_D]) &&
                    in_phase(&axis[AXIS_H], tap[AXIS_H], to->phase[AXIS_H]) &&
                    in_phase(&axis[AXIS_W], tap[AXIS_W], to->phase[AXIS_W]))
                    add_series(to, tap, length);
    return to->list->runs + to->runs;
}

/* Series differ by one tap at most, and a phase's first is its longest. */
static tap_phase add_phase(lister *to, int64_t index) {
    const stencil_axis *axis = to->plan->stencil.axis;
    for (int i = AXES - 1; i >= 0; i--) {
        to->phase[i] = index % axis[i].spread;
        index /= axis[i].spread;
    }
    int slide = to->plan->slide;
    int64_t first = 0;
    while (first < to->period - 1 && !in_phase(&axis[slide], first, to->phase[slide]))
        first++;
    to->pieces = ceil_div(series_taps(to, first), MAX_RUN);
    tap_phase phase = {.long_runs = to->list->runs + to->runs,
                       .first_term = to->terms,
                       .length = (int)ceil_div(series_taps(to, first), to->pieces)};
    phase.short_runs = add_runs(to, phase.length);
    phase.end = add_runs(to, phase.length - 1);
    return phase;
}

void tap_list_fill(const tap_list *list, const staged_plan *plan) {
    lister to = {.plan = plan, .list = list, .period = run_period(plan)};
    for (int64_t phase = 0; phase < plan->stencil.phases; phase++)
        list->phases[phase] = add_phase(&to, phase);
}
