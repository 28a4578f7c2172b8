#include "kernels/tuning.h"

const char *const work_names[WORK_KINDS] = {
#define WORK(name, narrow, wide) #name,
#include "kernels/tuning.def"
#undef WORK
};

double work_costs[WORK_KINDS][2] = {
#define WORK(name, narrow, wide) {narrow, wide},
#include "kernels/tuning.def"
#undef WORK
};

double work_cycles(const work_count *counted, int vector_bytes) {
    double cycles = 0;
    for (int kind = 0; kind < WORK_KINDS; kind++)
        cycles += counted->amount[kind] * work_costs[kind][vector_bytes == 64];
    return cycles;
}
