/* PNG files, as tensors of their samples: 0 to 255, or to 65535. */
#ifndef CONVCTL_IMAGE_H
#define CONVCTL_IMAGE_H

#include "codec/message.h"
#include "convd/client.h"

bool image_recognise(span file);

/* Fills in all of `tensor` but its name, as [height, width, channels], with any alpha. */
void image_read(wire_tensor *tensor, span file, const char *path);

static inline bool image_has_alpha(const wire_tensor *pixels) {
    return pixels->shape.dim[2] % 2 == 0;
}

/* The tensor that a job sees. With one channel it is [height, width]. */
wire_tensor image_tensor(const wire_tensor *pixels, bool channels_last, bool with_alpha);

/* Where a result's pixels lie over its source's, along one axis, in the source's pixels. */
typedef struct {
    double step;  /* 0 if the result spans the source, whatever its size. */
    double shift; /* From the source's centre to the result's. */
} sampling;

typedef struct {
    wire_tensor pixels;
    sampling axes[2];
} alpha_source;

typedef struct {
    bool channels_last;
    bool from_image; /* The values are samples, even if all are dark. */
    bool deep;       /* 16 bits a sample. */
    bool normalize;  /* Stretches the values to the samples' range, instead of clipping them. */
    const alpha_source *alpha; /* For a result that has none of its own; or NULL. */
} image_style;

void image_write(FILE *file, const char *path, const convd_tensor *tensor, image_style style);

#endif
