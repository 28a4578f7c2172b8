#include "kernels/conv/direct/lookahead.h"

enum { SIDES = DIMS + 1 };

/* Runs go on the stack from the last, so that they come off in rising order. All take the same
 * number of fetches, which the branch predictor learns. */
void lookahead_add_runs(lookahead *ahead, const void *first, int64_t bytes, int64_t runs,
                        int64_t stride) {
    if (ahead->current.next < ahead->current.end && ahead->count < LOOKAHEAD_RUNS) {
        ahead->runs[ahead->count++] = ahead->current;
        ahead->current.end = 0;
    }
    uintptr_t start = (uintptr_t)first;
    bytes += stride % CACHE_LINE == 0 ? (int64_t)(start % CACHE_LINE) : CACHE_LINE - 1;
    runs = min_i64(runs, LOOKAHEAD_RUNS - ahead->count);
    address_run *top = ahead->runs + ahead->count;
    for (int64_t run = runs - 1; run >= 0; run--, top++) {
        top->next = start + (uintptr_t)(run * stride);
        top->end = top->next + (uintptr_t)bytes;
    }
    ahead->count += runs;
}

void lookahead_add_bytes(lookahead *ahead, const void *first, int64_t bytes) {
    lookahead_add_runs(ahead, first, min_i64(bytes, LOOKAHEAD_BYTES), 1, 0);
}

/* Makes the strides positive, in bytes and rising. */
static void sort_sides(region *part) {
    for (int i = 0; i < SIDES; i++) {
        int64_t count = part->side[i].count;
        int64_t stride = count > 1 ? part->side[i].stride * part->element_bytes : 0;
        if (stride < 0) {
            part->first = (const char *)part->first + (count - 1) * stride;
            stride = -stride;
        }
        int place = i;
        for (; place > 0 && part->side[place - 1].stride > stride; place--)
            part->side[place] = part->side[place - 1];
        part->side[place].count = count;
        part->side[place].stride = stride;
    }
}

void lookahead_add(lookahead *ahead, region part) {
    sort_sides(&part);
    int64_t bytes = part.element_bytes;
    int side = 0;
    for (; side < SIDES && part.side[side].stride < bytes + CACHE_LINE; side++)
        bytes += (part.side[side].count - 1) * part.side[side].stride;
    if (side == SIDES) {
        lookahead_add_bytes(ahead, part.first, bytes);
        return;
    }
    int64_t fitting = LOOKAHEAD_BYTES / max_i64(bytes, CACHE_LINE), blocks = 1;
    int64_t runs = min_i64(part.side[side].count, fitting);
    for (int outer = side + 1; outer < SIDES; outer++)
        blocks = min_i64(count_mul(blocks, part.side[outer].count), fitting / max_i64(runs, 1));
    for (int64_t block = blocks - 1; block >= 0; block--) {
        const char *first = part.first;
        int64_t rest = block;
        for (int outer = side + 1; outer < SIDES; outer++) {
            first += rest % part.side[outer].count * part.side[outer].stride;
            rest /= part.side[outer].count;
        }
        lookahead_add_runs(ahead, first, bytes, runs, part.side[side].stride);
    }
}

void lookahead_add_image(lookahead *ahead, const void *first, int64_t element_bytes,
                         const image_view *image, const int64_t size[DIMS], int64_t channels) {
    region part = {first, element_bytes, .side[DIMS] = {channels, image->channel}};
    for (int dim = 0; dim < DIMS; dim++) {
        part.side[dim].count = size[dim];
        part.side[dim].stride = image->dim[dim];
    }
    lookahead_add(ahead, part);
}

void lookahead_add_source(lookahead *ahead, const void *source, int64_t element_bytes,
                          const conv_view *phase, const box *pixels, const box *taps,
                          range channels) {
    image_view image = phase->source;
    int64_t offset = image.start + channels.begin * image.channel, size[DIMS];
    for (int dim = 0; dim < DIMS; dim++) {
        const window_axis *axis = &phase->dim[dim];
        /* Through one tap, only every stride'th position is met. */
        int64_t gap = taps->size[dim] == 1 ? axis->stride : 1;
        int64_t first = window_position(axis, pixels->begin[dim], taps->begin[dim]);
        int64_t reach =
            (pixels->size[dim] - 1) * axis->stride + (taps->size[dim] - 1) * axis->dilation;
        range met = steps_inside(first, gap, reach / gap + 1, axis->in);
        size[dim] = range_size(met);
        if (size[dim] == 0 || size[dim] > pixels->size[dim] * taps->size[dim])
            return;
        offset += (first + met.begin * gap) * image.dim[dim];
        image.dim[dim] *= min_i64(gap, axis->in);
    }
    lookahead_add_image(ahead, (const char *)source + offset * element_bytes, element_bytes, &image,
                        size, range_size(channels));
}
