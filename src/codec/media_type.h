/* Header values of the form `token; name=value; name="value"`, in any letter case. */
#ifndef CONVD_CODEC_MEDIA_TYPE_H
#define CONVD_CODEC_MEDIA_TYPE_H

#include "codec/message.h"

#define MEDIA_JSON "application/json"
#define MEDIA_SAFETENSORS "application/x-safetensors"
#define MEDIA_NPY "application/x-npy"

/* False for a type that is none of ours. FORMAT_UNKNOWN for one that says nothing. */
bool media_type_format(span value, wire_format *format);

/* Finds a parameter. Its quotes are dropped, but any backslashes are left in. */
bool header_parameter(span value, const char *name, span *found);

#endif
