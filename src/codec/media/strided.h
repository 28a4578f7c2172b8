/* Moves samples between interleaved and planar arrays. */
#ifndef CONVD_CODEC_MEDIA_STRIDED_H
#define CONVD_CODEC_MEDIA_STRIDED_H

#include <stdint.h>

/* Copies `count` items of `size` bytes. The steps are in bytes, and may be negative. */
void copy_strided(void *target, int64_t target_step, const void *source, int64_t source_step,
                  int64_t size, int64_t count);

#endif
