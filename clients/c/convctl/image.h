/* PNG files, as tensors of their samples: 0 to 255, or to 65535. */
#ifndef CONVCTL_IMAGE_H
#define CONVCTL_IMAGE_H

#include "codec/message.h"
#include "convd/client.h"

bool image_recognise(span file);

/* Fills in all of `tensor` but its name: [height, width] for plain grey, and else [height, width,
 * channels]. Alpha counts as a channel only if some pixel is not opaque. */
void image_read(wire_tensor *tensor, span file, const char *path);

/* Moves the channels of what image_read gave to the front. */
void image_put_channels_first(wire_tensor *tensor);

typedef struct {
    bool channels_last;
    bool deep;      /* 16 bits a sample. */
    bool normalize; /* Stretches the values to the samples' range, instead of clipping them. */
} image_style;

void image_write(FILE *file, const char *path, const convd_tensor *tensor, image_style style);

#endif
