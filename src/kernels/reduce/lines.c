#include "kernels/reduce/lines.h"

enum { TILE_VALUES = 1 << 14, INTERLEAVED_LINES = 16 };

line_shape lines_along(const shape *of, const tensor_strides *strides, int axis) {
    const int64_t length = of->rank > 0 ? of->dim[axis] : 1;
    const int64_t inner = length > 1 ? strides->of[axis] : 1;
    return (line_shape){shape_count(of) / (length * inner), length, inner};
}

typedef struct {
    line_shape over;
    int64_t lines_in_tile;
    line_function *function;
    const void *context;
} walk;

static void run_tile(const void *context, int64_t tile, int worker_slot) {
    const walk *self = context;
    const int64_t inner = self->over.inner;
    for (range left = range_piece(tile, self->lines_in_tile, self->over.outer * inner);
         left.begin < left.end;) {
        line_group lines = {left.begin, range_size(left), self->over.length, inner};
        if (inner > 1)
            lines.count = min_i64(lines.count, inner - left.begin % inner);
        self->function(self->context, &lines, worker_slot);
        left.begin += lines.count;
    }
}

void lines_walk(team *crew, line_shape over, line_function *function, const void *context) {
    const int64_t lines =
        round_up(ceil_div(TILE_VALUES, over.length), min_i64(over.inner, INTERLEAVED_LINES));
    team_run(crew, ceil_div(over.outer * over.inner, lines), run_tile,
             &(walk){over, lines, function, context});
}
