/* The range of a result's values, for stretching them. */
#ifndef CONVD_CODEC_MEDIA_LEVELS_H
#define CONVD_CODEC_MEDIA_LEVELS_H

#include "codec/media/workers.h"
#include "tensor/saturate.h"

/* Of the finite values; `low` is above `high` if there are none. */
bool find_range(const void *values, dtype type, size_t count, const media_workers *workers,
                value_range *found, error *err);

/* Takes `from` to 0 and the type's greatest value, or for a float type to 0 and 1. */
saturation stretch_to(dtype type, value_range from);

#endif
