// Q8_0 for a few tokens: the rows are multiplied as they lie, and only the products transposed.
// It gives the same bits as the other ways.
//
// The instruction multiplies unsigned bytes by signed ones. For a negative activation a,
// a w = |a| ~w + |a|, because -w = ~w + 1.
#pragma once

#include "activations.h"
#include "weights.h"

struct direct_block {
    __m256i_u sizes, negatives;  // the second has all bits set in a negative activation's byte
    int32_t start;               // of each sum
    float scale;
};

INLINE void prepare_direct_block(struct direct_block *out, const float values[BLOCK]) {
    __m256i bytes;
    out->scale = quantise(&bytes, values);
    out->sizes = _mm256_abs_epi8(bytes);
    out->negatives = _mm256_cmpgt_epi8(_mm256_setzero_si256(), bytes);
    __v8si sums =
        sum_each_half(_mm256_maddubs_epi16(out->sizes & out->negatives, _mm256_set1_epi8(1)));
    out->start = FLOAT_BASE_BITS + sums[0] + sums[4];
}

// Add one block of LANES rows to each token's totals, which are `stride` vectors apart.
INLINE void multiply_directly(floats *totals, int stride, const char *const rows[LANES], size_t at,
                              const struct direct_block *token, int tokens) {
    ints weights[WORDS], products[WORDS];
    floats scale = half_of_each(rows, at + offsetof(struct q8_block, scale));
    load_rows(weights, rows, at + offsetof(struct q8_block, values));
    for (; tokens; tokens--, token++, totals += stride) {
        ints sizes = for_each_row(&token->sizes), negatives = for_each_row(&token->negatives);
        UNROLLED for (int i = 0; i < WORDS; i++) {
            ints pairs = SIMD(maddubs_epi16)(sizes, weights[i] ^ negatives);
            products[i] = SIMD(madd_epi16)(pairs, SIMD(set1_epi16)(1));
        }
        ints sums = SIMD(add_epi32)(sum_each_row(products), splat_word(&token->start));
        floats sum = multiply_add((floats)sums, scale, scale * -FLOAT_BASE);
        *totals = multiply_add(sum, splat(token->scale), *totals);
    }
}
