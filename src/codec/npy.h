/* NumPy's .npy files, versions 1 to 3. */
#ifndef CONVD_CODEC_NPY_H
#define CONVD_CODEC_NPY_H

#include "codec/message.h"

bool npy_recognise(span file);

/* Fills in all of `tensor` but its name. The values stay in `file`. */
bool npy_parse(wire_tensor *tensor, span file, error *err);

enum { NPY_HEADER_ROOM = 320 };

/* Writes what comes before the values, and returns its size. The dtype is not bfloat16. */
size_t npy_write_header(char header[NPY_HEADER_ROOM], const tensor_info *tensor);

#endif
