/* What the processor can do. */
#ifndef CONVD_BASE_CPU_H
#define CONVD_BASE_CPU_H

#include <stdbool.h>

/* In order of vector width. */
typedef enum { ISA_GENERIC, ISA_NEON, ISA_AVX2, ISA_AVX512, ISA_COUNT } isa;

extern const char *const isa_names[ISA_COUNT];

bool cpu_supports(isa set);

#endif
