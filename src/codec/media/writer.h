/* Writes a result as a file of one of the media formats. It is planned from shapes alone, so that a
 * job can be refused, or admitted with the file's memory, before anything is computed. */
#ifndef CONVD_CODEC_MEDIA_WRITER_H
#define CONVD_CODEC_MEDIA_WRITER_H

#include "codec/media/file.h"

/* What the request asks for. Each is 0 if it doesn't say. */
typedef struct {
    wire_format format;
    dtype dtype; /* Of the samples. */
    int quality, sample_rate;
    bool normalize; /* Stretches the values to the samples' range, instead of clipping them. */
} media_options;

/* Where a result's pixels lie over its source's, along one axis, in the source's pixels. */
typedef struct {
    double step;  /* 0 if the result spans the source, whatever its size. */
    double shift; /* From the source's centre to the result's. */
} sampling;

enum { MEDIA_AXES = 3 };

/* What the result was made from. It may be all zeros. */
typedef struct {
    const media_file *file; /* NULL unless it is an image or a sound. */
    dtype dtype;
    int sample_rate; /* The result's, which is the file's unless the job resamples. */
    bool channels_last;
    bool is_interleaved; /* The result has them last in memory, though not in its shape. */
    bool is_volume;      /* The result has a depth axis. */
    bool has_spare_alpha;
    bool is_prepared;          /* A model's config has scaled it. */
    sampling axes[MEDIA_AXES]; /* Pages, rows and columns. */
} media_source;

typedef struct {
    media_options options;
    media_source source;
    const tensor_info *tensors;
    size_t tensor_count;
    int worker_slots;

    /* From the plan, for an image or a sound. */
    media_size size;  /* Of the tensor. */
    int channel_axis; /* -1 if it has none. */
    dtype sample_dtype;
    int pcm_bits;
    bool carries_alpha, has_alpha; /* The first implies the second. */

    /* The file is a head, bands that are written apart from each other, and a tail. */
    size_t head_bytes, band_bytes, tail_bytes; /* The most that each takes. */
    int64_t bands, band_length;                /* In rows, or values. */
    size_t slot_bytes;
} media_writer;

/* The caller sets the members up to `worker_slots`. ERR_NOT_ACCEPTABLE if the format can't hold
 * them. */
bool media_writer_plan(media_writer *self, error *err);

/* Saturates. */
size_t media_writer_memory(const media_writer *self);

typedef struct {
    const void *const *tensors; /* Aligned and row-major. */
    const void *alpha;          /* The source's, if the writer `carries_alpha`. */
} media_values;

typedef struct {
    span bytes;     /* In the writer's memory. */
    size_t clipped; /* Samples. */
} media_output;

/* `memory` is aligned to a cache line. */
bool media_write(const media_writer *self, const media_values *values, char *memory,
                 const media_workers *workers, media_output *out, error *err);

#endif
