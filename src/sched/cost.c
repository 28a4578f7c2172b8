#include "sched/cost.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

/* Fixed costs weigh more in a small job, so each doubling of size is measured apart. */
static uint64_t key_of(job_cost cost) {
    return (cost.kind + (uint64_t)ilogb(cost.seconds)) * UINT64_C(0x9E3779B97F4A7C15);
}

static size_t slot_of(uint64_t key) {
    return (key >> 32) % HISTORY_SLOTS;
}

static int compare_factors(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The lower median forgets at once a first job that had to pack its weights. */
void cost_history_add(cost_history *history, job_cost cost, double measured) {
    uint64_t key = key_of(cost);
    cost_record *record = &history->records[slot_of(key)];
    if (record->key != key)
        *record = (cost_record){.key = key};
    record->factors[record->count++ % HISTORY_SAMPLES] = measured / cost.seconds;
    size_t count = min_size(record->count, HISTORY_SAMPLES);
    double sorted[HISTORY_SAMPLES];
    memcpy(sorted, record->factors, sizeof sorted);
    qsort(sorted, count, sizeof *sorted, compare_factors);
    record->median = sorted[(count - 1) / 2];
}

double cost_history_expect(const cost_history *history, job_cost cost) {
    uint64_t key = key_of(cost);
    const cost_record *record = &history->records[slot_of(key)];
    return cost.seconds * (record->key == key && record->count > 0 ? record->median : 1);
}
