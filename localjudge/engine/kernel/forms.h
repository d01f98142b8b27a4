// Q8_0 without VNNI, for many tokens: three instructions for a vector of products. It gives the
// same bits as the other ways.
//
// One instruction multiplies two unsigned bytes by two signed ones, and adds the products in 16
// bits. With the activations' sizes as the unsigned bytes, that cannot overflow. If s is the sign
// of a, then
//
//     a v + b w = s (|a| v + |b| w)           when b has the sign s, and otherwise
//               = s (|a| v + |b| ~w) - b      because -w = ~w + 1.
//
// So each word of weights is written out in four forms, with neither, either or both of its w
// inverted, and each word of activations names the one that it needs.
#pragma once

#include "activations.h"
#include "kernel.h"
#include "weights.h"

enum { FORMS = 4, PANEL_VECTORS = PANEL_ROWS / LANES };

struct signed_block {
    uint8_t sizes[BLOCK];
    int16_t signs[BLOCK / 2];
    uint16_t form_offsets[WORDS];  // in bytes, which saves a shift in the innermost loop
    int32_t start;                 // of each sum
    float scale;
};

struct form_block {
    ints words[WORDS][FORMS][PANEL_VECTORS];
    floats scales[PANEL_VECTORS], scaled_bases[PANEL_VECTORS];
};

INLINE void prepare_signed_block(struct signed_block *out, const float values[BLOCK]) {
    __m256i bytes;
    out->scale = quantise(&bytes, values);
    __m256i a_is_negative = _mm256_srai_epi16(_mm256_slli_epi16(bytes, 8), 15);
    __m256i signs_differ = a_is_negative ^ _mm256_srai_epi16(bytes, 15);
    _mm256_storeu_si256((void *)out->sizes, _mm256_abs_epi8(bytes));
    _mm256_storeu_si256((void *)out->signs, a_is_negative | _mm256_set1_epi16(1));
    int size = sizeof(ints[PANEL_VECTORS]);
    __m256i offsets =
        _mm256_madd_epi16(_mm256_abs_epi16(signs_differ), _mm256_set1_epi32(2 * size << 16 | size));
    _mm_storeu_si128(
        (void *)out->form_offsets,
        _mm_packs_epi32(_mm256_castsi256_si128(offsets), _mm256_extracti128_si256(offsets, 1)));
    __v8si sums = sum_each_half(signs_differ & _mm256_srai_epi16(bytes, 8));
    out->start = FLOAT_BASE_BITS - sums[0] - sums[4];
}

INLINE void write_forms(struct form_block *out, int vector, const char *const rows[LANES],
                        size_t at) {
    static const uint32_t inverted[FORMS] = {0, 0x0000FF00, 0xFF000000, 0xFF00FF00};
    ints words[WORDS];
    floats scale = half_of_each(rows, at + offsetof(struct q8_block, scale));
    load_transposed(words, rows, at + offsetof(struct q8_block, values));
    UNROLLED for (int word = 0; word < WORDS; word++) {
        UNROLLED for (int form = 0; form < FORMS; form++) out->words[word][form][vector] =
            words[word] ^ splat_word(&inverted[form]);
    }
    out->scales[vector] = scale;
    out->scaled_bases[vector] = scale * -FLOAT_BASE;
}

// Add one block of one token to its totals.
INLINE void multiply_forms(floats totals[PANEL_VECTORS], const struct form_block *weights,
                           const struct signed_block *token) {
    ints sums[PANEL_VECTORS];
    UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) sums[v] = splat_word(&token->start);
    UNROLLED for (int word = 0; word < WORDS; word++) {
        const struct form_block *form =
            (const void *)((const char *)weights + token->form_offsets[word]);
        __asm__("" : "+r"(form));  // Intel splits an instruction whose address has an index
        ints sizes = splat_word(token->sizes + 4 * word);
        ints signs = splat_word(token->signs + 2 * word);
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
            ints pairs = SIMD(maddubs_epi16)(sizes, form->words[word][0][v]);
            ADD_IN_ORDER("vpaddd", sums[v], SIMD(madd_epi16)(pairs, signs));
        }
    }
    floats scale = splat(token->scale);
    UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
        floats sum = multiply_add((floats)sums[v], weights->scales[v], weights->scaled_bases[v]);
        totals[v] = multiply_add(sum, scale, totals[v]);
    }
}
