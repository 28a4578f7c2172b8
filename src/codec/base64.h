/* Base64, in the standard or the URL-safe alphabet, without its padding. Jobs take over twice as
 * long with GnuTLS's or Nettle's decoder. */
#ifndef CONVD_CODEC_BASE64_H
#define CONVD_CODEC_BASE64_H

#include "base/checkpoint.h"
#include "base/span.h"

/* Drops the padding, checks the rest, and gives the size of the bytes. */
bool base64_check(span *text, size_t *size, checkpoint *point, error *err);

/* Decodes the first `size` bytes of a text that has at least that many. */
void base64_decode(void *target, size_t size, const char *text);

#endif
