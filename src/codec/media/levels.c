/* From a result's values to the levels of a file's samples. */
#include "codec/media/levels.h"

#include <math.h>
#include <pthread.h>

#include "codec/media/writers.h"
#include "codec/media_type.h"
#include "tensor/convert.h"

enum { BLOCK = 512, VALUES_PER_TILE = 1 << 19 };

typedef struct {
    const char *values;
    dtype type;
    size_t count;
    pthread_mutex_t *lock;
    value_range *found;
} range_task;

static void widen_range(value_range *range, value_range by) {
    *range = (value_range){fmin(range->low, by.low), fmax(range->high, by.high)};
}

static void range_tile(const void *context, int64_t tile, int worker_slot) {
    (void)worker_slot;
    const range_task *task = context;
    const size_t end = min_size(task->count, ((size_t)tile + 1) * VALUES_PER_TILE);
    value_range range = {INFINITY, -INFINITY};
    for (size_t done = (size_t)tile * VALUES_PER_TILE; done < end; done += BLOCK) {
        double block[BLOCK];
        const size_t count = min_size(BLOCK, end - done);
        convert_values(block, DTYPE_F64, task->values + done * dtype_size(task->type), task->type,
                       count);
        for (size_t i = 0; i < count; i++)
            if ((block[i] < range.low || block[i] > range.high) && isfinite(block[i]))
                widen_range(&range, (value_range){block[i], block[i]});
    }
    pthread_mutex_lock(task->lock);
    widen_range(task->found, range);
    pthread_mutex_unlock(task->lock);
}

bool find_range(const void *values, dtype type, size_t count, const media_workers *workers,
                value_range *found, error *err) {
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    *found = (value_range){INFINITY, -INFINITY};
    return media_run_tiles(workers, ceil_div((int64_t)count, VALUES_PER_TILE), range_tile,
                           &(range_task){values, type, count, &lock, found}, err);
}

saturation stretch_to(dtype type, value_range from) {
    const double white = dtype_white(type);
    if (!(from.high > from.low))
        return (saturation){0, 0, dtype_range(type)};
    /* Halved, the width of any range is finite. Adding 0 makes either zero the same. */
    return (saturation){from.low + 0.0, white / 2 / (from.high / 2 - from.low / 2),
                        dtype_range(type)};
}

static bool range_of_result(const media_run *run, value_range *found, error *err) {
    const tensor_info *tensor = run->plan->tensors;
    return find_range(run->values->tensors[0], tensor->dtype, (size_t)shape_count(&tensor->shape),
                      run->workers, found, err);
}

static bool choose_for_image(media_run *run, error *err) {
    const media_writer *plan = run->plan;
    const media_source *source = &plan->source;
    run->levels = saturation_to(plan->sample_dtype);
    if (source->dtype == DTYPE_U16 && plan->options.format == FORMAT_JPEG)
        run->levels.scale = (double)UINT8_MAX / UINT16_MAX;
    /* Whole samples may well be dark. Those that were scaled for a model lie within a few standard
     * deviations of 0. */
    const bool is_scaled = source->is_prepared && dtype_is_float(plan->tensors->dtype);
    const bool may_flatten = !dtype_is_float(plan->sample_dtype) &&
                             (!source->file || dtype_is_float(source->dtype) || is_scaled);
    const int dark = is_scaled ? 3 : 1;
    value_range range;
    if (!plan->options.normalize && !may_flatten)
        return true;
    if (!range_of_result(run, &range, err))
        return false;
    if (plan->options.normalize)
        run->levels = stretch_to(plan->sample_dtype, range);
    return plan->options.normalize || range.low < -dark || range.high > dark ||
           FAIL(err, ERR_INVALID_PARAM, "normalize",
                "all of %.100s is within %d to %d, which as samples would be black; give "
                "normalize=true (in convctl, --normalize) to stretch it",
                plan->tensors->name, range.low < 0 ? -dark : 0, dark);
}

static bool choose_for_sound(media_run *run, error *err) {
    const media_writer *plan = run->plan;
    run->levels = saturation_to(plan->sample_dtype);
    double peak = 1;
    if (plan->pcm_bits > 0) {
        const double full = ldexp(1, plan->pcm_bits - 1);
        peak = full - 1;
        /* An int16 tensor holds sound as a file does. */
        run->levels =
            (saturation){0, plan->source.dtype == DTYPE_I16 ? full / 0x1p15 : full, {-full, peak}};
    }
    value_range range;
    if (!plan->options.normalize)
        return true;
    if (!range_of_result(run, &range, err))
        return false;
    const double loudest = fmax(-range.low, range.high);
    run->levels.scale = loudest > 0 ? peak / loudest : 0;
    return true;
}

bool levels_choose(media_run *run, error *err) {
    return format_is_image(run->plan->options.format) ? choose_for_image(run, err)
                                                      : choose_for_sound(run, err);
}
