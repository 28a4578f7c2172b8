/* Counts and times as text, without printf, which took a tenth of a tiny request's time. */
#ifndef CONVD_BASE_DECIMAL_H
#define CONVD_BASE_DECIMAL_H

typedef struct {
    char text[24];
} decimal;

/* A whole number as it is, and any other to three decimals. It is clamped to 0 and 2^63. */
decimal decimal_text(double number);

#endif
