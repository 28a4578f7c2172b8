#include "kernels/conv/direct/tap_panels.h"

#include "kernels/conv/direct/panel.h"
#include "kernels/simd/shuffle.h"

/* Where the next value of a run goes: through the taps' panels, and then a row further. */
typedef struct {
    real *row;
    int64_t tap, taps, width, pitch;
} panel_cursor;

SPECIALIZED void put_vector(panel_cursor *at, vec value) {
    vec_store(at->row + at->tap * at->pitch, value);
    if (++at->tap == at->taps) {
        at->tap = 0;
        at->row += at->width;
    }
}

/* Up to LANES values of the runs of up to LANES columns. */
SPECIALIZED void pack_block(const real *from, int64_t stride, int64_t columns, int64_t values,
                            panel_cursor *to) {
    vec block[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++)
        block[i] = i < columns ? vec_load_up_to(from + i * stride, values) : vec_zero();
    vec_transpose(block);
    UNROLL
    for (int i = 0; i < LANES; i++)
        if (i < values)
            put_vector(to, block[i]);
}

static void pack_run(const real *from, int64_t stride, int64_t columns, int64_t values,
                     panel_cursor to) {
    int64_t done = 0;
    for (; columns >= LANES && done + LANES <= values; done += LANES)
        pack_block(from + done, stride, LANES, LANES, &to);
    for (; done < values; done += LANES)
        pack_block(from + done, stride, columns, values - done, &to);
}

void tap_panels_pack(const weight_chunk *chunk, int64_t width, int64_t pitch, real *panels) {
    const int64_t run_channels = chunk->channel_stride == chunk->taps ? chunk->channels : 1;
    for (int64_t channel = 0; channel < chunk->channels; channel += run_channels) {
        for (int64_t column = 0; column < chunk->columns; column += LANES)
            pack_run(
                chunk->first + channel * chunk->channel_stride + column * chunk->column_stride,
                chunk->column_stride, chunk->columns - column, run_channels * chunk->taps,
                (panel_cursor){panels + channel * width + column, 0, chunk->taps, width, pitch});
    }
}

void tap_panels_expect(const weight_chunk *chunk, lookahead *ahead) {
    const bool by_columns = chunk->channel_stride == chunk->taps;
    const int64_t size = sizeof(real);
    lookahead_add_runs(ahead, chunk->first,
                       (by_columns ? chunk->channels : chunk->columns) * chunk->taps * size,
                       by_columns ? chunk->columns : chunk->channels,
                       (by_columns ? chunk->column_stride : chunk->channel_stride) * size);
}
