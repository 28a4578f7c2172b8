#include "kernels/resample/shuffle.h"

#include "kernels/kernel_set.h"
#include "kernels/resample/kernel.h"
#include "kernels/tensor/copy.h"
#include "kernels/tensor/row.h"

/* Both images, as tensors of one shape. */
enum { ITEM, CHANNEL, HEIGHT, WIDTH, ROW, COLUMN, RANK };

/* Where one tensor has 2 or 4 of a block's values adjacent, and the other has them a strand each.
 */
typedef struct {
    dtype dtype;
    tensor_view woven, apart;
    int ways;
    bool by_blocks;      /* The ways are a whole block of 2 by 2, and not one row of a block. */
    int order[RANK - 1]; /* Of the axes that are walked. The last is along the strands. */
    void (*move)(const weave *values);
} weaving;

static void weave_run(const void *context, const box_run *run) {
    const weaving *task = context;
    const int64_t *apart = task->apart.strides.of;
    int64_t in_woven = 0, in_apart = 0;
    for (int place = 0; place < RANK - 1; place++) {
        in_woven += run->at[place] * task->woven.strides.of[task->order[place]];
        in_apart += run->at[place] * apart[task->order[place]];
    }
    weave values = {element_at(task->woven.values, task->dtype, in_woven), .ways = task->ways,
                    .count = run->count};
    for (int way = 0; way < task->ways; way++) {
        const int64_t offset =
            task->by_blocks ? way / 2 * apart[ROW] + way % 2 * apart[COLUMN] : way * apart[COLUMN];
        values.strands[way] = element_at(task->apart.values, task->dtype, in_apart + offset);
    }
    task->move(&values);
}

static bool try_weaving(team *crew, const shuffle_problem *problem, shape over, bool widens,
                        tensor_view deep, tensor_view wide) {
    const int64_t factor = problem->factor, *in_deep = deep.strides.of, *in_wide = wide.strides.of;
    weaving task;
    if ((factor == 2 || factor == 4) && in_deep[WIDTH] == 1 && in_wide[COLUMN] == 1) {
        task = (weaving){problem->dtype, wide,  deep,
                         (int)factor,    false, .order = {ITEM, CHANNEL, HEIGHT, ROW, WIDTH}};
    } else if (factor == 2 && in_deep[COLUMN] == 1 && in_deep[CHANNEL] == 4 &&
               in_wide[CHANNEL] == 1) {
        task = (weaving){
            problem->dtype, deep, wide, 4, true, .order = {ITEM, HEIGHT, WIDTH, ROW, CHANNEL}};
        over.dim[ROW] = 1;
    } else {
        return false;
    }
    const resample_kernel *kernel = kernels_for(problem->dtype)->resample;
    task.move = widens == task.by_blocks ? kernel->deinterleave : kernel->interleave;
    box walked = {.rank = RANK - 1};
    for (int place = 0; place < walked.rank; place++)
        walked.axis[place] = (range){0, over.dim[task.order[place]]};
    box_walk(crew, &walked, task.ways, weave_run, &task);
    return true;
}

void shuffle_run(team *crew, const shuffle_problem *problem, bool widens, const void *source,
                 void *target) {
    const int64_t factor = problem->factor;
    const shape over = {
        RANK, {problem->batch, problem->channels, problem->height, problem->width, factor, factor}};
    const image_strides *d = &problem->deep, *w = &problem->wide;
    const int64_t column = d->channel * (problem->blocks_first ? problem->channels : 1);
    const tensor_view deep = {
        widens ? (void *)source : target,
        {{d->batch, d->channel * (problem->blocks_first ? 1 : factor * factor), d->axis[AXIS_H],
          d->axis[AXIS_W], factor * column, column}}};
    const tensor_view wide = {widens ? target : (void *)source,
                              {{w->batch, w->channel, factor * w->axis[AXIS_H],
                                factor * w->axis[AXIS_W], w->axis[AXIS_H], w->axis[AXIS_W]}}};
    if (problem->reference || !dtype_is_float(problem->dtype) ||
        !try_weaving(crew, problem, over, widens, deep, wide))
        copy_on_team(crew, &over, problem->dtype, widens ? wide : deep, widens ? deep : wide);
}
