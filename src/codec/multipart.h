/* The parts of a multipart/form-data body, as they came. */
#ifndef CONVD_CODEC_MULTIPART_H
#define CONVD_CODEC_MULTIPART_H

#include "codec/message.h"

typedef struct {
    const char *name;
    size_t position;
    bool is_file; /* It has a file name, or says that it is in one of our formats. */
    wire_format declared;
    span file_name; /* May be empty. */
    span content;
} form_part;

typedef bool part_visitor(void *context, form_part *part);

/* The names last as long as `owner`. `content_type` may be NULL. */
bool multipart_visit(message *owner, span body, const char *content_type, part_visitor *visit,
                     void *context, error *err);

#endif
