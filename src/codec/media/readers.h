/* One reader for each format, and what they share. */
#ifndef CONVD_CODEC_MEDIA_READERS_H
#define CONVD_CODEC_MEDIA_READERS_H

#include "codec/builder.h"
#include "codec/media/file.h"

/* Completes a file that has its `format` and `bytes`. The `size` is as it is stored. */
typedef bool media_probe(media_file *file, message *owner, error *err);
media_probe jpeg_probe, png_probe, tiff_probe, sound_probe;

typedef bool media_decoder(const media_file *file, const media_target *target,
                           const media_workers *workers, error *err);
media_decoder jpeg_decode, png_decode, tiff_decode, sound_decode;

/* These two decode at once, into the message. */
bool csv_read(message *owner, wire_tensor *tensor, span text, error *err);
bool npz_read(message *out, span file, const char *name, size_t position, error *err);

/* 0 if the data, which starts as a TIFF file does, has none; -1 if memory runs out. */
int exif_orientation(span data);

/* Both are always false. `what` follows "is" or "has". */
bool media_damaged(wire_format format, const char *reason, error *err);
bool media_unsupported(wire_format format, const char *what, error *err);

/* It points to a copy that the message keeps. */
bool media_keep(message *owner, span *bytes, error *err);

/* What follows an ID3 tag, if one comes first. */
span skip_id3(span file);

/* Samples in a row of the file as it is stored, with their channels interleaved. */
typedef struct {
    int64_t page, y, x, count;
    int64_t step;                    /* From one pixel's x to the next's. */
    int64_t first_channel, channels; /* Alpha is the last of a pixel's. */
} pixel_run;

/* The size as it is stored, with any alpha among the channels. */
media_size media_stored_size(const media_file *file);

/* Turns the pixels upright, and sets any alpha aside. */
void pixels_put(const media_file *file, const media_target *target, pixel_run run,
                const void *samples);

/* Where a stored row can be decoded with no need of pixels_put; or NULL. */
void *pixels_row_in_place(const media_file *file, const media_target *target, int64_t page,
                          int64_t y);

#endif
