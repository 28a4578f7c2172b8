#include "base/decimal.h"

#include <stdint.h>

/* Writes at least `width` digits. */
static char *put_digits(char *at, uint64_t value, int width) {
    char reversed[20];
    int count = 0;
    for (; value > 0 || count < width; value /= 10)
        reversed[count++] = (char)('0' + value % 10);
    while (count > 0)
        *at++ = reversed[--count];
    return at;
}

decimal decimal_text(double number) {
    number = number > 0x1p63 ? 0x1p63 : number > 0 ? number : 0;
    uint64_t whole = (uint64_t)number;
    double fraction = number - (double)whole;
    uint64_t thousandths = (uint64_t)(fraction * 2000 + 1) / 2;
    decimal out = {""};
    char *end = put_digits(out.text, whole + thousandths / 1000, 1);
    if (fraction > 0) {
        *end = '.';
        put_digits(end + 1, thousandths % 1000, 3);
    }
    return out;
}
