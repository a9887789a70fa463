/* 128-bit FNV-1a: names cache entries and finds damage. It is no defence against an attacker; the
 * cache folder's permissions are. */
#ifndef REDOP_BASE_HASH_H
#define REDOP_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

__extension__ typedef unsigned __int128 hash_t;

#define HASH_START ((hash_t)0x6c62272e07bb0142U << 64 | 0x62b821756295c58dU)

static inline hash_t hash_bytes(hash_t hash, const void *bytes, size_t size) {
    const hash_t prime = (hash_t)1 << 88 | 0x13b;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * prime;
    return hash;
}

/* Takes in the terminator too, so that ("ab", "c") differs from ("a", "bc"). */
static inline hash_t hash_text(hash_t hash, const char *text) {
    return hash_bytes(hash, text, strlen(text) + 1);
}

static inline uint64_t hash_to_64(hash_t hash) { return (uint64_t)(hash >> 64) ^ (uint64_t)hash; }

#endif
