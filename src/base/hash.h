/* FNV-1a, for tables in which a collision costs only a worse guess. */
#ifndef CONVD_BASE_HASH_H
#define CONVD_BASE_HASH_H

#include <stdint.h>

static inline uint64_t hash_number(uint64_t hash, uint64_t value) {
    return (hash ^ value) * UINT64_C(0x100000001B3);
}

static inline uint64_t hash_text(uint64_t hash, const char *text) {
    do
        hash = hash_number(hash, (unsigned char)*text);
    while (*text++);
    return hash;
}

#endif
