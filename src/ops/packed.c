/* Packed weights that are kept with their bundle. */
#include "ops/program.h"

weight_cache job_input_cache(job_input *weight) {
    return (weight_cache){.context = weight};
}
