/* Files that hold tensors without naming a dtype or a shape: images, sound, text matrices and .npz.
 *
 * Adding an image or a sound to a message reads only its headers. Its samples are decoded later,
 * once a job has been admitted with the memory for them. */
#ifndef CONVD_CODEC_MEDIA_FILE_H
#define CONVD_CODEC_MEDIA_FILE_H

#include "base/arith.h"
#include "codec/media/workers.h"
#include "codec/message.h"

/* A sound is one page of one row. */
typedef struct {
    int64_t pages, height, width, channels;
} media_size;

struct media_file {
    wire_format format;
    span bytes;
    dtype dtype;     /* Of the decoded samples. */
    media_size size; /* Upright, and without alpha. */
    bool has_alpha;
    int orientation;      /* As EXIF numbers them; 0 or 1 if it is stored upright. */
    span profile;         /* ICC; may be empty. */
    span colour_chunks;   /* PNG's other ways to say the same, as whole chunks. */
    bool halved_chroma;   /* Of a JPEG. */
    int sample_rate;      /* Of a sound, as is the next. */
    int pcm_bits;         /* 0 if its samples are floats. */
    size_t scratch_bytes; /* That media_decode needs. */
    size_t library_bytes; /* What the library allocates meanwhile. */
};

/* The kind of file that starts with these bytes, or FORMAT_UNKNOWN. */
wire_format media_recognise(span file);

/* Adds the file's tensors to the message. `name` is for one that the file doesn't name; with NULL
 * the message `is_unnamed`. */
bool media_add_file(message *out, wire_format format, span file, const char *name, size_t position,
                    error *err);

/* How a job sees a file. */
typedef struct {
    bool channels_last;
    bool with_alpha; /* Any alpha is the last channel. */
} media_view;

int64_t media_channels(const media_file *file, media_view view);
shape media_shape(const media_file *file, media_view view);

static inline int64_t media_pixels(const media_size *size) {
    return size->pages * size->height * size->width;
}

/* The scratch to give it. What the library allocates is charged as a part that is never touched. */
static inline size_t media_decode_bytes(const media_file *file) {
    return size_add(file->scratch_bytes, file->library_bytes);
}

/* Where the samples go. */
typedef struct {
    void *values;
    media_view view;
    void *alpha;   /* A plane for an alpha that is no channel; or NULL to drop it. */
    void *scratch; /* Aligned to a cache line. */
} media_target;

bool media_decode(const media_file *file, const media_target *target, const media_workers *workers,
                  error *err);

/* Makes a VALUES_FILE tensor a binary one, whose values the message keeps. */
bool media_decode_into(message *owner, wire_tensor *tensor, media_view view, error *err);

#endif
