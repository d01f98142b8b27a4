// Reads ggml's formats of weights into vectors in which each lane belongs to one row.
#pragma once

#include "ggml_abi.h"
#include "prefetch.h"
#include "simd.h"

// A block of 32 weights from each of LANES rows. With u an unsigned byte of `words`, a weight is
//
//     Q8_0: scales[0] (u - 128)
//     Q4_K: scales[0] u + scales[1]
//     Q6_K: scales[0] (u - 32) in the first half of the block, and scales[1] (u - 32) in the second
struct lane_block {
    ints words[WORDS];
    floats scales[2];
};

INLINE floats half_of_each(const char *const rows[LANES], size_t offset) {
    uint16_t halves[LANES];
    UNROLLED for (int lane = 0; lane < LANES; lane++)
        memcpy(&halves[lane], rows[lane] + offset, sizeof *halves);
    return load_halves(halves);
}

// The `count` bits from bit `from` of each byte.
INLINE ints bits_of_bytes(ints v, int from, int count) {
    return SIMD(srli_epi32)(v, from) & splat_byte((1 << count) - 1);
}

// In each byte, four bits of `low` with two of `high` above them.
INLINE ints six_bits(ints low, int low_from, ints high, int high_from) {
    high = high_from < 4 ? SIMD(slli_epi32)(high, 4 - high_from)
                         : SIMD(srli_epi32)(high, high_from - 4);
    return bits_of_bytes(low, low_from, 4) | (high & splat_byte(0x30));
}

// One signed byte of each word.
INLINE floats byte_as_float(ints v, int byte) {
    return SIMD(cvtepi32_ps)(SIMD(srai_epi32)(SIMD(slli_epi32)(v, 24 - 8 * byte), 24));
}

// With few tokens, unpacking a K format takes half the time, and memory must not idle meanwhile.
// So for each pair of blocks unpacked, one block is prefetched. The tiles prefetch the other.
INLINE void prefetch_for_pair(struct prefetcher *ahead, int type) {
    if (ahead) prefetch_bytes(ahead, LANES * size_of_block(type) / K_BLOCKS);
}

INLINE void unpack_q8(struct lane_block *out, const char *const rows[LANES], size_t at) {
    ints words[WORDS];
    out->scales[0] = half_of_each(rows, at + offsetof(struct q8_block, scale));
    load_transposed(words, rows, at + offsetof(struct q8_block, values));
    UNROLLED for (int i = 0; i < WORDS; i++) out->words[i] = words[i] ^ splat_byte(-128);
}

INLINE void unpack_q4(struct lane_block out[K_BLOCKS], const char *const rows[LANES], size_t at,
                      struct prefetcher *ahead) {
    ints words[WORDS];
    floats scale = half_of_each(rows, at + offsetof(struct q4_k_block, scale));
    floats minimum = -half_of_each(rows, at + offsetof(struct q4_k_block, minimum));
    load_transposed(words, rows, at + offsetof(struct q4_k_block, block_scales));
    // The first four of each are whole. The others have their top two bits above those.
    ints scales[2] = {bits_of_bytes(words[0], 0, 6), six_bits(words[2], 0, words[0], 6)};
    ints minimums[2] = {bits_of_bytes(words[1], 0, 6), six_bits(words[2], 4, words[1], 6)};
    UNROLLED for (int block = 0; block < K_BLOCKS; block++) {
        out[block].scales[0] = scale * byte_as_float(scales[block / 4], block % 4);
        out[block].scales[1] = minimum * byte_as_float(minimums[block / 4], block % 4);
    }
    for (int pair = 0; pair < K_BLOCKS / 2; pair++) {
        prefetch_for_pair(ahead, TYPE_Q4_K);
        load_transposed(words, rows, at + offsetof(struct q4_k_block, values) + pair * BLOCK);
        UNROLLED for (int i = 0; i < WORDS; i++) {
            out[2 * pair].words[i] = bits_of_bytes(words[i], 0, 4);
            out[2 * pair + 1].words[i] = bits_of_bytes(words[i], 4, 4);
        }
    }
}

INLINE void unpack_q6(struct lane_block out[K_BLOCKS], const char *const rows[LANES], size_t at,
                      struct prefetcher *ahead) {
    ints low[WORDS], high[WORDS];
    floats scale = half_of_each(rows, at + offsetof(struct q6_k_block, scale));
    // Eight words that end with the scales, since more than the scales would pass the block's end.
    load_transposed(low, rows, at + offsetof(struct q6_k_block, scale) - 4 * WORDS);
    UNROLLED for (int i = 0; i < 2 * K_BLOCKS; i++) out[i / 2].scales[i % 2] =
        scale * byte_as_float(low[4 + i / 4], i % 4);
    for (int half = 0; half < 2; half++, out += 4) {
        load_transposed(high, rows, at + offsetof(struct q6_k_block, high_bits) + half * BLOCK);
        UNROLLED for (int block = 0; block < 2; block++) {
            prefetch_for_pair(ahead, TYPE_Q6_K);
            load_transposed(low, rows, at + (2 * half + block) * BLOCK);
            UNROLLED for (int i = 0; i < WORDS; i++) {
                out[block].words[i] = six_bits(low[i], 0, high[i], 2 * block);
                out[block + 2].words[i] = six_bits(low[i], 4, high[i], 2 * block + 4);
            }
        }
    }
}

// Read the blocks that begin `at` a byte of each row. In a K format, there are K_BLOCKS.
// `ahead` is NULL unless the tokens are few.
INLINE void unpack(int type, struct lane_block *out, const char *const rows[LANES], size_t at,
                   int blocks, struct prefetcher *ahead) {
    if (type == TYPE_Q4_K) unpack_q4(out, rows, at, ahead);
    if (type == TYPE_Q6_K) unpack_q6(out, rows, at, ahead);
    for (int b = 0; type == TYPE_Q8_0 && b < blocks; b++)
        unpack_q8(out + b, rows, at + b * sizeof(struct q8_block));
}
