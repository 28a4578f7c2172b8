#include "codec/base64.h"

#include <string.h>

#include "base/arith.h"

/* Arithmetic in place of a table, so that the loops below vectorise. */
static inline uint8_t sextet(uint8_t c) {
    uint8_t value = 0xFF;
    value = (uint8_t)(c - 'A') < 26 ? (uint8_t)(c - 'A') : value;
    value = (uint8_t)(c - 'a') < 26 ? (uint8_t)(c - 'a' + 26) : value;
    value = (uint8_t)(c - '0') < 10 ? (uint8_t)(c - '0' + 52) : value;
    value = c == '+' || c == '-' ? 62 : value;
    return c == '/' || c == '_' ? 63 : value;
}

static bool check_alphabet(const uint8_t *characters, size_t begin, size_t end, error *err) {
    uint8_t all = 0;
    for (size_t i = begin; i < end; i++)
        all |= sextet(characters[i]);
    for (size_t i = begin; all > 63 && i < end; i++)
        if (sextet(characters[i]) > 63)
            return FAIL(err, ERR_INVALID_INPUT, NULL,
                        "base64 has '%c' at offset %zu, which is not in its alphabet",
                        characters[i] < ' ' ? '?' : characters[i], i);
    return true;
}

bool base64_check(span *text, size_t *size, checkpoint *point, error *err) {
    for (int i = 0; i < 2 && text->size > 0 && text->data[text->size - 1] == '='; i++)
        text->size--;
    for (size_t begin = 0; begin < text->size; begin += CHECKPOINT_STRIDE) {
        size_t end = min_size(begin + CHECKPOINT_STRIDE, text->size);
        if (!check_alphabet((const uint8_t *)text->data, begin, end, err) ||
            !checkpoint_count(point, end - begin, err))
            return false;
    }
    if (text->size % 4 == 1)
        return FAIL(err, ERR_INVALID_INPUT, NULL,
                    "base64 is cut short: %zu characters end in the middle of a byte", text->size);
    *size = text->size / 4 * 3 + text->size % 4 * 3 / 4;
    return true;
}

void base64_decode(void *target, size_t size, const char *text) {
    enum { GROUPS = 256 };
    uint8_t *out = target;
    for (size_t done = 0; done < size; done += (size_t)3 * GROUPS, text += (size_t)4 * GROUPS) {
        size_t bytes = min_size(size - done, (size_t)3 * GROUPS);
        uint8_t sextets[4 * GROUPS] = {0}, block[3 * GROUPS];
        for (size_t i = 0; i < (4 * bytes + 2) / 3; i++)
            sextets[i] = sextet((uint8_t)text[i]);
        for (size_t i = 0; 3 * i < bytes; i++) {
            const uint8_t *in = &sextets[4 * i];
            block[3 * i] = (uint8_t)(in[0] << 2 | in[1] >> 4);
            block[3 * i + 1] = (uint8_t)(in[1] << 4 | in[2] >> 2);
            block[3 * i + 2] = (uint8_t)(in[2] << 6 | in[3]);
        }
        memcpy(out + done, block, bytes);
    }
}
