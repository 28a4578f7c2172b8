#include "codec/base64.h"

#include <string.h>

#include "base/arith.h"

enum { NOT_BASE64 = 0xFF };

/* Comparisons in place of this table would branch at random on real data. */
static uint8_t sextets[256];

__attribute__((constructor)) static void fill_sextets(void) {
    static const uint8_t alphabet[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    memset(sextets, NOT_BASE64, sizeof sextets);
    for (uint8_t value = 0; alphabet[value]; value++)
        sextets[alphabet[value]] = value;
    sextets['-'] = sextets['+'];
    sextets['_'] = sextets['/'];
}

static bool check_alphabet(const uint8_t *characters, size_t begin, size_t end, error *err) {
    uint8_t all = 0;
    for (size_t i = begin; i < end; i++)
        all |= sextets[characters[i]];
    for (size_t i = begin; all == NOT_BASE64 && i < end; i++)
        if (sextets[characters[i]] == NOT_BASE64)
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

static inline void decode_group(uint8_t out[3], const uint8_t in[4]) {
    int bits = sextets[in[0]] << 18 | sextets[in[1]] << 12 | sextets[in[2]] << 6 | sextets[in[3]];
    out[0] = (uint8_t)(bits >> 16);
    out[1] = (uint8_t)(bits >> 8);
    out[2] = (uint8_t)bits;
}

void base64_decode(void *target, size_t size, const char *text) {
    uint8_t *out = target;
    const uint8_t *in = (const uint8_t *)text;
    for (; size >= 3; size -= 3, out += 3, in += 4)
        decode_group(out, in);
    if (size == 0)
        return;
    uint8_t characters[4] = {'A', 'A', 'A', 'A'}, bytes[3];
    memcpy(characters, in, size + 1);
    decode_group(bytes, characters);
    memcpy(out, bytes, size);
}
