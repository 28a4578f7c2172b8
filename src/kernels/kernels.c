#include "kernels/kernels.h"

#include "kernels/blas.h"
#include "kernels/kernel_set.h"

extern const kernel_set kernel_set_generic_f32, kernel_set_generic_f64, kernel_set_neon_f32,
    kernel_set_neon_f64, kernel_set_avx2_f32, kernel_set_avx2_f64, kernel_set_avx512_f32,
    kernel_set_avx512_f64;

typedef struct {
    const kernel_set *f32, *f64;
    isa isa;
    bool emulated;
} compiled_isa;

/* Narrowest first. */
static const compiled_isa compiled[] = {
#ifdef HAVE_GENERIC
    {&kernel_set_generic_f32, &kernel_set_generic_f64, ISA_GENERIC, false},
#endif
#ifdef HAVE_NEON
    {&kernel_set_neon_f32, &kernel_set_neon_f64, ISA_NEON, false},
#endif
#ifdef HAVE_AVX2
    {&kernel_set_avx2_f32, &kernel_set_avx2_f64, ISA_AVX2, false},
#endif
#ifdef HAVE_AVX512
    {&kernel_set_avx512_f32, &kernel_set_avx512_f64, ISA_AVX512, false},
#endif
#ifdef HAVE_EMULATED512
    {&kernel_set_avx512_f32, &kernel_set_avx512_f64, ISA_AVX512, true},
#endif
};

static const compiled_isa *chosen = &compiled[0];

void kernels_init(isa cap) {
    chosen = &compiled[0];
    for (size_t i = 0; i < COUNT_OF(compiled); i++)
        if (compiled[i].isa <= cap && (compiled[i].emulated || cpu_supports(compiled[i].isa)))
            chosen = &compiled[i];
    blas_init();
}

isa kernels_isa(void) {
    return chosen->isa;
}

const kernel_set *kernels_for(dtype type) {
    return type == DTYPE_F64 ? chosen->f64 : chosen->f32;
}
