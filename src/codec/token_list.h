/* The text of a token file: one token a line, with comments. */
#ifndef CONVD_CODEC_TOKEN_LIST_H
#define CONVD_CODEC_TOKEN_LIST_H

#include "base/span.h"

/* Takes the next token from `*rest`. It is empty if none is left. */
span token_list_next(span *rest);

#endif
