/* Undoes a Content-Encoding as the body arrives, into memory that the caller owns. */
#ifndef CONVD_CODEC_INFLATE_H
#define CONVD_CODEC_INFLATE_H

#include "base/error.h"
#include "base/span.h"

typedef struct inflater inflater;

/* Takes the header's value, or NULL. `*out` is NULL when the body isn't compressed. An encoding
 * other than gzip, deflate or identity is ERR_UNSUPPORTED_MEDIA_TYPE. */
bool inflater_create(inflater **out, const char *content_encoding, error *err);

/* Takes NULL. */
void inflater_free(inflater *any);

/* Takes bytes off the front of `input` and writes up to `room` decoded ones. `*written < room`
 * means that all the input is used; otherwise call again with more room, even with no input. */
bool inflater_run(inflater *stream, span *input, char *output, size_t room, size_t *written,
                  error *err);

/* Call after the body's last byte: refuses a stream that is cut short. */
bool inflater_finish(const inflater *stream, error *err);

#endif
