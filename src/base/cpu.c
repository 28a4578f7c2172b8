#include "base/cpu.h"

const char *const isa_names[ISA_COUNT] = {"generic", "neon", "avx2", "avx512"};

bool cpu_supports(isa set) {
#if defined(__x86_64__)
    if (set == ISA_AVX2)
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
               __builtin_cpu_supports("bmi");
    if (set == ISA_AVX512)
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
#elif defined(__aarch64__)
    if (set == ISA_NEON)
        return true;
#endif
    return set == ISA_GENERIC;
}
