/* /v1/bundles: stored tensors. */
#include "server/route.h"

const route bundle_routes[] = {
    {0},
};
