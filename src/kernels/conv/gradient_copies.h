/* Sums a weight gradient over many tiles, in a fixed order and in bounded memory. Each tile adds
 * its part to one of a few float64 copies of the gradient, and tiles that share a copy run in
 * separate rounds. */
#ifndef CONVD_KERNELS_CONV_GRADIENT_COPIES_H
#define CONVD_KERNELS_CONV_GRADIENT_COPIES_H

#include "kernels/conv/conv.h"

/* There is a tile for each piece of the places (batch and space) and each piece of the channels. */
typedef struct {
    const conv_problem *problem;
    int64_t place_tiles, channel_tiles;
    int64_t count;
    double *values; /* [copy][out channel][in channel][tap] */
} gradient_copies;

/* One tile's pieces, and its copy. */
typedef struct {
    const conv_problem *problem;
    int64_t places, channels;
    double *copy;
    bool first; /* Its part of the copy is still garbage. */
} gradient_share;

typedef void gradient_tile_function(const void *context, const gradient_share *share,
                                    int worker_slot);

gradient_copies gradient_copies_take(arena *from, const conv_problem *problem, int64_t place_tiles,
                                     int64_t channel_tiles);

/* Runs every tile, and writes the total to `weight`. */
void gradient_copies_run(const gradient_copies *copies, team *crew,
                         gradient_tile_function *function, const void *context, void *weight);

/* The taps of `count` input channels, for a tile to add to. It asks once for each that it has. */
double *gradient_totals(const gradient_share *share, int64_t out_channel, int64_t in_channel,
                        int64_t count);

#endif
