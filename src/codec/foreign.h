/* Names the files that people send by mistake. */
#ifndef CONVD_CODEC_FOREIGN_H
#define CONVD_CODEC_FOREIGN_H

#include "base/span.h"

/* What the file seems to be and what to do about it, to follow "it looks like", or NULL. A valid
 * safetensors file can start like any of these, so ask only about one that was refused. */
const char *foreign_file_advice(span file);

#endif
