/* Quantities as people write them. Each parser gives false for anything but a finite, non-negative
 * decimal number with one of its units, in any letter case. */
#ifndef CONVD_SERVER_CONFIG_UNITS_H
#define CONVD_SERVER_CONFIG_UNITS_H

#include <stdbool.h>

bool parse_number(const char *text, double *value);

/* K, M, G and T are powers of 1024, with or without B or iB. */
bool parse_bytes(const char *text, double *bytes);

/* ms, s, m or h. */
bool parse_seconds(const char *text, double *seconds);

/* 1, true, yes and on, or their opposites. */
bool parse_switch(const char *text, bool *on);

#endif
