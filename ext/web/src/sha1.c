/* Computes SHA-1 as FIPS 180-4 defines it. */
#include "sha1.h"

#include <string.h>

enum { BLOCK = 64, LENGTH_SIZE = 8 };

static uint32_t rotate(uint32_t word, int by) { return word << by | word >> (32 - by); }

static uint32_t round_function(size_t round, uint32_t b, uint32_t c, uint32_t d)
{
    if (round < 20)
        return ((b & c) | (~b & d)) + 0x5a827999;
    if (round < 40)
        return (b ^ c ^ d) + 0x6ed9eba1;
    if (round < 60)
        return ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc;
    return (b ^ c ^ d) + 0xca62c1d6;
}

static void add_block(uint32_t hash[5], const uint8_t *block)
{
    uint32_t words[80] = {0}, v[5];
    for (size_t i = 0; i < BLOCK; i++)
        words[i / 4] = words[i / 4] << 8 | block[i];
    memcpy(v, hash, sizeof v);
    for (size_t i = 0; i < 80; i++) {
        if (i >= 16)
            words[i] = rotate(words[i - 3] ^ words[i - 8] ^ words[i - 14] ^ words[i - 16], 1);
        uint32_t next = rotate(v[0], 5) + round_function(i, v[1], v[2], v[3]) + v[4] + words[i];
        v[4] = v[3];
        v[3] = v[2];
        v[2] = rotate(v[1], 30);
        v[1] = v[0];
        v[0] = next;
    }
    for (size_t i = 0; i < 5; i++)
        hash[i] += v[i];
}

void sley__web_sha1(uint8_t out[SHA1_SIZE], const void *data, size_t size)
{
    uint32_t hash[5] = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0};
    const uint8_t *bytes = data;
    size_t rest = size;
    for (; rest >= BLOCK; rest -= BLOCK, bytes += BLOCK)
        add_block(hash, bytes);

    uint8_t padded[2 * BLOCK] = {0};
    size_t end = rest < BLOCK - LENGTH_SIZE ? BLOCK : 2 * BLOCK;
    memcpy(padded, bytes, rest);
    padded[rest] = 0x80;
    for (size_t i = 0; i < LENGTH_SIZE; i++)
        padded[end - 1 - i] = (uint8_t)((uint64_t)size * 8 >> 8 * i);
    for (size_t at = 0; at < end; at += BLOCK)
        add_block(hash, padded + at);

    for (size_t i = 0; i < SHA1_SIZE; i++)
        out[i] = (uint8_t)(hash[i / 4] >> (24 - 8 * (i % 4)));
}
