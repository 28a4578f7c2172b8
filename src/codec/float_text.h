/* Exact conversion between floats and text, in any locale, by the C++ standard library. */
#ifndef CONVD_CODEC_FLOAT_TEXT_H
#define CONVD_CODEC_FLOAT_TEXT_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The nearest double. False if a number that isn't zero would become zero or infinite. */
bool float_text_read(const char *text, const char *end, double *value);

/* The fewest digits that read back to a finite `value`. These return the end of what they wrote. */
char *float_text_shortest_f32(char *text, char *end, float value);
char *float_text_shortest_f64(char *text, char *end, double value);

/* As "%.*e". */
char *float_text_scientific(char *text, char *end, double value, int precision);

#ifdef __cplusplus
}
#endif

#endif
