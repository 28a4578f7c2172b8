/* Medians of any size, in nearly constant time each.
 *
 * A block of the input is sorted once, so that each value has a rank. A window then slides through
 * it, with a count of its ranks that lie below a pivot. The next median is near the last, so the
 * pivot moves only a little, by 64 ranks at a time, whose places are tested together. */
#ifndef CONVD_KERNELS_FILTER_RANKS_H
#define CONVD_KERNELS_FILTER_RANKS_H

#include "kernels/filter/rows.h"
#include "kernels/geometry.h"

enum { PIVOT_STEP = 64, RUN_PLACES = 16, NO_RANK = INT32_MAX };

/* Some of RUN_PLACES places in a row, from a window's first place. */
typedef struct {
    int32_t offset;
    uint32_t mask;
} place_run;

typedef struct {
    place_run *runs;
    int64_t count;
} place_set;

/* A place is an offset in a block, whose rows and slices are a power of two apart. */
typedef struct {
    int64_t pitch[AXES];
    int64_t span[AXES];
    int axis;     /* That it slides along. */
    int64_t step; /* The places that it moves by. */
    int64_t taps;
    place_set whole, entering, leaving; /* The last two count from where it was. */
    const uint8_t *holds; /* For each place up to `length`; NULL if the window is a full box. */
    int64_t length;
} rank_window;

/* One line of windows. */
struct rank_block {
    const rank_window *window;
    const int32_t *ranks;  /* By place, with NO_RANK for what is absent, and a run to spare. */
    const int32_t *places; /* By rank, up to a whole PIVOT_STEP with NO_RANK. */
    bool is_partial;       /* Something is absent. */
    int32_t numbers;       /* The ranks from here on are NaN's; NO_RANK if there is none. */
    int64_t first, count;
    int32_t *pivot;   /* Where the last line began. */
    int32_t *medians; /* Their places, or NO_RANK for NaN. */
    int64_t median_step;
};

#endif
