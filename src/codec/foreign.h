/* Names the files that people send by mistake. A valid safetensors file can start like any of
 * these, so ask only about one that was refused. */
#ifndef CONVD_CODEC_FOREIGN_H
#define CONVD_CODEC_FOREIGN_H

#include "base/error.h"
#include "base/span.h"

/* What the file seems to be and what to do about it, to follow "it looks like", or NULL. */
const char *foreign_file_advice(span file);

/* Refuses an image, a sound or a video in a format that can't be read. `what` names the file. */
bool foreign_check_media(span file, const char *what, error *err);

#endif
