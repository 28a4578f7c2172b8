/* Eight characters at a time, in one integer whose lowest byte is the first of them. */
#ifndef CONVD_CODEC_WORD_H
#define CONVD_CODEC_WORD_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are used as they arrive");

enum { WORD_SIZE = 8 };

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

static const uint64_t powers_of_ten[] = {
    1,
    10,
    100,
    1000,
    10000,
    100000,
    1000000,
    10000000,
    100000000,
    1000000000,
    10000000000,
    100000000000,
    1000000000000,
    10000000000000,
    100000000000000,
    1000000000000000,
    10000000000000000,
    100000000000000000,
    1000000000000000000,
    10000000000000000000U,
};

static inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* Past `end` it gives zeros. */
static inline uint64_t word_load(const char *at, const char *end) {
    uint64_t word = 0;
    if (__builtin_expect(end - at >= WORD_SIZE, 1)) {
        memcpy(&word, at, WORD_SIZE);
        return word;
    }
    while (end > at)
        word = word << 8 | (unsigned char)*--end;
    return word;
}

/* How many bytes come before the first whose top bit is set. */
static inline unsigned word_before_mark(uint64_t marks) {
    marks &= EACH_BYTE(0x80);
    return marks ? (unsigned)__builtin_ctzll(marks) / 8 : WORD_SIZE;
}

/* Carries and borrows only spoil the bytes after the first that isn't a digit. */
static inline unsigned word_leading_digits(uint64_t word) {
    return word_before_mark((word + EACH_BYTE(0x7F - '9')) | (word - EACH_BYTE('0')));
}

/* The number spelt by the first `count` characters, which are 1 to 8 digits. */
static inline uint64_t word_to_number(uint64_t word, unsigned count) {
    word = (word & EACH_BYTE(0x0F)) << 8 * (WORD_SIZE - count);
    word = (word * (10 << 8 | 1)) >> 8 & 0x00FF00FF00FF00FF;
    word = (word * (100 << 16 | 1)) >> 16 & 0x0000FFFF0000FFFF;
    return (word * (UINT64_C(10000) << 32 | 1)) >> 32;
}

/* The eight digits of a number below 10^8, as values from 0 to 9. The products and shifts divide
 * each half by 100, and then each quarter by 10. */
static inline uint64_t word_from_number(uint32_t number) {
    uint64_t halves = number / 10000 | (uint64_t)(number % 10000) << 32;
    uint64_t hundreds = (halves * 10486) >> 20 & 0x0000007F0000007F;
    uint64_t quarters = hundreds | (halves - hundreds * 100) << 16;
    uint64_t tens = (quarters * 103) >> 10 & 0x000F000F000F000F;
    return tens | (quarters - tens * 10) << 8;
}

#endif
