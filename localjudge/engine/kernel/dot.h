// Exact sums of products of bytes, which each build of the kernel reaches in its own way.
//
// A word is four bytes. Each lane of a vector of weights holds a word of one row, and dot_add
// multiplies every lane by one word of activations. Neither instruction set can multiply two signed
// bytes, so each rewrites its operands, and store_activations returns what corrects a block's sum.
//
// The additions are assembly, because GCC otherwise reorders them and runs out of registers.
#pragma once

#include "ggml_abi.h"
#include "simd.h"

enum { WORDS = BLOCK / 4 };

INLINE ints splat_word(const void *bytes) {
    int32_t word;
    memcpy(&word, bytes, sizeof word);
    return SIMD(set1_epi32)(word);
}

// Within each 128 bits, transpose the 4 x 4 words of four vectors.
INLINE void transpose_words(ints v[4]) {
    ints low01 = SIMD(unpacklo_epi32)(v[0], v[1]), high01 = SIMD(unpackhi_epi32)(v[0], v[1]);
    ints low23 = SIMD(unpacklo_epi32)(v[2], v[3]), high23 = SIMD(unpackhi_epi32)(v[2], v[3]);
    v[0] = SIMD(unpacklo_epi64)(low01, low23);
    v[1] = SIMD(unpackhi_epi64)(low01, low23);
    v[2] = SIMD(unpacklo_epi64)(high01, high23);
    v[3] = SIMD(unpackhi_epi64)(high01, high23);
}

INLINE int32_t sum_of_shorts(__m256i shorts) {
    __v8si pairs = (__v8si)_mm256_madd_epi16(shorts, _mm256_set1_epi16(1));
    return pairs[0] + pairs[1] + pairs[2] + pairs[3] + pairs[4] + pairs[5] + pairs[6] + pairs[7];
}

#ifdef KERNEL_AVX512

// One instruction multiplies four unsigned bytes by four signed ones, so 128 is added to weights.
enum { PANEL_VECTORS = 2, TILE_TOKENS = 6, CHUNK_BLOCKS = 32 };

struct activations {
    int8_t values[BLOCK];
};

struct weights {
    ints words[WORDS][PANEL_VECTORS];
};

INLINE int32_t store_activations(struct activations *out, __m256i bytes) {
    _mm256_storeu_si256((void *)out->values, bytes);
    return -128 * sum_of_shorts(_mm256_maddubs_epi16(_mm256_set1_epi8(1), bytes));
}

// Fill one vector of each word, from a block in each of 16 rows.
INLINE void pack_weights(struct weights *out, int vector, const char *const rows[LANES],
                         size_t offset) {
    ints upper[4], lower[4], add_128 = _mm512_set1_epi8(-128);
    UNROLLED for (int i = 0; i < 4; i++) {
#define ROW(n) _mm256_loadu_si256((const void *)(rows[n] + offset))
        upper[i] = _mm512_inserti64x4(_mm512_castsi256_si512(ROW(i)), ROW(i + 4), 1);
        lower[i] = _mm512_inserti64x4(_mm512_castsi256_si512(ROW(i + 8)), ROW(i + 12), 1);
#undef ROW
    }
    transpose_words(upper);
    transpose_words(lower);
    UNROLLED for (int i = 0; i < 4; i++) {
        out->words[i][vector] = _mm512_shuffle_i32x4(upper[i], lower[i], 0x88) ^ add_128;
        out->words[i + 4][vector] = _mm512_shuffle_i32x4(upper[i], lower[i], 0xDD) ^ add_128;
    }
}

INLINE ints dot_add(ints sum, const struct weights *w, int vector, const struct activations *a,
                    int word) {
    __asm__("vpdpbusd %2, %1, %0"
            : "+v"(sum)
            : "v"(w->words[word][vector]), "v"(splat_word(a->values + 4 * word)));
    return sum;
}

#else

// One instruction multiplies two unsigned bytes by two signed ones, and adds the products in 16
// bits. With 128 added to the weights that could overflow; with the activations' sizes as the
// unsigned bytes it cannot. If s is the sign of a, then
//
//     a v + b w = s (|a| v + |b| w)           when b has the sign s, and otherwise
//               = s (|a| v + |b| ~w) - b      because -w = ~w + 1.
//
// So each word of weights is packed in four forms, with neither, either or both of its w inverted,
// and each word of activations names the one that it needs. That takes three instructions for 32
// products, where widening to 16 bits takes four.
enum { PANEL_VECTORS = 4, TILE_TOKENS = 1, CHUNK_BLOCKS = 4, FORMS = 4 };

struct activations {
    uint8_t sizes[BLOCK];
    int16_t signs[BLOCK / 2];
    uint16_t form_offsets[WORDS];  // in bytes, which saves a shift in the innermost loop
};

struct weights {
    ints words[WORDS][FORMS][PANEL_VECTORS];
};

INLINE int32_t store_activations(struct activations *out, __m256i bytes) {
    ints a_is_negative = _mm256_srai_epi16(_mm256_slli_epi16(bytes, 8), 15);
    ints signs_differ = a_is_negative ^ _mm256_srai_epi16(bytes, 15);
    _mm256_storeu_si256((void *)out->sizes, _mm256_abs_epi8(bytes));
    _mm256_storeu_si256((void *)out->signs, a_is_negative | _mm256_set1_epi16(1));
    __v8si forms =
        (__v8si)_mm256_madd_epi16(_mm256_abs_epi16(signs_differ), _mm256_set1_epi32(2 << 16 | 1));
    UNROLLED for (int word = 0; word < WORDS; word++)
        out->form_offsets[word] = forms[word] * sizeof(ints[PANEL_VECTORS]);
    return -sum_of_shorts(signs_differ & _mm256_srai_epi16(bytes, 8));
}

// Fill one vector of each word, from a block in each of 8 rows.
INLINE void pack_weights(struct weights *out, int vector, const char *const rows[LANES],
                         size_t offset) {
    static const uint32_t inverted[FORMS] = {0, 0x0000FF00, 0xFF000000, 0xFF00FF00};
    UNROLLED for (int first = 0; first < WORDS; first += 4) {
        ints words[4];
        size_t at = offset + 4 * first;
        UNROLLED for (int i = 0; i < 4; i++)
            words[i] =
                _mm256_loadu2_m128i((const void *)(rows[i + 4] + at), (const void *)(rows[i] + at));
        transpose_words(words);
        UNROLLED for (int i = 0; i < 4; i++) {
            UNROLLED for (int form = 0; form < FORMS; form++)
                out->words[first + i][form][vector] = words[i] ^ splat_word(&inverted[form]);
        }
    }
}

INLINE ints dot_add(ints sum, const struct weights *w, int vector, const struct activations *a,
                    int word) {
    const ints *form = (const ints *)((const char *)w->words[word] + a->form_offsets[word]);
    ints pairs = _mm256_maddubs_epi16(splat_word(a->sizes + 4 * word), form[vector]);
    ints products = _mm256_madd_epi16(pairs, splat_word(a->signs + 2 * word));
    __asm__("vpaddd %1, %0, %0" : "+x"(sum) : "x"(products));
    return sum;
}

#endif
