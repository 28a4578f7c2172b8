/* /v2: the Open Inference Protocol. */
#include "server/route.h"

const route inference_routes[] = {
    {0},
};
