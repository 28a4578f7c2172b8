/* Where an image is flat, the values under a max pool tie, and the first takes the gradient. A
 * transform rounds equal windows unequally, and so would send it elsewhere. A weight's gradient is
 * the same either way, but an image's is not. */
#ifndef CONVD_GRAPH_GRADIENT_TIES_H
#define CONVD_GRAPH_GRADIENT_TIES_H

#include "graph/ir.h"

/* Has the forward convolutions between a target and a max pool sum directly. */
void keep_pooling_ties(graph *self);

#endif
